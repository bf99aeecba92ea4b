"""The generated kernels, on a GPU and on its stand-in, against the CPU's engine and the loop."""

import pytest
import torch
from assertions import assert_same_bits
from equations import EQUATIONS
from problems import fused
from random_programs import RandomProgram
from random_steps import random_equation
from support import run

SIZES = {1: [(700,), (301,)], 2: [(45, 280), (70, 139)], 3: [(13, 40, 72), (17, 21, 35)]}


def assert_all_same(found, expected):
    for actual, wanted in zip(found, expected, strict=True):
        assert_same_bits(actual.cpu(), wanted.cpu())


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(90))
def test_a_random_program(seed):
    program = RandomProgram(seed)
    assert_all_same(program.run("cuda"), program.run("cpu"))


@pytest.mark.parametrize("seed", range(36))
def test_a_random_program_on_the_stand_in(seed, simulated_gpu):
    program = RandomProgram(seed)
    with simulated_gpu(seed // 3):
        found = program.run("cpu")
    assert_all_same(found, program.run("cpu"))


@pytest.mark.parametrize(("seed", "name"), list(enumerate(EQUATIONS)), ids=list(EQUATIONS))
def test_an_equation_on_the_stand_in(seed, name, simulated_gpu):
    equation = EQUATIONS[name]
    with simulated_gpu(seed):
        equation.check(SIZES[equation.rank][seed // 2 % 2], 7 if equation.rank < 3 else 4)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_step_on_the_stand_in(seed, simulated_gpu):
    equation = random_equation(seed)
    with simulated_gpu(seed):
        equation.check(SIZES[equation.rank][1], 5)


@pytest.mark.parametrize("name", ["wave_with_points_2d", "total_variation_2d", "gray_scott_3d"])
def test_every_design_gives_the_same_bits(name, simulated_gpu):
    problem = EQUATIONS[name].problem(SIZES[EQUATIONS[name].rank][0], 6)
    results = []
    for seed in range(4):
        with simulated_gpu(seed):
            results.append(problem.run(fused, 6))
        assert_all_same(results[-1], results[0])


@pytest.mark.parametrize("seed", range(12))
def test_nvrtc_compiles_a_random_program(seed, simulated_gpu, nvrtc, tmp_path):
    with simulated_gpu(seed // 3):
        RandomProgram(seed).run("cpu")
    sources = list(tmp_path.glob("*.cu"))
    printed = run(nvrtc, ["75", "80", "90", "120"][seed % 4], *sources)
    assert len(set(printed.split())) == len(sources)


@pytest.mark.parametrize("name", ["life_in_bytes_2d", "life_in_bool_3d", "sandpile_2d"])
def test_nvrtc_is_quick_with_long_chains_of_integers(name, simulated_gpu, nvrtc, tmp_path):
    with simulated_gpu(0):
        EQUATIONS[name].problem(SIZES[EQUATIONS[name].rank][0], 12).run(fused, 12)
    assert run("timeout", "120", nvrtc, "90", *tmp_path.glob("*.cu"))


def check_empty_tensors(device):
    """A slab may lie beyond the end of a tensor."""
    lines = ["evolve 1", "grid y x", "state u float32 y x", "state strip float32 y-9 x"]
    lines += ["constant c float32 y-9 x", "a = add u strip", "b = add a c", "new = add b 1"]
    text = "\n".join([*lines, "set u new", "set strip u"])
    u, empty = torch.zeros(9, 200, device=device), torch.zeros(0, 200, device=device)
    last, strip = torch.ops.cudacourse.evolve(text, [u, empty], [empty], [], steps=5)
    assert torch.equal(last, u + 5) and strip.shape == empty.shape


def test_empty_tensors(device):
    check_empty_tensors(device)


@pytest.mark.parametrize("seed", range(2))
def test_empty_tensors_on_the_stand_in(seed, simulated_gpu):
    with simulated_gpu(seed):
        check_empty_tensors("cpu")


def test_no_name_or_number_reaches_the_source(simulated_gpu, tmp_path):
    text = "evolve 1\ngrid x\nstate secret float32 x\nhidden = mul secret 0.8125\nset secret hidden"
    with simulated_gpu(0):
        (found,) = torch.ops.cudacourse.evolve(text, [torch.ones(4321)], [], [], steps=1)
    assert found.tolist() == [0.8125] * 4321
    (source,) = (path.read_text() for path in tmp_path.glob("*.cu"))
    assert not any(word in source for word in ("secret", "hidden", "8125", "4321"))
