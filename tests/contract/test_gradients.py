"""Both modes, both orders, and torch.func."""

from functools import partial

import pytest
import torch
from support import wide
from table import elementwise, for_each_operator, reduce, scan, spread, tokens
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

with_gradients = for_each_operator(lambda operator: operator.has_gradient)


def functions(operator, device, dtype=torch.float64, n=4):
    """For each sample: ours and its inputs, then the reference and its inputs."""
    for sample in operator.calls(device, dtype, n):
        yield (
            *sample.differentiable(operator.op),
            *sample.map(wide).differentiable(operator.reference),
        )


@with_gradients
def test_first_and_second_order(operator, device):
    noise = 1e-12 if operator.float_atomics else 0.0
    for function, inputs, _, _ in functions(operator, device):
        options = {"nondet_tol": noise, "fast_mode": True}
        assert gradcheck(function, inputs, check_forward_ad=True, **options)
        if not operator.first_order_only:
            assert gradgradcheck(function, inputs, check_fwd_over_rev=True, **options)


@for_each_operator(
    lambda operator: operator.has_gradient,
    [row for family in (elementwise, reduce, tokens, spread, scan) for row in family.OPERATORS],
)
def test_is_grads_batched(operator, device):
    for function, inputs, _, _ in functions(operator, device):
        assert gradcheck(function, inputs, check_batched_grad=True, fast_mode=True)


@for_each_operator(lambda operator: operator.first_order_only)
def test_a_second_order_that_is_missing_raises(operator, device):
    for function, inputs, _, _ in functions(operator, device):
        arrays = [x for x in inputs if x.dim() > 0]  # the gradient of a fill value has one
        for gradient in torch.autograd.grad(function(*inputs).sum(), arrays, create_graph=True):
            with pytest.raises(
                RuntimeError, match=r"derivative for cudacourse::.* not implemented"
            ):
                gradient.sum().backward()
        with pytest.raises(RuntimeError, match=r"cudacourse::.* does not support it"):
            torch.func.hessian(lambda *x, f=function: f(*x).sin().sum())(*inputs)


@for_each_operator(lambda operator: operator.first_order_only)
@pytest.mark.parametrize("jacobian", [torch.func.jacrev, torch.func.jacfwd])
def test_torch_func_jacobian(operator, jacobian, device):
    for function, inputs, reference, exact_inputs in functions(operator, device, n=3):
        actual = jacobian(function, tuple(range(len(inputs))))(*inputs)
        expected = torch.autograd.functional.jacobian(reference, exact_inputs)
        assert_close(actual, expected, check_device=False)


@with_gradients
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_each_gradient_alone_matches_the_reference(operator, dtype, device):
    error = operator.gradient_error(dtype, 700) * torch.finfo(dtype).eps
    for function, inputs, reference, exact_inputs in functions(operator, device, dtype, 700):
        exact_out = reference(*exact_inputs)
        seed = torch.randn_like(exact_out).to(dtype)
        for i, exact in enumerate(torch.autograd.grad(exact_out, exact_inputs, seed.double())):
            alone = [x.detach().requires_grad_(j == i) for j, x in enumerate(inputs)]
            (actual,) = torch.autograd.grad(function(*alone), alone[i], seed.to(device))
            assert (actual.dtype, actual.device) == (inputs[i].dtype, inputs[i].device)
            assert (wide(actual) - exact).norm() <= error * exact.norm()


@with_gradients
def test_each_tangent_alone_matches_the_reference(operator, device):
    def jvp(function, inputs, i, tangent):
        inputs = [x.detach() for x in inputs]
        of_one = lambda x: function(*inputs[:i], x, *inputs[i + 1 :])  # noqa: E731
        return torch.func.jvp(of_one, (inputs[i],), (tangent.to(inputs[i].device),))[1]

    for function, inputs, reference, exact_inputs in functions(operator, device):
        for i, x in enumerate(exact_inputs):
            tangent = torch.randn_like(x)
            assert_close(
                jvp(function, inputs, i, tangent).cpu(), jvp(reference, exact_inputs, i, tangent)
            )


