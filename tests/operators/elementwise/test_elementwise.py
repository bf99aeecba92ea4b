"""mul, axpby, muladd and gated. test_add.py sweeps the engine's sizes and layouts."""

import itertools
import math

import numpy as np
import pytest
import torch
from assertions import assert_accurate, assert_same_bits
from hypothesis import given
from hypothesis import strategies as st
from support import (
    FLOATS,
    INTEGERS,
    REALS,
    around,
    misaligned,
    name_of,
    random,
    shapes,
    views,
    wide,
)
from table import check
from table.elementwise import ACTIVATIONS
from torch.testing import assert_close

import cudacourse


def small(shape, dtype, device):
    """Values whose sums and products are exact in every dtype."""
    return torch.randint(2 if dtype == torch.bool else 6, shape, device=device).to(dtype)


@pytest.mark.parametrize("first", REALS, ids=name_of)
def test_mixed_dtypes_in_rows_columns_and_at_any_alignment(first, device):
    for second, width in itertools.product(REALS, (5, 512, 1027)):
        a, b = small((3, width), first, device), small((3, width), second, device)
        for x, y in ((a, b), (misaligned(a, 3), b[0]), (a[:, :1], misaligned(b))):
            if torch.uint16 in (first, second):  # which torch does not compute with
                check("mul", x, y)
                check("muladd", y, y, x)
                continue
            assert_close(cudacourse.mul(x, y), x * y, rtol=0, atol=0)
            assert_close(cudacourse.muladd(y, y, x), y * y + x, rtol=0, atol=0)


def test_promotion_follows_the_expression(device):
    dtypes = [torch.bool, torch.uint8, torch.int32, torch.float16, torch.float64]
    tensors = [small(shape, dtype, device) for dtype in dtypes for shape in [(), (4,)]]
    operands = [*tensors, True, 3, 0.5, np.float32(2.5)]
    for a, b, c in itertools.product(operands, repeat=3):
        if any(isinstance(each, torch.Tensor) for each in (a, b)):
            assert_close(cudacourse.muladd(a, b, c), torch.mul(a, b) + c, check_device=False)
    for x, y, a, b in itertools.product(tensors, tensors, [True, 2, 0.5], [3, 1.5]):
        assert_close(cudacourse.axpby(x, y, a, b), a * x + b * y)


def test_numbers(device):
    x = random(5, torch.bfloat16, device)
    assert_close(cudacourse.mul(0.1, x), 0.1 * x)
    assert_close(cudacourse.muladd(2, 1.5, x), 3.0 + x)
    assert_close(cudacourse.axpby(x, 2, np.int64(2), 0.5), 2 * x + 1)
    assert_close(cudacourse.gated(x, 2, "relu"), 2 * x.relu())
    compiled = torch.compile(cudacourse.muladd, backend="aot_eager", fullgraph=True)
    assert_close(compiled(x, x, 0.5), cudacourse.muladd(x, x, 0.5))
    with pytest.raises(TypeError, match="muladd: an operand must be a tensor or a real number"):
        cudacourse.muladd(x, x, "1")


def test_half_types_round_once(device):
    big = torch.tensor([300.0], dtype=torch.float16, device=device)
    assert cudacourse.muladd(big, big, -200 * big).item() == 30000
    assert cudacourse.axpby(big, big, 1000, -999).item() == 300


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("act", ACTIVATIONS)
def test_gated_halves_forward_and_backward(act, dtype, device):
    for width in around(8, 128, 1024):
        both = (3 * random((5, 2 * width), dtype, device)).requires_grad_()
        out = check("gated", *both.chunk(2, -1), act)
        seed, exact = torch.randn_like(out), wide(both).requires_grad_()
        gate, x = exact.chunk(2, -1)
        (expected,) = torch.autograd.grad(ACTIVATIONS[act](gate) * x, exact, wide(seed))
        magnitude = ((gate.abs() + 1) * (x.abs() + 1) * wide(seed).abs()).repeat(1, 2)
        assert_accurate(torch.autograd.grad(out, both, seed)[0], expected, 4 * magnitude)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=name_of)
