"""box_sum, maximum_filter and minimum_filter, whose windows slide at a constant cost."""

import itertools
import time

import numpy as np
import pytest
import scipy.ndimage
import torch
from assertions import assert_same_bits
from hypothesis import given
from hypothesis import strategies as st
from support import INTEGERS, REALS, misaligned, name_of, random, views, windows_and_grids
from table import check
from table.stencil import MODES, NUMPY_MODES, SCIPY_MODES, pad_axis
from torch.testing import assert_close

import cudacourse

# Around a run, around the longest window that is read whole, and with middles of middles.
WINDOWS = [2, 7, 8, 15, 16, 17, 47, 96, 97, 192, 193, 700, 3300]


def sums_by_scan(x, radius, mode, value=0):
    for dim, r in zip(range(-len(radius), 0), radius, strict=True):
        totals = pad_axis(x, dim, 2 * r + 1, mode, value).cumsum(dim).movedim(dim, -1)
        totals = torch.nn.functional.pad(totals, (1, 0))
        x = (totals[..., 2 * r + 1 :] - totals[..., : -2 * r - 1]).movedim(-1, dim)
        value = value * (2 * r + 1)
    return x


@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize("name", ["maximum_filter", "minimum_filter"])
def test_extremes_match_scipy(name, mode, device):
    x = random((9, 40, 150))
    for size in ([4], [3, 3], [31, 18], [1, 70], [5, 1], [2, 5, 3], [4, 1, 1], [30, 140, 400]):
        axes = range(3 - len(size), 3)
        expected = getattr(scipy.ndimage, name)(
            x, size, mode=SCIPY_MODES[mode], cval=1.5, axes=axes
        )
        assert np.array_equal(
            getattr(cudacourse, name)(x.to(device), size, mode, 1.5).cpu(), expected
        )


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=name_of)
@pytest.mark.parametrize("window", WINDOWS)
def test_every_length_along_each_axis(window, dtype, device):
    layouts = [((5003,), -1), ((2, 4001), -1), ((11, 3500), -1), ((2, 3400, 5), -2)]
    for (shape, dim), mode in zip(layouts * 2, itertools.cycle(SCIPY_MODES), strict=False):
        x = torch.randint(-999, 999, shape)
        size = [window, 1][:-dim]
        expected = scipy.ndimage.maximum_filter1d(x, window, dim, mode=SCIPY_MODES[mode], cval=5)
        assert np.array_equal(
            cudacourse.maximum_filter(x.to(device, dtype), size, mode, 5).cpu(), expected
        )
        radius = [n // 2 for n in size]
        found = cudacourse.box_sum(x.to(device, dtype), radius, mode, 5)
        assert torch.equal(found.cpu().long(), sums_by_scan(x, radius, mode, 5))


@pytest.mark.parametrize("dtype", REALS, ids=name_of)
def test_channels_last_and_misaligned_give_the_same(dtype, device):
    x = random((2, 12, 37, 70), dtype, device)
    for name, window in [("minimum_filter", [3, 20]), ("box_sum", [9, 2])]:
        expected = check(name, x, window, "reflect")
        for other in (x.contiguous(memory_format=torch.channels_last), misaligned(x)):
            assert_same_bits(getattr(cudacourse, name)(other, window, "reflect"), expected)


@given(st.data())
def test_any_windows_modes_and_strides(device, data):
    size, modes, grid = data.draw(windows_and_grids(MODES))
    shape = data.draw(st.lists(st.integers(1, 3), max_size=1)) + grid
    x = data.draw(views(shape, lambda n: random(n, torch.float64, device)))
    check("maximum_filter", x, list(size), ",".join(modes), 0.7)
    check("box_sum", x, [(n - 1) // 2 for n in size], ",".join(modes), 0.7)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, 1e30], ids=str)
@pytest.mark.parametrize("radius", [1, 20, 150])
def test_a_bad_value_stays_within_its_windows(radius, bad, device):
    x = torch.ones(700, 650, device=device)
    x[350, 320] = bad
    covered = torch.zeros_like(x, dtype=torch.bool)
    covered[350 - radius : 351 + radius, 320 - radius : 321 + radius] = True
    side = 2 * radius + 1
    sums = cudacourse.box_sum(x, [radius] * 2, "replicate")
    assert_close(sums, torch.where(covered, bad, side**2.0), rtol=0, atol=0, equal_nan=True)
    peaks = cudacourse.maximum_filter(x, [side] * 2)
    assert_close(peaks, torch.where(covered, bad, 1.0), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize("length", [4, 3_000_000])
def test_a_long_float32_sum_does_not_drift(length, mode, device):
    sums = cudacourse.box_sum(torch.full((length,), 0.1, device=device), [10**6], mode, 0.1)
    assert_close(sums, torch.full_like(sums, 200_000.1), rtol=1e-6, atol=0)


@pytest.mark.parametrize("radius", [1, 17])
def test_a_reflected_gradient_overflows_only_where_its_result_does(radius, device):
    x, seed = torch.zeros(40, 40, dtype=torch.float64, requires_grad=True), torch.zeros(40, 40)
    seed[radius, radius] = 2.0**127
    (expected,) = torch.autograd.grad(sums_by_scan(x, [radius] * 2, "reflect"), x, seed.double())
    leaf = torch.zeros(40, 40, device=device, requires_grad=True)
    out = cudacourse.box_sum(leaf, [radius] * 2, "reflect")
    assert expected[0, 0] == 2.0**127
    assert torch.equal(torch.autograd.grad(out, leaf, seed.to(device))[0].cpu().double(), expected)


def test_the_gradient_of_a_box_with_a_mode_for_each_axis(device):
    x = random((40, 38, 39), torch.float64, device).requires_grad_()
    for modes in itertools.permutations(["replicate", "reflect", "valid", "symmetric"], 3):
        out = cudacourse.box_sum(x, [18, 2, 17], ",".join(modes))
        seed = torch.randn_like(out)
        assert_close((x * torch.autograd.grad(out, x, seed)[0]).sum(), (out * seed).sum())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("radius", [[3, 16], [17, 0], [40, 150], [1, 30, 17]], ids=str)
def test_the_gradient_of_a_box(radius, mode, device):
    grids = [(3, 90, 310)] if mode == "valid" else [(3, 90, 310), (2, 1, 5)]
    for shape in grids:
        x = torch.zeros(shape, dtype=torch.float64, requires_grad=True)
        exact = sums_by_scan(x, radius, mode)
        seed = torch.randint_like(exact, -9, 9)
        leaf = x.detach().to(device).requires_grad_()
        (found,) = torch.autograd.grad(
            cudacourse.box_sum(leaf, radius, mode), leaf, seed.to(device)
        )
        assert torch.equal(found.cpu(), torch.autograd.grad(exact, x, seed)[0])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("size", [[3, 2], [9, 60], [140, 3], [2, 2, 2]], ids=str)
@pytest.mark.parametrize(("name", "sign"), [("maximum_filter", 1), ("minimum_filter", -1)])
def test_the_gradient_goes_to_the_first_extreme(name, sign, size, mode, device):
    shape = (2, 150 if mode == "valid" else 11, 64)
    x = torch.randint(4, shape).float()
    x[0, 5, 5:7] = torch.nan
    places, keys = torch.arange(x.numel()).view(shape), sign * x
    for dim, n in zip(range(-len(size), 0), size, strict=True):
        places, keys = (
            pad_axis(places, dim, n, mode, x.numel()),
            pad_axis(keys, dim, n, mode, 2 * sign),
        )
    for dim, n in zip(range(3 - len(size), 3), size, strict=True):
        places, keys = places.unfold(dim, n, 1), keys.unfold(dim, n, 1)
    firsts = places.flatten(3).gather(3, keys.flatten(3).argmax(3, keepdim=True))
    expected = firsts.flatten().bincount(minlength=x.numel() + 1).float()

    leaf, fill = x.to(device).requires_grad_(), torch.tensor(2.0, device=device, requires_grad=True)
    found = torch.autograd.grad(
        getattr(cudacourse, name)(leaf, size, mode, fill).sum(), [leaf, fill]
    )
    assert torch.equal(torch.cat([each.flatten() for each in found]).cpu(), expected)


def test_the_cost_does_not_grow_with_the_window_on_the_cpu():
    def seconds(side):
        start = time.process_time()
        for _ in range(3):
            cudacourse.maximum_filter(x, [side])
        return time.process_time() - start

    x = torch.rand(4_000_000)
    assert min(seconds(20_001) for _ in range(3)) < 4 * seconds(21)


@pytest.mark.parametrize("dtype", INTEGERS, ids=name_of)
@pytest.mark.parametrize("mode", MODES)
def test_integer_boxes_are_exact(mode, dtype, device):
    for shape, radius in [
        ((3, 5001), [70]),
        ((70, 260), [2, 3]),
        ((90, 131), [33, 1]),
        ((7, 9, 35), [1, 2, 1]),
    ]:
        check("box_sum", random(shape, dtype, device), radius, mode, -5)


def test_the_largest_box_that_fits_int32(device):
    x = torch.full((2, 3), 255, dtype=torch.uint8, device=device)
    assert (cudacourse.box_sum(x, [1450, 1450], "replicate") == 255 * 2901**2).all()


def test_numbers_of_any_kind(device):
    x = torch.zeros(1, dtype=torch.int64, device=device)
    assert cudacourse.box_sum(x, [np.int64(1)], value=np.int64(2**60 + 1)).item() == 2**61 + 2
    assert cudacourse.box_sum(x, (1,), value=2.0).item() == 4


@pytest.mark.parametrize("mode", ["circular", "reflect", "symmetric"])
def test_a_box_that_wraps_many_times_is_quick(mode, device):
    x = torch.tensor([1.0, 2, 4, 8], device=device)
    cudacourse.box_sum(x, [100_000], mode).tolist()
    start = time.perf_counter()
    sums = cudacourse.box_sum(x, [100_000], mode).tolist()
    assert time.perf_counter() - start < 1
    padded = np.pad(x.tolist(), 100_000, NUMPY_MODES[mode])
    assert sums == [padded[i : i + 200_001].sum() for i in range(4)]


@pytest.mark.parametrize("mode", ["constant", "replicate", "circular", "reflect", "symmetric"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int32], ids=name_of)
def test_a_box_far_wider_than_its_grid(mode, dtype, device):
    fill = {"constant_values": 3} if mode == "constant" else {}
    for rows, across, down in itertools.product((1, 2, 5), (5, 13, 64, 65, 66, 67), (1, 17, 71)):
        x = torch.randint(9, (rows, 3))
        padded = np.pad(
            x.numpy(), [(down, down), (across, across)], NUMPY_MODES.get(mode, mode), **fill
        )
        boxes = np.lib.stride_tricks.sliding_window_view(padded, (2 * down + 1, 2 * across + 1))
        sums = cudacourse.box_sum(x.to(device, dtype), [down, across], mode, 3)
        assert sums.tolist() == boxes.sum((2, 3)).tolist()
