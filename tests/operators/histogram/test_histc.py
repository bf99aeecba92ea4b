import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from support import REALS, beside, misaligned, name_of, random, shapes, views, with_gaps
from table import ROWS, check
from table.histogram import even_edges

import cudacourse

HUGE = np.finfo(np.float64).max
BOUNDS = st.one_of(
    st.integers(-300, 300),
    st.floats(-10, 10),
    st.floats(-1e5, 1e5, width=64),
    st.floats(allow_nan=False, allow_infinity=False, width=32),
    st.floats(-HUGE / 4, HUGE / 4),
)


def assert_counts_as_numpy(bins, low, high, dtype, device):
    edges = even_edges(bins, float(low), float(high))
    x = beside(edges, dtype)
    expected = torch.from_numpy(np.histogram(x.double().numpy(), edges)[0])
    if dtype == torch.int64 and max(abs(low), abs(high)) >= 2**52:  # which NumPy would round
        expected = ROWS["histc"].reference(x, bins, low, high)
    for layout in (torch.clone, with_gaps):
        assert torch.equal(cudacourse.histc(layout(x.to(device)), bins, low, high).cpu(), expected)


@pytest.mark.parametrize("dtype", REALS, ids=name_of)
@given(BOUNDS, BOUNDS, st.integers(1, 40) | st.sampled_from([151, 256, 1000, 2048]))
def test_values_on_and_beside_every_edge(dtype, device, a, b, bins):
    assume(a != b)
    assert_counts_as_numpy(bins, min(a, b), max(a, b), dtype, device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64], ids=name_of)
