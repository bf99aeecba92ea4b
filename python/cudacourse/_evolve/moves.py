"""Operators that only move elements, spelled out in simpler nodes.

Each rule takes a node with the result's shape and dtype, and then the operator's arguments.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from cudacourse._evolve.graph import (
    MAX_CHANNELS,
    Node,
    Unfusable,
    cat,
    expand,
    narrow,
    resized,
    unsqueeze,
)
from cudacourse._evolve.pointwise import converted, filled
from cudacourse._evolve.views import along, lenses, replace


def concatenate(out: Node, pieces: list[Node], dim: int = 0) -> Node:
    pieces = [converted(x, out.dtype, out.device) for x in pieces if x.rank == out.rank]
    return cat(pieces, dim % out.rank)


def stack(out: Node, pieces: list[Node], dim: int = 0) -> Node:
    return concatenate(out, [unsqueeze(x, dim % out.rank) for x in pieces], dim)


def roll(out: Node, x: Node, shifts: list[int], dims: Sequence[int] = ()) -> Node:
    if not dims and x.rank != 1:
        raise Unfusable("rolls the flattened tensor")
    for by, dim in zip(shifts, [d % x.rank for d in dims] or [0], strict=True):
        size = x.shape[dim]
        cut = -by % max(size, 1)
        x = cat([narrow(x, dim, cut, size - cut), narrow(x, dim, 0, cut)], dim)
    return x


def _flip(out: Node, x: Node, dims: list[int]) -> Node:
    for dim in (d % x.rank for d in dims if x.rank and x.shape[d] > 1):
        x = along(x, dim, range(x.shape[dim])[::-1], partial(torch.flip, dims=[dim]))
    return x


def _repeat(out: Node, x: Node, repeats: list[int]) -> Node:
    x = expand(x, (1,) * (out.rank - x.rank) + x.shape)
    for dim, times in enumerate(repeats):
        if x.shape[dim] == 1:
            x = expand(x, resized(x.shape, dim, times))
        elif 0 < times <= MAX_CHANNELS:
            x = cat([x] * times, dim)
        else:
            raise Unfusable("repeats too often")
    return x


def pad(out: Node, x: Node, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Node:
    for k, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        dim = x.rank - 1 - k
        size = x.shape[dim]
        if min(before, after) < 0 and mode != "constant":
            raise Unfusable("crops as it pads")
        if mode == "constant":
            shapes = [resized(x.shape, dim, max(width, 0)) for width in (before, after)]
            left, right = ([filled(value or 0, s, x.dtype, x.device)] for s in shapes)
            x = narrow(x, dim, max(-before, 0), size + min(before, 0) + min(after, 0))
        elif mode == "circular":
            left, right = [narrow(x, dim, size - before, before)], [narrow(x, dim, 0, after)]
        else:
            slope = mode == "reflect"
            left = [narrow(x, dim, slope * (before - i), 1) for i in range(before)]
            right = [narrow(x, dim, size - 1 - slope * (i + 1), 1) for i in range(after)]
        x = cat([*left, x, *right], dim)
    return x


def _scatter(name: str, out: Node, x: Node, new: Node, *arguments: Any) -> Node:
    (lens,) = lenses(name, x.shape, [], list(arguments))
    return replace(x, lens, converted(new, x.dtype, x.device))


MOVES: dict[str, Callable[..., Node]] = {
    "cat": concatenate,
    "stack": stack,
    "roll": roll,
    "flip": _flip,
    "repeat": _repeat,
    "slice_scatter": partial(_scatter, "slice"),
    "select_scatter": partial(_scatter, "select"),
    "pad": pad,
    "constant_pad_nd": lambda out, x, widths, value=0: pad(out, x, widths, value=value),
    **{f"reflection_pad{n}d": partial(pad, mode="reflect") for n in (1, 2, 3)},
    **{f"replication_pad{n}d": partial(pad, mode="replicate") for n in (1, 2, 3)},
}
