"""Derivatives through `hold`, whose transpose the kernels run as a step of its own."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, name_of, random, star, views, wide, windows_and_grids
from table import ROWS
from table.stencil import MODES
from torch.testing import assert_close

import cudacourse

SAME_SHAPE = [mode for mode in MODES if mode != "valid"]


def two_orders(stencil, x, weights, mode, hold, steps, seeds):
    """The gradients of x and a source, and the gradient of those in their seed."""
    leaves = [x.detach().requires_grad_(), torch.zeros_like(x).requires_grad_()]
    seed, *others = (s.to(x.device) for s in seeds)
    out = stencil(leaves[0], weights, mode, 0.5, leaves[1], hold, steps=steps)
    first = torch.autograd.grad(out, leaves, seed.requires_grad_(), create_graph=True)
    return *first, *torch.autograd.grad(first, seed, others)


def check_two_orders(x, weights, mode, hold, steps):
    seeds = torch.randn(3, *x.shape, dtype=torch.float64)
    assert_close(
        two_orders(cudacourse.stencil, x, weights, mode, hold, steps, seeds),
        two_orders(
            ROWS["stencil"].reference, wide(x), wide(weights), mode, hold.cpu(), steps, seeds
        ),
        check_device=False,
    )


@given(st.data())
def test_any_window_modes_and_strides(device, data):
    window, modes, grid = data.draw(windows_and_grids(SAME_SHAPE))
    shape = data.draw(st.lists(st.integers(1, 3), max_size=1)) + grid
    weights = random(window, torch.float64)
    hold = data.draw(views(shape, lambda n: torch.rand(n, device=device) < 0.3))
    x, steps = random(shape, torch.float64, device), data.draw(st.integers(1, 5))
    check_two_orders(x, weights / weights.abs().sum(), ",".join(modes), hold, steps)


@pytest.mark.parametrize("mode", SAME_SHAPE)
def test_grids_of_several_tiles(mode, device):
    for shape, radius, counts in [
        ((2, 5000), 2, [1, 9]),
        ((150, 260), 1, [1, 7]),
        ((90, 141), 2, [1, 3]),
        ((14, 37, 131), 1, [1, 3]),
        ((11, 20, 70), 3, [1]),
    ]:
        rank = 1 if shape[0] == 2 else len(shape)
        x, hold = random(shape, torch.float64, device), torch.rand(shape, device=device) < 0.2
        for steps in counts:
            check_two_orders(x, star(rank, radius).double(), mode, hold, steps)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS[2:], ids=name_of)
@pytest.mark.parametrize("mode", SAME_SHAPE)
@pytest.mark.parametrize("shape", [(1500, 1501), (2048, 2048), (130, 208, 243)], ids=str)
def test_grids_that_fill_the_device(shape, mode, dtype):
    x = torch.randn(shape, dtype=dtype, device="cuda", requires_grad=True)
    weights, hold = star(len(shape), 1).abs(), torch.rand(shape, device="cuda") < 0.1
    seed, state = torch.randn_like(x), x
    for steps in range(1, 20):
        state = torch.where(hold, state, cudacourse.stencil(state, weights, mode))
        if steps in (1, 5, 19):
            fused = cudacourse.stencil(x, weights, mode, hold=hold, steps=steps)
            assert_close(
                *(torch.autograd.grad(out, x, seed, retain_graph=True) for out in (fused, state))
            )


def test_a_window_too_large_for_a_tile(device):
    weights = torch.zeros(301, 301, dtype=torch.float64)
    weights[::100, ::150] = random((4, 3), torch.float64) / 12
    x, hold = random((5, 6), torch.float64, device), random((5, 6), torch.bool, device)
    seed = torch.randn_like(x.requires_grad_())
    apart = torch.where(hold, x, cudacourse.stencil(x, weights, "circular"))
    together = cudacourse.stencil(x, weights, "circular", hold=hold)
    assert_close(*(torch.autograd.grad(out, x, seed) for out in (together, apart)))


def test_second_order_in_the_weights(device):
    x, weights = (random(s, torch.float64, device).requires_grad_() for s in [(4, 5), (3, 2)])
    hold = random((4, 5), torch.bool, device)

    def steps(x, weights):
        return cudacourse.stencil(x, weights, "symmetric,constant", 0.5, hold=hold, steps=2)

    assert torch.autograd.gradgradcheck(steps, (x, weights), check_fwd_over_rev=True)


def test_a_held_point_of_a_half_type_keeps_adding_up(device):
    x = torch.zeros(1000, dtype=torch.bfloat16, device=device, requires_grad=True)
    hold = torch.arange(1000, device=device) == 0
    out = cudacourse.stencil(x, torch.tensor([1.0, 0.0, 0.0]), hold=hold, steps=511)
    assert torch.autograd.grad(out.sum(), x)[0][0] == 512


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("steps", [1, 5])
@pytest.mark.parametrize("on_host", [False, True])
def test_a_weight_that_is_not_finite_reaches_only_gradients_that_use_it(
    bad, steps, on_host, device
):
    x = random((70, 90), device=device).requires_grad_()
    weights = torch.full((3, 3), 0.1, device="cpu" if on_host else device)
    weights[0, 1] = bad
    given = weights.clone()
    hold = torch.zeros_like(x, dtype=torch.bool)
    hold[::7] = True
    y = cudacourse.stencil(x, weights, "reflect", hold=hold, steps=steps)
    seed = hold.float()
    assert torch.equal(torch.autograd.grad(y, x, seed, retain_graph=True)[0], seed)
    seed[-1, -1] = 1
    assert not torch.autograd.grad(y, x, seed)[0][-2, -1].isfinite()
    assert_close(weights, given, equal_nan=True)
