"""Rows for the stencils."""

import functools
import math

import numpy as np
import torch
from support import FLOATS, REALS, random

from table.inputs import COMPLEX, LABELS, W, X, int64_unless_float, mask, number
from table.row import Operator, call
from table.tolerance import EXACT, magnitude

NUMPY_MODES = {
    "replicate": "edge",
    "reflect": "reflect",
    "symmetric": "symmetric",
    "circular": "wrap",
}
MODES = ["constant", *NUMPY_MODES, "valid"]
SCIPY_MODES = dict(zip(MODES, ["constant", "nearest", "mirror", "reflect", "wrap"], strict=False))


def pad_with(x, widths, value):
    """`value` may be a tensor that has a gradient."""
    pad = torch.nn.functional.pad
    return torch.where(pad(torch.ones_like(x, dtype=torch.bool), widths), pad(x, widths), value)


def pad_axis(x, dim, window, mode, value):
    if mode == "valid":
        return x
    widths = (window // 2, window - 1 - window // 2)
    if mode == "constant" or x.shape[dim] == 0:
        return pad_with(x, (0, 0) * (-dim - 1) + widths, value)
    index = np.pad(np.arange(x.shape[dim]), widths, NUMPY_MODES[mode])
    return x.index_select(dim, torch.from_numpy(index))


def stencil(x, weights, mode="constant", value=0.0, source=None, hold=None, *, steps=1):
    modes = mode.split(",") if "," in mode else [mode] * weights.dim()
    for _ in range(steps):
        windows = x
        for dim, axis_mode in zip(range(-weights.dim(), 0), modes, strict=True):
            windows = pad_axis(windows, dim, weights.shape[dim], axis_mode, value)
        grid = [windows.shape[d] - weights.shape[d] + 1 for d in range(-weights.dim(), 0)]
        result = 0 if source is None else source
        for tap in np.ndindex(*weights.shape):
            corner = (slice(k, k + size) for k, size in zip(tap, grid, strict=True))
            result = result + weights[tap] * windows[(..., *corner)]
        x = result if hold is None else torch.where(hold.bool(), x, result)
    return x


def separable_stencil(x, weights, mode="constant", value=0.0):
    window = functools.reduce(lambda outer, axis: outer[..., None] * axis, weights)
    return stencil(x, window, mode, value)


def box_sum(x, radius, mode="constant", value=0):
    return stencil(x, x.new_ones([2 * r + 1 for r in radius]), mode, value)


def extreme_filter(sign):
    def reference(x, size, mode="constant", value=0):
        modes = mode.split(",") if "," in mode else [mode] * len(size)
        for dim, n, axis_mode in zip(range(-len(size), 0), size, modes, strict=True):
            x = pad_axis(x, dim, n, axis_mode, value)
        rank = x.dim()
        for dim, n in zip(range(rank - len(size), rank), size, strict=True):
            x = x.unfold(dim, n, 1) if x.shape[dim] >= n else x.narrow(dim, 0, 0)[..., None]
        windows = x.flatten(rank)
        return windows.gather(-1, (sign * windows).argmax(-1, keepdim=True))[..., 0]

    return reference


def window_roundings(*lengths):
    """One pass for each length adds that many products, whose errors grow as its square root."""
    return math.fsum(math.sqrt(length) + 2 for length in lengths)


def stencil_tolerance(x, weights, *args, steps=1, **kwargs):
    bound = magnitude(stencil, x, weights, *args, steps=steps, **kwargs)
    return steps * window_roundings(weights.numel()) * bound


def separable_tolerance(x, weights, *args):
    return window_roundings(*map(len, weights)) * magnitude(separable_stencil, x, weights, *args)


def box_tolerance(x, radius, *args):
    return window_roundings(*(2 * r + 1 for r in radius)) * magnitude(box_sum, x, radius, *args)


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


def extreme_rows(name, sign):
    row = Operator(
        name,
        REALS,
        reference=extreme_filter(sign),
        tolerance=EXACT,
        samples=lambda t, n: [
            call(random((2, n), t), [4], "reflect"),
            call(random((2, 3, n), t), [3, 1, 2], "constant,circular,constant", 1),
            call(random((6, n), t), [3, 3], "valid,replicate"),
        ],
        degenerate=lambda t: [
            call(random((0, 5), t), [3]),
            call(random((1, 1), t), [4, 3], "symmetric"),
            call(random((3, 1), t).expand(3, 200), [1, 1]),
        ],
        bad=[
            (call(COMPLEX, [1]), "x must be .*, but is complex64"),
            (call(X, []), "size must have 1, 2 or 3 entries, but has 0"),
            (call(X, [1, 0]), r"size must be at least 1, but is \[1, 0\]"),
            (call(X, [1, 1, 1]), "x must have at least the 3 dimensions of size"),
            (call(LABELS, [1], "constant", 0.5), "value must be an integer .*int64, but is 0.5"),
            (
                call(X.byte(), [3], "constant", -1),
                "value must fit the dtype of x, uint8, but is -1",
            ),
        ],
        with_number=lambda t, n, v: [call(grid(t, n), [3, 2], "constant", v)],
    )
    with_tensor = row.with_overload(
        f"{name}.tensor",
        samples=lambda t, n: [
            call(grid(t, n), [5], "constant", number(t), host=(3,)),
            call(random((2, 3, n), t), [2, 1, 5], "replicate,valid,constant", number(t)),
        ],
        degenerate=lambda t: [call(random((0, 5), t), [1], "constant", number(t))],
        bad=[(call(X, [1], "constant", W), NOT_A_NUMBER)],
        integers_must_match=True,
    )
    return row, with_tensor


OPERATORS = [
    *extreme_rows("maximum_filter", 1),
    *extreme_rows("minimum_filter", -1),
    STENCIL := Operator(
        "stencil",
        FLOATS,
        reference=stencil,
        tolerance=stencil_tolerance,
        samples=stencil_samples,
        degenerate=lambda t: [
            call(random((0, 5), t), W),
            call(random((3, 0), t), W, "reflect"),
            call(random((1, 1), t), torch.ones(5, 4), "symmetric"),
            call(random((3, 1), t).expand(3, 200), W, "circular"),
            call(random((3, 2), t), W, "valid", steps=0),
        ],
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
        tested_on_2d_mesh=True,
        data_inputs=4,
    ),
    STENCIL.with_overload(
        "stencil.tensor",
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
        bad=[(call(X, W, "constant", W), NOT_A_NUMBER)],
    ),
    SEPARABLE_STENCIL := Operator(
        "separable_stencil",
        FLOATS,
        reference=separable_stencil,
        tolerance=separable_tolerance,
        samples=separable_samples,
        degenerate=lambda t: [
            call(random((0, 5), t), [W, W]),
            call(random((1, 1), t), [torch.ones(5), torch.ones(4)], "constant", 2.0),
            call(random((3, 1), t).expand(3, 200), [W, W], "circular"),
        ],
        bad=[
            (call(LABELS, [W]), "x must be float16, .*, but is int64"),
            (call(X, []), "weights must have 1, 2 or 3 tensors, but has 0"),
            (call(X, [W, X]), "weights must each have 1 dimension, but one has 2"),
            (call(X, [W, W, W]), "x must have at least the 3 dimensions of weights"),
            (call(X, [W, torch.ones(0)]), r"weights must not be empty, but has shape \[3, 0\]"),
            (call(X, [W, W], "valid"), r"'valid' needs weights that fit.*\[3, 3\].*\[2, 3\]"),
        ],
        with_number=lambda t, n, v: [call(grid(t, n), [*torch.rand(2, 3) / 3], "constant", v)],
        data_inputs=4,
    ),
    SEPARABLE_STENCIL.with_overload(
        "separable_stencil.tensor",
        samples=lambda t, n: [
            call(grid(t, n), [weights_for(t)(3)], "constant", number(t), host=(1, 3)),
            call(
                random((2, 3, n), t), [weights_for(t)(k) for k in (2, 3, 3)], "constant", number(t)
            ),
        ],
        degenerate=lambda t: [call(random((0, 5), t), [W, W], "constant", number(t))],
        bad=[(call(X, [W], "constant", W), NOT_A_NUMBER)],
    ),
    BOX_SUM := Operator(
        "box_sum",
        REALS,
        reference=box_sum,
        tolerance=box_tolerance,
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
    BOX_SUM.with_overload(
        "box_sum.tensor",
        samples=lambda t, n: [
            call(grid(t, n), [2], "constant", number(t), host=(3,)),
            call(random((2, 3, n), t), [1, 0, 2], "constant", number(t)),
        ],
        degenerate=lambda t: [call(random((0, 5), t), [1], "constant", number(t))],
        bad=[
            (call(X, [1], "constant", W), NOT_A_NUMBER),
            (
                call(X.byte(), [1], "constant", LABELS[0, 0]),
                "dtype of x, uint8, but is one of int64",
            ),
        ],
        integers_must_match=True,
    ),
]
