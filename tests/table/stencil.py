"""Rows for the stencils."""

import torch
from support import FLOATS, REALS, random

from table.row import COMPLEX, LABELS, Operator, W, X, call, int64_unless_float, mask, number, same


def weights_for(t):
    return lambda *shape: random(shape, torch.promote_types(t, torch.float32)) / 2


def separable_samples(t, n):
    weights = weights_for(t)
    return [
        call(random((2, n), t), [weights(3)], "reflect", host=(1,)),
        call(
            random((2, 3, n), t),
            [weights(2), weights(4), weights(3)],
            "constant,symmetric,constant",
            0.5,
            host=(1,),
        ),
        call(random((6, n), t), [weights(3), weights(3)], "valid,replicate"),
    ]


def stencil_samples(t, n):
    weights = weights_for(t)
    # Half types round at every step, which one rounding's tolerance does not cover.
    steps = 2 if t.itemsize > 2 else 1
    return [
        call(random((2, n), t), weights(3), "reflect", host=(1,)),
        call(random((6, n), t), weights(3, 2), "valid,symmetric", steps=steps),
        call(random((2, 3, n), t), weights(2, 3, 3), "circular,constant,replicate", 0.5, host=(1,)),
        call(
            random((2, 3, n), t), weights(3, 3), "constant", -1.5, random((3, 1), t), mask(3, n),
            steps=steps,
        ),
    ]  # fmt: skip


def box_dtype(t):
    return torch.int32 if t.itemsize == 1 else int64_unless_float(t)


def grid(t, n):
    return random((2, n or 1), t)


NOT_A_NUMBER = r"value must be a number or a 0-dim tensor, but has shape \[3\]"

