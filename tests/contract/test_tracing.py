"""opcheck, torch.compile, torch.export, vmap and autocast."""

import itertools

import pytest
import torch
from table import for_each_operator
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@for_each_operator()
def test_opcheck(operator, device):
    for sample in operator.calls(device, torch.float64, 5):
        leaves = sample.map(lambda x: x.requires_grad_(x.is_floating_point()))
        for i in sample.fixed if operator.refuses_gradient_of else ():
            leaves.args[i].requires_grad_(False)
        report = torch.library.opcheck(operator.overload, leaves.args, leaves.kwargs)
        assert set(report.values()) == {"SUCCESS"}


@for_each_operator()
@torch._dynamo.config.patch(error_on_recompile=True)
def test_one_compilation_serves_several_sizes(operator, device):
    function = operator.function
    compiled = torch.compile(
        lambda *args, **kwargs: function(*args, **kwargs) * 2,
        backend="inductor" if device == "cuda" else "aot_eager",
        fullgraph=True,
        dynamic=True,
    )
    for index in (0, -1):
        torch.compiler.reset()
        for n in (11, 37, 300):
            sample = operator.calls(device, torch.float64, n)[index]
            traced, inputs = sample.differentiable(compiled)
            actual, expected = traced(*inputs), sample.differentiable(function)[0](*inputs) * 2
            assert_close(actual, expected)
            if operator.has_gradient:
                assert_close(
                    *(torch.autograd.grad(y, inputs, expected) for y in (actual, expected))
                )


@for_each_operator()
def test_export(operator, device):
    for sample in operator.calls(device):
        function, tensors = sample.partial(operator.function)

        class Module(torch.nn.Module):
            def forward(self, *inputs, function=function):
                return function(*inputs)

        program = torch.export.export(Module(), tensors).run_decompositions()
        assert operator.overload in [node.target for node in program.graph.nodes]
        assert_close(program.module()(*tensors), function(*tensors))


@for_each_operator(lambda operator: not operator.waits_for_size)
def test_fake_cuda_tensors_need_no_gpu(operator):
    for sample in operator.calls("cpu"):
        expected = sample.on(operator.op)
        with FakeTensorMode():
            empty = sample.to("cuda", lambda x, to: torch.empty(x.shape, dtype=x.dtype, device=to))
            fake = empty.on(operator.op)
        assert (fake.device.type, fake.dtype) == ("cuda", expected.dtype)
        assert (fake.shape, fake.stride()) == (expected.shape, expected.stride())


@for_each_operator()
def test_vmap_over_any_of_the_tensors(operator, device):
    assert torch._C._dispatch_has_kernel_for_dispatch_key(
        operator.overload.name(), "FuncTorchBatched"
    )
    is_float = operator.has_gradient or torch.int64 not in operator.dtypes
    dtype = torch.float64 if is_float else torch.int64
    draws = [
        operator.calls(device, dtype, 5)
        + [sample.to(device) for sample in operator.degenerate(dtype) if not sample.host]
        for _ in range(3)
    ]
    for samples in zip(*draws, strict=True):
        function, _ = samples[0].partial(operator.op)
        columns = list(zip(*(sample.tensors() for sample in samples), strict=True))
        for dims in itertools.product([None, 0, -1], repeat=len(columns)):
            if all(dim is None for dim in dims):
                continue
            pairs = list(zip(columns, dims, strict=True))
            batched = [c[0] if dim is None else torch.stack(c, dim) for c, dim in pairs]
            if operator.waits_for_size and (dims[-1] is not None or operator.x_sets_size):
                with pytest.raises(RuntimeError, match="compact"):
                    torch.vmap(function, dims)(*batched)
                continue
            each = [function(*(c[0 if dim is None else i] for c, dim in pairs)) for i in range(3)]
            assert_close(torch.vmap(function, dims)(*batched), torch.stack(each))


@for_each_operator(lambda operator: torch.float32 in operator.dtypes)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_does_what_it_does_to_the_counterpart(operator, dtype, half, device):
    for sample in operator.calls(device, dtype):
        expected = tree_leaves(sample.on(operator.overload))
        with torch.autocast(device, half):
            found = tree_leaves(sample.on(operator.overload))
            if operator.counterpart:
                expected = tree_leaves(sample.on(operator.counterpart))
        dtypes = [result.dtype for result in expected]
        if operator.autocast_widens:
            dtypes = [torch.promote_types(dtype, torch.float32)]
        assert [result.dtype for result in found] == dtypes
