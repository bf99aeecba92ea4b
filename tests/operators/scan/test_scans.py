"""The scan engine: the shapes of its tiles, its segments, and the chain between tiles."""

import itertools
from functools import partial

import pytest
import torch
from assertions import assert_same_bits, assert_stops_the_gpu
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, REALS, around, misaligned, name_of, random, remade, shapes, views
from table import check, scan
from table.scan import random_offsets
from torch.utils._pytree import tree_leaves

import cudacourse

SEGMENTED = [row for row in scan.OPERATORS if row.takes("x")]


def check_each_scan(x, dim, reverse=False):
    """Integers show any misplaced element."""
    for row in scan.OPERATORS:
        row.check_sweep(x, dim, reverse=reverse)


@pytest.mark.parametrize("dtype", [torch.int16, torch.float32, torch.float64], ids=name_of)
@pytest.mark.parametrize("log2_length", range(1, 15))
def test_rows_around_runs_and_tiles(log2_length, dtype, device):
    for length in around(1 << log2_length):
        check_each_scan(random((9000 // length + 2, length), dtype, device), 1, length % 2 == 1)


@pytest.mark.parametrize("dtype", [torch.int16, torch.float32, torch.float64], ids=name_of)
@pytest.mark.parametrize("columns", [2, 3, 9, 32, 33, 300, 5000])
def test_columns_around_runs_and_tiles(columns, dtype, device):
    for length in (2, 5, 32, 129, 257, 2049, 8193):
        if length * columns < 300_000:
            check_each_scan(random((length, columns), dtype, device), 0, length % 3 == 0)


@pytest.mark.parametrize("dim", range(3))
def test_channels_last(dim, device):
    check_each_scan(random((10, 21, 700), torch.int16, device).mT, dim, dim == 0)


@pytest.mark.parametrize("length", [7, 29, 63, 1001, 8191])
@pytest.mark.parametrize("reverse", [False, True])
def test_rows_that_are_loaded_as_one_stretch(length, reverse, device):
    for lead in (0, 1, 31):
        check_each_scan(
            misaligned(random((20_000 // length, length), device=device), lead), 1, reverse
        )


@pytest.mark.parametrize("shape", [(700, 4, 3), (9, 100, 3), (3, 2, 4096), (3, 5, 1025)], ids=str)
def test_lines_that_are_not_evenly_spaced(shape, device):
    x = random(shape, device=device)
    check_each_scan(x, 1)
    check_each_scan(x[:, 1:], 2)
    check_each_scan(x.transpose(1, 2), 2)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.int16, torch.bfloat16, torch.float64], ids=name_of)
@pytest.mark.parametrize("length", [2, 4, 5, 16, 17, 32, 33])
def test_short_columns(length, dtype):
    x = random((7, length, 9, 22), dtype, "cuda")
    check_each_scan(x, 1)
    check_each_scan(x[..., 1:], 1, reverse=True)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.int64, torch.float32, torch.float64], ids=name_of)
@pytest.mark.parametrize("reverse", [False, True])
def test_columns_enough_for_a_thread_to_walk_down_each(reverse, dtype):
    """Whole numbers and powers of two give the same bits in any order, so the tiles must agree."""
    x = torch.randint(-1, 2, (3, 71, 44_001), device="cuda")
    offsets = torch.tensor([0, 5, 32, 33, 70, 71], device="cuda")
    powers = 2.0**x if dtype.is_floating_point else 2 * x + 1
    for scan_of, values in ((cudacourse.cumsum, x), (cudacourse.cumprod, powers)):
        for cuts in (None, offsets):
            along = partial(scan_of, offsets=cuts, reverse=reverse)
            by_tiles = along(values.to(dtype).mT.contiguous(), 2).mT
            assert torch.equal(along(values.to(dtype), 1), by_tiles)


@pytest.mark.parametrize("shape", [(33 * 8192 + 1,), (8 * 8 * 256 + 1, 17)], ids=str)
def test_a_chain_of_several_levels(shape, device):
    check_each_scan(random(shape, device=device), 0)
    check_each_scan(random(shape, torch.int32, device), 0, reverse=True)


def test_every_result_dtype(device):
    values = torch.tensor([0.0, 0.5, 3.0, 1.5] * 10, device=device)
    for source, result in itertools.product(REALS, set(REALS) - {torch.bool}):
        x = values.to(source)
        through = torch.int32 if result == torch.uint16 else result
        assert_same_bits(
            cudacourse.cumsum(x, 0, dtype=result), x.cumsum(0, dtype=through).to(result)
        )
        for row in SEGMENTED:
            is_of_kind = row.result_dtype(result).is_floating_point == result.is_floating_point
            if row.takes("dtype") and is_of_kind:
                assert check(row.name, x[1:], 0, dtype=result).dtype == result


def test_accumulators_are_wide(device):
    assert cudacourse.cumsum(torch.ones(4096, device=device).half(), 0)[-1] == 4096
    assert cudacourse.cumsum(torch.ones(300, device=device).byte(), 0)[-1] == 300


def test_segments(device):
    x, offsets = torch.arange(1, 6, device=device), torch.tensor([0, 3, 3, 5], device=device)
    assert cudacourse.cumsum(x, 0, offsets).tolist() == [1, 3, 6, 4, 9]
    assert cudacourse.cumsum(x, 0, offsets, exclusive=True).tolist() == [0, 1, 3, 0, 4]
    assert cudacourse.cumsum(x, 0, offsets, reverse=True).tolist() == [6, 5, 3, 9, 5]
    x, offsets = random(20_000, torch.int32, device), random_offsets(20_000, 9000, device)
    for row in SEGMENTED:
        check(row.name, row.values(x), 0, offsets)


def test_a_nan_stays_in_its_segment_and_line(device):
    for length in (4, 64, 20_000):
        x = torch.ones(3, length, device=device)
        x[1, 1] = torch.nan
        for row in SEGMENTED:
            y = tree_leaves(row.public(x, 1, torch.tensor([0, 3, length], device=device)))[0]
            assert y.isnan().nonzero().tolist() == [[1, 1], [1, 2]]
        assert cudacourse.linear_scan(x, x, 1).isnan().sum(1).tolist() == [0, length - 1, 0]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=name_of)
def test_ascending_offsets_are_cut_points(dtype, reverse, device):
    info, ones = torch.iinfo(dtype), torch.ones(8, device=device)
    expected = [3, 2, 1, 2, 1, 3, 2, 1] if reverse else [1, 2, 3, 1, 2, 1, 2, 3]
    for cuts in ([3, 5], [0, 3, 5], [info.min, -1, 3, 5, 100, info.max]):
        offsets = torch.tensor(cuts, dtype=dtype, device=device)
        assert cudacourse.cumsum(ones, 0, offsets, reverse=reverse).tolist() == expected


def test_offsets_out_of_order_raise():
    for row in SEGMENTED:
        message = f"{row.name}: offsets must ascend, but entry 1 is 2 after 3"
        with pytest.raises(RuntimeError, match=message):
            row.function(torch.ones(8), 0, torch.tensor([3, 2, 3]))


@pytest.mark.gpu
def test_offsets_out_of_order_stop_the_gpu():
    for row in SEGMENTED:
        call = f"cudacourse.{row.name}(torch.ones(8), 0, torch.tensor([3, 2, 3]))"
        assert_stops_the_gpu(call, "cudacourse: offsets must ascend")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("first", [0.5, 2.0])
@pytest.mark.parametrize("zero", [None, 1300])
def test_derivatives_of_a_product_that_leaves_float64_and_returns(zero, first, dtype, device):
    x = torch.tensor([first, 1 / first], dtype=dtype, device=device).repeat_interleave(1200)
    expected = 1 / x
    if zero:
        x[zero] = 0
        expected[x != 0] = 0

    def last(x):
        return cudacourse.cumprod(x, 0)[-1]

    assert torch.equal(torch.func.grad(last)(x), expected)
    assert torch.func.jvp(last, (x,), (torch.ones_like(x),))[1] == expected.sum()


@pytest.mark.parametrize("reverse", [False, True])
def test_a_linear_scan_is_the_plain_loop(reverse, device):
    a, b, y = (random(shape, torch.float64, device) for shape in [(40, 3), (40, 3), 3])
    actual = cudacourse.linear_scan(a, b, 0, y, reverse=reverse)
    for t in range(40)[:: -1 if reverse else 1]:
        y = a[t] * y + b[t]
        torch.testing.assert_close(actual[t], y)


def test_a_linear_scan_of_mixed_dtypes_and_of_a_number(device):
    a, b = torch.rand(3, 500, device=device), random((3, 500), torch.bfloat16, device)
    assert check("linear_scan", a, b, 1).dtype == torch.float32
    assert check("linear_scan", a[0, 0], b, 1, b[:, 0]).dtype == torch.bfloat16
    assert check("linear_scan", a[0, 0], b, 1, a[:, 0].double()).dtype == torch.float64
    exact = torch.tensor(0.99, dtype=torch.float64, device=device)
    assert_same_bits(cudacourse.linear_scan(0.99, b, 1), check("linear_scan", exact, b, 1))


def test_a_linear_scan_into_another_dtype(device):
    a, b = (x.to(device) for x in (torch.rand(3, 500), random((3, 500))))
    for source, result in itertools.product(FLOATS[:3], FLOATS):
        assert check("linear_scan", a.to(source), b.to(source), 1, dtype=result).dtype == result


@pytest.mark.parametrize("name", ["cummax", "cummin"])
@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.bfloat16], ids=name_of)
@pytest.mark.parametrize("shape", [(700, 5), (3, 20_001), (20_001, 3), (300, 2051)], ids=str)
def test_ties_and_nan_have_the_indices_that_torch_gives(name, dtype, shape, device):
    x = (torch.randn(shape, device=device) * 1.5).round().to(dtype)
    if dtype.is_floating_point:
        x[1, 1] = x[2, 1] = x[1, -1] = torch.nan
        x[0], x[:, 0] = -torch.inf, torch.inf
    for dim in (0, 1):
        found, expected = (tuple(getattr(m, name)(x, dim)) for m in (cudacourse, torch))
        torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


