"""accelerate() wherever a program may call torch from."""

import sys
import threading
import warnings

import pytest
import torch
from support import deterministic, run
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import cudacourse


def program(x):
    q = x[0, :2].sigmoid()
    return x.topk(3).values, x.cumsum(0), x.logsumexp(1), x.quantile(q.detach(), 1), x.quantile(0.3)


def taken(handle):
    return {name: calls.taken for name, calls in handle.counts.items() if calls.taken}


ALL = {"topk": 1, "cumsum": 1, "logsumexp": 1, "quantile": 2}


@pytest.fixture
def x(device):
    return torch.randn(7, 50, device=device)


def same_when_on(function, device):
    """Returns the calls that were taken."""
    expected = function()
    with cudacourse.accelerate(device, all_sizes=True) as handle:
        assert_close(function(), expected, check_stride=True)
    return taken(handle)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_methods_in_each_grad_mode(mode, x, device):
    x.requires_grad_()
    with mode():
        assert same_when_on(lambda: program(x + 0), device) == ALL


def test_backward_runs_our_kernels_too(x, device):
    loss = x.requires_grad_().cumsum(1).square().sum()
    found = same_when_on(lambda: torch.autograd.grad(loss, x, retain_graph=True), device)
    assert found == {"cumsum": 1}


def test_higher_and_forward_derivatives(device):
    x = torch.randn(3, 9, dtype=torch.float64, device=device, requires_grad=True)

    def outputs(x):
        return x.quantile(0.3, 1), x.topk(2).values, x.logsumexp(0)

    with cudacourse.accelerate(device, all_sizes=True) as handle:
        assert torch.autograd.gradcheck(outputs, x, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(outputs, x)
    assert set(taken(handle)) == {"quantile", "topk", "logsumexp"}


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vmap_and_grad(x, device):
    def sample(x):
        return x.topk(3).values.sum() + x.cumsum(0).sum() + x.quantile(0.3)

    assert {"topk", "cumsum"} <= set(same_when_on(lambda: torch.vmap(sample)(x), device))
    assert "topk" in same_when_on(lambda: torch.vmap(torch.func.grad(sample))(x), device)


def test_autocast(x, device):
    def scans():
        half = x.mul(4).round().bfloat16()[:, :8]
        return half.cumsum(1), half.amax(1, keepdim=True).logsumexp(1), x.quantile(0.5)

    with torch.autocast(device, torch.bfloat16):
        assert same_when_on(scans, device) == {"cumsum": 1, "logsumexp": 1, "quantile": 1}


def test_index_add_is_taken_only_where_it_must_repeat(x, device):
    index = torch.tensor([0, 2, 2, 1, 0, 2, 2], device=device)

    def scatter():
        return torch.ones_like(x[:3]).index_add_(0, index, x, alpha=2)

    assert same_when_on(scatter, device) == {}
    with deterministic():
        assert same_when_on(scatter, device) == {"index_add_": 1}
        assert same_when_on(lambda: program(x), device) == ALL


@pytest.mark.gpu
def test_graph_capture():
    x, graph = torch.randn(7, 50, device="cuda"), torch.cuda.CUDAGraph()
    with cudacourse.accelerate(all_sizes=True) as handle, torch.cuda.graph(graph):
        results = (*program(x), x.histc(5, -1, 1))
    x.normal_()
    graph.replay()
    assert_close(results, (*program(x), x.histc(5, -1, 1)))
    assert taken(handle) == ALL | {"histc": 1}


@pytest.mark.parametrize("dynamic", [False, True])
def test_compile(dynamic, x, device):
    def function(x):
        # Torch cannot trace its own quantile with symbolic sizes.
        return x.sin().topk(3).values * 2, x.kthvalue(4).values, x if dynamic else x.quantile(0.3)

    torch.compiler.reset()
    expected = function(x)
    with cudacourse.accelerate(device, all_sizes=True) as handle:
        compiled = torch.compile(function, dynamic=dynamic, fullgraph=dynamic or x.is_cuda)
        assert_close(compiled(x), expected)
    assert "kthvalue" in taken(handle)
    assert_close(compiled(x), expected)


def test_a_dispatch_mode_sees_torchs_own_operators(x, device):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args, kwargs=None):
            seen.append(op)
            return op(*args, **(kwargs or {}))

    with Recorder():
        seen = expected = []
        program(x)
        seen = []
        with cudacourse.accelerate(device, all_sizes=True):
            program(x)
    assert seen == expected


def test_out_and_complex_and_empty_calls_are_torchs(x, device):
    def calls():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return (
                torch.cumsum(x, 0, out=x.new_empty(0)),
                torch.cumsum(x.cfloat(), 0),
                x[:0].cumsum(0),
            )

    assert same_when_on(calls, device) == {}


def test_threads(x, device):
    expected, results = program(x), []

    def work():
        results.extend(program(x) for _ in range(20))

    with cudacourse.accelerate(device, all_sizes=True) as handle:
        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert_close(results, [expected] * 80)
    assert taken(handle) == {name: 80 * count for name, count in ALL.items()}


def tables():
    names = ("topk", "quantile", "quantile.scalar", "kthvalue", "sum")
    return [torch._C._dispatch_dump_table(f"aten::{name}") for name in names]


def test_guards_end_in_any_order(x, device):
    before = tables()
    outer = cudacourse.accelerate([device])
    x.topk(1)
    inner = cudacourse.accelerate([device], all_sizes=True)
    x.topk(1)
    outer.undo()
    outer.undo()
    x.topk(1)
    assert tables()[:-1] != before[:-1]
    assert tables()[-1] == before[-1]
    inner.undo()
    x.topk(1)
    assert (outer.counts["topk"], inner.counts["topk"]) == ((1, 1), (2, 0))
    assert tables() == before


@pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously registered kernel")
def test_an_earlier_override_gets_the_declined_calls():
    library = torch.library.Library("aten", "IMPL")
    try:
        library.impl("median", lambda x: torch.tensor(7.0), "CPU")
        with cudacourse.accelerate("cpu"):
            assert torch.zeros(3).median() == 7
        assert torch.zeros(3).median() == 7
    finally:
        library._destroy()
    assert torch.zeros(3).median() == 0


@pytest.mark.parametrize(
    ("devices", "error", "message"),
    [(["meta"], RuntimeError, "cuda or cpu, but has meta"), ("cuda:1", ValueError, "cuda:1")],
)
def test_bad_devices(devices, error, message):
    before = tables()
    with pytest.raises(error, match=message):
        cudacourse.accelerate(devices)
    assert tables() == before


def test_it_stays_on_without_its_handle_and_prints_nothing():
    source = """
import gc, torch, cudacourse
table = lambda: torch._C._dispatch_dump_table("aten::topk")
assert "accelerate" not in table()
cudacourse.accelerate(["cpu", "cuda"])
gc.collect()
assert "accelerate" in table()
"""
    assert run(sys.executable, "-W", "error", "-c", source) == ""
