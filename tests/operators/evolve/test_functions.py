"""Each function of a program against torch's, at ordinary and special values, on every engine."""

import contextlib
import itertools
import math

import pytest
import torch
from support import name_of

ANY = "eq ne lt le gt ge"
NUMBERS = "add sub mul div floor_divide fmod remainder neg abs minimum maximum"
FLOATS = """sqrt rsqrt pow hypot copysign exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos
atan atan2 sinh cosh tanh asinh acosh atanh erf erfc floor ceil trunc round"""
BITS, SHIFTS = "and or xor not", "left_shift right_shift"
BINARY = f"""{ANY} {SHIFTS} add sub mul div floor_divide fmod remainder minimum maximum pow hypot
copysign atan2 and or xor""".split()
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


@pytest.fixture(params=["cpu", "stand-in", pytest.param("cuda", marks=pytest.mark.gpu)])
def compute(request):
    """Takes the operations on `a` and `b`, and returns their values in that dtype."""

    def values(operations, a, b, dtype):
        lines = ["evolve 1", "grid x", f"state a {name_of(a.dtype)} x"]
        lines += [f"constant b {name_of(a.dtype)} x", "set a a"]
        lines += [f"output r[{len(operations)}] {name_of(dtype)} x"]
        for i, operation in enumerate(operations):
            lines += [
                f"v{i} = {operation}",
                f"w{i} = cast {name_of(dtype)} v{i}",
                f"set r[{i}] w{i}",
            ]
        device = "cuda" if request.param == "cuda" else "cpu"
        engine = contextlib.nullcontext()
        if request.param == "stand-in":
            engine = request.getfixturevalue("simulated_gpu")(0)
        with engine:
            text, a, b = "\n".join(lines), a.to(device), b.to(device)
            return torch.ops.cudacourse.evolve(text, [a], [b], [], steps=1)[1][0].cpu()

    return values


def every_pair(values, dtype):
    return torch.tensor(list(itertools.product(values, repeat=2)), dtype=dtype).unbind(1)


def spelled(words):
    return [f"{word} a b" if word in BINARY else f"{word} a" for word in words]


def in_torch(word, a, b):
    function = getattr(torch, f"bitwise_{word}" if word in f"{BITS} {SHIFTS}".split() else word)
    if word == "div" and not a.is_floating_point():
        return torch.div(a, b, rounding_mode="trunc")
    return function(a, b) if word in BINARY else function(a)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
def test_floats(dtype, compute):
    sizes = [0.0, 0.001, 0.5, 0.75, 1.0, 1.5, 2.5, 3.0, 7.0, 49.0, math.inf]
    a, b = every_pair([*sizes, *(-x for x in sizes), math.nan], dtype)
    words = f"{ANY} {NUMBERS} {FLOATS}".split()
    for word, found in zip(words, compute(spelled(words), a, b, dtype), strict=True):
        expected = in_torch(word, a, b).to(dtype)
        rtol = 8 * torch.finfo(dtype).eps
        options = {"equal_nan": True, "msg": lambda text, word=word: f"{word}: {text}"}
        torch.testing.assert_close(
            found, expected, rtol=rtol, atol=torch.finfo(dtype).tiny, **options
        )


def test_float32_quotients_and_roots_over_the_whole_range(compute):
    bits = torch.randint(-(2**31), 2**31, (2, 4000)).int()
    whole = torch.randint(1, 4000, (2, 2000)).float()
    ends = every_pair([0.0, -0.0, 1e-42, 1.2e-38, 1.0, -3.4e38, 3.4e38, math.inf], torch.float32)
    a = torch.cat([whole[0] * whole[1], whole[0] ** 2, bits[0].view(torch.float32), ends[0]])
    b = torch.cat([whole[1], whole[0], bits[1].view(torch.float32), ends[1]])
    quotient, root = compute(["div a b", "sqrt a"], a, b, torch.float32)
    assert torch.equal(quotient[:2000], whole[0]) and torch.equal(root[2000:4000], whole[0])
    eps, least = torch.finfo().eps, 2.0**-149
    for found, expected in ((quotient, a / b), (root, a.sqrt())):
        torch.testing.assert_close(found, expected, rtol=eps, atol=4 * least, equal_nan=True)
        assert torch.equal(found[found == 0].signbit(), expected[found == 0].signbit())


@pytest.mark.parametrize("dtype", [torch.bool, *INTEGERS], ids=name_of)
def test_integers_and_bools(dtype, compute):
    words, values = f"{ANY} {BITS}".split(), [False, True]
    if dtype != torch.bool:
        ends = torch.iinfo(dtype)
        words += f"{NUMBERS} {SHIFTS}".split()
        values = [
            x for x in (-100, -7, -1, 0, 1, 2, 7, 8, 64, ends.max, ends.min + 1) if x >= ends.min
        ]
    a, b = every_pair(values, dtype)
    for word, found in zip(words, compute(spelled(words), a, b, dtype), strict=True):
        kept = b != 0 if word in ("div", "floor_divide", "fmod", "remainder") else slice(None)
        assert found[kept].tolist() == in_torch(word, a[kept], b[kept]).to(dtype).tolist(), word


def test_an_integer_quotient_never_traps(compute):
    a, b = torch.tensor([[5, -(2**63)], [0, -1]])
    found = compute(["div a b", "floor_divide a b"], a, b, torch.int64)
    assert found.tolist() == [[0, -(2**63)]] * 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64], ids=name_of)
def test_casts(dtype, compute):
    a = torch.tensor([0, 0.3, -0.9, 1, -1, 2.5, -100.7, 1.00390625, 1.01171875, 127]).to(dtype)
    targets = [torch.bool, *INTEGERS, torch.float16, torch.bfloat16, torch.float32]
    found = compute([f"cast {name_of(to)} a" for to in targets], a, a, torch.float64)
    assert found.tolist() == [a.to(to).double().tolist() for to in targets]
