"""histogram and histogramdd."""

import numpy as np
import pytest
import torch
from assertions import assert_stops_the_gpu
from hypothesis import given
from hypothesis import strategies as st
from support import REALS, beside, name_of, random, reversed_dims, with_gaps
from table import ROWS, check

import cudacourse

EDGE = st.one_of(
    st.integers(-130, 260).map(float),
    st.floats(-4, 4),
    st.floats(allow_nan=False, width=32),
    st.floats(allow_nan=False),
)
SPACINGS = {
    "even": lambda n: torch.linspace(-4, 4, n, dtype=torch.float64),
    "sinh": lambda n: torch.linspace(-2, 2, n).sinh(),
    "log": lambda n: torch.logspace(-30, 1, n, dtype=torch.float64),
    "repeated": lambda n: torch.randint(-3, 4, (n,)).sort().values,
}


def assert_counts_as_numpy(edges, dtype, device):
    x = beside(edges, dtype)
    expected = torch.from_numpy(np.histogram(x.double().numpy(), edges.double().numpy())[0])
    if dtype == torch.int64:  # which NumPy would round
        expected = ROWS["histogram"].reference(x, edges)
    x = x.to(device)
    assert torch.equal(cudacourse.histogram(x, edges).cpu(), expected)
    assert torch.equal(cudacourse.histogram(with_gaps(x), edges.to(device)).cpu(), expected)


@pytest.mark.parametrize("dtype", REALS, ids=name_of)
@given(st.lists(EDGE, min_size=2, max_size=40))
def test_values_on_and_beside_every_edge(dtype, device, edges):
    assert_counts_as_numpy(torch.tensor(sorted(edges), dtype=torch.float64), dtype, device)


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("count", [2, 3, 257, 5000, 70_000])
def test_tables_from_shared_memory_to_global(spacing, count, device):
    for dtype in (torch.float32, torch.float64):
        assert_counts_as_numpy(SPACINGS[spacing](count), dtype, device)


def test_more_edges_than_the_guide_grows_for(device):
    assert_counts_as_numpy(SPACINGS["sinh"](1_100_000), torch.float32, device)


@pytest.mark.parametrize("dtype", REALS, ids=name_of)
def test_edges_of_any_dtype_and_stride(dtype, device):
    x = 4 * torch.rand(1000, device=device) - 1
    for place in ("cpu", device):
        check("histogram", x, with_gaps(torch.tensor([0, 0, 1, 2]).to(place, dtype)))


def test_large_integers_are_not_rounded(device):
    start = 17 * 10**17
    x, edges = start + torch.tensor([10, 60, 70, 110]), start + torch.tensor([0, 50, 100, 150])
    for copies, place in [(1, "cpu"), (1, device), (100, device)]:
        values, on = x.repeat(copies).to(device), edges.to(place)
        expected = [copies, 2 * copies, copies]
        assert cudacourse.histogram(values, on).tolist() == expected
        assert (
            cudacourse.histogramdd(values[:, None].expand(-1, 2), [on, on]).diag().tolist()
            == expected
        )
        weights = torch.ones(len(values), device=device, requires_grad=True)
        cudacourse.histogram(values, on, weights)[1].backward()
        assert weights.grad.tolist() == [0, 1, 1, 0] * copies
    with pytest.raises(RuntimeError, match="edges must ascend"):
        cudacourse.histogram(x, edges.flip(0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64], ids=name_of)
@given(
    st.lists(
        st.integers(-(2**63), 2**63 - 1) | st.integers(2**60 - 300, 2**60 + 300),
        min_size=2,
        max_size=20,
    )
)
def test_values_on_and_beside_every_integer_edge(dtype, device, edges):
    edges = torch.tensor(sorted(edges))
    x = beside(edges, dtype)
    if dtype == torch.int64:
        x = torch.cat([x, edges - 1, edges, edges + 1])
    check("histogram", x.to(device), edges.to(device))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("histogram", "torch.randn(99), torch.tensor([3, 1, 0, -3])"),
        ("histogram", "torch.randn(99), torch.tensor([0, torch.nan])"),
        ("histogramdd", "torch.randn(99, 2), [torch.arange(3), torch.arange(999).roll(-1)]"),
    ],
)
def test_edges_out_of_order_stop_the_gpu(name, arguments):
    assert_stops_the_gpu(
        f"cudacourse.{name}({arguments})", f"cudacourse::{name}: edges must ascend"
    )


@pytest.mark.gpu
def test_a_graph_keeps_the_cpu_edges_that_it_captured():
    x, edges = random(5000, device="cuda"), SPACINGS["sinh"](2000)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        counts = cudacourse.histogram(x, edges)
    expected = cudacourse.histogram(x, edges)
    edges.zero_()
    graph.replay()
    assert torch.equal(counts, expected)


@pytest.mark.parametrize("dtype", REALS, ids=name_of)
@pytest.mark.parametrize("axes", [1, 2, 3, 8])
def test_points_as_numpy(axes, dtype, device):
    edges = [torch.tensor([-1, 0, 0.3, 1, 2.1 + axis][axis % 3 :]) for axis in range(axes)]
    pools = [beside(axis, dtype) for axis in edges]
    points = torch.stack([pool[torch.randint(len(pool), (20_000,))] for pool in pools], 1)
    expected = np.histogramdd(points.double().numpy(), [axis.double().numpy() for axis in edges])[0]
    assert expected.sum() > 0
    mixed = [axis.to(device) if i % 2 else axis for i, axis in enumerate(edges)]
    for layout in (torch.clone, reversed_dims):
        counts = cudacourse.histogramdd(layout(points.to(device)), mixed)
        assert counts.dtype == torch.int64
        assert np.array_equal(counts.cpu(), expected)


@pytest.mark.parametrize("side", [3, 40, 120])
def test_a_volume_from_shared_memory_to_global(side, device):
    points, edges = random((100_000, 3), device=device), [SPACINGS["sinh"](side + 1)] * 3
    check("histogramdd", points, edges)
    check("histogramdd", points, edges, random(100_000, device=device))


def test_gradient_with_more_dimensions_than_a_layout_holds(device):
    x = with_gaps(random((2,) * 10, device=device))
    weights = random(x.shape, device=device).requires_grad_()
    check("histogram", x, torch.tensor([-1, 0, 1]), weights)[1].backward()
    assert torch.equal(weights.grad, ((x >= 0) & (x <= 1)).float())
