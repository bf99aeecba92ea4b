"""The spread engine where it reduces: softmax, log_softmax, and their gradients."""

import itertools
import math

import pytest
import torch
from assertions import assert_gradients_match, assert_same_bits
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, REALS, around, misaligned, name_of, random, shapes, views
from table import check, for_each_operator, spread
from table.row import call
from torch import inf, nan
from torch.testing import assert_close

import cudacourse

for_both = for_each_operator(among=spread.OPERATORS)


def check_both(x, dim, seed=None):
    for row in spread.OPERATORS:
        row.check(call(x, dim))
        assert_gradients_match(row, call(x, dim), seed=seed)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=name_of)
@pytest.mark.parametrize("log2_packs", range(17))
def test_rows_around_groups_blocks_and_clusters(log2_packs, dtype, device):
    for n in around(16 // dtype.itemsize << log2_packs):
        check_both(misaligned(random((2000 // n + 2, n), dtype, device)), 1)


@pytest.mark.parametrize("dtype", FLOATS[::3], ids=name_of)
@pytest.mark.parametrize("columns", [2, 15, 17, 300])
def test_columns_around_threads_and_blocks(columns, dtype, device):
    for rows in around(2, 8, 16, 32, 256, 512, 4096):
        check_both(random((rows, columns), dtype, device), 0)


@pytest.mark.parametrize("n", [3, 45, 4099, 500_001])
def test_every_pair_of_dtypes(n, device):
    for source, result in itertools.product(REALS if n < 100 else FLOATS, FLOATS):
        x = (4 * torch.rand(2, n, device=device)).to(source)
        for row in spread.OPERATORS:
            assert check(row.name, x, 1, dtype=result).dtype == result
            if source in FLOATS and n < 5000:
                assert_gradients_match(row, call(x, 1, dtype=result))


@for_both
@pytest.mark.parametrize("length", [3, 40, 40_000, 600_000])
def test_nan_and_infinity_mean_what_they_do_in_torch(operator, length, device):
    x = torch.tensor([0.5, -inf], device=device)[:, None].repeat(4, length)
    x[:, -2] = torch.tensor([2, -inf, inf, nan]).repeat_interleave(2)
    expected = operator.counterpart(x.double(), 1).float()
    for actual in (operator.function(x, 1), operator.function(x.T.contiguous(), 0).T):
        assert_close(actual, expected, equal_nan=True, rtol=1e-5, atol=0)


@pytest.mark.parametrize("n", [2, 40, 40_000, 600_000])
@pytest.mark.parametrize("peak", [0, 30])
def test_a_confident_log_probability_keeps_its_digits(n, peak, device):
    x = torch.full((n, 2), peak - 30.0, device=device)
    x[n // 2] = peak
    expected = -math.log1p((n - 1) * math.exp(-30))
    for found in (cudacourse.log_softmax(x, 0), cudacourse.log_softmax(x.T.contiguous(), 1).T):
        assert found[n // 2, 1].item() == pytest.approx(expected, rel=1e-5, abs=0)


@for_both
@pytest.mark.parametrize("n", [5, 1001, 40_001, 600_001])
def test_the_gradient_of_a_row_has_the_same_bits_in_any_batch(operator, n, device):
    def gradient(x, seed):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(operator.function(x, -1), x, seed)[0]

    x, seed = random((2, 5, n), torch.bfloat16, device)
    assert_same_bits(gradient(x, seed)[3], gradient(x[3].clone(), seed[3].clone()))


@given(st.data())
def test_any_dim_and_strides(device, data):
    """The gradient of one short line can cancel, in torch too. It cannot if the logits are close
    and the seed's signs alternate along the line."""
    shape = data.draw(shapes(min_rank=1, max_rank=5))
    x = data.draw(views(shape, lambda n: torch.rand(n, device=device)))
    dim = data.draw(st.integers(0, len(shape) - 1))
    seed = 1 + torch.rand(shape, device=device)
    seed.movedim(dim, 0)[::2] *= -1
    check_both(x, dim, seed)


def test_more_dimensions_than_a_layout_holds(device):
    check_both(random((2,) * 12, device=device).permute(*reversed(range(12))), 5)
