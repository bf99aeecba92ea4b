"""select_if and nonzero, which test the values themselves."""

import math
import operator

import numpy as np
import pytest
import torch
from assertions import assert_same_bits
from hypothesis import given
from hypothesis import strategies as st
from support import (
    FLOATS,
    INTEGERS,
    REALS,
    around,
    beside,
    misaligned,
    name_of,
    random,
    shapes,
    views,
)
from table import check

import cudacourse

COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]
TILE = 8192


def whole_tile_and_tail(x):
    """Whole tiles and the last one are loaded by different code."""
    return x.repeat(TILE // len(x) + 2)


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_the_value_is_rounded_to_a_float_dtype(dtype, device):
    info = torch.finfo(dtype)
    values = [0, 0.1, 3, 2**24 + 1, info.tiny / 4, 1e-320, info.max, 1e308, math.inf, math.nan]
    values += [-1.0 * value for value in values]
    x = whole_tile_and_tail(beside(values, dtype))
    for value in values:
        rounded = torch.tensor(value, dtype=torch.float64).to(dtype)
        for cmp in COMPARISONS:
            expected = x[getattr(operator, cmp)(x.double(), rounded.double())]
            for given_as in (value, torch.tensor(value, dtype=torch.float64, device=device)):
                assert_same_bits(cudacourse.select_if(x.to(device), cmp, given_as), expected)


@pytest.mark.parametrize("dtype", INTEGERS, ids=name_of)
def test_integers_compare_mathematically(dtype, device):
    values = [0, 1, 2, -1, 0.5, -0.5, 1.5, 127, 128, 255, 256, -129, 2**31, 2**53 + 1, 2.0**53]
    values += [2**63 - 1, -(2**63), 2**63, 2.0**63, -1e30, math.inf, -math.inf, math.nan, True]
    distinct = beside([v for v in values if math.isfinite(v)], dtype)
    x = whole_tile_and_tail(distinct)
    for value in values:
        for cmp in COMPARISONS:
            mask = torch.tensor([getattr(operator, cmp)(v, value) for v in distinct.tolist()])
            dtype = torch.int64 if isinstance(value, int) and value < 2**63 else torch.float64
            for given_as in (value, torch.tensor(value, dtype=dtype, device=device)):
                kept = cudacourse.select_if(x.to(device), cmp, given_as)
                assert_same_bits(kept, x[whole_tile_and_tail(mask)])


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64], ids=name_of)
def test_tiles_that_keep_about_half_and_other_shares(dtype, device):
    counts = [*around(1, 64, TILE // 2, TILE - 1), 700, 6000]
    tiles = [torch.randperm(TILE) < count for count in counts]
    mask = torch.cat([*tiles, tiles[-1][:999]])
    x = torch.where(mask, random(len(mask), dtype) | 1, 0).to(device)
    for view in (x, x[:-999], misaligned(x), misaligned(x[:-999], 3)):
        kept = check("select_if", view, "ne", 0)
        assert kept.untyped_storage().nbytes() == kept.nbytes
        index = check("nonzero", view)
        assert index.untyped_storage().nbytes() == index.nbytes


@pytest.mark.parametrize("dtype", REALS, ids=name_of)
def test_nonzero_counts_nan_and_subnormals_but_neither_zero(dtype, device):
    x = whole_tile_and_tail(beside([0, 1], dtype))
    assert torch.equal(cudacourse.nonzero(x.to(device)).cpu(), x.double().nonzero())


@given(st.data())
def test_any_strides(device, data):
    x = data.draw(views(data.draw(shapes()), lambda n: random(n, device=device).relu()))
    check("select_if", x, "le", 0.5)
    check("nonzero", x)


def test_nonzero_of_many_dimensions(device):
    x = random((2, 1, 3, 1) * 4 + (1,) * 48, torch.bool, device)
    index = cudacourse.nonzero(x)
    assert torch.equal(index[:, :16], x.view(x.shape[:16]).nonzero())
    assert not index[:, 16:].any()
    assert index[:, 0].is_contiguous()


def test_the_gradient_follows_the_rounded_value_and_outlives_a_write_to_x(device):
    leaf = torch.tensor([0.1, 0.2, 0.0], dtype=torch.bfloat16, device=device, requires_grad=True)
    x = leaf.clone()
    kept = cudacourse.select_if(x, "le", np.float32(0.1))
    x.zero_()
    kept.sum().backward()
    assert leaf.grad.tolist() == [1, 0, 1]


def test_a_large_integer_is_rounded_once(device):
    value = 2**60 + 2**36 + 1  # by way of float64, it would tie and round down
    x = torch.tensor([2.0**60, 2.0**60 + 2.0**37], device=device, requires_grad=True)
    for threshold in (value, torch.tensor(value, device=device)):
        kept = cudacourse.select_if(x, "eq", threshold)
        assert kept.tolist() == x[1:].tolist()
        assert torch.autograd.grad(kept.sum(), x)[0].tolist() == [0, 1]


@pytest.mark.parametrize("cmp", COMPARISONS)
def test_the_gradient_of_each_comparison(cmp, device):
    x = torch.tensor([-1, 0, 1, torch.nan], device=device, requires_grad=True)
    cudacourse.select_if(x, cmp, 0).sum().backward()
    assert torch.equal(x.grad, getattr(operator, cmp)(x, 0).float())


@pytest.mark.gpu
def test_torch_sees_the_wait():
    x = torch.ones(4, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        with pytest.raises(RuntimeError, match="synchronizing"):
            cudacourse.nonzero(x)
    finally:
        torch.cuda.set_sync_debug_mode("default")
