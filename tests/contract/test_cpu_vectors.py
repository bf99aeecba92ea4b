"""The CPU loops that are compiled for AVX2 too, and their float16 conversions."""

import os
import sys

import pytest
import torch
from assertions import assert_same_bits
from support import FLOATS, INTEGERS, around, name_of, random, run
from table import ALONG_A_DIM, ROWS
from table.elementwise import ACTIVATIONS
from torch.testing import assert_close

import cudacourse

RUN_CALLS = """
import sys, torch, table
calls = torch.load(sys.argv[1])
torch.save([table.ROWS[name].function(*args, **kw) for name, args, kw in calls], sys.argv[1])
"""


def test_a_processor_without_avx2_gives_the_same_bits(tmp_path):
    calls = []
    for dtype in [*FLOATS, *INTEGERS]:
        a, b = (random((67, 2051), dtype) for _ in range(2))
        alpha = 0.3 if dtype.is_floating_point else 1
        calls += [("add", (a, other), {"alpha": alpha}) for other in (b, b[0], b[:, :1])]
        calls += [("add", (b[:, :1], a), {}), ("add", (a[:, ::2], b[:, ::2]), {})]
        calls += [("sum", (x, dim), {}) for x in (a, a[:, :5], a[:, ::2]) for dim in (None, 0, 1)]
        calls += [("mul", (a, b), {}), ("muladd", (a, b, b[0]), {}), ("nonzero", (a,), {})]
        rows = [row for row in ALONG_A_DIM if dtype in row.dtypes]
        calls += [(row.name, (row.values(a), dim), {}) for row in rows for dim in (0, 1)]
        if dtype.is_floating_point:
            calls += [("stencil", (a, random((3, 3))), {})]
            calls += [("gated", (a, b, act), {}) for act in ACTIVATIONS]
    file = tmp_path / "calls.pt"
    torch.save(calls, file)
    without = {"ATEN_CPU_CAPABILITY": "default", "PYTHONPATH": os.pathsep.join(sys.path)}
    run(sys.executable, "-c", RUN_CALLS, file, env=without)
    for (name, args, more), plain in zip(calls, torch.load(file), strict=True):
        assert_same_bits(ROWS[name].function(*args, **more), plain)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=name_of)
@pytest.mark.parametrize("alpha", [0.0, 2**-11, 3 * 2**-11, 2**-8, -0.5, 1.0])
def test_every_half_value_converts_as_in_torch(alpha, dtype):
    """The factors make ties, subnormals and overflows. The odd length leaves a ragged end."""
    x = torch.arange(-(2**15), 2**15 + 5).short().view(dtype)
    expected = (x.float() + alpha * x.float()).to(dtype)
    assert_close(cudacourse.add(x, x, alpha=alpha), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("length", around(32, 64, 4096))
@pytest.mark.parametrize(
    "planted", [[9], [-9, 9], [torch.nan], [torch.inf, -torch.inf], [3e38] * 2]
)
def test_extremes_at_every_place_of_a_row(planted, length):
    """A second extreme follows the first, as a tie or as its opposite."""
    places = torch.cat([torch.arange(30), torch.arange(length - 31, length)])
    x = random((len(places), length))
    for value, shift in zip(planted * 2, [0, 5, 40, 45], strict=False):
        x.scatter_(1, (places[:, None] + shift) % length, value)
    for name in ("amin", "amax", "argmin", "argmax"):
        found, expected = (getattr(library, name)(x, 1) for library in (cudacourse, torch))
        assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
    assert_close(cudacourse.aminmax(x, 1), (x.amin(1), x.amax(1)), rtol=0, atol=0, equal_nan=True)


def test_activations_keep_their_relative_accuracy_in_the_tails():
    """An exponent of size `t` that is rounded to float32 costs `t` half ulps."""
    gate = torch.linspace(-80, 80, 400_001)
    exact = {"sigmoid": gate.double().sigmoid(), "silu": gate * gate.double().sigmoid()}
    for act, expected in exact.items():
        assert_close(cudacourse.gated(gate, 1, act).double(), expected, rtol=2**-21, atol=0)
    gate = gate / 7
    expected = gate * torch.special.erfc(-gate.double() / 2**0.5) / 2
    error = (cudacourse.gated(gate, 1, "gelu") - expected).abs()
    assert (error <= expected.abs() * 2**-24 * (12 + gate**2 / 2)).all()


@pytest.mark.parametrize("shape", [(3, 50), (8, 50), (16, 50), (50, 4)])
def test_a_sum_of_negative_zeros_is_zero(shape):
    x = torch.full(shape, -0.0)
    for dim in (0, 1):
        assert_same_bits(cudacourse.sum(x, dim), x.sum(dim))
