"""Every kernel of the selections, against a stable sort."""

import warnings

import numpy as np
import pytest
import torch
from assertions import assert_same_bits, assert_stops_the_gpu
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, REALS, around, misaligned, name_of, random, shapes, views, wide
from table import selection as reference
from timing import peak_bytes
from torch.testing import assert_close

import cudacourse as c

INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")
LEVELS = [0.999, 0.0, 0.5, 0.01, 1.0]
SOME_DTYPES = [torch.uint8, torch.bfloat16, torch.float32, torch.float64]
KINDS = ("random", "constant", "ascending", "descending", "narrow", "ties", "special")


def make(kind, shape, dtype):
    x = random(shape, dtype)
    if kind == "constant":
        return torch.ones_like(x)
    if kind in ("ascending", "descending"):
        return wide(x).sort(descending=kind == "descending").values.to(dtype)
    if kind == "narrow":
        step = torch.finfo(dtype).eps if dtype in FLOATS else 1
        return (1 + step * torch.randint(50, shape).double()).to(dtype)
    if kind == "ties":
        return wide(x).sign().to(dtype)
    if kind == "special" and dtype in FLOATS:
        tiny = torch.finfo(dtype).tiny / 4
        odd = torch.tensor([torch.nan, torch.inf, 0, tiny], dtype=torch.float64).to(dtype)
        x = torch.where(torch.rand(shape) < 0.4, torch.cat([odd, -odd])[torch.randint(8, shape)], x)
        x[0] = x[0].nan_to_num(0, torch.inf, -torch.inf)
    return x


def assert_picks(x, dim, found, indices):
    assert torch.equal(found.indices.cpu(), indices)
    as_integers = x.cpu().view({1: torch.uint8, 2: torch.int16}.get(x.itemsize, x.dtype))
    assert_same_bits(found.values, as_integers.gather(dim, indices).view(x.dtype))


def check_heads(x, dim, counts):
    for largest in (True, False):
        order = reference.ordered(wide(x), dim, largest)
        for k in {min(k, x.shape[dim]) for k in counts}:
            assert_picks(x, dim, c.topk(x, k, dim, largest), order.narrow(dim, 0, k))


def check_quantiles(x, dim, levels, interpolation="linear"):
    for function, skips_nan in ((c.quantile, False), (c.nanquantile, True)):
        found = function(x, levels, dim, interpolation=interpolation)
        exact = reference.quantiles(skips_nan)(wide(x), levels, dim, interpolation=interpolation)
        assert_close(found.cpu(), exact.to(found.dtype), equal_nan=True)


