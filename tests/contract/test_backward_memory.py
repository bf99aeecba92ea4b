"""A first-order backward pass allocates its gradients, and at most 2% more."""

import itertools

import pytest
import torch
from support import name_of
from timing import peak_bytes
from torch.utils._pytree import tree_leaves

import cudacourse as c

WHOLE = (16, 256, 128)


def offsets(x):
    return torch.tensor([0, 50, 51, 200], device=x.device)


def cases():
    """Each has a name, a function, and the shapes of its inputs."""
    for f in (c.amin, c.amax, c.aminmax, c.var_mean, c.logsumexp):
        for dim in (0, 2, (0, 2), None):
            yield f"{f.__name__} {dim}", lambda x, f=f, dim=dim: f(x, dim), [WHOLE]
    for f in (c.softmax, c.log_softmax, c.cumprod, c.cummax, c.logcumsumexp):
        for dim in range(3):
            yield f"{f.__name__} {dim}", lambda x, f=f, dim=dim: f(x, dim), [WHOLE]
    yield "token_stats", lambda x: c.token_stats(x, x[..., 0].long().abs()), [WHOLE]
    for f, other in itertools.product(
        (c.add, c.mul, c.gated, c.dot), (WHOLE, (128,), (16, 256, 1), ())
    ):
        yield f"{f.__name__} {other} first", f, [other, WHOLE]
        yield f"{f.__name__} {other} second", f, [WHOLE, other]
    yield "axpby", lambda x, y: c.axpby(x, y, 2, 3), [WHOLE, (256, 128)]
    yield "muladd", c.muladd, [WHOLE, (128,), (256, 128)]
    for a in (WHOLE, (128,), (), (256, 1)):
        yield f"linear_scan {a}", lambda a, b: c.linear_scan(a, b, 1), [a, WHOLE]
    for a in (WHOLE, (256, 1)):
        segments = lambda a, b, y: c.linear_scan(a, b, 1, y, offsets(b))  # noqa: E731
        yield f"linear_scan {a} in segments", segments, [a, WHOLE, (128,)]


def assert_allocates_only_gradients(function, inputs, device):
    results = tree_leaves(function(*(x.requires_grad_() for x in inputs)))
    results = [y for y in results if y.requires_grad]
    seeds = [torch.randn_like(y) for y in results]
    peak = peak_bytes(lambda: torch.autograd.grad(results, inputs, seeds), device)
    assert peak <= 1.02 * sum(x.nbytes for x in inputs)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=name_of)
@pytest.mark.parametrize(
    ("function", "shapes"), [pytest.param(*case, id=name) for name, *case in cases()]
)
def test_inputs_of_one_dtype(function, shapes, dtype, device):
    inputs = [torch.rand(shape, device=device).to(dtype) for shape in shapes]
    assert_allocates_only_gradients(function, inputs, device)


@pytest.mark.parametrize("function", [c.mul, c.gated, lambda a, b: c.linear_scan(b, a, 1)])
@pytest.mark.parametrize("other", [WHOLE, (128,)], ids=str)
def test_halves_beside_float32(function, other, device):
    inputs = [torch.rand(WHOLE, device=device).bfloat16(), torch.rand(other, device=device)]
    assert_allocates_only_gradients(function, inputs, device)
