"""linear_scan at the ends of the float range, beside the plain loop."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import name_of
from torch import inf, nan
from torch.testing import assert_close

import cudacourse


def loop(a, b, initial=0):
    """In the dtype of `b`, along dimension 0."""
    a, b = a.expand_as(b).cpu().numpy(), b.cpu().numpy()
    steps = zip(a, b, strict=True)
    with np.errstate(all="ignore"):
        ys = list(
            itertools.accumulate(steps, lambda y, s: s[0] * y + s[1], initial=b.dtype.type(initial))
        )
    return torch.from_numpy(np.stack(ys[1:]))


def test_growth_leaves_zeros_alone(device):
    b = torch.cat([torch.zeros(195), torch.ones(5)]).to(device)
    assert cudacourse.linear_scan(2.0, b, 0).tolist() == [0] * 195 + [1, 3, 7, 15, 31]


def test_decay_leaves_an_infinity_alone(device):
    b = torch.randn(100_000, device=device)
    b[10] = inf
    y = cudacourse.linear_scan(0.5, b, 0)
    assert y[:10].isfinite().all()
    assert (y[10:] == inf).all()


@pytest.mark.parametrize("length", [10, 40, 100, 10_000])
@pytest.mark.parametrize("a", [2, 1.5, -3])
def test_a_fixed_point_that_repels_is_kept(a, length, device):
    b, one = torch.full((length,), 1.0 - a, device=device), torch.ones((), device=device)
    assert (cudacourse.linear_scan(a, b, 0, one) == 1).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
@pytest.mark.parametrize("spread", [1, 7, 300])
def test_a_large_state_outlasts_a_product_that_underflows(dtype, spread, device):
    huge = 2.0 ** (100 if dtype == torch.float32 else 900)
    a, b = torch.ones(2, 9000, dtype=dtype)
    a[100 : 100 + 4 * spread : spread] = torch.tensor([1 / huge, 1 / huge, huge, huge], dtype=dtype)
    b = torch.zeros_like(b)
    b[0] = huge
    assert torch.equal(cudacourse.linear_scan(a.to(device), b.to(device), 0).cpu(), loop(a, b))


FACTORS = st.sampled_from([0, 1, -1, 0.5, -0.9, 1e-3, 1e-30, 1.01, 2, -2, 1e3, 1e30])
TERMS = st.sampled_from([0, 0, 0, 1, 1e-30, 1e30])
STRETCHES = st.tuples(st.sampled_from([1, 2, 15, 70, 400, 5000]), FACTORS, TERMS)


@pytest.mark.gpu
@given(
    st.lists(STRETCHES, min_size=1, max_size=6),
    st.sampled_from([0, 1, 1e30]),
    st.sampled_from([None, None, inf, nan]),
    st.booleans(),
    st.booleans(),
)
def test_it_is_finite_wherever_the_loop_is(stretches, initial, special, reverse, by_columns):
    """Three lines differ in their random digits and signs."""
    a = torch.cat([torch.full((n, 3), factor * 1.0) for n, factor, _ in stretches])
    a[:, 1:] *= 1 + torch.randn(len(a), 2) / 100
    b = torch.cat([size * torch.randn(n, 3) for n, _, size in stretches])
    if special is not None:
        b[len(b) // 2, 0] = special
    expected = loop(a, b, initial)

    def placed(x):
        x = (x.flip(0) if reverse else x).cuda()
        return x if by_columns else x.T.contiguous()

    start = torch.full((3,), initial * 1.0, device="cuda")
    y = cudacourse.linear_scan(placed(a), placed(b), 1 - by_columns, start, reverse=reverse).cpu()
    y = y if by_columns else y.T
    y = y.flip(0) if reverse else y

    finite = expected.isfinite()
    assert y[finite].isfinite().all()
    # Each step rounds, and so does each one that underflows, by a number that later ones magnify.
    scale = loop(a.double().abs(), b.double().abs() + 2.0**-80, initial)
    allowed = scale * torch.arange(4, len(b) + 4)[:, None] * 2.0**-22
    assert not ((y - expected).abs() > allowed)[finite].any()
    if special is not None:
        assert_close(y[:, 0], expected[:, 0], rtol=0, atol=0, equal_nan=True)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=name_of)
def test_only_the_lines_that_fail_are_taken_step_by_step(dtype):
    a, b = torch.rand(2, 300_000, 33, device="cuda").to(dtype)
    alone = cudacourse.linear_scan(a, b, 1)
    failing = torch.rand(len(a), device="cuda") < 0.3
    a[failing], b[failing, :30] = 2.0**100 if dtype != torch.float64 else 2.0**900, 0
    a[failing, 30:] = 1
    y = cudacourse.linear_scan(a, b, 1)
    assert torch.equal(y[~failing], alone[~failing])
    assert_close(y[failing], b[failing].double().cumsum(1).to(dtype))


def test_the_gradient_of_growth_on_zeros(device):
    b = torch.zeros(300, device=device, requires_grad=True)
    cudacourse.linear_scan(2.0, b, 0)[4].backward()
    assert b.grad.tolist() == [16, 8, 4, 2, 1] + [0] * 295


@pytest.mark.parametrize("shape", [(1,), (1, 3)], ids=str)
def test_a_wider_initial_keeps_its_digits_from_call_to_call(shape, device):
    a, b = (torch.full(shape, v, device=device).bfloat16() for v in (1 - 2**-8, 2**-8))
    y = torch.zeros(shape[1:], device=device)
    for _ in range(2048):
        y = cudacourse.linear_scan(a, b, 0, y)[0]
    assert_close(y, torch.full_like(y, 1 - (1 - 2**-8) ** 2048), rtol=1e-5, atol=0)


@pytest.mark.parametrize("shape", [(), (1,)], ids=str)
def test_the_gradient_of_a_wide_factor_is_not_summed_in_half(shape, device):
    def gradient(b):
        a = torch.full(shape, 0.999, device=device, requires_grad=True)
        return torch.autograd.grad(cudacourse.linear_scan(a, b, 0).float().mean(), a)[0].item()

    ones = torch.ones(2048, device=device)
    assert gradient(ones.half()) == pytest.approx(gradient(ones.double()), rel=1e-5)
    assert 278_000 < gradient(ones.half()) < 280_000


@pytest.mark.parametrize("bad", [torch.nan, torch.inf], ids=str)
@pytest.mark.parametrize("length", [4, 100, 20_000])
def test_padding_that_the_loss_leaves_out_does_not_reach_the_gradients(bad, length, device):
    a, b, initial = (torch.rand(shape, device=device) for shape in [(3, length), (3, length), 3])
    used = length // 2

    def gradients(a):
        leaves = [x.clone().requires_grad_() for x in (a, b, initial)]
        y = cudacourse.linear_scan(*leaves[:2], 1, leaves[2])
        return torch.autograd.grad(y[:, :used].sum(), leaves)

    padded = a.clone()
    padded[:, used:] = bad
    torch.testing.assert_close(gradients(padded), gradients(a))
    padded[:, used - 1] = bad
    assert not gradients(padded)[1][:, used - 2].isfinite().any()