def check_ranks(x, dim):
    exact, length = wide(x), x.shape[dim]
    order = reference.ordered(exact, dim)
    for k in {1, length // 3 + 1, length}:
        assert_picks(x, dim, c.kthvalue(x, k, dim, True), order.narrow(dim, k - 1, 1))
    for function, skips_nan in ((c.median, False), (c.nanmedian, True)):
        indices = reference.median_along(skips_nan)(exact, dim, True)[1].long()
        assert_picks(x, dim, function(x, dim, True), indices)
    check_quantiles(x, dim, LEVELS)


@pytest.mark.parametrize("dtype", REALS, ids=name_of)
@pytest.mark.parametrize("kind", KINDS)
def test_every_dtype_and_kind_of_data(dtype, kind, device):
    for length in (7, 100, 700, 20_001):
        x = make(kind, (3, length), dtype).to(device)
        check_heads(x, 1, (1, 9, 600, length))
        check_ranks(x, 1)


@pytest.mark.parametrize("dtype", SOME_DTYPES, ids=name_of)
@pytest.mark.parametrize("length", [1, 2, *around(8, 16, 32, 96, 160, 1024, 8192, 65536)])
def test_lengths_around_every_boundary(dtype, length, device):
    x = make("special", (2, length), dtype).to(device)
    for lines, dim in ((misaligned(x), 1), (x.T.contiguous(), 0)):
        check_heads(lines, dim, (1, 16, 17, 512, 513, 1025, 7000))
        check_ranks(lines, dim)


@pytest.mark.parametrize("dtype", SOME_DTYPES, ids=name_of)
@pytest.mark.parametrize("length", [130, 1100, 9001])
def test_columns_that_neighbouring_blocks_read_together(dtype, length, device):
    x = make("special", (length, 21), dtype).to(device)
    check_heads(x, 0, (5, 40, 700, length))
    check_ranks(x, 0)


@pytest.mark.parametrize("dtype", SOME_DTYPES, ids=name_of)
@pytest.mark.parametrize("kind", KINDS)
def test_long_lines(dtype, kind, device):
    """On a GPU, blocks share each."""
    x = make(kind, (2, 1_100_003 // min(dtype.itemsize, 4)), dtype).to(device)
    check_heads(x, 1, (50, 1000, 100_000))
    check_ranks(x, 1)


@pytest.mark.parametrize("length", [20, 250, 3000])
def test_lines_that_more_than_fill_the_device(length, device):
    x = random((75_000 // (1 + length // 1000 * 9), length), torch.bfloat16, device)
    order = x.sort(dim=1, stable=True).indices.cpu()
    assert_picks(x, 1, c.topk(x, 8, largest=False), order[:, :8])
    assert_picks(x, 1, c.topk(x, 20, largest=False), order[:, :20])
    assert_picks(x, 1, c.kthvalue(x, 11, keepdim=True), order[:, 10:11])


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["random", "constant", "ascending", "narrow", "ties"])
def test_a_line_whose_buckets_overflow_the_lists(kind):
    x = make(kind, (20_000_003,), torch.float32).cuda()
    values, order = x.sort(stable=True)
    assert c.median(x, 0).indices == order[len(x) // 2]
    assert torch.equal(c.topk(x, 5000, largest=False).indices, order[:5000])
    assert torch.equal(c.quantile(x, [0, 0.5, 1]), values[[0, len(x) // 2, -1]])


@pytest.mark.parametrize("count", [2, 33, 513, 3000])
@pytest.mark.parametrize("length", [10, 2000, 30_000, 400_000])
def test_many_levels(count, length, device):
    x = make("special", (2, length), torch.float32).to(device)
    check_quantiles(x, 1, torch.rand(count).tolist())


@given(st.data(), shapes(1), st.sampled_from(SOME_DTYPES), st.sampled_from(KINDS[:-1]))
def test_any_view(device, data, shape, dtype, kind):
    x = data.draw(views(shape, lambda count: make(kind, (count,), dtype).to(device)))
    dim = data.draw(st.integers(0, len(shape) - 1))
    check_heads(x, dim, [data.draw(st.integers(0, 70))])
    if x.numel():
        check_ranks(x, dim)
        dims = data.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))
        check_quantiles(x, dims, LEVELS, data.draw(st.sampled_from(INTERPOLATIONS)))
        assert c.median(x) == wide(x).median()


def test_more_dimensions_than_a_kernel_takes(device):
    x = random((2,) * 18, device=device)
    check_quantiles(x, list(range(0, 18, 2)), LEVELS)
    check_heads(x.permute(*range(17, -1, -1)), 3, [1])


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.parametrize("dtype", [torch.int16, torch.int64, torch.float64], ids=name_of)
def test_quantiles_are_numpys(interpolation, dtype, device):
    levels = [*LEVELS, 0.25, 0.125, 0.375]
    for length in (5, 1001):
        x = (1000 * random((4, length, 3))).to(dtype)
        if dtype in FLOATS:
            x[0, 0], x[1] = torch.nan, torch.nan
        for name in ("quantile", "nanquantile"):
            with warnings.catch_warnings(category=RuntimeWarning, action="ignore"):
                expected = getattr(np, name)(x.numpy(), levels, (1, 2), method=interpolation)
            found = getattr(c, name)(x.to(device), levels, (1, 2), interpolation=interpolation)
            assert_close(found.cpu(), torch.tensor(expected), rtol=1e-14, atol=0, equal_nan=True)


def test_infinite_and_huge_neighbours_give_the_quantile_that_exists(device):
    inf, top = torch.inf, torch.finfo(torch.float64).max
    x = [[1, 2, inf], [inf, inf, inf], [-inf, -inf, 0], [-top, top, top], [-inf, inf, inf]]
    expected = [
        [1.5, inf, -inf, 0, torch.nan],
        [2, inf, -inf, top, inf],
        [inf, inf, -inf, top, inf],
    ]
    found = c.quantile(torch.tensor(x, dtype=torch.float64, device=device), [0.25, 0.5, 0.75], 1)
    assert_close(found.cpu(), torch.tensor(expected, dtype=torch.float64), equal_nan=True)


def test_ranks_are_worked_out_in_float64(device):
    x = torch.arange(2**25 + 2, dtype=torch.int32, device=device)
    assert c.quantile(x, torch.tensor(0.75), interpolation="higher") == 3 * 2**23 + 1


def test_the_median_of_no_floats_is_nan(device):
    assert c.median(torch.ones(0, 3, device=device), keepdim=True).isnan().tolist() == [[True]]


def test_ties_and_nans_get_torchs_gradient(device):
    x = torch.tensor([[2, 1, 2, 2, 5, 0], [3, torch.nan, 1, torch.nan, 4, 9]], dtype=torch.float64)
    q = torch.tensor([0.1, 0.15, 0.1, 1, 0.55], dtype=torch.float64)
    for function in (
        lambda m, x, q: m.median(x),
        lambda m, x, q: m.nanmedian(x),
        lambda m, x, q: m.nanquantile(x[1], q),
        lambda m, x, q: m.quantile(x[1].nan_to_num(7) + x[0], q, interpolation="midpoint"),
        lambda m, x, q: m.quantile(x[1].nan_to_num(7) + x[0], q, interpolation="nearest"),
    ):
        found = []
        for module, place in ((c, device), (torch, "cpu")):
            inputs = [v.to(place, copy=True).requires_grad_() for v in (x, q)]
            found.append(
                torch.autograd.grad(function(module, *inputs).sum(), inputs, materialize_grads=True)
            )
        assert_close(*found, check_device=False)


def test_the_gradient_of_many_levels_is_added_up_in_full(device):
    x = torch.tensor([1.0, 2], dtype=torch.bfloat16, device=device, requires_grad=True)
    c.quantile(x, torch.linspace(0, 1, 4096)).sum().backward()
    assert x.grad.tolist() == [2048, 2048]


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1, 2**18), (60, 2**18), (1, 2**24), (4096, 1024)], ids=str)
def test_memory_does_not_pass_a_quarter_of_the_input(shape):
    x = random(shape, device="cuda")
    for function in (
        lambda: c.median(x, 1),
        lambda: c.quantile(x, LEVELS, 1),
        lambda: c.quantile(x.view(4, -1, 64), 0.5, (0, 2)),
        lambda: c.topk(x, 10),
        lambda: c.sample(x, top_p=0.9),
    ):
        assert peak_bytes(function, "cuda") < x.nbytes / 4


@pytest.mark.gpu
def test_levels_out_of_range_stop_the_gpu():
    call = "cudacourse.quantile(torch.ones(500), torch.tensor([0.5, 50]))"
    assert_stops_the_gpu(call, "q must be from 0 to 1")
