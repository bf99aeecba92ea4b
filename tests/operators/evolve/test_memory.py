"""A gradient keeps to its budget, and has the same bits at any."""

import re
from functools import partial

import pytest
import torch
from assertions import assert_same_bits
from equations import EQUATIONS
from problems import fused
from random_programs import SmoothProgram
from timing import peak_bytes

import cudacourse


def least_memory(gradients):
    with pytest.raises(RuntimeError, match=r"memory must be at least \d+ bytes") as error:
        gradients(memory=0)
    return int(re.search(r"at least (\d+)", str(error.value))[1])


def assert_same_at_any_budget(gradients):
    least, expected = least_memory(gradients), gradients(memory=None)
    with pytest.raises(RuntimeError, match=f"at least {least} bytes"):
        gradients(memory=least - 1)
    for factor in (1, 1.2, 1.5, 2, 3, 100):
        for actual, wanted in zip(gradients(memory=int(factor * least)), expected, strict=True):
            assert_same_bits(actual, wanted)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("seismic_shots_2d", torch.float32),
        ("driven_string_1d", torch.float64),
        ("pumped_sine_gordon_1d", torch.float32),
        ("gray_scott_2d", torch.bfloat16),
    ],
    ids=str,
)
def test_an_equation_has_the_same_bits_at_any_budget(name, dtype, device):
    equation = EQUATIONS[name]
    problem = equation.problem((33, 141)[-equation.rank :], 77, (2,), dtype, device)
    assert_same_at_any_budget(lambda memory: problem.gradients(partial(fused, memory=memory), 77))


@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_has_the_same_bits_at_any_budget(seed):
    assert_same_at_any_budget(SmoothProgram(seed).gradients)


def test_generated_kernels_have_the_same_bits_at_any_budget(simulated_gpu):
    problem = EQUATIONS["wave_with_points_2d"].problem((20, 70), 14)
    with simulated_gpu(0):
        assert_same_at_any_budget(
            lambda memory: problem.gradients(partial(fused, memory=memory), 14)
        )


def test_the_peak_keeps_to_the_budget_or_else_to_the_root_of_the_steps(device):
    u = torch.rand(512, 512, device=device)
    rate = torch.rand_like(u).requires_grad_()

    def gradients(steps, memory):
        last = cudacourse.evolve(
            lambda u: (rate * u.roll(1, 0)).abs(), u, steps=steps, memory=memory
        )
        torch.autograd.grad(last.sum(), rate)

    beside = 3 * u.nbytes  # the result, its gradient and the one returned
    least = least_memory(partial(gradients, 200))
    assert least < 20 * u.nbytes
    for memory in (least, 2 * least, 5 * least):
        assert memory / 2 < peak_bytes(partial(gradients, 200, memory), device) <= memory + beside
    for steps in (144, 1296):
        peak = peak_bytes(partial(gradients, steps, None), device)
        assert peak <= (2 * steps**0.5 + 8) * u.nbytes + beside


def test_a_step_keeps_the_value_that_the_adjoint_uses_if_that_is_smaller():
    u, v = torch.rand(2, 64, 64)
    rate = torch.rand(64, 64, requires_grad=True)

    def kept_bytes(step):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.nbytes), id):
            cudacourse.evolve(step, (u, v), steps=50, memory=10**9)
        return sum(size for size in sizes if size > u.nbytes)

    assert kept_bytes(lambda u, v: (rate * (u.roll(1, 0) - v), u)) == 50 * u.nbytes
    assert kept_bytes(lambda u, v: (rate * (rate * u.roll(1, 0)).sin(), u)) == 50 * u.nbytes


def test_a_linear_step_keeps_no_states():
    u = torch.rand(512, 512, requires_grad=True)

    def gradients():
        cudacourse.evolve(lambda u: (u + u.roll(1, 0)) / 2, u, steps=200).sum().backward()

    assert peak_bytes(gradients, "cpu") <= 7 * u.nbytes
