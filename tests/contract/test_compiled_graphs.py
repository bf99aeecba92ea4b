"""CUDA graphs of torch.compile, and operands on the CPU that a replay could not follow."""

import pytest
import torch
from table import for_each_operator
from torch._dynamo.utils import counters
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import cudacourse


def samples_of(operator, dtype=torch.float64):
    """Also the degenerate ones that have an operand on the CPU."""
    mixed = [s for s in operator.degenerate(dtype) if s.host and all(map(torch.numel, s.tensors()))]
    return (
        [*operator.calls("cpu", dtype), *mixed]
        if dtype in operator.dtypes
        else operator.calls("cpu")
    )


def with_host_operands(operator):
    return [sample for sample in samples_of(operator) if sample.host]


def replays_like_eager(function, draw):
    """`function` takes the tensors that `draw` gives. They are updated in place between calls."""
    torch.compiler.reset()
    compiled = torch.compile(function, mode="reduce-overhead", fullgraph=True)
    tensors = draw()
    for _ in range(5):
        with torch.no_grad():
            for old, new in zip(tensors, draw(), strict=True):
                old.copy_(new)
        outcomes = []
        for f in (compiled, function):
            torch.compiler.cudagraph_mark_step_begin()
            results = f(*tensors)
            found = [y.detach().clone() for y in results]
            if moving := [y for y in results if y.requires_grad]:
                varying = [x for x in tensors if x.requires_grad]
                seeds = [y.detach().cos() for y in moving]
                found += [g.clone() for g in torch.autograd.grad(moving, varying, seeds)]
            outcomes.append(found)
        assert_close(*outcomes)


@pytest.mark.gpu
@for_each_operator()
def test_reduce_overhead_follows_operands_that_change(operator):
    def draw_calls():
        samples = [s.map(lambda x: x.contiguous()) for s in samples_of(operator)]
        chosen = [s for s in samples[:-1] if s.host] + samples[-1:]
        return [s.to("cuda") for s in chosen]

    def draw():
        tensors = []
        for sample in draw_calls():
            varying = {x.data_ptr() for x in sample.differentiable(None)[1]}
            for x in sample.tensors():
                tensors.append(torch.nn.Parameter(x, x.data_ptr() in varying))
        return tensors

    parts = [(s.partial(operator.function)[0], len(s.tensors())) for s in draw_calls()]

    def function(*tensors):
        results, first = [], 0
        for part, count in parts:
            results.append(part(*tensors[first : first + count]) * 2)
            first += count
        return results

    replays_like_eager(function, draw)


@pytest.mark.gpu
def test_numbers_stay_inside_the_graph():
    def function(x, s):
        y = cudacourse.add(cudacourse.mul(x.sin(), 2.5), s, alpha=s)
        y = cudacourse.linear_scan(s, cudacourse.axpby(y, x, s, 2), 0)
        return cudacourse.stencil(y, x[:3], "constant", s)

    torch.compiler.reset()
    counters.clear()
    compiled = torch.compile(function, mode="reduce-overhead", fullgraph=True, dynamic=True)
    for step in range(12):
        x, s = torch.randn(100, device="cuda"), 0.1 + step / 20
        assert_close(compiled(x, s), function(x, s))
    assert counters["stats"]["unique_graphs"] == 1
    assert not counters["inductor"]["cudagraph_skips"]


@pytest.mark.gpu
def test_a_texture_runs_outside_the_graph():
    def function(x, matrix):
        return [cudacourse.warp_affine(x.abs(), matrix, interpolation="texture") * 2]

    shapes = [(1, 2, 40, 64), (2, 3)]
    replays_like_eager(function, lambda: [torch.randn(shape, device="cuda") for shape in shapes])


@for_each_operator(lambda operator: with_host_operands(operator) and not operator.waits_for_size)
def test_a_trace_for_a_graph_leaves_out_just_the_calls_with_host_operands(operator):
    def is_left_out(sample, for_graph):
        with FakeTensorMode(), torch._inductor.config.patch({"triton.cudagraphs": for_graph}):
            empty = sample.to("cuda", lambda x, to: torch.empty(x.shape, dtype=x.dtype, device=to))
            function, tensors = empty.partial(operator.overload)
            nodes = make_fx(function, tracing_mode="fake")(*tensors).graph.nodes
        return any(torch.Tag.cudagraph_unsafe in getattr(node.target, "tags", ()) for node in nodes)

    for sample in samples_of(operator):
        assert is_left_out(sample, for_graph=True) == bool(sample.host)
        assert not is_left_out(sample, for_graph=False)


@pytest.mark.gpu
@for_each_operator(lambda operator: with_host_operands(operator) and not operator.waits_for_size)
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize("grad_enabled", [True, False])
def test_capturing_a_host_operand_that_requires_a_gradient_raises(operator, grad_enabled):
    message = f"cudacourse::{operator.base}: .* is on the CPU and requires a gradient"
    if operator.refuses_gradient_of and grad_enabled:
        message = f"{operator.refuses_gradient_of} has no derivative"
    for sample in with_host_operands(operator):
        learned = sample.to("cuda").map(lambda x: x.detach().requires_grad_(x.is_cpu))
        with (
            pytest.raises(RuntimeError, match=message),
            torch.set_grad_enabled(grad_enabled),
            torch.cuda.graph(torch.cuda.CUDAGraph()),
        ):
            learned.on(operator.op)
        operator.check(sample.to("cuda"))
