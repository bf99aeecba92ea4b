"""separable_stencil."""

import itertools

import pytest
import scipy.ndimage
import torch
from assertions import assert_same_bits
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, misaligned, name_of, random, views, wide, windows_and_grids
from table import ROWS, check
from table.stencil import MODES, SCIPY_MODES
from torch.testing import assert_close

import cudacourse


@pytest.mark.parametrize("mode", SCIPY_MODES)
def test_matches_scipy(mode, device):
    x = random((9, 40, 150), torch.float64)
    gaussian = (-0.5 * (torch.arange(-6, 7).double() / 1.5) ** 2).exp()
    for rank in (1, 2, 3):
        options = {"mode": SCIPY_MODES[mode], "cval": 0.3, "axes": range(3 - rank, 3)}
        blurred = cudacourse.separable_stencil(
            x.to(device), [gaussian / gaussian.sum()] * rank, mode, 0.3
        )
        assert_close(blurred.cpu().numpy(), scipy.ndimage.gaussian_filter(x, 1.5, **options))
        mean = cudacourse.box_sum(x.to(device), [2] * rank, mode, 0.3) / 5**rank
        assert_close(mean.cpu().numpy(), scipy.ndimage.uniform_filter(x, 5, **options))


def test_a_batch_of_single_rows(device):
    for width in (3, 11, 130, 1000):
        x = random((3, 1, width), torch.float64, device)
        check("separable_stencil", x, [random(1), random(4)], "reflect")


def test_the_second_pass_sees_the_filtered_fill_value(device):
    x, ones = torch.ones(3, 3, device=device), torch.ones(3)
    assert cudacourse.separable_stencil(x, [ones, ones], value=2)[0, 0] == 14
    assert cudacourse.box_sum(x.byte()[None], [1, 1, 1], value=2)[0, 0, 0] == 14 + 18 * 2


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=name_of)
def test_every_radius(dtype, device):
    """A batch this large takes the streaming kernel. Its first grid is checked, and repeats."""
    for radius, mode, width in zip(
        range(1, 17), itertools.cycle(MODES), itertools.cycle([256, 131, 252]), strict=False
    ):
        x = random((45, width), dtype, device)
        weights = [random(2 * radius + 1), random(2 * radius + 1, device=device)]
        result = check("separable_stencil", x, weights, mode, 1.5)
        if device == "cuda":
            batch = x.expand(150, -1, -1).contiguous()
            results = cudacourse.separable_stencil(batch, weights, mode, 1.5)
            assert (results == results[0]).all()
            assert_same_bits(
                cudacourse.separable_stencil(misaligned(batch), weights, mode, 1.5), results
            )
            assert_same_bits(results[0], result)


@given(st.data())
def test_any_windows_modes_and_strides(device, data):
    lengths, modes, grid = data.draw(windows_and_grids(MODES))
    shape = data.draw(st.lists(st.integers(1, 3), max_size=1)) + grid
    x = data.draw(views(shape, lambda n: random(n, torch.float64, device)))
    weights = [
        random(k, torch.float64, data.draw(st.sampled_from(["cpu", device]))) for k in lengths
    ]
    mode = ",".join(modes)
    check("separable_stencil", x, weights, mode, 0.7)

    exact_leaves = [wide(v).requires_grad_() for v in (x, *weights)]
    exact = ROWS["separable_stencil"].reference(exact_leaves[0], exact_leaves[1:], mode, 0.7)
    seed = torch.randn_like(exact)
    expected = torch.autograd.grad(exact, exact_leaves, seed)
    for count in (1, 1 + len(lengths)):  # a gradient for the weights takes another route
        leaves = [v.requires_grad_() for v in (x, *weights)[:count]]
        out = cudacourse.separable_stencil(x, weights, mode, 0.7)
        assert_close(out.cpu(), exact)
        assert_close(
            torch.autograd.grad(out, leaves, seed.to(device)), expected[:count], check_device=False
        )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("taps", [11, 31, 70])
def test_the_gradient_is_the_adjoint(taps, mode, device):
    x = random((40 if device == "cuda" else 1, 150, 259), torch.float64, device).requires_grad_()
    out = cudacourse.separable_stencil(x, [random(taps), random(taps)], mode)
    seed = torch.randn_like(out)
    assert_close((x * torch.autograd.grad(out, x, seed)[0]).sum(), (out * seed).sum())


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS[2:], ids=name_of)
@pytest.mark.parametrize("taps", range(3, 33, 2))
def test_frames_that_fill_the_device(taps, dtype):
    """Each number of taps has its own kernel."""
    x = torch.randn(8, 1080, 1920 - taps // 2 % 2, dtype=dtype, device="cuda")
    down, across = random((2, taps), dtype) / taps
    expected = cudacourse.stencil(
        cudacourse.stencil(x, down[:, None], "reflect"), across, "reflect"
    )
    assert_close(cudacourse.separable_stencil(x, [down, across], "reflect"), expected)


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_a_nan_fill_stays_at_the_ends(needs_gradient, device):
    weights = [torch.ones(3, requires_grad=needs_gradient)] * 3
    out = cudacourse.separable_stencil(torch.ones(5, 6, 7, device=device), weights, value=torch.nan)
    assert (out[1:-1, 1:-1, 1:-1] == 27).all() and out.isnan().sum() == 5 * 6 * 7 - 3 * 4 * 5


def test_half_types_round_once(device):
    x = torch.full((3, 3, 3), 60000.0, dtype=torch.float16, device=device)
    weights = [torch.full((3,), 1 / 27), torch.ones(3), torch.ones(3)]
    assert (cudacourse.separable_stencil(x, weights, "circular") == 60000).all()


@pytest.mark.parametrize("lengths", [(3, 3), (11, 11), (4, 7)], ids=str)
@pytest.mark.parametrize("shape", [(2, 40, 50), (8, 400, 520)], ids=str)
def test_a_zero_weight_brings_in_no_nan(lengths, shape, device):
    x = random(shape)
    x[0, 20, 20] = torch.nan
    weights = [torch.rand(n) * (torch.arange(n) % 2 == 0) for n in lengths]
    expected = cudacourse.stencil(x, torch.outer(*weights))
    assert expected.isnan().sum() == torch.outer(*weights).count_nonzero()
    for place in ("cpu", device):
        found = cudacourse.separable_stencil(x.to(device), [w.to(place) for w in weights])
        torch.testing.assert_close(found.cpu(), expected, equal_nan=True)