def test_logcumsumexp_beside_infinities_and_tiny_terms(device):
    inf = torch.inf
    x = torch.tensor([-inf, -inf, -20, 0, inf, -inf, inf, 1], device=device).repeat_interleave(
        torch.tensor([1, 9000, 1, 1, 1, 1, 1, 9000], device=device)
    )
    expected = x.double().cpu().logcumsumexp(0).float()
    torch.testing.assert_close(cudacourse.logcumsumexp(x, 0).cpu(), expected, rtol=1e-5, atol=0)


@given(st.data())
def test_any_dim_and_strides(device, data):
    shape = data.draw(shapes(min_rank=1, max_rank=5))
    dim, reverse = data.draw(st.integers(0, len(shape) - 1)), data.draw(st.booleans())
    x = data.draw(views(shape, lambda n: random(n, device=device)))
    offsets = random_offsets(shape[dim], 2, device).repeat_interleave(2)[::2]
    for row in SEGMENTED:
        options = {"exclusive": data.draw(st.booleans())} if row.takes("exclusive") else {}
        check(row.name, remade(x, row.values), dim, offsets, reverse=reverse, **options)
    a = data.draw(views(shape, lambda n: random(n, device=device).tanh()))
    initial = data.draw(views(shape[:dim] + shape[dim + 1 :], lambda n: random(n, device=device)))
    check("linear_scan", a, x, dim, initial, reverse=reverse)
    check("linear_scan", a, x, dim, initial, offsets, reverse=reverse)


