"""Where a program needs an element of a tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import torch

from cudacourse._evolve.graph import MAX_CHANNELS, Node, Unfusable, resized
from cudacourse._evolve.layout import Axis
from cudacourse._evolve.values import Value, where


class Along(NamedTuple):
    """The index that is the position along an axis, plus an offset."""

    axis: Axis
    offset: int


@dataclass(frozen=True)
class Chosen:
    """The index along a dimension of ``x[indices]`` that lands on the element of x at `site`."""

    put: Node
    site: Site
    dim: int


Entry = int | Along | Chosen
# The positions at which a value is used, for those axes along which they are limited.
Box = frozenset[tuple[Axis, range]]


class Site(NamedTuple):
    """An index into a tensor, which is within its bounds at every position of the box."""

    index: tuple[Entry, ...]
    box: Box

    def at(self, index: Sequence[Entry]) -> Site:
        return Site(tuple(index), self.box)

    def with_entry(self, dim: int, entry: Entry) -> Site:
        return Site(resized(self.index, dim, entry), self.box)

    def span(self, axis: Axis) -> range:
        return dict(self.box).get(axis, range(0))

    def within(self, axis: Axis, span: range) -> Site:
        return Site(self.index, frozenset((dict(self.box) | {axis: span}).items()))

    def broadcast(self, shape: Sequence[int], to: Sequence[int]) -> Site:
        """The index into an operand of that shape."""
        own = range(-len(shape), 0)
        return self.at([self.index[d] if -d <= len(to) and shape[d] == to[d] else 0 for d in own])


def moved(entry: Entry, by: int) -> Entry:
    if isinstance(entry, Chosen) and by:
        raise Unfusable("moves the elements that an index chose")
    if isinstance(entry, Along):
        return Along(entry.axis, entry.offset + by)
    return entry + by if isinstance(entry, int) else entry


def overlap(site: Site, entry: Along, elements: range) -> range:
    """The positions of the box at which the entry is one of those elements."""
    span = site.span(entry.axis)
    start, stop = elements.start - entry.offset, elements.stop - entry.offset
    return range(max(span.start, start), min(span.stop, stop))


def inside(site: Site, axis: Axis, span: range) -> Value:
    """Whether the position is in `span`, given that it is in the box."""
    if not axis.name:
        raise Unfusable("treats the members of a batch differently")
    return Value("inside", torch.bool, detail=(axis, span, site.span(axis)))


Piece = tuple[range, Callable[[Site], Value]]


def piecewise(
    site: Site, dim: int, pieces: Sequence[Piece], otherwise: Sequence[int] = ()
) -> Value:
    """Picks by the index along a dimension. One of the pieces `otherwise` gets no condition."""
    entry = site.index[dim]
    if isinstance(entry, Chosen):
        raise Unfusable("moves the elements that an index chose")
    if isinstance(entry, int):
        return next(value for elements, value in pieces if entry in elements)(site)
    spans = {k: overlap(site, entry, elements) for k, (elements, _) in enumerate(pieces)}
    values = {k: pieces[k][1](site.within(entry.axis, s)) for k, s in spans.items() if s}
    last = max(values, key=lambda k: (k in otherwise, len(spans[k])))
    return reduce(
        lambda rest, k: where(inside(site, entry.axis, spans[k]), values[k], rest),
        [k for k in values if k != last],
        values[last],
    )


def one_by_one(site: Site, dims: Sequence[int], value: Callable[[Site], Value]) -> Value:
    """Calls `value` with plain integers along those dimensions."""
    dim = next((d for d in dims if not isinstance(site.index[d], int)), None)
    if dim is None:
        return value(site)
    entry = site.index[dim]
    if not isinstance(entry, Along) or len(site.span(entry.axis)) > MAX_CHANNELS:
        raise Unfusable("moves elements across the grid")

    def piece(k: int) -> Piece:
        return range(k, k + 1), lambda s: one_by_one(s.with_entry(dim, k), dims, value)

    return piecewise(site, dim, [piece(p + entry.offset) for p in site.span(entry.axis)])