OPERATORS = [
    Operator(
        "stencil",
        FLOATS,
        samples=stencil_samples,
        degenerate=lambda t: [
            call(random((0, 5), t), W),
            call(random((3, 0), t), W, "reflect"),
            call(random((1, 1), t), torch.ones(5, 4), "symmetric"),
            call(random((3, 1), t).expand(3, 200), W, "circular"),
            call(random((3, 2), t), W, "valid", steps=0),
        ],
        result_dtype=same,
        bad=[
            (call(LABELS, W), "x must be float16, .*, but is int64"),
            (call(X, COMPLEX), "weights must be .*, but is complex64"),
            (call(X, torch.tensor(1.0)), "weights must have 1, 2 or 3 dimensions, but has 0"),
            (call(X, torch.ones(1, 1, 1)), "x must have at least the 3 dimensions of weights"),
            (call(X, torch.ones(0)), r"weights must not be empty, but has shape \[0\]"),
            (call(X, W, "wrap"), "mode must be constant, .*valid, but is 'wrap'"),
            (call(X, W, "reflect,reflect"), "mode must be one name, or one for each of the 1 axes"),
            (call(X, torch.ones(4), "valid"), r"'valid' needs weights that fit.*\[4\].*\[2, 3\]"),
            (call(X, W, "valid", steps=2**62), "'valid' needs weights that fit.*steps is 4611"),
            (call(X, W, "valid", 0.0, X), "source needs a mode that keeps the shape of x"),
            (call(X, W, "constant", 0.0, X[None]), r"source must broadcast.*\[1, 2, 3\]"),
            (call(X, W, "constant", 0.0, None, X), "hold must be bool, but is float32"),
            (call(X, W, steps=-1), "steps must be at least 0, but is -1"),
        ],
        with_number=lambda t, n, v: [
            call(grid(t, n), torch.rand(3, 3) / 9, "constant", v, host=(1,))
        ],
    ),
    Operator(
        "stencil.tensor",
        FLOATS,
        samples=lambda t, n: [
            call(grid(t, n), weights_for(t)(3), "constant", number(t), host=(1, 3)),
            call(
                grid(t, n),
                weights_for(t)(3, 3),
                "constant",
                number(t),
                random(n, t),
                mask(n),
                steps=2 if t.itemsize > 2 else 1,
            ),
        ],
        degenerate=lambda t: [call(random((0, 5), t), W, "constant", number(t))],
        result_dtype=same,
        bad=[(call(X, W, "constant", W), NOT_A_NUMBER)],
    ),
    Operator(
        "separable_stencil",
        FLOATS,
        samples=separable_samples,
        degenerate=lambda t: [
            call(random((0, 5), t), [W, W]),
            call(random((1, 1), t), [torch.ones(5), torch.ones(4)], "constant", 2.0),
            call(random((3, 1), t).expand(3, 200), [W, W], "circular"),
        ],
        result_dtype=same,
        bad=[
            (call(LABELS, [W]), "x must be float16, .*, but is int64"),
            (call(X, []), "weights must have 1, 2 or 3 tensors, but has 0"),
            (call(X, [W, X]), "weights must each have 1 dimension, but one has 2"),
            (call(X, [W, W, W]), "x must have at least the 3 dimensions of weights"),
            (call(X, [W, torch.ones(0)]), r"weights must not be empty, but has shape \[3, 0\]"),
            (call(X, [W, W], "valid"), r"'valid' needs weights that fit.*\[3, 3\].*\[2, 3\]"),
        ],
        with_number=lambda t, n, v: [call(grid(t, n), [*torch.rand(2, 3) / 3], "constant", v)],
    ),
    Operator(
        "separable_stencil.tensor",
        FLOATS,
        samples=lambda t, n: [
            call(grid(t, n), [weights_for(t)(3)], "constant", number(t), host=(1, 3)),
            call(
                random((2, 3, n), t), [weights_for(t)(k) for k in (2, 3, 3)], "constant", number(t)
            ),
        ],
        degenerate=lambda t: [call(random((0, 5), t), [W, W], "constant", number(t))],
        result_dtype=same,
        bad=[(call(X, [W], "constant", W), NOT_A_NUMBER)],
    ),
    Operator(
        "box_sum",
        REALS,
        samples=lambda t, n: [
            call(random((2, n), t), [2], "reflect"),
            call(random((2, 3, n), t), [1, 0, 2], "constant,circular,constant", 3),
            call(random((6, n), t), [1, 1], "valid,replicate"),
        ],
        degenerate=lambda t: [
            call(random((0, 5), t), [1]),
            call(random((1, 1), t), [2, 3], "symmetric"),
            call(random((3, 1), t).expand(3, 200), [0, 0]),
        ],
        result_dtype=box_dtype,
        bad=[
            (call(COMPLEX, [1]), "x must be .*, but is complex64"),
            (call(X, []), "radius must have 1, 2 or 3 entries, but has 0"),
            (call(X, [1, -1]), r"radius must be from 0 to 16777216, but is \[1, -1\]"),
            (call(X, [1, 1, 1]), "x must have at least the 3 dimensions of radius"),
            (call(X, [1], "constant", 1j), "value must be real"),
            (call(LABELS, [1], "constant", 0.5), "value must be an integer .*int64, but is 0.5"),
            (call(X.byte(), [1451, 1451]), "radius must keep the sums of uint8 within int32"),
            (call(X.bool(), [1], "constant", 2**30), "radius must keep the sums of bool within"),
        ],
        with_number=lambda t, n, v: [call(grid(t, n), [1, 2], "constant", v)],
    ),
    Operator(
        "box_sum.tensor",
        REALS,
        samples=lambda t, n: [
            call(grid(t, n), [2], "constant", number(t), host=(3,)),
            call(random((2, 3, n), t), [1, 0, 2], "constant", number(t)),
        ],
        degenerate=lambda t: [call(random((0, 5), t), [1], "constant", number(t))],
        result_dtype=box_dtype,
        bad=[
            (call(X, [1], "constant", W), NOT_A_NUMBER),
            (
                call(X.byte(), [1], "constant", LABELS[0, 0]),
                "dtype of x, uint8, but is one of int64",
            ),
        ],
    ),
]
