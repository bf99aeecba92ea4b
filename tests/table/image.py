"""Rows for imaging."""

import torch
from support import FLOATS, random

from table.row import Operator, W, X, call, number, same


def matrices(dtype, *batch):
    """Near the identity, in multiples of 2^-16, so that every coordinate is exact in float64."""
    spread = torch.tensor([[0.1, 0.1, 2], [0.003, 0.1, 0.5]])
    entries = torch.eye(2, 3) + random((*batch, 2, 3)) * spread
    return (entries * 2**16).round().to(torch.promote_types(dtype, torch.float32)) / 2**16


def two(shape, dtype):
    return random(shape, dtype), random(shape, dtype)


IMAGE = torch.ones(2, 1, 12, 12)
EYE = torch.eye(2, 3)

OPERATORS = [
    Operator(
        "ssim",
        FLOATS,
        samples=lambda t, n: [
            call(*two((2, 1, 12, n + 10), t), data_range=6.0),
            call(*two((1, 2, n, 5), t), data_range=6.0, window=3, sigma=0.8, mode="reflect"),
            call(*two((2, 1, 4, n), t), data_range=9.0, window=13, mode="replicate,circular"),
        ],
        degenerate=lambda t: [
            call(*two((0, 3, 11, 11), t)),
            call(*two((2, 1, 1, 1), t), data_range=50.0, mode="constant"),
            call(random((1, 1, 11, 12), t).expand(2, 3, -1, -1), random((2, 3, 11, 12), t)),
        ],
        result_dtype=lambda t: torch.promote_types(t, torch.float32),
        bad=[
            (call(X, X), r"x must have shape \[N, C, H, W\], but has \[2, 3\]"),
            (call(IMAGE, IMAGE.byte()), "y must be .*float64, but is uint8"),
            (call(IMAGE, IMAGE[:1]), r"y must have the shape of x, \[2, 1, 12, 12\], but has \[1,"),
            (call(IMAGE, IMAGE, window=4), "window must be odd, from 1 to 31, but is 4"),
            (call(IMAGE, IMAGE, window=-1), "window must be odd, from 1 to 31, but is -1"),
            (call(IMAGE, IMAGE, window=33), "window must be odd, from 1 to 31, but is 33"),
            (call(IMAGE, IMAGE, window=13), "'valid' needs images no smaller than the window, 13"),
            (call(IMAGE, IMAGE, sigma=0), "sigma must be positive and finite, but is 0"),
            (call(IMAGE, IMAGE, data_range=torch.nan), "data_range must be positive and finite"),
            (call(IMAGE, IMAGE, mode="same"), "mode must be constant, .*, but is 'same'"),
        ],
        with_number=lambda t, n, v: [call(*two((2, 1, 11, 12), t), data_range=v)],
        first_order_only=True,
    ),
    Operator(
        "ssim.tensor",
        FLOATS,
        samples=lambda t, n: [
            call(*two((2, 1, 11, n + 10), t), 6 * number(t), host=(2,), fixed=(2,)),
            call(*two((2, 2, n, 5), t), 6 * number(t), window=3, mode="reflect", fixed=(2,)),
        ],
        degenerate=lambda t: [call(*two((0, 3, 11, 11), t), number(t), fixed=(2,))],
        result_dtype=lambda t: torch.promote_types(t, torch.float32),
        bad=[
            (call(IMAGE, IMAGE, W), "data_range must be a number or a 0-dim tensor"),
            (call(IMAGE, IMAGE, -W[0], host=(2,)), "data_range must be positive and finite"),
        ],
        first_order_only=True,
    ),
    Operator(
        "warp_affine",
        FLOATS,
        samples=lambda t, n: [
            call(random((2, 3, 6, n), t), matrices(t), value=1.5),
            call(random((2, 1, n, 6), t), matrices(t, 2), mode="reflect,replicate"),
            call(random((1, 2, 6, n), t), matrices(t, 1), (7, n + 2), "circular,symmetric"),
        ],
        degenerate=lambda t: [
            call(random((0, 3, 4, 4), t), matrices(t)),
            call(random((2, 3, 4, 4), t), matrices(t, 2), (0, 5)),
            call(random((2, 1, 0, 4), t), matrices(t), (2, 2), value=3.0),
            call(random((1, 1, 1, 1), t).expand(2, 3, 5, 40), matrices(t)),
        ],
        result_dtype=same,
        bad=[
            (call(X, EYE), r"x must have shape \[N, C, H, W\], but has \[2, 3\]"),
            (call(IMAGE.byte(), EYE), "x must be .*float64, but is uint8"),
            (
                call(IMAGE, torch.eye(3)),
                r"matrix must have shape \[2, 3\] or \[2, 2, 3\].*\[3, 3\]",
            ),
            (call(IMAGE, EYE[None]), r"matrix must have shape .*, but has \[1, 2, 3\]"),
            (call(IMAGE, EYE, (4, -1)), r"size must be a height and a width .*\[4, -1\]"),
            (call(IMAGE, EYE, (4, 4, 4)), r"size must be a height and a width .*\[4, 4, 4\]"),
            (call(IMAGE, EYE, mode="valid"), "mode must be .* or circular, but is 'valid'"),
            (call(IMAGE, EYE, interpolation="cubic"), "interpolation must be .*, but is 'cubic'"),
        ],
        with_number=lambda t, n, v: [
            call(random((1, 1, 3, n or 1), t), 2 * EYE, value=v, fixed=(1,))
        ],
        float_atomics=True,
        first_order_only=True,
    ),
    Operator(
        "warp_affine.tensor",
        FLOATS,
        samples=lambda t, n: [
            call(random((2, 3, 6, n), t), matrices(t), None, "constant", number(t), host=(4,)),
            call(random((2, 1, n, 6), t), matrices(t, 2), (n, 9), "reflect,constant", number(t)),
        ],
        degenerate=lambda t: [
            call(random((2, 1, 0, 4), t), matrices(t), (2, 2), "constant", number(t))
        ],
        result_dtype=same,
        bad=[(call(IMAGE, EYE, None, "constant", W), "value must be a number or a 0-dim tensor")],
        float_atomics=True,
        first_order_only=True,
    ),
]
