"""The spread engine where it is given its numbers: the gradients of the reductions."""

import pytest
import torch
from assertions import assert_gradients_match, assert_same_bits
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, around, misaligned, name_of, random, shapes, views
from table import ROWS, for_each_operator
from table.row import call
from torch.testing import assert_close

import cudacourse

SPREAD = [ROWS[name] for name in ("amin", "amax", "aminmax", "var_mean", "logsumexp")]


def check_each(x, dim):
    for row in SPREAD:
        assert_gradients_match(row, row.sweep(x, dim)[0])


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("log2_packs", range(0, 13, 2))
def test_rows_around_groups_and_parts(log2_packs, dtype, device):
    for n in around(16 // dtype.itemsize << log2_packs):
        check_each(misaligned(random((2000 // n + 2, n), dtype, device)), 1)


@pytest.mark.parametrize("dtype", FLOATS[1::2], ids=name_of)
@pytest.mark.parametrize("columns", [2, 33, 300])
def test_columns_around_threads_and_parts(columns, dtype, device):
    for rows in around(3, 16, 64, 2048):
        check_each(random((rows, columns), dtype, device), 0)


@pytest.mark.parametrize("side", [7, 13])
def test_channels_first_and_last(side, device):
    x = random((20, 6, side, side), torch.bfloat16, device)
    check_each(x, [0, 2, 3])
    check_each(x.contiguous(memory_format=torch.channels_last), [0, 2, 3])


@given(st.data())
def test_any_dims_and_strides(device, data):
    shape = data.draw(shapes(max_rank=5).filter(all))
    x = data.draw(views(shape, lambda n: random(n, device=device)))
    check_each(x, [d for d in range(len(shape)) if data.draw(st.booleans())])


def test_more_dimensions_than_a_layout_holds(device):
    check_each(random((2,) * 12, device=device), [0, 2, 4, 6, 8, 10])


@for_each_operator(among=SPREAD)
@pytest.mark.parametrize("n", [3, 1001, 300_001])
def test_wanting_a_gradient_does_not_change_the_bits(operator, n, device):
    for x, dim in [(random((3, n), device=device), 1), (random((n, 3), device=device), 0)]:
        assert_same_bits(
            operator.function(x.clone().requires_grad_(), dim), operator.function(x, dim)
        )


def test_millions_of_ties_share_the_gradient(device):
    x = torch.ones(2**24 + 2**10, dtype=torch.bfloat16, device=device, requires_grad=True)
    (gradient,) = torch.autograd.grad(cudacourse.amax(x), x, x.new_full((), 2**24))
    assert (gradient == 1).all()


def test_a_nan_extreme_spoils_only_its_own_line(device):
    x = torch.tensor([[1, torch.nan, 2], [1, 3, 3]], device=device, requires_grad=True)
    found, expected = (torch.autograd.grad(m.amax(x, 1).sum(), x) for m in (cudacourse, torch))
    assert_close(found, expected, equal_nan=True)


def test_the_statistics_are_not_rounded_to_a_half_type(device):
    """The mean, 256.5, and the logsumexp, 256.7, are not bfloat16."""
    x = torch.tensor([256.0, 256, 256, 258], device=device).bfloat16().requires_grad_()
    (gradient,) = torch.autograd.grad(cudacourse.var_mean(x, correction=0).var, x)
    assert gradient.tolist() == [-0.25, -0.25, -0.25, 0.75]
    assert torch.autograd.grad(cudacourse.logsumexp(x[:2]), x)[0].tolist() == [0.5, 0.5, 0, 0]


@pytest.mark.parametrize("result", FLOATS, ids=name_of)
def test_logsumexp_into_another_dtype(result, device):
    for source in FLOATS:
        sample = call(random((3, 500), source, device), 1, dtype=result)
        assert_gradients_match(ROWS["logsumexp"], sample)