@for_each_operator(lambda operator: operator.has_gradient and not operator.first_order_only)
def test_torch_func_hessian(operator, device):
    for function, inputs, reference, exact_inputs in functions(operator, device, n=3):
        every = tuple(range(len(inputs)))
        actual = torch.func.hessian(lambda *x, f=function: f(*x).sin().sum(), every)(*inputs)
        expected = torch.autograd.functional.hessian(
            lambda *x, f=reference: f(*x).sin().sum(), exact_inputs
        )
        assert_close(actual, expected, check_device=False)


@with_gradients
def test_torch_func_over_a_backward_that_records_no_graph(operator, device):
    """That runs the backward operators themselves, under vmap and in forward mode."""
    samples = operator.calls(device, torch.float64, 3)
    samples += [each.to(device).map(torch.clone) for each in operator.degenerate(torch.float64)]
    for sample in samples:
        function, inputs = sample.differentiable(operator.op)
        inputs = [x.detach() for x in inputs]
        seeds = torch.randn(2, *function(*inputs).shape, device=device).double()

        def gradients(seed, *inputs, create_graph=False, function=function):
            return torch.func.vjp(function, *inputs)[1](seed, create_graph=create_graph)

        each = zip(*(gradients(seed, *inputs) for seed in seeds), strict=True)
        batched = torch.vmap(gradients, (0, *[None] * len(inputs)))(seeds, *inputs)
        assert_close(list(batched), [torch.stack(pair) for pair in each])
        if not operator.first_order_only:
            point = (seeds[0], *inputs)
            change = tuple(map(torch.randn_like, point))
            with_graph = partial(gradients, create_graph=True)
            assert_close(*(torch.func.jvp(f, point, change)[1] for f in (gradients, with_graph)))


@with_gradients
def test_gradients_of_degenerate_inputs(operator, device):
    for sample in operator.degenerate(torch.float64):
        function, inputs = sample.to(device).map(torch.clone).differentiable(operator.op)
        reference, exact_inputs = sample.map(wide).differentiable(operator.reference)
        actual = torch.autograd.grad(function(*inputs).sum(), inputs)
        expected = torch.autograd.grad(
            reference(*exact_inputs).sum(), exact_inputs, materialize_grads=True
        )
        assert_close(actual, expected, check_device=False, check_dtype=False)


@with_gradients
@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf], ids=str)
@pytest.mark.parametrize("create_graph", [False, True])
def test_a_result_without_a_gradient_sends_none_back(operator, bad, create_graph, device):
    for sample in operator.calls(device):
        function, inputs = sample.differentiable(operator.op)
        for data in inputs[: operator.data_inputs]:
            data.detach()[(0,) * data.dim()] = data.detach()[(-1,) * data.dim()] = bad
        out = function(*inputs)
        found = torch.autograd.grad(out, inputs, torch.zeros_like(out), create_graph=create_graph)
        assert not any(gradient.any() for gradient in found)


@for_each_operator(lambda operator: operator.hard)
def test_hard_inputs_give_every_result_and_gradient(operator, device):
    for sample in operator.hard:
        found = []
        for function, inputs in (
            sample.to(device).differentiable(operator.op),
            sample.map(wide).differentiable(operator.reference),
        ):
            out = function(*inputs)
            seed = torch.arange(out.numel()).view_as(out) % 3 + 1
            gradients = torch.autograd.grad(out, inputs, seed.to(out))
            found.append([each.detach().float().cpu() for each in (out, *gradients)])
        assert_close(*found, rtol=1e-5, atol=1e-42)


@with_gradients
def test_compiled_autograd(operator, device):
    torch.compiler.reset()
    function, inputs = operator.calls(device)[-1].differentiable(operator.op)
    expected = torch.autograd.grad(function(*inputs).square().sum(), inputs)
    loss = function(*inputs).square().sum()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        loss.backward()
    assert_close([x.grad for x in inputs], list(expected))
