"""Rows for imaging."""

import numpy as np
import torch
from support import FLOATS, random

from table.inputs import W, X, number
from table.row import Operator, call
from table.stencil import pad_axis, pad_with, window_roundings


def _blur(x, weights, modes):
    for dim, mode in zip((-2, -1), modes, strict=True):
        x = pad_axis(x, dim, len(weights), mode, 0).unfold(dim, len(weights), 1) @ weights
    return x


def _two_modes(mode):
    return mode.split(",") if "," in mode else [mode] * 2


def ssim(x, y, data_range=1.0, *, window=11, sigma=1.5, mode="valid"):
    weights = (-(((torch.arange(window).double() - window // 2) / sigma) ** 2) / 2).softmax(0)
    mx, my, xx, yy, xy = _blur(torch.stack([x, y, x * x, y * y, x * y]), weights, _two_modes(mode))
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    luminance = (2 * mx * my + c1) / (mx * mx + my * my + c1)
    contrast = (2 * (xy - mx * my) + c2) / (xx - mx * mx + yy - my * my + c2)
    return (luminance * contrast).mean((1, 2, 3))


def _element(position, size, mode):
    """The index that a position stands for, or `size` for the fill value."""
    if mode == "constant":
        return position.where((position >= 0) & (position < size), size)
    if mode == "replicate":
        return position.clamp(0, size - 1)
    period = {"circular": size, "symmetric": 2 * size, "reflect": max(2 * size - 2, 1)}[mode]
    position = position % period
    return position.where(position < size, period - position - int(mode == "symmetric"))


def warp_affine(x, matrix, size=None, mode="constant", value=0.0, interpolation="bilinear"):
    rows, columns = torch.meshgrid(*map(torch.arange, size or x.shape[2:]), indexing="ij")
    pixels = torch.stack([columns, rows, torch.ones_like(rows)]).double()
    points = (matrix.expand(len(x), 2, 3)[..., None, None] * pixels).sum(2).movedim(1, 0).flip(0)
    if interpolation == "nearest":
        points = (points + 0.5).floor()
    whole = points.detach().floor().long()
    padded = pad_with(x, (0, 1, 0, 1), value).movedim(1, -1)

    def corner(*steps):
        taps = map(
            _element, (whole[0] + steps[0], whole[1] + steps[1]), x.shape[2:], _two_modes(mode)
        )
        return padded[(torch.arange(len(x))[:, None, None], *taps)]

    down, across = (points - whole)[..., None]
    upper, lower = (corner(row, 0).lerp(corner(row, 1), across) for row in (0, 1))
    return upper.lerp(lower, down).movedim(-1, 1)


def ssim_tolerance(*args, window=11, **kwargs):
    """That of a separable stencil, where no value is beyond 1."""
    return window_roundings(window, window)


def warp_tolerance(x, matrix, size=None, mode="constant", value=0.0):
    """Four pixels are blended. Their weights round too, so the largest pixel bounds the error."""
    return 4 * np.abs(x.numpy()).max(initial=abs(float(value)))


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
    SSIM := Operator(
        "ssim",
        FLOATS,
        reference=ssim,
        tolerance=ssim_tolerance,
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
        refuses_gradient_of="data_range",
    ),
    SSIM.with_overload(
        "ssim.tensor",
        samples=lambda t, n: [
            call(*two((2, 1, 11, n + 10), t), 6 * number(t), host=(2,), fixed=(2,)),
            call(*two((2, 2, n, 5), t), 6 * number(t), window=3, mode="reflect", fixed=(2,)),
        ],
        degenerate=lambda t: [call(*two((0, 3, 11, 11), t), number(t), fixed=(2,))],
        bad=[
            (call(IMAGE, IMAGE, W), "data_range must be a number or a 0-dim tensor"),
            (call(IMAGE, IMAGE, -W[0], host=(2,)), "data_range must be positive and finite"),
        ],
    ),
    WARP_AFFINE := Operator(
        "warp_affine",
        FLOATS,
        reference=warp_affine,
        tolerance=warp_tolerance,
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
        data_inputs=2,
    ),
    WARP_AFFINE.with_overload(
        "warp_affine.tensor",
        samples=lambda t, n: [
            call(random((2, 3, 6, n), t), matrices(t), None, "constant", number(t), host=(4,)),
            call(random((2, 1, n, 6), t), matrices(t, 2), (n, 9), "reflect,constant", number(t)),
        ],
        degenerate=lambda t: [
            call(random((2, 1, 0, 4), t), matrices(t), (2, 2), "constant", number(t))
        ],
        bad=[(call(IMAGE, EYE, None, "constant", W), "value must be a number or a 0-dim tensor")],
    ),
]
