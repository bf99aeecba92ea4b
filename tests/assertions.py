"""Comparisons of results, and a check that bad input stops the GPU."""

import subprocess
import sys

import torch
from support import wide


def bits(x):
    return (
        x.detach().cpu().clone(memory_format=torch.contiguous_format).reshape(-1).view(torch.uint8)
    )


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert torch.equal(bits(actual), bits(expected))


def assert_accurate(actual, exact, tolerance=None):
    """Allows `tolerance` times the accumulator's epsilon, and one rounding to the result's dtype.

    Float64 accumulates in float64, and the other floats in float32. Integers, and results without
    a tolerance, must be exact.
    """
    assert actual.shape == exact.shape
    if tolerance is None or not actual.is_floating_point():
        torch.testing.assert_close(actual.cpu(), exact.to(actual.dtype), rtol=0, atol=0)
        return
    result = torch.finfo(actual.dtype)
    accumulator = torch.finfo(torch.promote_types(actual.dtype, torch.float32))
    allowed = (exact.abs() + result.tiny) * result.eps / 2 + tolerance * accumulator.eps
    excess = (wide(actual) - exact).abs() - allowed
    assert (excess <= 0).all(), f"off by up to {excess.max()}"


def assert_gradients_match(operator, sample, roundings=0, least_norm=0, seed=None):
    """Those of a table's row, all at once, within its `gradient_error` and `roundings` more."""
    function, inputs = sample.differentiable(operator.function)
    reference, exact_inputs = sample.map(wide).differentiable(operator.reference)
    out = function(*inputs)
    seed = torch.randn_like(out) if seed is None else seed
    found = torch.autograd.grad(out, inputs, seed)
    expected = torch.autograd.grad(reference(*exact_inputs), exact_inputs, wide(seed))
    for x, actual, exact in zip(inputs, found, expected, strict=True):
        assert actual.dtype == x.dtype
        coarsest = max(x.dtype, out.dtype, key=lambda dtype: torch.finfo(dtype).eps)
        info = torch.finfo(coarsest)
        # Below the least normal number, elements are as coarse as there.
        size = max((exact.abs() + info.tiny).norm(), least_norm)
        allowed = (operator.gradient_error(coarsest, 700) + roundings) * info.eps * size
        assert (wide(actual) - exact).norm() <= allowed, (operator.name, x.shape)


def assert_stops_the_gpu(call, message):
    """A failed assertion ends a process's use of the GPU, so `call` runs in one of its own."""
    program = f"""
import torch, cudacourse
torch.set_default_device("cuda")
{call}
torch.cuda.synchronize()
"""
    done = subprocess.run([sys.executable, "-c", program], text=True, capture_output=True)
    assert done.returncode != 0
    assert "device-side assert" in done.stderr
    assert message in done.stdout + done.stderr