def test_more_dimensions_than_a_layout_holds(device):
    x = random((2,) * 12, device=device).permute(*reversed(range(12)))
    check_each_scan(x, 5)
    check("linear_scan", random((2, 1) * 6, device=device), x, 4, x[0])


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1 << 26,), (1 << 20, 64), (1 << 14, 4096)], ids=str)
def test_the_same_bits_and_no_deadlock_under_load(shape):
    x, matrix = torch.randn(shape, device="cuda"), torch.randn(4096, 4096, device="cuda")
    a = torch.rand_like(x)
    scans = [partial(row.function, row.values(x), 0) for row in SEGMENTED]
    scans.append(partial(cudacourse.linear_scan, a, x, 0))
    expected = [each() for each in scans]
    torch.cuda.synchronize()
    # Urgent products take multiprocessors from scans under way, which also crowd each other.
    load, streams = torch.cuda.Stream(priority=-1), [torch.cuda.Stream() for _ in range(4)]
    changed = []
    for i, stream in enumerate(streams * 10):
        with torch.cuda.stream(load):
            torch.cuda._sleep(200_000)
            matrix[:512] @ matrix
        with torch.cuda.stream(stream):
            changed.append(scans[i % len(scans)]().ne(expected[i % len(scans)]).any())
    torch.cuda.synchronize()
    assert not torch.stack(changed).any()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_columns_enough_for_the_widest_tiles(dtype):
    device = "cuda"
    x = random((131, 65_539), dtype, device)
    for row in SEGMENTED:
        check(row.name, row.values(x), 0, torch.tensor([0, 70, 131], device=device), reverse=True)
    check("linear_scan", torch.rand_like(x), x, 0, x[0])
