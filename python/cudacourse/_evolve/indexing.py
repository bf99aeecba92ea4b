"""Indexing by tensors: masks, listed points, and small tables."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

import torch

from cudacourse._evolve import points
from cudacourse._evolve.graph import (
    MAX_CHANNELS,
    Applied,
    Indexing,
    Node,
    Shape,
    Unfusable,
    Varies,
    View,
    same,
    view,
)
from cudacourse._evolve.layout import Axis
from cudacourse._evolve.pointwise import filled
from cudacourse._evolve.sites import (
    Along,
    Chosen,
    Entry,
    Piece,
    Site,
    inside,
    moved,
    one_by_one,
    piecewise,
)
from cudacourse._evolve.tensors import Declared, Tensors
from cudacourse._evolve.values import Value, apply, computed_as, shift, where
from cudacourse._evolve.views import reshape

if TYPE_CHECKING:
    from cudacourse._evolve.lower import Lowering


def index(lowering: Lowering, node: Node, site: Site) -> Value:
    x, *indices = node.operands
    how: Indexing = node.detail
    own = site.entries[how.first : how.end]

    def read(at: Sequence[Entry], s: Site = site) -> Value:
        given = iter(at)
        entries = [next(given) if d is None else s.entries[d] for d in how.dims(x.rank)]
        return lowering.read(x, s.at(entries))

    if isinstance(first := own[0] if own else None, Chosen) and _reads_its_target(node, own, first):
        return read([first.site.entries[d] for d in how.indexed])
    if node.varies != Varies.STATE or how.masked:
        raise Unfusable("reads what a mask chose, for use elsewhere")
    sizes = [x.shape[d] for d in how.indexed]
    if len(indices) == 1 and indices[0].known is not None and not isinstance(first, Chosen):
        # Each run of consecutive indices is a slice.
        def piece(by: int, run: list[int]) -> Piece:
            return range(run[0], run[-1] + 1), lambda s: read([moved(s.entries[how.first], by)], s)

        moves = [at % sizes[0] - k for k, at in enumerate(indices[0].known)]
        runs = [
            (by, list(run)) for by, run in itertools.groupby(range(len(moves)), moves.__getitem__)
        ]
        if len(runs) <= MAX_CHANNELS:
            return piecewise(site, how.first, [piece(*run) for run in runs])
    if math.prod(sizes) > MAX_CHANNELS:
        raise Unfusable("reads elements from across the grid")
    given = _checked(lowering, indices, sizes, site.at(own), how.own_shape)
    last, *others = reversed(list(itertools.product(*map(range, sizes))))
    return reduce(
        lambda rest, at: where(_names(given, at, sizes), read(at), rest), others, read(last)
    )


def _checked(
    lowering: Lowering, indices: Sequence[Node], sizes: Sequence[int], site: Site, shape: Shape
) -> list[Value]:
    """Indices into small dimensions. One that is out of range is an error, as it is in the loop."""
    values = []
    for index, size in zip(indices, sizes, strict=True):
        if index.varies in (Varies.CALL, Varies.STEP):
            lowering.limits[index, size] = None
        values.append(value := lowering.read(index, site.broadcast(index.shape, shape)))
        if index.varies == Varies.STATE:
            conditions = (
                inside(site, axis, span)
                for axis, span in site.box
                if len(span) < axis.size or (axis.name and not axis.ring)
            )
            lowering.strays.append(
                reduce(Value.__and__, conditions, (value < -size) | (value > size - 1))
            )
    return values


def _reads_its_target(node: Node, own: Sequence[Entry], chosen: Chosen) -> bool:
    """As in ``u[i] += 1``, which needs at each element only what is there."""
    put, x = chosen.put, node.operands[0]
    return (
        list(own) == [Chosen(put, chosen.site, d) for d in range(put.detail.rank)]
        and [x.shape[d] for d in node.detail.indexed] == [put.shape[d] for d in put.detail.indexed]
        and len(node.operands) + 1 == len(put.operands)
        and all(map(same, node.operands[1:], put.operands[1:-1]))
        and node.detail.indexed == put.detail.indexed
    )


def _names(indices: Sequence[Value], at: Sequence[int], sizes: Sequence[int]) -> Value:
    """Whether the indices name that element, from either end."""
    triples = zip(indices, at, sizes, strict=True)
    return reduce(Value.__and__, (apply("eq", i, k) | apply("eq", i, k - n) for i, k, n in triples))


def index_put(lowering: Lowering, node: Node, site: Site) -> Value:
    x, *indices, new = node.operands
    how: Indexing = node.detail
    sizes = [x.shape[d] for d in how.indexed]

    def source(s: Site, own: Sequence[Entry]) -> Site:
        rest = [entry for d, entry in enumerate(s.entries) if d not in how.indexed]
        return s.at([*rest[: how.first], *own, *rest[how.first :]]).broadcast(new.shape, how.shape)

    def written(condition: Value, value: Value, old: Value) -> Value:
        return where(condition, old + value if how.accumulate else value, old)

    def each_in_turn(s: Site) -> Value:
        at = [entry for d in how.indexed if isinstance(entry := s.entries[d], int)]
        value = lowering.read(x, s)
        for k in itertools.product(*map(range, how.own_shape)):
            hit = _names(_checked(lowering, indices, sizes, s.at(k), how.own_shape), at, sizes)
            value = written(hit, lowering.read(new, source(s, k)), value)
        return value

    entries = [site.entries[d] for d in how.indexed]
    chosen = site.at(_result_entries(node, site)).broadcast(new.shape, how.shape)
    if how.masked:
        mask = lowering.read(indices[0], site.at(entries))
        return written(mask, lowering.read(new, chosen), lowering.read(x, site))
    if node.varies != Varies.STATE:
        raise Unfusable("is better computed once")
    if not all(isinstance(entry, Along) for entry in entries):
        if math.prod(how.own_shape) > 8 * MAX_CHANNELS:
            raise Unfusable("lists points by their channel")
        return one_by_one(site, how.indexed, each_in_turn)
    here, offsets = _points(lowering.tensors, node, site)
    listed = shift(Value("listed", torch.bool, detail=here), offsets)
    token = Chosen(node, site, 0)
    value = _total(lowering, new, chosen, token) if how.accumulate else lowering.read(new, chosen)
    return written(listed, value, lowering.read(x, site))


def _total(lowering: Lowering, new: Node, site: Site, token: Chosen) -> Value:
    """The sum of `new` over the points that are here."""
    if new.varies != Varies.STATE:
        return at_points(lowering, "sum", new, site, token)
    if _is_local(new, site, token.put):
        ones = filled(1, (), new.dtype, new.device)
        return at_points(lowering, "sum", ones, site.at([]), token) * lowering.read(new, site)
    # The sum is linear, so what is the same for all those points comes out of it.
    operands = [(x, site.broadcast(x.shape, new.shape)) for x in new.operands]
    summed = [not _is_local(*operand, token.put) for operand in operands]
    made = new.signature
    name = made.name if isinstance(made, Applied) and "rounding" not in made.settings else ""
    if name in ("add", "sub") and len(operands) == 2:
        linear, summed = True, [True, True]
    else:
        scales = name in ("mul", "neg") and summed.count(True) == 1
        linear = scales or (name == "div" and summed == [True, False])
    if not (linear and all(x.dtype == new.dtype for x in new.operands)):
        raise Unfusable("adds values that depend on both the state and the point")
    pairs = zip(operands, summed, strict=True)
    total: Value = new.detail(
        *(_total(lowering, *x, token) if s else lowering.read(*x) for x, s in pairs)
    )
    return total


def _is_local(x: Node, site: Site, put: Node) -> bool:
    """Whether points that share a place are sure to have the same value."""
    if not any(isinstance(entry, Chosen) for entry in site.entries):
        return True
    if x.kind == "index":
        return len(x.operands) + 1 == len(put.operands) and all(
            map(same, x.operands[1:], put.operands[1:-1])
        )
    return x.kind == "map" and all(
        _is_local(y, site.broadcast(y.shape, x.shape), put) for y in x.operands
    )


def at_points(
    lowering: Lowering, operation: str, x: Node, site: Site, token: Chosen | None = None
) -> Value:
    """The `last` or the `sum` of a tensor that torch computes ahead for each point."""
    token = token or next(entry for entry in site.entries if isinstance(entry, Chosen))
    put, tensors = token.put, lowering.tensors
    how: Indexing = put.detail
    if how.masked:
        raise Unfusable("has a value for each element that a mask chose")
    entries, shape = _result_entries(put, token.site), _points_shape(put, token.site)
    dims: list[int | None] = []
    for entry, size in zip(site.entries, x.shape, strict=True):
        if not isinstance(entry, int) and (
            entry not in entries or shape[entries.index(entry)] != size
        ):
            raise Unfusable("moves the elements that an index chose")
        dims.append(None if isinstance(entry, int) else entries.index(entry))
    window = View(shape, tuple(dims), tuple(e if isinstance(e, int) else 0 for e in site.entries))
    here, offsets = _points(tensors, put, token.site)
    values = reshape(view(x, window), (math.prod(shape),))
    declared = tensors.declared.get((x, window, here)) or tensors.bind(
        (x, window, here), Declared("constant", x.dtype, points=here), values
    )
    return shift(Value(operation, computed_as(x.dtype), detail=declared), offsets)


def _points(tensors: Tensors, put: Node, site: Site) -> tuple[Declared, dict[Axis, int]]:
    """The points that `put` writes, and the offsets at which the site finds them."""
    if any(i.varies > Varies.CALL or i.ragged for i in put.operands[1:-1]):
        raise Unfusable("writes to points that move from step to step")
    if not all(isinstance(entry, int | Along) for entry in site.entries):
        raise Unfusable("writes to points of a tensor that does not lie on the grid")
    layout, starts, offsets = tensors.layout, {}, {}
    for entry, size in zip(site.entries, put.shape, strict=True):
        if isinstance(entry, Along):
            axis, offset = entry
            if 0 <= -offset <= axis.size - size:
                starts[axis] = -offset
            elif axis.near(offset):
                offsets[axis] = offset
            else:
                raise layout.close(axis)
    axes = tuple(entry.axis if isinstance(entry, Along) else None for entry in site.entries)
    for axis in (*layout.batch, *layout.grid):
        if axis not in axes and axis.size > 1:
            span = site.span(axis)
            if len(span) != 1 or not (axis.ring or 0 <= span.start < axis.size):
                raise layout.unroll(axis, "writes to points of a tensor that lacks an axis")
            starts[axis] = span.start % axis.size
    # The points are the same in every channel.
    shape = tuple(size if axis else 1 for size, axis in zip(put.shape, axes, strict=True))
    picked = Node(
        "index", _points_shape(put, site), put.dtype, put.device, put.operands[:-1], put.detail
    )
    key = (put, axes, tuple(starts.items()))
    return points.declare(tensors, key, shape, axes, [picked], starts), offsets


def _result_entries(put: Node, site: Site) -> list[Entry]:
    """The index into ``x[indices]`` that lands on the site."""
    how: Indexing = put.detail
    entries = [entry for d, entry in enumerate(site.entries) if d not in how.indexed]
    entries[how.first : how.first] = [Chosen(put, site, d) for d in range(how.rank)]
    return entries


def _points_shape(put: Node, site: Site) -> Shape:
    pairs = zip(_result_entries(put, site), put.detail.shape, strict=True)
    return tuple(1 if isinstance(entry, int) else size for entry, size in pairs)
