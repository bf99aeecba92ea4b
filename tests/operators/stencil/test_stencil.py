import itertools
import math

import pytest
import scipy.ndimage
import torch
from assertions import assert_same_bits
from hypothesis import given
from hypothesis import strategies as st
from support import (
    FLOATS,
    around,
    misaligned,
    name_of,
    random,
    star,
    views,
    wide,
    windows_and_grids,
    with_gaps,
)
from table import ROWS, check
from table.stencil import MODES, SCIPY_MODES
from torch.testing import assert_close

import cudacourse

STAR = torch.tensor([[0, 0.3, 0], [0.1, -1.0, 0.7], [0, 0.2, 0]])


@pytest.mark.parametrize("mode", SCIPY_MODES)
def test_matches_scipy(mode, device):
    for shape, window in [
        ((300,), (7,)),
        ((300,), (4,)),
        ((5,), (9,)),
        ((40, 150), (3, 3)),
        ((40, 150), (2, 5)),
        ((9, 11), (7, 6)),
        ((5, 6, 7), (3, 2, 5)),
    ]:
        x, weights = random(shape, torch.float64), random(window, torch.float64)
        expected = scipy.ndimage.correlate(x, weights, mode=SCIPY_MODES[mode], cval=0.3)
        actual = cudacourse.stencil(x.to(device), weights, mode, 0.3)
        assert_close(actual.cpu(), torch.from_numpy(expected))


def check_every_route(x, weights, mode):
    """The layout and the weights' device choose the loads and the kernel, but not the bits."""
    result = check("stencil", x, weights, mode, 1.5)
    assert_same_bits(cudacourse.stencil(with_gaps(x), weights, mode, 1.5), result)
    assert_same_bits(cudacourse.stencil(misaligned(x), weights.to(x.device), mode, 1.5), result)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=name_of)
@pytest.mark.parametrize("mode", MODES)
def test_lines_around_tiles(mode, dtype, device):
    pack = 16 // dtype.itemsize
    lengths = [*around(128, 256 * pack, 512 * pack), 512 * pack + 8, 2048 * pack + 5]
    for n, taps, batch in zip(
        lengths * 2, itertools.cycle(range(1, 10)), itertools.cycle([1, 3, 40]), strict=False
    ):
        check_every_route(random((batch, n), dtype, device), random(taps), mode)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=name_of)
@pytest.mark.parametrize("mode", MODES)
def test_planes_around_tiles(mode, dtype, device):
    tile = 32 * 16 // dtype.itemsize
    windows = [STAR, *(random(shape) for shape in [(3, 3), (5, 5), (2, 2), (4, 5), (3, 1), (1, 7)])]
    sizes = zip(
        itertools.cycle([31, 32, 33, 70]), [7, 8, *around(tile, 2 * tile), tile + 8], strict=False
    )
    for (height, width), weights in itertools.product(sizes, windows):
        check_every_route(random((2, height, width), dtype, device), weights, mode)


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("radius", [1, 2, 3, 4])
def test_stars_and_boxes(radius, dtype, device):
    grids = [
        (2, 70, 260),
        (3, 33, 131),
        (150, 9, 10),
        (1, 11, 20, 132),
        (2, 9, 19, 129),
        (40, 9, 10, 9),
    ]
    for shape, mode in zip(grids * 2, MODES + MODES[1:] + MODES[:1], strict=True):
        rank, x = len(shape) - 1, random(shape, dtype, device)
        check_every_route(x, star(rank, radius), mode)
        if rank == 2 or radius < 3:
            check_every_route(x, random([2 * radius + 1] * rank), mode)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS[1:], ids=name_of)
@pytest.mark.parametrize("mode", MODES)
def test_volumes_that_fill_the_device(mode, dtype):
    """These take the kernel that streams planes. With gaps they cannot."""
    for weights, width in zip(
        [*(star(3, r) for r in (1, 2, 3, 4)), random((3, 3, 3))],
        itertools.cycle([256, 251]),
        strict=False,
    ):
        x = torch.randn(70, 93, width, dtype=dtype, device="cuda")
        fields = () if mode == "valid" else (torch.randn_like(x[0]), torch.rand_like(x) < 0.1)
        for extra in ((), fields):
            expected = cudacourse.stencil(with_gaps(x), weights, mode, 1.5, *extra)
            assert_same_bits(cudacourse.stencil(x, weights, mode, 1.5, *extra), expected)


