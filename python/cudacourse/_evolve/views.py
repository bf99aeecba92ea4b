"""Torch's views, as lenses: ways to read part of a node, and to replace that part."""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

from torch import Tensor

from cudacourse._evolve.graph import (
    MAX_CHANNELS,
    Node,
    Shape,
    Shuffle,
    Unfusable,
    View,
    cat,
    expanded,
    narrow,
    narrowed,
    put,
    resized,
    selected,
    unsqueeze,
    view,
)


class Reshape(NamedTuple):
    shape: Shape


class Stride(NamedTuple):
    """Every so many elements along one dimension."""

    dim: int
    indices: range


class Unfold(NamedTuple):
    """Every run of so many elements along one dimension, along a new last one."""

    dim: int
    size: int


Lens = View | Reshape | Stride | Unfold


def look(x: Node, lens: Lens) -> Node:
    if isinstance(lens, View):
        return view(x, lens)
    if isinstance(lens, Reshape):
        return reshape(x, lens.shape)
    if isinstance(lens, Unfold):
        length = x.shape[lens.dim] - lens.size + 1
        return cat(
            [unsqueeze(narrow(x, lens.dim, i, length), x.rank) for i in range(lens.size)], x.rank
        )
    dim, indices = lens
    key = (*[slice(None)] * dim, slice(indices.start, indices.stop, indices.step))
    return along(x, dim, indices, lambda tensor: tensor[key])


def replace(x: Node, lens: Lens, new: Node) -> Node:
    if isinstance(lens, View):
        return put(x, lens, new)
    if isinstance(lens, Reshape):
        return reshape(new, x.shape)
    if isinstance(lens, Unfold) or len(lens.indices) > 16:
        raise Unfusable("writes to a strided or overlapping view")
    for k, index in enumerate(lens.indices):
        part = view(new, selected(new.shape, lens.dim, k))
        x = put(x, selected(x.shape, lens.dim, index), part)
    return x


def along(x: Node, dim: int, indices: range, run: Callable[[Tensor], Tensor]) -> Node:
    shuffle = Shuffle(resized(range(x.rank), dim, None), lambda k: [indices[k]])
    shape = resized(x.shape, dim, len(indices))
    return x.derive("shuffle", shape, detail=shuffle, run=run, signature=(dim, indices))


def _unchanged(old: Shape, new: Shape) -> tuple[int | None, ...]:
    """For each old dimension, the new one that it is after a reshape, if there is one."""

    def spans(shape: Shape) -> list[tuple[int, int]]:
        return list(zip(accumulate(shape, lambda a, b: a * b, initial=1), shape, strict=False))

    free = dict(enumerate(spans(new)))
    dims = []
    for span in reversed(spans(old)):
        dims.append(max((d for d in free if free[d] == span), default=None))
        free.pop(dims[-1] if dims[-1] is not None else -1, None)
    return tuple(reversed(dims))


def _reshaping(old: Shape, new: Shape) -> Lens:
    dims = _unchanged(old, new)
    if all(d is not None or size == 1 for d, size in zip(dims, old, strict=True)):
        return View(new, dims, (0,) * len(old))
    return Reshape(new)


def reshape(x: Node, shape: Shape) -> Node:
    if x.kind == "shuffle" and isinstance(x.signature, Reshape):
        x = x.operands[0]
    if isinstance(lens := _reshaping(x.shape, shape), View):
        return view(x, lens)
    dims = _unchanged(x.shape, shape)
    before = [size for d, size in zip(dims, x.shape, strict=True) if d is None]
    after = [size for d, size in enumerate(shape) if d not in dims]

    def source(*indices: int) -> list[int]:
        flat = sum(index * math.prod(after[d + 1 :]) for d, index in enumerate(indices))
        return [flat // math.prod(before[d + 1 :]) % size for d, size in enumerate(before)]

    def run(tensor: Tensor) -> Tensor:
        return tensor.reshape((*tensor.shape[: tensor.dim() - x.rank], *shape))

    return x.derive("shuffle", shape, detail=Shuffle(dims, source), run=run, signature=lens)


def _slice(old: Shape, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Lens:
    indices = range(old[dim])[start:end:step]
    if step == 1 or len(indices) <= 1:
        return narrowed(old, dim % len(old), indices.start, len(indices))
    return Stride(dim % len(old), indices)


def permuted(old: Shape, order: list[int]) -> View:
    order = [d % len(old) for d in order]
    return View(
        tuple(old[d] for d in order), tuple(map(order.index, range(len(old)))), (0,) * len(old)
    )


def _transposed(old: Shape, a: int = 0, b: int = -1) -> View:
    order = list(range(len(old)))
    if order:
        order[a], order[b] = order[b], order[a]
    return permuted(old, order)


def _unsqueezed(old: Shape, new: Shape, dim: int) -> View:
    return View(new, tuple(d + (d >= dim % len(new)) for d in range(len(old))), (0,) * len(old))


def lenses(name: str, old: Shape, new: list[Shape], arguments: list[Any]) -> list[Lens]:
    """A lens for each result of a view, from the shapes and the arguments after the tensor."""
    match name:
        case "alias" | "detach":
            return [View.whole(old)]
        case "slice":
            return [_slice(old, *arguments)]
        case "select":
            dim, index = arguments
            return [selected(old, dim % len(old), index % old[dim])]
        case "unbind":
            dim = (arguments or [0])[0] % len(old)
            return [selected(old, dim, index) for index in range(old[dim])]
        case "split" | "split_with_sizes" | "unsafe_split":
            dim = (arguments[1:] or [0])[0] % len(old)
            starts = accumulate((shape[dim] for shape in new), initial=0)
            return [narrowed(old, dim, at, s[dim]) for at, s in zip(starts, new, strict=False)]
        case "unfold" if old and 0 < arguments[1] <= MAX_CHANNELS and arguments[2] == 1:
            return [Unfold(arguments[0] % len(old), arguments[1])]
        case "permute":
            return [permuted(old, *arguments)]
        case "transpose" | "t":
            return [_transposed(old, *arguments)]
        case "expand":
            return [expanded(old, new[0])]
        case "unsqueeze":
            return [_unsqueezed(old, new[0], *arguments)]
        case "view" | "_unsafe_view" | "_reshape_alias" | "squeeze":
            return [_reshaping(old, new[0])]
    raise Unfusable("is a view that cannot be fused")
