"""Rows for the elementwise operators."""

import math
from functools import partial
from operator import mul

import torch
from support import FLOATS, REALS, random

from table.inputs import COMPLEX, LABELS, NO_SUCH_DIM, X, number
from table.row import Operator, call
from table.tolerance import EXACT, magnitude


def add(a, b, *, alpha=1):
    return a + alpha * b


def axpby(x, y, a, b):
    return a * x + b * y


def muladd(a, b, c):
    return a * b + c


def _gelu_tanh(x):
    """torch's own has a slope that cancels, by more than float64 results may be off."""
    return x * torch.nn.functional.logsigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)).exp()


ACTIVATIONS = {
    "silu": torch.nn.functional.silu,
    "gelu": torch.nn.functional.gelu,
    "gelu_tanh": _gelu_tanh,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
}


def gated(gate, x, act="silu"):
    return ACTIVATIONS[act](torch.as_tensor(gate, dtype=torch.float64)) * x


def two_roundings(reference):
    """The products round, and then their sum does."""
    return lambda *args: 2 * magnitude(reference, *args)


def add_tolerance(a, b, *, alpha=1):
    return two_roundings(axpby)(a.double(), b.double(), 1, alpha)


def axpby_tolerance(*args):
    return two_roundings(axpby)(*(arg * 1.0 for arg in args))


def gated_tolerance(gate, x, act="silu"):
    """An activation rounds a few times, and is never far above 1 or the gate."""
    return 4 * (gate.abs() + 1) * x.abs()


def pairs(t, n, *rest):
    shapes = [((3, n), (3, n)), ((2, 3, n), n), ((n, 1), (1, 4))]
    return [call(random(first, t), random(second, t), *rest) for first, second in shapes]


def degenerate_pairs(t, *rest):
    return [
        call(random((), t), random((), t), *rest),
        call(random((0, 3), t), random(3, t), *rest),
        call(random(1, t).expand(5, 40), random((), t), *rest, host=(1,)),
    ]


def either_operand(t, n, v, *rest):
    return [call(random(n, t), v, *rest), call(v, random(n, t), *rest)]


def factors(t):
    return (0.75, -2.5) if t in FLOATS else (True, True) if t == torch.bool else (3, -2)


arithmetic = partial(Operator, dtypes=REALS, promotes_integers=True)

OPERATORS = [
    arithmetic(
        "add",
        reference=add,
        tolerance=add_tolerance,
        samples=lambda t, n: [
            call(random((3, n), t), random((3, n), t)),
            call(random((2, 3, n), t), random(n, t), alpha=3),
            call(random((n, 1), t), random((1, 4), t), alpha=-0.5 if t in FLOATS else 2),
        ],
        degenerate=degenerate_pairs,
        bad=[
            (call(X, torch.ones(4)), r"a and b must broadcast.*\[2, 3\] and \[4\]"),
            (call(X, COMPLEX), "b must be .*float64, but is complex64"),
            (call(X.to(torch.uint32), X), "a must be .*, but is uint32"),
            (call(LABELS, LABELS, alpha=0.5), "alpha must be an integer.*int64, but is 0.5"),
            (call(X, X, alpha=1j), "alpha must be real"),
        ],
        with_number=lambda t, n, v: [
            *either_operand(t, n, v),
            call(random(n, t), random(n, t), alpha=v),
        ],
        counterpart=torch.add,
    ),
    arithmetic(
        "mul",
        reference=mul,
        tolerance=two_roundings(mul),
        samples=pairs,
        degenerate=degenerate_pairs,
        bad=[
            (call(X, torch.ones(4)), r"a and b must broadcast.*\[2, 3\] and \[4\]"),
            (call(X, COMPLEX), "b must be .*float64, but is complex64"),
        ],
        with_number=either_operand,
        counterpart=torch.mul,
    ),
    AXPBY := arithmetic(
        "axpby",
        reference=axpby,
        tolerance=axpby_tolerance,
        samples=lambda t, n: pairs(t, n, *factors(t)),
        degenerate=lambda t: degenerate_pairs(t, *factors(t)),
        bad=[
            (call(X, torch.ones(4), 1, 2), r"x and y must broadcast.*\[2, 3\] and \[4\]"),
            (call(COMPLEX, X, 1, 2), "x must be .*float64, but is complex64"),
            (call(X, X, 1, 2j), "b must be real"),
        ],
        with_number=lambda t, n, v: [
            *either_operand(t, n, v, 2, -3),
            call(random(n, t), random(n, t), v, 2),
            call(random(n, t), random(n, t), 0.25, v),
        ],
    ),
    AXPBY.with_overload(
        "axpby.tensor",
        samples=lambda t, n: [
            call(random((3, n), t), random((3, n), t), number(t), number(t), host=(3,)),
            call(random((3, n), t), random(n, t), random((3, 1), t), number(t)),
        ],
        degenerate=lambda t: degenerate_pairs(t, number(t), number(t)),
        bad=[
            (call(X, X, X, torch.ones(4)), r"x, y, a and b must broadcast.*\[2, 3\] and \[4\]"),
            (call(X, X, COMPLEX, 2), "a must be .*float64, but is complex64"),
        ],
    ),
    arithmetic(
        "muladd",
        reference=muladd,
        tolerance=two_roundings(muladd),
        samples=lambda t, n: [
            call(random((3, n), t), random((3, n), t), random((3, n), t)),
            call(random((2, 3, n), t), random(n, t), random((3, 1), t)),
            call(random((n, 1), t), random((n, 1), t), random((1, 4), t)),
        ],
        degenerate=lambda t: [
            call(random((), t), random((), t), random((), t)),
            call(random(3, t), random(3, t), random((0, 3), t)),
            call(random((), t), random(1, t).expand(5, 40), random((), t), host=(0, 2)),
        ],
        bad=[
            (call(X, X, torch.ones(4)), r"a, b and c must broadcast.*\[2, 3\] and \[4\]"),
            (call(X, X, COMPLEX), "c must be .*float64, but is complex64"),
        ],
        with_number=lambda t, n, v: [
            *either_operand(t, n, v, random(n, t)),
            call(random(n, t), random(n, t), v),
        ],
        tested_on_2d_mesh=True,
    ),
    Operator(
        "gated",
        FLOATS,
        reference=gated,
        tolerance=gated_tolerance,
        samples=lambda t, n: [
            *(call(random((3, n), t), random((3, n), t), act) for act in ACTIVATIONS),
            *pairs(t, n)[1:],
        ],
        degenerate=degenerate_pairs,
        bad=[
            (call(X, X, "swish"), "act must be silu, .* or sigmoid, but is 'swish'"),
            (call(LABELS, X), "gate must be .*float64, but is int64"),
            (call(X, torch.ones(4)), r"gate and x must broadcast.*\[2, 3\] and \[4\]"),
        ],
        with_number=either_operand,
        number_must_be_float=True,
    ),
    Operator(
        "transpose",
        REALS,
        reference=torch.transpose,
        tolerance=EXACT,
        samples=lambda t, n: [
            call(random((64, n), t), 0, 1),
            call(random((2, n, 3), t), -1, -2),
            call(random((3, n, 2, 8), t), 2, 0),
        ],
        degenerate=lambda t: [
            call(random((), t), 0, -1),
            call(random((0, 3), t), 0, 1),
            call(random((4, 3), t), 1, 1),
            call(random(70, t).expand(60, 70), 0, 1),
        ],
        bad=[(call(X, 0, 2), NO_SUCH_DIM)],
    ),
]
