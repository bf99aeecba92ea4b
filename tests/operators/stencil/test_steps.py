"""Stencils of several steps, which the GPU fuses."""

import gc
import math
import sys

import pytest
import torch
from assertions import assert_same_bits
from support import FLOATS, name_of, random, run, star, wide
from table import ROWS, check
from table.stencil import MODES
from torch.testing import assert_close

import cudacourse


def box(*shape):
    weights = random(shape)
    return weights / weights.abs().sum()


def field_choices(x, mode):
    if mode == "valid":
        return [()]
    source, hold = torch.randn_like(x) / 8, torch.rand(x.shape[-2:], device=x.device) < 0.05
    return [(), (source,), (None, hold), (source[..., :1, :], hold)]


def check_against_single_steps(x, weights, mode, counts):
    for fields in field_choices(x, mode):
        state, taken = x, 0
        for steps in counts:
            if mode == "valid" and steps * (max(weights.shape) - 1) >= min(
                x.shape[-weights.dim() :]
            ):
                break
            for _ in range(steps - taken):
                state = cudacourse.stencil(state, weights, mode, 0.5, *fields)
            taken = steps
            fused = cudacourse.stencil(x, weights, mode, 0.5, *fields, steps=steps)
            assert torch.equal(fused, state), (x.shape, weights.shape, steps, len(fields))


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=name_of)
@pytest.mark.parametrize("mode", MODES)
def test_small_grids_give_the_bits_of_single_steps(mode, dtype, device):
    for shape, weights in [
        ((2, 9001), box(3)),
        ((30, 70), box(4)),
        ((1, 5), box(9)),
        ((90, 261), star(2, 1)),
        ((2, 64, 128), box(3, 3).to(device)),
        ((50, 12, 13), star(2, 2)),
        ((40, 70), box(2, 5)),
        ((1, 2), star(2, 1)),
        ((12, 17, 21), star(3, 1)),
        ((2, 7, 8, 9), box(3, 3, 3)),
    ]:
        check_against_single_steps(random(shape, dtype, device), weights, mode, [0, 2, 3, 23])


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS[2:], ids=name_of)
@pytest.mark.parametrize("mode", MODES)
def test_grids_that_fill_the_device_give_the_bits_of_single_steps(mode, dtype):
    for shape, weights, counts in [
        ((1, 1 << 21), box(5), [5, 37]),
        ((2052, 2048), star(2, 1), [2, 11, 37]),
        ((3, 1001, 1023), box(3, 3), [19]),
        ((1500, 1501), star(2, 2), [7]),
        ((130, 208, 240), star(3, 1), [2, 3, 4, 5, 11]),
        ((2, 71, 131, 259), star(3, 1), [9]),
    ]:
        x = torch.randn(shape, dtype=dtype, device="cuda")
        check_against_single_steps(x, weights, mode, counts)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=name_of)
@pytest.mark.parametrize("shape", [(9001,), (300, 301), (40, 131, 259)], ids=str)
def test_half_types_round_at_most_once_a_step(shape, dtype, device):
    x, weights, steps = random(shape, dtype, device), star(len(shape), 1), 7
    actual = cudacourse.stencil(x, weights, "reflect", steps=steps)
    exact = cudacourse.stencil(x.double(), weights, "reflect", steps=steps)
    magnitude = cudacourse.stencil(x.double().abs(), weights.abs(), "reflect", steps=steps)
    assert ((actual - exact).abs() <= steps * torch.finfo(dtype).eps / 2 * magnitude).all()


@pytest.mark.parametrize("shape", [(5000,), (200, 300), (20, 30, 130)], ids=str)
def test_a_sine_mode_decays_as_the_heat_equation_says(shape, device):
    rate, steps, rank = 0.1, 150, len(shape)
    weights = rate * (star(rank, 1) != 0).double()
    weights[(1,) * rank] = 1 - 2 * rank * rate
    # The mode vanishes one cell beyond each end, where `constant` puts its zeros.
    wavenumbers = [2 * math.pi / (n + 1) for n in shape]
    waves = [
        (k * torch.arange(1, n + 1).double()).sin() for k, n in zip(wavenumbers, shape, strict=True)
    ]
    mode = math.prod(torch.meshgrid(waves, indexing="ij")).to(device)

    actual = cudacourse.stencil(mode, weights, steps=steps)
    on_the_grid = (1 - 4 * rate * sum(math.sin(k / 2) ** 2 for k in wavenumbers)) ** steps
    assert_close(actual, on_the_grid * mode, rtol=0, atol=1e-13)
    continuous = math.exp(-rate * steps * sum(k**2 for k in wavenumbers))
    assert_close(actual, continuous * mode, rtol=0, atol=1e-3)