@given(BOUNDS, st.integers(0, 40), st.integers(1, 9), st.integers(1, 300))
def test_ranges_so_narrow_that_edges_round(dtype, device, low, power, multiple, bins):
    high = low + abs(np.spacing(float(low))) * 2.0**power * multiple
    assume(np.all(np.diff(even_edges(bins, low, high)) >= 0))
    assert_counts_as_numpy(bins, low, float(high), dtype, device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
@pytest.mark.parametrize("bins", [65_536, 400_001, 1 << 19, (1 << 20) + 1])
def test_every_edge_of_very_many_bins(bins, dtype, device):
    assert_counts_as_numpy(bins, -0.7, 3.3, dtype, device)


def test_two_to_the_24_bins(device):
    x = random(100_000, device=device)
    check("histc", x, 1 << 24, -4, 4)


def test_it_is_numpys_own_even_histogram(device):
    x = random(100_000, torch.float64, device)
    for bounds in [(-1.3, 2.9), None]:
        expected = np.histogram(x.cpu().numpy(), 1000, bounds)[0]
        assert cudacourse.histc(x, 1000, *bounds or ()).tolist() == expected.tolist()


def test_known_answers(device):
    def histc(values, *args):
        return cudacourse.histc(torch.as_tensor(values, device=device), *args).tolist()

    assert histc(torch.zeros(2**25 + 1), 2048, 0, 2047)[0] == 33_554_433
    assert histc(torch.arange(116.0, 129), 151, 0, 151) == [116 <= i <= 128 for i in range(151)]
    assert histc([torch.nan, 0.25, 0.75], 2, 0, 1) == [1, 1]
    assert histc([2, 6, 7, 2, 3, 0, 2, 2, 6, 999], 7, 0, 12) == [1, 5, 0, 2, 1, 0, 0]
    halves = random(50_000, torch.bfloat16)
    assert histc(halves, 2048, -4, 4) == histc(halves.double(), 2048, -4, 4)
    assert len(histc([1.0])) == 100


@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize("start", [17 * 10**17, -(2**63), 2**63 - 151])
def test_large_integers_are_not_rounded(start, copies, device):
    x = start + torch.tensor([0, 10, 49, 50, 60, 70, 110, 150], device=device).repeat(copies)
    for bounds in [(start, start + 150), (x[0], start + 150), ()]:
        assert cudacourse.histc(x, 3, *bounds).tolist() == [3 * copies, 3 * copies, 2 * copies]
    assert cudacourse.histc(x, 2, start + 1, start + 149).tolist() == [5 * copies, copies]
    with pytest.raises(RuntimeError, match="min must not be above max"):
        cudacourse.histc(x, 3, start + 1, start)


def test_the_last_nanosecond_of_each_day(device):
    start, day = 17 * 10**17 + 1, 86_400 * 10**9
    x = start + day * torch.arange(1, 366, device=device) - 1
    assert cudacourse.histc(x, 365, start, start + 365 * day).tolist() == [1] * 365


def test_a_range_whose_width_overflows(device):
    x = torch.tensor(
        [-HUGE, -1.0, 0.0, 1.0, HUGE / 2, HUGE] * 20, dtype=torch.float64, device=device
    )
    assert cudacourse.histc(x, 4).tolist() == [20, 20, 40, 40]
    assert cudacourse.histc(x, 1).tolist() == [120]


@pytest.mark.parametrize("n", [3, 5000])
def test_each_slice_finds_its_own_range(n, device):
    inf, nan = torch.inf, torch.nan
    rows = [[1, 2, 5], [7, 7, nan], [inf, nan, -inf], [-inf, -3, -1], [0, -0.0, 0]]
    x = torch.tensor(rows, device=device).repeat(1, n)
    expected = n * torch.tensor([[2, 0, 1], [0, 2, 0], [0, 0, 0], [1, 0, 1], [0, 3, 0]])
    assert torch.equal(cudacourse.histc(x, 3, dim=1).cpu(), expected)
    assert torch.equal(cudacourse.histc(x.T.contiguous(), 3, dim=0).cpu(), expected.T)


def test_bounds_as_tensors(device):
    x = torch.tensor([0.0, 1, 2, 3], device=device).expand(6, 4)
    low = torch.tensor([0, 2, 3, torch.nan, 0, 0], device=device)
    high = torch.tensor([3, 2, 0, 3, torch.inf, 0], device=device)
    expected = [[2, 2], [0, 1], [0, 0], [0, 0], [0, 0], [0, 1]]
    assert cudacourse.histc(x, 2, low, high, dim=1).tolist() == expected
    assert torch.ops.cudacourse.histc(x, 2, low, high, dim=1).tolist() == expected
    assert torch.ops.cudacourse.histc(x, 2, low[2], high[2]).tolist() == [0, 0]
    assert cudacourse.histc(x[0], np.int64(2), np.float32(1), high[0]).tolist() == [1, 2]
    assert cudacourse.histc(x[0], 2, np.int32(1), np.float32(3)).tolist() == [1, 2]


def test_only_the_weights_have_a_gradient(device):
    x, weights = (random(50, device=device).requires_grad_() for _ in range(2))
    high = torch.ones((), device=device, requires_grad=True)
    assert not cudacourse.histc(x, 4, -1, high, weights.detach()).requires_grad
    cudacourse.histc(x, 4, -1, high, weights).sum().backward()
    assert (x.grad, high.grad) == (None, None)
    assert torch.equal(weights.grad, (x.abs() <= 1).float())


@pytest.mark.parametrize("dtype", REALS, ids=name_of)
def test_every_misalignment(dtype, device):
    x = (5 * torch.rand(1025)).to(dtype).to(device)
    for elements in range(16 // dtype.itemsize):
        check("histc", misaligned(x, elements), 7, 0.5, 4)


@given(st.data())
def test_any_dim_strides_and_bounds(device, data):
    shape = data.draw(shapes(max_rank=3))
    x = data.draw(views(shape, lambda n: random(n, device=device)))
    weights = data.draw(st.none() | views(shape, lambda n: random(n, device=device)))
    dim = data.draw(st.sampled_from([None, *range(-len(shape), len(shape))]))
    slices = list(x.sum(dim, keepdim=data.draw(st.booleans())).shape)
    slices = (
        slices[data.draw(st.integers(0, len(slices))) :] if len(slices) < len(shape) else slices
    )
    lows = data.draw(views(slices, lambda n: -torch.rand(n, device=device)))
    for bounds in [(0, 0), (-1, 2), (lows, lows + 2)]:
        check("histc", x, 7, *bounds, weights, dim=dim)


def test_more_dimensions_than_a_layout_holds(device):
    x = with_gaps(random((2,) * 10, device=device))
    lows = -torch.rand((2, 1) * 4 + (2,), device=device)
    check("histc", x, 4, lows, lows + 1, random(x.shape, device=device), dim=3)
    check("histc", x, 4, dim=3)
    check("histc", x, 4)