@pytest.mark.parametrize("window", [(40,), (13, 12), (30, 1), (150, 160), (4, 5, 6)], ids=str)
def test_large_windows(window, device):
    x = random((2, 7, 9, 37)[-len(window) - 1 :], torch.float64, device)
    if math.prod(window) > 10_000:  # more than shared memory holds, and too slow for the reference
        weights, x = random(window, torch.float64), x[0, :3, :4]
        expected = scipy.ndimage.correlate(x.cpu(), weights, mode="nearest")
        leaves = [x.requires_grad_(), weights.requires_grad_()]
        actual = cudacourse.stencil(*leaves, "replicate")
        assert_close(actual.cpu(), torch.from_numpy(expected))
        # The result is linear in each argument.
        for leaf, gradient in zip(
            leaves, torch.autograd.grad(actual.square().sum(), leaves), strict=True
        ):
            assert_close((leaf * gradient).sum().item(), 2 * actual.square().sum().item())
        return
    for mode in ("constant", "reflect"):
        check("stencil", x, random(window, torch.float64), mode, 0.7)
        check_gradients(x, random(window, torch.float64), mode)


@pytest.mark.parametrize("mode", MODES)
def test_gradients_across_tiles(mode, device):
    for shape, weights in [
        ((3, 5000), random(9)),
        ((70, 300), STAR),
        ((2, 41, 133), random((5, 5))),
        ((41, 132), random((9, 9))),
        ((20, 35, 131), star(3, 1)),
        ((12, 20, 70), random((3, 3, 3))),
    ]:
        check_gradients(random(shape, torch.float64, device), weights.double(), mode)


@pytest.mark.gpu
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(2050, 2051), (150, 170, 259)], ids=str)
def test_gradients_of_grids_that_fill_the_device(shape, mode):
    """The adjoint is right if <A x, y> = <x, A'y>. Inputs at the ends alone show errors there."""
    x = torch.randn(shape, dtype=torch.float64, device="cuda")
    x[(slice(6, -6),) * len(shape)] = 0
    for radius in (1, 4):
        leaves = [x.requires_grad_(), star(len(shape), radius).double().requires_grad_()]
        out = cudacourse.stencil(*leaves, mode)
        seed = torch.randn_like(out)
        for leaf, gradient in zip(leaves, torch.autograd.grad(out, leaves, seed), strict=True):
            assert_close((leaf * gradient).sum().item(), (out * seed).sum().item())


def test_half_input_keeps_float32_weights_value_and_source(device):
    x = torch.zeros(20, 200, dtype=torch.float16, device=device)
    check("stencil", x + 1, torch.tensor([1000.25, -1000.0]), "replicate")
    check("stencil", x, torch.tensor([1e-3, 0.0, 0.0]), "constant", 1e6)
    check(
        "stencil", x + 1000, torch.ones(1), "constant", 0.0, torch.tensor(-1000.25, device=device)
    )


@pytest.mark.parametrize("window", [(2,), (3,), (2, 2), (1, 3), (3, 1), (4, 4), (6, 6)], ids=str)
def test_nan_reaches_only_the_windows_that_cover_it(window, device):
    x = torch.zeros(40, 140, dtype=torch.float64)
    x[31, 127] = x[0, 0] = torch.nan
    expected = ROWS["stencil"].reference(x, torch.ones(window), "circular")
    assert_close(
        cudacourse.stencil(x.to(device), torch.ones(window), "circular").cpu(),
        expected,
        equal_nan=True,
    )


def check_gradients(x, weights, mode):
    ours, exact = (
        [x.requires_grad_(), weights.requires_grad_()],
        [wide(x).requires_grad_(), wide(weights).requires_grad_()],
    )
    out = ROWS["stencil"].reference(*exact, mode, 0.7)
    seed = torch.randn_like(out)
    actual = torch.autograd.grad(cudacourse.stencil(*ours, mode, 0.7), ours, seed.to(x.device))
    assert_close(actual, torch.autograd.grad(out, exact, seed), check_device=False)


