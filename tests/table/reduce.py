"""Rows for the reductions and scans."""

import torch
from support import FLOATS, REALS, random

from table.row import COMPLEX, LABELS, Operator, X, call, int64_unless_float, same

NO_SUCH_DIM = "dim must be from -2 to 1, but is 2"
NOT_REAL = "x must be .*, but is complex64"
EMPTY = (call(torch.ones(3, 0)), r"x must not be empty along dim, but has shape \[3, 0\]")


def reduction(
    name, dtypes, result_dtype, *bad, degenerate=lambda t: [], with_number=None, **kwargs
):
    """`kwargs` go to the calls on few elements."""
    return Operator(
        name,
        dtypes,
        samples=lambda t, n: [
            call(random((3, n), t)),
            call(random((3, n), t), [-1]),
            call(random((n, 5), t), [0], keepdim=True),
            call(random((2, 3, n), t), [0, 2]),
        ],
        degenerate=lambda t: [
            call(random((), t), [0], **kwargs),
            call(random((0, 3), t), [1], keepdim=True),
            call(random((2, 3), t), [], **kwargs),
            call(random((3, 1), t), [1], **kwargs),
            call(random((3, 1), t).expand(3, 50), [1]),
            *degenerate(t),
        ],
        result_dtype=result_dtype,
        bad=[
            (call(X, [2]), NO_SUCH_DIM),
            (call(X, [1, -1]), r"dim must name each dimension once, but is \[1, -1\]"),
            (call(COMPLEX), NOT_REAL),
            *bad,
        ],
        with_number=with_number,
        counterpart=None
        if name == "aminmax"
        else lambda x, dim=(0, 1), **kw: getattr(torch, name)(x, dim, **kw),
    )


def index(name):
    return Operator(
        name,
        [dtype for dtype in REALS if dtype != torch.bool],
        samples=lambda t, n: [
            call(random((3, n), t)),
            call(random((3, n), t), -1),
            call(random((2, n, 5), t), 1, True),
        ],
        degenerate=lambda t: [
            call(random((), t), 0),
            call(random((0, 3), t), 1),
            call(random((2, 3), t), None, True),
            call(random((3, 1), t).expand(3, 50)),
        ],
        result_dtype=lambda t: torch.int64,
        bad=[
            (call(X, 2), NO_SUCH_DIM),
            (call(COMPLEX), NOT_REAL),
            (call(X.bool()), "x must hold integers or floats, but is bool"),
            EMPTY,
        ],
        counterpart=getattr(torch, name),
        gives_indices=True,
    )


def factors(shape, dtype):
    return random(shape, dtype).tanh()


OPERATORS = [
    reduction(
        "sum",
        REALS,
        int64_unless_float,
        (call(X, dtype=torch.complex64), "dtype must be .*, but is complex64"),
        degenerate=lambda t: [call(random((0, 3), t), [0])],
    ),
    reduction(
        "mean",
        FLOATS,
        same,
        (call(LABELS), "x must be float16, .*, but is int64"),
        (call(X, dtype=torch.int32), "dtype must be float16, .*, but is int32"),
    ),
    *(reduction(name, REALS, same, EMPTY) for name in ("amax", "amin", "aminmax")),
    index("argmax"),
    index("argmin"),
    reduction(
        "var_mean",
        FLOATS,
        same,
        (call(LABELS), "x must be float16, .*, but is int64"),
        (call(X, correction=torch.nan), "correction must be real and finite, but is nan"),
        with_number=lambda t, n, v: [call(random(100_000, t), correction=v)],
        correction=0.5,
    ),
    reduction(
        "logsumexp",
        REALS,
        lambda t: t if t in FLOATS else torch.float32,
        (call(X, dtype=torch.int32), "dtype must be float16, .*, but is int32"),
    ),
    Operator(
        "dot",
        FLOATS,
        samples=lambda t, n: [
            call(random((3, n), t), random((3, n), t)),
            call(random((n, 5), t), random((n, 1), t), 0),
            call(random((2, 1), t), random((3, 1, n), t)),
            call(random(n, t), random((2, 3, n), t), 2),
        ],
        degenerate=lambda t: [
            call(random((), t), random((), t)),
            call(random((3, 0), t), random(0, t)),
            call(random((0, 3), t), random(3, t)),
            call(random(1, t).expand(50), random((), t), 0),
        ],
        result_dtype=same,
        bad=[
            (call(X, X, 2), NO_SUCH_DIM),
            (call(X, torch.ones(4)), r"a and b must broadcast.*\[2, 3\] and \[4\]"),
            (call(LABELS, LABELS), "a must be float16, .*, but is int64"),
            (call(X, X.half()), "b must have the dtype of a, float32, but is float16"),
        ],
        counterpart=lambda a, b, dim=-1: torch.linalg.vecdot(a, b, dim=dim),
    ),
    Operator(
        "cumsum",
        REALS,
        samples=lambda t, n: [
            call(random((3, n), t), -1),
            call(random((n, 9), t), 0, exclusive=True),
            call(random((2, n, 3), t), 1, reverse=True),
            call(random((3, n), t), 1, torch.tensor([0, 2, 2, n]), exclusive=True, reverse=True),
        ],
        degenerate=lambda t: [
            call(random((), t), 0),
            call(random((0, 3), t), 0, torch.tensor([0, 0])),
            call(random((0, 3), t), 1),
            call(random((3, 1), t).expand(3, 50), 1),
        ],
        result_dtype=int64_unless_float,
        bad=[
            (call(X, 2), NO_SUCH_DIM),
            (call(COMPLEX, 0), NOT_REAL),
            (call(X, 0, dtype=torch.bool), "dtype must be an integer or float type, but is bool"),
            (call(X, 0, LABELS), "offsets must have 1 dimension, but has 2"),
            (call(X, 0, X[0]), "offsets must be int32 or int64, but is float32"),
        ],
        counterpart=lambda x, dim, *_, **__: torch.cumsum(x, dim),
    ),
    Operator(
        "linear_scan",
        FLOATS,
        samples=lambda t, n: [
            call(factors((3, n), t), random((3, n), t), -1),
            call(factors(9, t), random((n, 9), t), 0, random(9, t)),
            call(factors((n, 1), t), random((2, n, 3), t), 1, reverse=True),
            call(factors((3, n), t), random((3, n), t), 1, random(3, t), reverse=True),
        ],
        degenerate=lambda t: [
            call(factors((), t), random((), t), 0, random((), t)),
            call(factors((0, 3), t), random((0, 3), t), 0, random(3, t)),
            call(factors(3, t), random((0, 3), t), 1),
            call(factors((), t), random((3, 1), t).expand(3, 50), 1),
        ],
        result_dtype=same,
        bad=[
            (call(X, X, 2), NO_SUCH_DIM),
            (call(X, LABELS, 0), "b must be float16, .*, but is int64"),
            (call(X.bool(), X, 0), "a must be float16, .*, but is bool"),
            (
                call(X, X[0], 0),
                r"a must broadcast to the shape of b, \[3\], but has shape \[2, 3\]",
            ),
            (call(X, X, 1, X[0]), r"initial must have the shape of b without dim, \[2\], .* \[3\]"),
            (call(X, X, 0, LABELS[0]), "initial must be float16, .*, but is int64"),
        ],
        with_number=lambda t, n, v: [call(v, random((n, 3) if n else (), t), -1)],
    ),
]