@pytest.mark.parametrize("mode", MODES)
def test_gradients_match_the_reference(mode, device):
    for shape, weights, steps in [
        ((2, 300), box(4), 19),
        ((45, 140), star(2, 1), 13),
        ((3, 20, 21), box(3, 4), 5),
        ((12, 13, 14), star(3, 1), 5),
    ]:
        x = random(shape, torch.float64, device)
        for fields in field_choices(x, mode):
            call = [x, weights, mode, 0.5, *fields]
            check("stencil", *call, steps=steps)
            exact_call = [wide(v) if isinstance(v, torch.Tensor) else v for v in call]
            slots = [0, 4] if fields and fields[0] is not None else [0]
            for i in slots:
                call[i] = call[i].detach().requires_grad_()
                exact_call[i].requires_grad_()
            exact = ROWS["stencil"].reference(*exact_call, steps=steps)
            seed = torch.randn_like(exact)
            out = cudacourse.stencil(*call, steps=steps)
            assert_close(
                torch.autograd.grad(out, [call[i] for i in slots], seed.to(device)),
                torch.autograd.grad(exact, [exact_call[i] for i in slots], seed),
                check_device=False,
            )


def test_second_order_with_source_and_hold(device):
    x, source = (random((5, 6), torch.float64, device).requires_grad_() for _ in range(2))
    weights, hold = box(3, 2).double(), random((5, 6), torch.bool, device)

    def steps(x, source):
        return cudacourse.stencil(x, weights, "reflect,constant", 0.5, source, hold, steps=3)

    assert torch.autograd.gradcheck(steps, (x, source), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(steps, (x, source), check_fwd_over_rev=True)


@pytest.mark.gpu
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(1500, 1501), (130, 208, 243)], ids=str)
def test_gradients_of_grids_that_fill_the_device_match_single_steps(shape, mode):
    x = torch.randn(shape, dtype=torch.float64, device="cuda", requires_grad=True)
    weights, steps = star(len(shape), 1).abs(), 9
    for fields in field_choices(x.detach(), mode)[::2]:
        state = x
        for _ in range(steps):
            state = cudacourse.stencil(state, weights, mode, 0.5, *fields)
        fused = cudacourse.stencil(x, weights, mode, 0.5, *fields, steps=steps)
        seed = torch.randn_like(state)
        assert_close(*(torch.autograd.grad(out, x, seed) for out in (fused, state)))


def test_a_nan_spreads_one_radius_a_step(device):
    x = torch.zeros(100, 300, device=device)
    x[50, 128] = torch.nan
    spread = cudacourse.stencil(x, box(3, 3), steps=20).isnan()
    assert spread[30:71, 108:149].all() and spread.sum() == 41 * 41


def test_zero_steps_copy(device):
    x = random((3, 5), device=device)
    assert_same_bits(cudacourse.stencil(x, box(3), steps=0), x)


def test_backward_saves_no_state_unless_the_weights_need_a_gradient(device):
    x, source = (random((8, 8), device=device).requires_grad_() for _ in range(2))
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        cudacourse.stencil(x, star(2, 1), source=source, steps=50)
    assert [tensor.shape for tensor in saved] == [(3, 3)]


@pytest.mark.gpu
def test_memory_does_not_grow_with_steps():
    x = random((512, 512), device="cuda").requires_grad_()

    def peak(steps):
        """By what was asked for, since the cached blocks that serve it vary in size."""
        gc.collect()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_stats()["requested_bytes.all.current"]
        torch.autograd.grad(cudacourse.stencil(x, star(2, 1), steps=steps).sum(), x)
        return torch.cuda.memory_stats()["requested_bytes.all.peak"] - before

    assert peak(2000) == peak(200)


@pytest.mark.gpu
def test_a_graph_replays_passes_that_start_early():
    x, weights = random((512, 512), device="cuda"), star(2, 1).abs()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = cudacourse.stencil(x, weights, steps=300)
    for _ in range(3):
        x.normal_()
        graph.replay()
        assert_same_bits(result, cudacourse.stencil(x, weights, steps=300))


@pytest.mark.parametrize(
    "call",
    [
        "cudacourse.stencil(x, torch.ones(3, 3) / 9, steps=10**6)",
        "torch.ops.cudacourse.stencil(x, torch.ones(3, 3) / 9, steps=10**6)",
        "cudacourse.stencil(x, torch.ones(3, 3, requires_grad=True) / 9, steps=10**6)",
        "cudacourse.stencil(x, torch.ones(999, 999))",
    ],
)
def test_ctrl_c_stops_a_long_call_within_a_second(call):
    program = f"""
import os, signal, threading, time, torch, cudacourse
x = torch.rand(512, 512)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
start = time.process_time()
try:
    {call}
except KeyboardInterrupt:
    print((time.process_time() - start) / torch.get_num_threads())
"""
    assert float(run(sys.executable, "-c", program, env={"OMP_NUM_THREADS": "2"}).split()[-1]) < 1.3
