"""Convolutions and pools, spelled out by rules like those of moves.py."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from cudacourse._evolve.graph import (
    Node,
    Unfusable,
    View,
    narrow,
    select,
    view,
)
from cudacourse._evolve.moves import pad, stack
from cudacourse._evolve.pointwise import filled, mapped
from cudacourse._evolve.sums import fold
from cudacourse._evolve.ties import first_extreme
from cudacourse._evolve.values import Value

_MAX_PRODUCTS = 2048


def _each(sizes: Sequence[int], axes: int) -> list[int]:
    return list(sizes) * (axes // len(sizes))


def _taps(
    x: Node, window: Sequence[int], stride: Any, padding: Any, dilation: Any, fill: float = 0
) -> list[Node]:
    """For each element of a sliding window, what lies under it."""
    axes = len(window)
    if set(stride or window) != {1}:
        raise Unfusable("has a stride")
    if math.prod(window) > _MAX_PRODUCTS:
        raise Unfusable("has too large a window")
    taps = [pad(x, x, [p for p in reversed(_each(padding, axes)) for _ in "lr"], value=fill)]
    for dim, size, gap in zip(itertools.count(x.rank - axes), window, _each(dilation, axes)):
        length = taps[0].shape[dim] - gap * (size - 1)
        taps = [narrow(tap, dim, gap * i, length) for tap in taps for i in range(size)]
    return taps


def _convolution(out: Node, x: Node, weight: Node, bias: Node | None, *settings: Any) -> Node:
    stride, padding, dilation, transposed, _, groups = settings
    if transposed or math.prod(weight.shape) > _MAX_PRODUCTS:
        raise Unfusable("is transposed" if transposed else "has too many weights")
    outputs, inputs, *window = weight.shape
    taps = _taps(x, window, stride, padding, dilation)
    offsets = list(itertools.product(*map(range, window)))
    channels = []
    for o in range(outputs):
        terms = [] if bias is None else [select(bias, 0, o)]
        for i, (tap, offset) in itertools.product(range(inputs), zip(taps, offsets, strict=True)):
            factor = view(weight, View((), (None,) * weight.rank, (o, i, *offset)))
            source = select(tap, 1, o // (outputs // groups) * inputs + i)
            terms.append(fold("mul", [source, factor], out.dtype))
        channels.append(fold("add", terms, out.dtype))
    return stack(out, channels, 1)


def _avg_pool(
    axes: int,
    out: Node,
    x: Node,
    kernel_size: list[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Node:
    window = _each(kernel_size, axes)
    count = filled(divisor_override or math.prod(window), (), out.dtype, out.device)
    if not (count_include_pad or divisor_override):
        ones = filled(1, x.shape, out.dtype, out.device)
        count = fold("add", _taps(ones, window, stride, padding, [1]), out.dtype)
    total = fold("add", _taps(x, window, stride, padding, [1]), out.dtype)
    return mapped(Value.__truediv__, out.dtype, total, count)


def _max_pool(
    axes: int,
    out: Node,
    x: Node,
    kernel_size: list[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> Node:
    lowest = -math.inf if x.dtype.is_floating_point else torch.iinfo(x.dtype).min
    taps = _taps(x, _each(kernel_size, axes), stride, padding, dilation, lowest)
    return mapped(partial(first_extreme, "maximum"), out.dtype, *taps)


WINDOWS: dict[str, Callable[..., Node]] = {
    **{f"avg_pool{n}d": partial(_avg_pool, n) for n in (2, 3)},
    **{f"max_pool{n}d_with_indices": partial(_max_pool, n) for n in (2, 3)},
    "convolution": _convolution,
}