@given(st.data())
def test_any_window_modes_and_strides(device, data):
    window, modes, grid = data.draw(windows_and_grids(MODES))
    shape = data.draw(st.lists(st.integers(1, 4), max_size=2)) + grid
    x = data.draw(views(shape, lambda n: random(n, torch.float64, device)))
    place = data.draw(st.sampled_from(["cpu", device]))
    weights = data.draw(views(window, lambda n: random(n, torch.float64, place)))
    check("stencil", x, weights, ",".join(modes), 0.7)
    check_gradients(x, weights, ",".join(modes))


def test_known_answers(device):
    five = torch.tensor([5.0], device=device)
    assert cudacourse.stencil(five, torch.tensor([1, 1, 1]), "reflect").tolist() == [15]
    check("stencil", random((5, 6), device=device), random((5, 6)), "circular,constant")
    assert cudacourse.stencil(five[None], torch.ones(3, 3), " circular, constant").item() == 15


@pytest.mark.parametrize("window", [(3,), (3, 3)], ids=str)
def test_more_rows_than_a_grid_dimension_holds(window, device):
    x, weights = random((70_000, 2), torch.float64, device), random(window, torch.float64)
    check("stencil", x, weights, "reflect")
    check_gradients(x, weights, "reflect")


def test_weights_larger_than_a_kernel_argument(device):
    check("stencil", random(50, device=device), random(2501), "circular")


def test_more_dimensions_than_a_layout_holds(device):
    x = random((2,) * 10 + (5,), device=device)
    check("stencil", x, random(3), "reflect", 0.0, random((2, 1) * 5 + (5,), device=device))


@pytest.mark.gpu
@pytest.mark.parametrize("taps", [3, 2001])
def test_a_graph_keeps_the_cpu_weights_it_captured(taps):
    x, weights = torch.ones(500, device="cuda"), torch.ones(taps)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = cudacourse.stencil(x, weights, "circular")
    weights.zero_()
    graph.replay()
    assert (result == taps).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize(
    "window", [(3,), (12,), (3, 3), (5, 5), (9, 9), (4, 1), (15, 15), (3, 3, 3)], ids=str
)
def test_a_zero_weight_brings_in_no_nan(window, steps, dtype, device):
    x = random({1: (5000,), 2: (150, 260), 3: (20, 40, 130)}[len(window)], dtype)
    x.view(-1)[::1999] = torch.tensor([torch.nan, torch.inf], dtype=dtype).repeat(99)[
        : len(x.view(-1)[::1999])
    ]
    weights = torch.rand(window, dtype=dtype) * (torch.randperm(math.prod(window)).view(window) % 2)
    weights /= weights.sum()
    expected = x.numpy()
    for _ in range(steps):
        expected = scipy.ndimage.correlate(expected, weights.numpy(), mode="nearest")
    for place in ("cpu", device):
        found = cudacourse.stencil(x.to(device), weights.to(place), "replicate", steps=steps)
        torch.testing.assert_close(found.cpu(), torch.from_numpy(expected), equal_nan=True)


@pytest.mark.parametrize("value", [torch.nan, 2.5])
def test_a_learned_fill_value(value, device):
    x, fill = random((8, 8), device=device), torch.tensor(value, device=device, requires_grad=True)
    out = cudacourse.stencil(x, torch.ones(3, 3), "constant", fill)
    assert_same_bits(out[1:-1, 1:-1], cudacourse.stencil(x, torch.ones(3, 3), "valid"))
    if value == 2.5:
        for function in (cudacourse.stencil, torch.ops.cudacourse.stencil):
            out = function(x, torch.ones(3, 3), "constant", fill)
            assert torch.autograd.grad(out.sum(), fill)[0] == 92


def test_a_learned_fill_whose_slope_overflows_leaves_the_result_alone(device):
    x, weights = torch.zeros(4, device=device), torch.full((3,), 1e3)
    value = torch.zeros((), device=device, requires_grad=True)
    assert cudacourse.stencil(x, weights, "constant", value, steps=20).tolist() == [0, 0, 0, 0]