@pytest.mark.parametrize("act", ACTIVATIONS)
def test_gates_far_from_zero_and_nan(act, dtype, device):
    gate = torch.tensor([-1e4, -100, 0, 100, 1e4, torch.nan], dtype=dtype, device=device).repeat(9)
    exact = wide(gate).requires_grad_()
    out, expected = cudacourse.gated(gate.requires_grad_(), 1, act), ACTIVATIONS[act](exact)
    assert_close(out.cpu(), expected.to(dtype), equal_nan=True)
    slopes = [torch.autograd.grad(y.sum(), x)[0] for y, x in [(out, gate), (expected, exact)]]
    assert_close(slopes[0].cpu(), slopes[1].to(dtype), equal_nan=True)


def test_gelu_tanh_is_that_of_torch(device):
    gate = random(999, torch.float64, device)
    expected = torch.nn.functional.gelu(gate, approximate="tanh")
    assert_close(cudacourse.gated(gate, 1, "gelu_tanh"), expected, rtol=1e-12, atol=1e-15)


@pytest.mark.gpu
def test_the_profiler_sees_one_kernel_for_both_gradients_of_gated():
    gate, x = (random(4096, device="cuda").requires_grad_() for _ in range(2))
    out = cudacourse.gated(gate, x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        torch.autograd.grad(out, (gate, x), out.detach())
        torch.cuda.synchronize()
    assert sum(event.device_type.name == "CUDA" for event in profile.events()) == 1


def test_a_factor_is_kept_only_for_the_gradient_of_the_other(device):
    a = random(4, device=device).requires_grad_()
    inner = a.clone()
    out = cudacourse.mul(inner, 3)
    inner.zero_()
    assert torch.autograd.grad(out.sum(), a)[0].tolist() == [3] * 4


@given(st.data())
def test_any_strides(device, data):
    shape = data.draw(shapes())
    parts = [[data.draw(st.sampled_from([size, size, 1])) for size in shape] for _ in range(3)]
    check("muladd", *(data.draw(views(s, lambda n: random(n, device=device))) for s in parts))


def test_a_number_is_not_rounded_to_half_first(device):
    x = torch.tensor(1e-3, device=device).half()
    for scale in (
        lambda x: cudacourse.mul(x, 65536),
        lambda x: cudacourse.muladd(65536.0, x, 0),
        lambda x: cudacourse.axpby(x, 65536, 0, x),
    ):
        for found in (scale(x), torch.vmap(scale)(x.repeat(3))[1]):
            assert (found.dtype, found.item()) == (torch.float16, 65.5625)
    wide = torch.full((3,), 65536.0, device=device)
    assert torch.vmap(cudacourse.mul)(x.repeat(3, 2), wide).tolist() == [[65.5625] * 2] * 3


def test_a_number_does_not_wrap_before_it_meets_a_float(device):
    x = torch.ones(2, dtype=torch.uint8, device=device)
    assert cudacourse.axpby(x, 300, 0.5, 0.5).tolist() == [150.5, 150.5]


def test_uint16_promotes_as_in_numpy(device):
    x = torch.tensor([60_000, 3], dtype=torch.uint16)
    for dtype in INTEGERS:
        y = torch.tensor([-1, 1]).to(dtype)
        expected = torch.from_numpy(x.numpy() + y.numpy())
        for a, b in ((x, y), (y, x)):
            assert_same_bits(cudacourse.add(a.to(device), b.to(device)), expected)


def test_a_learned_scale_of_masked_logits_has_a_gradient(device):
    scale = torch.ones((), device=device, requires_grad=True)
    logits = torch.tensor([1, 2, -torch.inf], device=device)
    gradients = [
        torch.autograd.grad(cudacourse.logsumexp(cudacourse.mul(x, scale)), scale)[0]
        for x in (logits, logits[:2])
    ]
    assert torch.equal(*gradients)


@pytest.mark.parametrize("act", ["silu", "gelu", "sigmoid"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
def test_the_left_tail_of_an_activation_keeps_its_digits(act, dtype, device):
    step = math.erfc(9 / math.sqrt(2)) / 2 if act == "gelu" else 1 / (1 + math.exp(9))
    found = cudacourse.gated(torch.tensor([-9], dtype=dtype, device=device), 1, act).item()
    expected = step if act == "sigmoid" else -9 * step
    assert found == pytest.approx(expected, rel=100 * torch.finfo(dtype).eps, abs=0)
