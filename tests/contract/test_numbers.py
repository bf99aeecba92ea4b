"""Every place that takes a number: one that changes, one beside half types, and a tensor there."""

import pytest
import torch
from support import FLOATS, name_of, wide
from table import for_each_operator
from torch.testing import assert_close
from torch.utils._pytree import tree_map, tree_map_only

with_numbers = for_each_operator(lambda operator: operator.with_number)
HERE = object()


def places(operator, device, dtype, n):
    """For each place, a function that takes the number and then a function to call."""
    for sample in operator.with_number(dtype, n or (), HERE):
        sample = sample.to(device)

        def call(number, function, convert=lambda x: x, sample=sample):
            both = tree_map_only(torch.Tensor, convert, (sample.args, sample.kwargs))
            args, kwargs = tree_map(lambda v: number if v is HERE else v, both)
            return function(*args, **kwargs)

        yield call


@with_numbers
@pytest.mark.parametrize("kind", [float, int])
@torch._dynamo.config.patch(error_on_recompile=True)
def test_a_number_that_changes_compiles_once(operator, kind, device):
    for sample in operator.with_number(torch.float32, 37, HERE):
        sample = sample.to(device)
        where = [k for k, v in (*enumerate(sample.args), *sample.kwargs.items()) if v is HERE]
        function, tensors = sample.differentiable(lambda *args, **kwargs: (args, kwargs))

        def call(number, args, kwargs, where=where[0]):
            args = [number if i == where else v for i, v in enumerate(args)]
            return operator.function(
                *args, **kwargs, **({where: number} if isinstance(where, str) else {})
            )

        args, kwargs = function(*tensors)
        args = [None if v is HERE else v for v in args]
        kwargs = {k: v for k, v in kwargs.items() if v is not HERE}
        torch.compiler.reset()
        backend = "inductor" if device == "cuda" and kind is float else "aot_eager"
        compiled = torch.compile(call, backend=backend, fullgraph=True, dynamic=True)
        for step in range(12):
            number = kind(2.1 + step)
            found, expected = (f(number, args, kwargs) for f in (compiled, call))
            assert_close(found, expected)
            if expected.requires_grad:
                assert_close(*(torch.autograd.grad(y.sum(), tensors) for y in (found, expected)))


@with_numbers
@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("n", [0, 5], ids=["0-dim", "1-D"])
def test_a_number_is_not_rounded_to_the_dtype_of_a_tensor(operator, dtype, n, device):
    """Float16 cannot hold the large ones, and a narrow type would lose the end of each."""
    for call in places(operator, device, dtype, n):
        beside_two = call(2, operator.function)
        for number in (1 + 2**-12, 65_600, 70_000.0):
            found = call(number, operator.function)
            exact = call(number, operator.reference, wide)
            assert found.dtype == beside_two.dtype
            assert_close(found.cpu(), exact.to(found.dtype), **tolerance(found), equal_nan=True)


def tolerance(result):
    eps = torch.finfo(result.dtype).eps if result.is_floating_point() else 0
    eps += 200 * torch.finfo(torch.promote_types(result.dtype, torch.float32)).eps
    return {"rtol": eps, "atol": eps}


@with_numbers
def test_a_tensor_gives_what_its_number_does(operator, device):
    for call in places(operator, device, torch.float32, 300):
        for number in (0.75, 3):
            tensor = torch.tensor(number * 1.0 if operator.number_must_be_float else number)
            assert_close(
                call(tensor.to(device), operator.function), call(number, operator.function)
            )


@pytest.mark.gpu
@with_numbers
def test_a_tensor_in_its_place_is_not_read_by_the_host(operator):
    number = torch.tensor(0.75, device="cuda")
    for call in places(operator, "cuda", torch.float32, 300):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            call(number, operator.function)
        names = {event.name for event in profile.events()}
        assert any(name.startswith("cudacourse::") for name in names)
        assert "aten::_local_scalar_dense" not in names
        if not operator.waits_for_size:  # a capture fails on any wait
            with torch.cuda.graph(torch.cuda.CUDAGraph()):
                call(number, operator.function)


@with_numbers
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=name_of)
def test_a_tensor_in_its_place_gets_its_whole_gradient(operator, dtype, device):
    """The gradient is beyond float16, where no result is."""
    for call in places(operator, device, dtype, 300):
        number = torch.tensor(0.75, device=device, requires_grad=True)
        if name := operator.refuses_gradient_of:
            with pytest.raises(RuntimeError, match=f"{name} has no derivative"):
                call(number, operator.function)
            continue
        exact_number = wide(number).requires_grad_()
        found, exact = call(number, operator.function), call(exact_number, operator.reference, wide)
        assert found.requires_grad == exact.requires_grad
        if exact.requires_grad:
            _, slopes = torch.autograd.functional.jvp(
                lambda v, call=call: call(v, operator.reference, wide), exact_number
            )
            seed = 30_000 * slopes.sign()
            (gradient,) = torch.autograd.grad(found, number, seed.to(found))
            rtol = operator.number_gradient_error(dtype)
            assert gradient.item() == pytest.approx((seed * slopes).sum().item(), rel=rtol)
