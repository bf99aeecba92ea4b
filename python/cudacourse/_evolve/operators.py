"""Turns one call of a torch operator into a node."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from cudacourse._evolve import pointwise
from cudacourse._evolve.graph import (
    CHOSEN,
    Indexing,
    Node,
    Unfusable,
    Varies,
    View,
    expand,
    put,
    select,
    selected,
    view,
)
from cudacourse._evolve.moves import MOVES
from cudacourse._evolve.pointwise import broadcast, converted, filled, mapped
from cudacourse._evolve.sums import SUMS
from cudacourse._evolve.values import Value, computed_as
from cudacourse._evolve.views import Reshape, reshape
from cudacourse._evolve.windows import WINDOWS

Indices = list[Node | None]
_MASKS = (torch.bool, torch.uint8)
_FILLS = {"zeros": 0, "zero": 0, "empty": 0, "empty_strided": 0, "ones": 1}


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict | list | tuple):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch)
    else:
        yield tree


def substitute(tree: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    """Nested arguments, with `function` applied to each leaf of that type."""
    if isinstance(tree, dict):
        return {key: substitute(branch, kind, function) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return [substitute(branch, kind, function) for branch in tree]
    return function(tree) if isinstance(tree, kind) else tree


def common_dtype(name: str, arguments: dict[str, Any], result: Tensor, in_place: bool) -> Any:
    """What a pointwise operator computes in, given its real arguments."""
    if name == "masked_fill" or not (in_place or name in pointwise.PREDICATES):
        return result.dtype
    given = [x for key, x in arguments.items() if key not in ("condition", "alpha", "value")]
    first = next(x for x in given if isinstance(x, Tensor))
    operands = (x for x in given if isinstance(x, Tensor | int | float))
    return reduce(torch.promote_types, (torch.result_type(first, x) for x in operands))


def translate(name: str, arguments: dict[str, Any], out: Node, common: torch.dtype) -> Node:
    """Says what `out` means. It comes as a node that only torch can compute."""
    try:
        computed_as(out.dtype)
        return _meaning(name, arguments, out, common)
    except Unfusable as refusal:
        return replace(out, detail=refusal.reason)


def _meaning(name: str, arguments: dict[str, Any], out: Node, common: torch.dtype) -> Node:
    given = list(arguments.values())
    if name in pointwise.FORMULAS:
        formula = pointwise.formula(name, arguments, common, out.dtype)
        operands = [x for x in given if isinstance(x, Node)]
        formula(*(Value("later", computed_as(x.dtype)) for x in operands))  # which may refuse
        return replace(out, kind="map", detail=formula)
    maker = name.removeprefix("new_").removesuffix("_like")
    if maker in (*_FILLS, "full", "fill", "scalar_tensor", "copy"):
        keys = ("fill_value", "value", "s", "src")
        source = next((arguments[key] for key in keys if key in arguments), _FILLS.get(maker, 0))
        if isinstance(source, Node):
            return expand(converted(source, out.dtype, out.device), out.shape)
        return replace(filled(source, out.shape, out.dtype, out.device), ragged=out.ragged)
    if name in ("clone", "_to_copy", "lift_fresh_copy"):
        return converted(given[0], out.dtype, out.device)
    if name in _INDEXING:
        return _INDEXING[name](out, *given)
    # Moves are free in a program. Other work on constants is better done once, by torch.
    rule = (MOVES | SUMS | WINDOWS if out.varies == Varies.STATE else MOVES).get(name)
    if not rule:
        raise Unfusable("has no fused form")
    options = {key: arguments[key] for key in ("dtype",) if key in arguments}
    meaning = rule(out, *(x for key, x in arguments.items() if key not in options), **options)
    return replace(out, kind="composite", detail=meaning)


def _indexing(x: Node, indices: Indices) -> tuple[Indexing, list[Node]]:
    given = {d: index for d, index in enumerate(indices) if index is not None}
    indexed, nodes = tuple(given), list(given.values())
    masked = any(index.dtype in _MASKS for index in nodes)
    if masked and (len(nodes) > 1 or nodes[0].dtype != torch.bool or not nodes[0].rank):
        raise Unfusable("indexes by a mask and something else at once")
    if masked:
        indexed = tuple(range(indexed[0], indexed[0] + nodes[0].rank))
    own = (CHOSEN,) if masked else broadcast([index.shape for index in nodes])
    first = indexed[0] if indexed[-1] - indexed[0] < len(indexed) else 0
    rest = [size for d, size in enumerate(x.shape) if d not in indexed]
    return Indexing(indexed, first, (*rest[:first], *own, *rest[first:]), len(own), masked), nodes


def _unraveled(x: Node, indices: Indices) -> tuple[Node, Indices] | None:
    """For indices into a flattened field, that field and the indices along each dimension."""
    if not isinstance(x.signature, Reshape) or x.varies != Varies.STATE or len(indices) != x.rank:
        return None
    whole, (*before, flat) = x.operands[0], indices
    shape = whole.shape[len(before) :]
    if whole.shape[: len(before)] != x.shape[:-1] or flat is None or flat.dtype in _MASKS:
        return None

    def along(d: int) -> Node:
        def run(index: Tensor) -> Tensor:
            rows = index // math.prod(shape[d + 1 :])
            return rows % shape[d] if d else rows

        return flat.derive("other", flat.shape, run=run, signature=(shape, d))

    return whole, [*before, *map(along, range(len(shape)))]


def _index(out: Node, x: Node, indices: Indices) -> Node:
    x, indices = _unraveled(x, indices) or (x, indices)
    indexing, nodes = _indexing(x, indices)

    def run(whole: Tensor, *at: Tensor) -> Tensor:
        return whole[tuple(slice(None) if i is None else i for i in _spread(indices, at))]

    return replace(
        out, kind="index", operands=(x, *nodes), detail=indexing, run=run, signature=indexing
    )


def _index_put(
    out: Node, x: Node, indices: Indices, new: Node, accumulate: bool = False, *_: bool
) -> Node:
    if unraveled := _unraveled(x, indices):
        return reshape(_index_put(out, *unraveled, new, accumulate), x.shape)
    if new.kind == "view" and new.operands[0].shape == (1, *new.shape):
        new = new.operands[0]  # An assignment drops leading dimensions of size 1.
    indexing, nodes = _indexing(x, indices)
    if new.rank > len(indexing.shape):
        new = reshape(new, new.shape[new.rank - len(indexing.shape) :])
    known = nodes[0].known
    if len(nodes) == 1 and known is not None and len(known) <= 16 and x.varies == Varies.STATE:
        dim, new = indexing.first, expand(new, indexing.shape)
        for k, at in enumerate(index % x.shape[dim] for index in known):
            part = select(new, dim, k)
            part = mapped(Value.__add__, x.dtype, select(x, dim, at), part) if accumulate else part
            x = put(x, selected(x.shape, dim, at), part)
        return x
    detail = indexing._replace(accumulate=accumulate)
    result = x.derive("index_put", x.shape, *nodes, new, detail=detail)
    result.ragged = x.ragged
    if new.ragged:
        result.varies = Varies.STATE  # which keeps it in the program
    else:
        result.run = lambda old, *rest: torch.ops.aten.index_put(
            old, _spread(indices, rest[:-1]), rest[-1], accumulate
        )
    return result


def _spread(indices: Indices, tensors: tuple[Tensor, ...]) -> list[Tensor | None]:
    given = iter(tensors)
    return [None if index is None else next(given) for index in indices]


def _along(x: Node, dim: int, index: Node) -> Indices:
    if not (x.rank and index.rank):
        raise Unfusable("takes a tensor with no dimensions")
    return [*[None] * (dim % x.rank), index]


def _index_add(out: Node, x: Node, dim: int, index: Node, new: Node, alpha: float = 1) -> Node:
    if alpha != 1:
        raise Unfusable("has an alpha")
    return _index_put(out, x, _along(x, dim, index), new, True)


def _across(x: Node, dim: int, index: Node) -> Indices:
    """The indices that mean what `index` does to gather and scatter."""

    def own(d: int) -> Node:
        run = partial(torch.arange, index.shape[d], device=index.device)
        counts = Node(
            "other",
            (index.shape[d],),
            torch.int64,
            index.device,
            run=run,
            signature=("arange", index.shape[d]),
        )
        return view(counts, View(index.shape, (d,), (0,)))

    if not x.rank or index.rank != x.rank:
        raise Unfusable("takes a tensor with no dimensions")
    return [index if d == dim % x.rank else own(d) for d in range(x.rank)]


def _scatter(adds: bool, out: Node, x: Node, dim: int, index: Node, new: Any, *more: Any) -> Node:
    new = new if isinstance(new, Node) else filled(new, index.shape, x.dtype, x.device)
    if more or new.shape != index.shape:
        raise Unfusable("is fused only with one value for each index, and no `reduce`")
    return _index_put(out, x, _across(x, dim, index), new, adds)


def _index_fill(out: Node, x: Node, dim: int, index: Node, value: Node | float) -> Node:
    new = value if isinstance(value, Node) else filled(value, (), x.dtype, x.device)
    return _index_put(out, x, _along(x, dim, index), converted(new, x.dtype, x.device))


_INDEXING: dict[str, Callable[..., Node]] = {
    "index": _index,
    "index_select": lambda out, x, dim, index: _index(out, x, _along(x, dim, index)),
    "gather": lambda out, x, dim, index, *_: _index(out, x, _across(x, dim, index)),
    "index_put": _index_put,
    "_index_put_impl": _index_put,
    "index_add": _index_add,
    "index_copy": lambda out, x, dim, index, new: _index_put(out, x, _along(x, dim, index), new),
    "scatter": partial(_scatter, False),
    "scatter_add": partial(_scatter, True),
    "index_fill": _index_fill,
}
