import numpy as np
import pytest
import torch
from assertions import assert_same_bits
from hypothesis import given
from hypothesis import strategies as st
from support import INTEGERS, around, deterministic, misaligned, name_of, random, shapes, views
from table import check

import cudacourse


@pytest.mark.parametrize("dtype", INTEGERS, ids=name_of)
def test_lengths_around_packs_and_blocks(dtype, device):
    for n in [*around(1, 16, 256, 4096, 32768), 1_000_003]:
        x = torch.randint(-20, 300, (n,)).to(dtype).to(device)
        for bins in (1, 100, 256):
            assert check("bincount", x, bins).dtype == torch.int64
        check("bincount", misaligned(x, 3), 200)


@pytest.mark.parametrize(
    "bins", [2, 257, 1000, 5000, 14_000, 29_000, 58_000, 60_000, 200_000, 1 << 20]
)
def test_bin_counts_from_many_copies_to_global_memory(bins, device):
    x = torch.randint(-2, bins + 2, (2, 150_001), dtype=torch.int32, device=device)
    check("bincount", x, bins)
    check("bincount", x, bins, dim=1)
    check("bincount", x, bins, random(x.shape, torch.int64, device))
    for repeatable in (False, True):
        with deterministic(repeatable):
            check("bincount", x, bins, random(x.shape, torch.float32, device), dim=1)


@pytest.mark.parametrize("dtype", INTEGERS[1:], ids=name_of)
def test_extreme_labels_are_skipped(dtype, device):
    info = torch.iinfo(dtype)
    values = [info.min, info.max, 1] + ([2**32 + 1, -100] if dtype == torch.int64 else [])
    for repeats in (1, 1000):
        check("bincount", torch.tensor(values * repeats, dtype=dtype, device=device), 3)


def test_many_slices(device):
    for length in (3, 257):
        x = torch.randint(5, (70_000, length), dtype=torch.uint8, device=device)
        assert check("bincount", x, np.int64(4), dim=np.int64(1)).is_contiguous()


def test_known_answers(device):
    column = torch.tensor([[0, 1], [0, 1]], device=device)[:, 1]
    assert cudacourse.bincount(column, 2).tolist() == [0, 2]
    assert cudacourse.bincount(column[:0], 2).tolist() == [0, 0]


@pytest.mark.parametrize("repeatable", [False, True])
def test_counts_and_sums_do_not_stall(repeatable, device):
    zeros = torch.zeros((1 << 25) + 1, dtype=torch.uint8, device=device)
    assert cudacourse.bincount(zeros, 2048)[0].item() == 33_554_433
    with deterministic(repeatable):
        ones = torch.ones(1 << 25, device=device)
        assert cudacourse.bincount(zeros[1:], 1, ones).item() == 33_554_432


@pytest.mark.parametrize("n", [100, 100_000])
@pytest.mark.parametrize("repeatable", [False, True])
def test_each_bin_keeps_its_own_precision(n, repeatable, device):
    x = torch.randint(4, (n,), device=device)
    scales = torch.tensor([1e-300, 1e-8, 1.0, 1e290], dtype=torch.float64, device=device)
    weights = random(n, torch.float64, device) * scales[x]
    with deterministic(repeatable):
        first = check("bincount", x, 4, weights)
        if repeatable:
            assert_same_bits(cudacourse.bincount(x, 4, weights), first)


@pytest.mark.parametrize("repeats", [1, 100])
@pytest.mark.parametrize("repeatable", [False, True])
def test_non_finite_weights_stay_in_their_bins(repeats, repeatable, device):
    inf, nan = torch.inf, torch.nan
    x = torch.tensor([0, 0, 1, 1, 2, 2, 3, 3, 4, 9] * repeats, device=device)
    weights = torch.tensor([inf, -1, -inf, 1, inf, -inf, nan, 1, 2, nan] * repeats, device=device)
    with deterministic(repeatable):
        sums = cudacourse.bincount(x, 6, weights)
    expected = torch.tensor([inf, -inf, nan, nan, 2 * repeats, 0])
    torch.testing.assert_close(sums.cpu(), expected, equal_nan=True)


@given(st.data())
def test_any_dim_and_strides(device, data):
    shape = data.draw(shapes())
    x = data.draw(views(shape, lambda n: torch.randint(-1, 9, (n,), device=device)))
    weights = data.draw(st.none() | views(shape, lambda n: random(n, device=device)))
    dim = data.draw(st.sampled_from([None, *range(-len(shape), len(shape))]))
    check("bincount", x, 7, weights, dim=dim)


def test_more_dimensions_than_a_layout_holds(device):
    x = torch.randint(5, (2,) * 11, device=device).permute(*reversed(range(11)))
    check("bincount", x, 4, random(x.shape, device=device))
    check("bincount", x, 4, dim=3)
