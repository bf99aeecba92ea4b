"""segment_reduce and scatter_reduce, around the tiles and on every kind of skew."""

import pytest
import torch
from assertions import assert_gradients_match, assert_same_bits, assert_stops_the_gpu
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, INTEGERS, name_of, random, shapes, views, wide
from table import ROWS, check
from table.row import call
from table.segment import REDUCTIONS, order_of
from timing import peak_bytes
from torch.testing import assert_close

import cudacourse

WIDTHS = [1, 2, 3, 7, 8, 31, 64, 127, 129, 256, 300, 1001, 8192]


def skewed(n):
    """Offsets for n entries: even, single, power-law, one giant, and mostly empty segments."""
    count = n // 16 + 1
    few = torch.randint(n + 1, (count // 10 + 2,)).sort().values
    return [
        torch.arange(0, n + 16, 16),
        torch.arange(n + 1),
        (n * torch.linspace(0, 1, count + 1) ** (1 / 3)).long(),
        torch.tensor([0, 3, n - 1, n]).clamp(0, n).sort().values,
        torch.cat([few[:1].repeat(n), few, few[-1:].repeat(n // 3)]),
    ]


def by_loop(x, offsets, reduce):
    """In float64, a segment at a time. No segment may be empty."""
    parts = wide(x).tensor_split(offsets.tolist())[1:-1]
    results = torch.stack([getattr(part, reduce)(0) for part in parts])
    return results + offsets[:-1, None].cpu() if reduce.startswith("arg") else results


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("width", WIDTHS)
def test_widths_match_a_loop(width, reduce, device):
    n = max(100_000 // width, 150)
    x = random((n, width), torch.float64, device)
    offsets = torch.tensor([2, 3, 4, 9, 70, n - 40, n - 39, n - 1], device=device)
    found = cudacourse.segment_reduce(x, offsets, reduce)
    assert_close(found.cpu(), by_loop(x, offsets, reduce), rtol=1e-12, atol=1e-11)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=name_of)
@pytest.mark.parametrize("width", WIDTHS)
def test_every_skew_with_and_without_an_order(width, dtype, device):
    n = max(60_000 // width, 170)
    x, order, weights = random((n, width), dtype), order_of(n, n), random(n)
    for offsets in skewed(n):
        for more in ([], [order], [None, weights], [order, weights]):
            ROWS["segment_reduce"].check(call(x, offsets, "sum", *more).to(device))


@pytest.mark.parametrize("reduce", REDUCTIONS[1:])
@pytest.mark.parametrize("width", [1, 5, 130])
def test_every_reduction_on_every_skew(width, reduce, device):
    n = 30_000 // width
    x = random((n, width), torch.float16)  # which has ties
    for offsets in skewed(n):
        for more in ([], [order_of(n, n)]):
            ROWS["segment_reduce"].check(call(x, offsets, reduce, *more, empty=7).to(device))


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax", "logsumexp"])
@pytest.mark.parametrize("width", [1, 5, 130, 4099])
def test_gradients_on_every_skew(width, reduce, device):
    n = max(20_000 // width, 40)
    x, hubs = random((n, width)).round(decimals=1), order_of(n, n) ** 3 // n**2
    for offsets in skewed(n)[1:]:
        weights = [[None, random(n)], [hubs, random(n)]] if reduce in ("sum", "mean") else []
        for more in ([], [hubs], *weights):
            sample = call(x, offsets, reduce, *more, empty=0).to(device)
            assert_gradients_match(ROWS["segment_reduce"], sample)


@pytest.mark.parametrize("shape", [(30_000_001,), (1_500_003, 20)], ids=str)
def test_segments_that_fill_the_device(shape, device):
    x = torch.randint(-3, 4, shape, device=device, dtype=torch.int8)
    before = torch.cat([x[:1].long() * 0, cudacourse.cumsum(x, 0)])
    for offsets in skewed(len(x))[2:4]:
        offsets = offsets.to(device)
        found = cudacourse.segment_reduce(x.float(), offsets, "sum")
        assert torch.equal(found, before[offsets].diff(dim=0).float())


@given(data=st.data(), shape=shapes(1), dtype=st.sampled_from([*FLOATS, torch.int16, torch.int64]))
def test_any_view(data, shape, dtype, device):
    x = data.draw(views(shape, lambda count: random(count, dtype, device)))
    reduce = data.draw(st.sampled_from(["sum", "amin", "argmax"]))
    offsets = sorted(data.draw(st.lists(st.integers(-1, len(x) + 1), min_size=1, max_size=9)))
    check("segment_reduce", x, torch.tensor(offsets, device=device), reduce, empty=1)
    check("scatter_reduce", x, torch.randint(-1, 5, x.shape[:1], device=device), 4, reduce, empty=0)


def test_more_dimensions_than_a_kernel_takes(device):
    x = random([3] + [2] * 10, device=device).permute(0, *range(10, 0, -1))
    offsets, order = torch.tensor([0, 1, 4], device=device), order_of(4, 3).to(device)
    for more in (["sum", order, random(4, device=device)], ["amax", order]):
        check("segment_reduce", x, offsets, *more)
        assert_gradients_match(ROWS["segment_reduce"], call(x, offsets, *more))


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=name_of)
def test_an_empty_segment_gives_the_identity(dtype, device):
    x, offsets = random((3, 2), dtype, device), torch.tensor([0, 0, 3], device=device)
    low, high = (-torch.inf, torch.inf) if dtype in FLOATS else (0, 1)
    if dtype not in (*FLOATS, torch.bool):
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    expected = {"sum": 0, "amax": low, "amin": high, "argmax": -1, "argmin": -1}
    expected |= {"mean": 0, "logsumexp": low} if dtype in FLOATS else {}
    for reduce, value in expected.items():
        found = cudacourse.segment_reduce(x, offsets, reduce)
        assert found[0].tolist() == [value] * 2
        if reduce in ("amax", "amin"):
            assert found.dtype == dtype
            assert torch.equal(wide(found[1]), getattr(wide(x), reduce)(0))


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf], ids=str)
def test_a_nan_or_an_infinity_stays_in_its_segment_and_column(bad, reduce, device):
    x = random((20_000, 3), device=device)
    offsets = torch.tensor([0, 5, 6, 9000, 9001, 20_000], device=device)
    spoiled = x.clone()
    spoiled[[5, 6, 19_999], 1] = bad
    found, clean = (cudacourse.segment_reduce(v, offsets, reduce) for v in (spoiled, x))
    assert_close(
        wide(found), by_loop(spoiled, offsets, reduce), rtol=1e-5, atol=1e-3, equal_nan=True
    )
    assert_same_bits(found[[0, 3]], clean[[0, 3]])
    assert_same_bits(found[:, ::2], clean[:, ::2])


def test_a_segment_of_minus_infinity_sends_back_zeros(device):
    x = torch.tensor([-torch.inf, -torch.inf, 0, 0], device=device, requires_grad=True)
    y = cudacourse.segment_reduce(x, torch.tensor([0, 2, 4], device=device), "logsumexp")
    for create_graph in (False, True):
        (found,) = torch.autograd.grad(y.sum(), x, retain_graph=True, create_graph=create_graph)
        assert found.tolist() == [0, 0, 0.5, 0.5]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=name_of)
def test_half_types_add_in_float32(dtype, device):
    x, index = (
        torch.ones(8192, 3, dtype=dtype, device=device),
        torch.zeros(8192, device=device).int(),
    )
    assert cudacourse.scatter_reduce(x, index, 1, "sum").tolist() == [[8192] * 3]
    assert cudacourse.scatter_reduce(x * 256, index, 1, "mean").tolist() == [[256] * 3]
    one = x[:1].requires_grad_()
    assert torch.autograd.grad(cudacourse.gather_rows(one, index), one, x)[0].tolist() == [
        [8192] * 3
    ]


def test_positions_are_rows_of_x_and_the_first_in_a_tie(device):
    x, offsets = torch.tensor([5, 9, 9, 5], device=device), torch.tensor([0, 4, 6], device=device)
    order = torch.tensor([3, 2, 1, 0, 0, 3], device=device)
    assert cudacourse.segment_reduce(x, offsets, "argmax", order=order).tolist() == [2, 0]
    assert cudacourse.segment_reduce(x, offsets, "argmin", order=order).tolist() == [3, 0]


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_a_scatter_is_a_reduction_of_its_groups_to_the_bit(reduce, device):
    x, index = random((9000, 5), device=device), torch.randint(-9, 70_009, (9000,), device=device)
    order, offsets = cudacourse.group_by_key(index // 9 * 9, 70_000)
    expected = cudacourse.segment_reduce(x, offsets, reduce, order=order)
    assert_same_bits(cudacourse.scatter_reduce(x, index // 9 * 9, 70_000, reduce), expected)


@pytest.mark.parametrize("shape", [(), (2, 3), (2, 0, 1)], ids=str)
def test_an_index_of_any_shape(shape, device):
    x, index = random((5, 3), device=device), torch.randint(5, shape, device=device)
    assert_same_bits(cudacourse.gather_rows(x, index), x[index])


def test_the_gradient_of_a_complex_gather(device):
    x = torch.randn(5, 3, dtype=torch.complex128, device=device, requires_grad=True)
    index = torch.tensor([[4, 4], [0, -1]], device=device)
    assert torch.autograd.gradcheck(lambda x: cudacourse.gather_rows(x, index).conj(), x)


@pytest.mark.parametrize("reduce", REDUCTIONS[:5])
def test_nothing_of_edges_by_width_is_stored(reduce, device):
    nodes, edges, width = 100, 20_000, 256
    x = random((nodes, width), device=device).requires_grad_()
    weights = random(edges, device=device).requires_grad_() if reduce in ("sum", "mean") else None
    order, offsets = order_of(edges, nodes).to(device), torch.arange(0, edges + 1, 200).to(device)

    def train():
        cudacourse.segment_reduce(x, offsets, reduce, order=order, weights=weights).sum().backward()

    assert peak_bytes(train, device) < 0.15 * edges * width * x.itemsize


def test_disorder_raises_on_the_cpu():
    x, offsets = torch.ones(8), torch.tensor([0, 2])
    with pytest.raises(RuntimeError, match="segment_reduce: offsets must ascend, but entry 1 is 2"):
        cudacourse.segment_reduce(x, torch.tensor([3, 2, 3]), "sum")
    with pytest.raises(RuntimeError, match="log_softmax: offsets must ascend"):
        cudacourse.log_softmax(x, 0, torch.tensor([30, 20]))
    with pytest.raises(RuntimeError, match="order must name one of the 8 rows of x, but entry 1"):
        cudacourse.segment_reduce(x, offsets, "sum", order=torch.tensor([0, 8]))


def test_an_order_is_read_only_within_the_segments(device):
    x, order = torch.ones(3, device=device, requires_grad=True), torch.tensor([-1, 2, 2, 99])
    y = cudacourse.segment_reduce(
        x, torch.tensor([1, 3], device=device), "sum", order=order.to(device)
    )
    assert (y.tolist(), torch.autograd.grad(y, x)[0].tolist()) == ([2], [0, 0, 2])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("torch.tensor([3, 2, 3]), 'sum'", "offsets must ascend"),
        ("torch.randint(10**6, (10**5,)), 'amax'", "offsets must ascend"),
        ("torch.tensor([0, 2]), 'sum', order=torch.tensor([0, -1])", "order must name rows of x"),
    ],
)
def test_disorder_will_stop_the_gpu(arguments, message):
    assert_stops_the_gpu(f"cudacourse.segment_reduce(torch.ones(10**6), {arguments})", message)
