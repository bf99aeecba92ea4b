"""Operators that simpler nodes spell out: padding, windows, and sums over a few channels.

Each rule takes a node with the result's shape and dtype, and then the operator's arguments.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch

from cudacourse._evolve.graph import (
    MAX_CHANNELS,
    Node,
    Unfusable,
    View,
    cat,
    expand,
    narrow,
    resized,
    select,
    unsqueeze,
    view,
)
from cudacourse._evolve.pointwise import converted, filled, mapped, power
from cudacourse._evolve.values import Value, apply, number
from cudacourse._evolve.views import along, lenses, replace

_MAX_PRODUCTS = 2048


def _cat(out: Node, pieces: list[Node], dim: int = 0) -> Node:
    pieces = [converted(x, out.dtype, out.device) for x in pieces if x.rank == out.rank]
    return cat(pieces, dim % out.rank)


def _stack(out: Node, pieces: list[Node], dim: int = 0) -> Node:
    return _cat(out, [unsqueeze(x, dim % out.rank) for x in pieces], dim)


def _roll(out: Node, x: Node, shifts: list[int], dims: Sequence[int] = ()) -> Node:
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


def _fold(operation: str, terms: Sequence[Node], dtype: torch.dtype) -> Node:
    return mapped(lambda *values: reduce(partial(apply, operation), values), dtype, *terms)


def _terms(x: Node, dims: Sequence[int] | int | None, keepdim: bool) -> list[Node]:
    """The slices of `x` that a reduction combines."""
    dims = [dims] if isinstance(dims, int) else dims
    dims = sorted(d % x.rank for d in dims or range(x.rank)) if x.rank else []
    if not 0 < math.prod(x.shape[d] for d in dims) <= MAX_CHANNELS:
        raise Unfusable("reduces over the grid")
    terms = [x]
    for dim in reversed(dims):
        indices = range(x.shape[dim])
        terms = [
            narrow(t, dim, i, 1) if keepdim else select(t, dim, i) for i in indices for t in terms
        ]
    return terms


def _reduce(
    operation: str, out: Node, x: Node, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Node:
    if operation in ("and", "or") and (dim == [] or out.dtype != torch.bool):
        raise Unfusable("is fused only for bool, along some dimension")
    return _fold(
        operation, _terms(converted(x, dtype or x.dtype, x.device), dim, keepdim), out.dtype
    )


def _mean(out: Node, x: Node, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Node:
    terms = _terms(x, dim, keepdim)
    return mapped(lambda total: total / len(terms), out.dtype, _fold("add", terms, out.dtype))


def _norm(
    out: Node, x: Node, ord: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Node:
    def norm(*values: Value) -> Value:
        sizes = [value if ord == 2 else apply("abs", value) for value in values]
        if math.isinf(ord):
            return reduce(partial(apply, "maximum" if ord > 0 else "minimum"), sizes)
        total = reduce(Value.__add__, (power(size, number(ord, out.dtype)) for size in sizes))
        return power(total, number(1 / ord, out.dtype))

    if ord == 0:
        raise Unfusable("counts what is not zero")
    return mapped(norm, out.dtype, *_terms(x, dim, keepdim))


def _cumsum(out: Node, x: Node, dim: int, dtype: Any = None) -> Node:
    totals = itertools.accumulate(
        _terms(converted(x, out.dtype, x.device), dim, True),
        lambda a, b: _fold("add", [a, b], out.dtype),
    )
    return _cat(out, list(totals), dim)


def _softmax(out: Node, x: Node, dim: int, half_to_float: bool) -> Node:
    top = _fold("maximum", _terms(x, dim, True), out.dtype)
    weights = mapped(lambda a, b: apply("exp", a - b), out.dtype, x, top)
    total = _fold("add", _terms(weights, dim, True), out.dtype)
    return mapped(Value.__truediv__, out.dtype, weights, total)


def _cross(out: Node, a: Node, b: Node, dim: int = -1) -> Node:
    a1, a2, b1, b2 = (_roll(out, x, [-by], [dim]) for x in (a, b) for by in (1, 2))
    return mapped(lambda p, q, r, s: p * q - r * s, out.dtype, a1, b2, a2, b1)


def _contract(
    out: Node, operands: Sequence[tuple[Node, Sequence[Any]]], kept: Sequence[Any]
) -> Node:
    """Multiplies tensors with labelled dimensions, and sums over the labels that are not kept."""
    sizes: dict[Any, int] = {}
    for x, labels in operands:
        if len(set(labels)) < len(labels):
            raise Unfusable("takes a diagonal")
        sizes |= {k: n for k, n in zip(labels, x.shape, strict=True) if sizes.get(k, 1) == 1}
    order = [*kept, *(label for label in sizes if label not in kept)]
    shape = tuple(sizes[label] for label in order)
    factors = []
    for x, labels in operands:
        dims = (
            order.index(k) if sizes[k] == n else None for k, n in zip(labels, x.shape, strict=True)
        )
        factors.append(view(x, View(shape, tuple(dims), (0,) * x.rank)))
    total = _fold("mul", factors, out.dtype)
    for dim in reversed(range(len(kept), len(order))):
        total = _fold("add", _terms(total, dim, False), out.dtype)
    return total


def _einsum(out: Node, equation: str, *operands: Any) -> Node:
    def labels(letters: str, rank: int) -> list[Any]:
        before, _, after = letters.partition("...")
        return [*before, *range(len(before + after) - rank, 0), *after]

    tensors = operands[0] if isinstance(operands[0], list | tuple) else operands
    given, arrow, result = equation.replace(" ", "").partition("->")
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    labelled = [(x, labels(s, x.rank)) for x, s in zip(tensors, given.split(","), strict=True)]
    return _contract(out, labelled, labels(result, out.rank))


def _matmul(out: Node, a: Node, b: Node) -> Node:
    left, rows = ("...ik", "i") if a.rank > 1 else ("k", "")
    right, columns = ("...kj", "j") if b.rank > 1 else ("k", "")
    return _einsum(out, f"{left},{right}->...{rows}{columns}", a, b)


def _linear(out: Node, x: Node, weight: Node, bias: Node | None = None) -> Node:
    product = _einsum(out, "...k,jk->...j" if weight.rank > 1 else "...k,k->...", x, weight)
    return product if bias is None else _fold("add", [product, bias], out.dtype)


def _tensordot(out: Node, a: Node, b: Node, dims: Any = 2, **_: None) -> Node:
    of_a, of_b = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    shared = {j % b.rank: i % a.rank for i, j in zip(of_a, of_b, strict=True)}
    left, right = range(a.rank), [shared.get(d, a.rank + d) for d in range(b.rank)]
    kept = [label for label in (*left, *right) if label not in shared.values()]
    return _contract(out, [(a, left), (b, right)], kept)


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
            terms.append(_fold("mul", [source, factor], out.dtype))
        channels.append(_fold("add", terms, out.dtype))
    return _stack(out, channels, 1)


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
        count = _fold("add", _taps(ones, window, stride, padding, [1]), out.dtype)
    total = _fold("add", _taps(x, window, stride, padding, [1]), out.dtype)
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
    return _fold("maximum", taps, out.dtype)


# These only move elements. That is free in a program, so they are spelled out for constants too.
MOVES: dict[str, Callable[..., Node]] = {
    "cat": _cat,
    "stack": _stack,
    "roll": _roll,
    "flip": _flip,
    "repeat": _repeat,
    "slice_scatter": partial(_scatter, "slice"),
    "select_scatter": partial(_scatter, "select"),
    "pad": pad,
    "constant_pad_nd": lambda out, x, widths, value=0: pad(out, x, widths, value=value),
    **{f"reflection_pad{n}d": partial(pad, mode="reflect") for n in (1, 2, 3)},
    **{f"replication_pad{n}d": partial(pad, mode="replicate") for n in (1, 2, 3)},
}
_FOLDS = {"sum": "add", "prod": "mul", "any": "or", "all": "and"}
_FOLDS |= {"amax": "maximum", "max": "maximum", "amin": "minimum", "min": "minimum"}
SUMS: dict[str, Callable[..., Node]] = {
    **{name: partial(_reduce, operation) for name, operation in _FOLDS.items()},
    **{f"avg_pool{n}d": partial(_avg_pool, n) for n in (2, 3)},
    **{f"max_pool{n}d_with_indices": partial(_max_pool, n) for n in (2, 3)},
    **dict.fromkeys(["matmul", "__matmul__", "mm", "bmm", "mv", "dot"], _matmul),
    "mean": _mean,
    "linalg_vector_norm": _norm,
    "cumsum": _cumsum,
    "_softmax": _softmax,
    "linalg_cross": _cross,
    "einsum": _einsum,
    "linear": _linear,
    "tensordot": _tensordot,
    "convolution": _convolution,
}
