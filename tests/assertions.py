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
