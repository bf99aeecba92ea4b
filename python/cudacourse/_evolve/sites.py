"""Where a program needs an element of a tensor."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import torch

from cudacourse._evolve.graph import MAX_CHANNELS, Node, Unfusable, resized
from cudacourse._evolve.layout import Axis, InBatch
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


@dataclass(frozen=True)
class Packed:
    """The index along a dimension that a reshape has merged: those it stands for, with sizes."""

    parts: tuple[tuple[int | Along, int], ...]


Entry = int | Along | Chosen | Packed
# The positions at which a value is used, for those axes along which they are limited.
Box = frozenset[tuple[Axis, range]]


class Site(NamedTuple):
    """An index into a tensor, which is within its bounds at every position of the box."""

    entries: tuple[Entry, ...]
    box: Box

    def at(self, index: Sequence[Entry]) -> Site:
        return Site(tuple(index), self.box)

    def with_entry(self, dim: int, entry: Entry) -> Site:
        return Site(resized(self.entries, dim, entry), self.box)

    def span(self, axis: Axis) -> range:
        return dict(self.box).get(axis, range(0))

    def within(self, axis: Axis, span: range) -> Site:
        return Site(self.entries, frozenset((dict(self.box) | {axis: span}).items()))

    def broadcast(self, shape: Sequence[int], to: Sequence[int]) -> Site:
        """The index into an operand of that shape."""
        own = range(-len(shape), 0)
        return self.at([self.entries[d] if -d <= len(to) and shape[d] == to[d] else 0 for d in own])


def moved(entry: Entry, by: int) -> Entry:
    if isinstance(entry, Chosen | Packed) and by:
        raise Unfusable("moves elements across the grid")
    if isinstance(entry, Along):
        return Along(entry.axis, entry.offset + by)
    return entry + by if isinstance(entry, int) else entry


def unpacked(entries: Iterable[Entry], sizes: Iterable[int]) -> list[tuple[Any, int]]:
    """Entries with their sizes, and in place of a packed one, its parts."""
    pairs = zip(entries, sizes, strict=True)
    return [part for e, n in pairs for part in (e.parts if isinstance(e, Packed) else [(e, n)])]


def repacked(parts: Sequence[tuple[Any, int]], sizes: Sequence[int]) -> list[Entry] | None:
    """The same element in another shape, unless that cuts through one of the parts."""
    rest = [part for part in parts if part[1] > 1]
    entries: list[Entry] = []
    if any(isinstance(entry, Chosen) for entry, _ in rest):
        return None
    for size in sizes:
        own: list[tuple[Any, int]] = []
        while math.prod(n for _, n in own) < size and rest:
            own.append(rest.pop(0))
        if math.prod(n for _, n in own) != size:
            return None
        if all(isinstance(entry, int) for entry, _ in own):
            entries.append(reduce(lambda flat, part: flat * part[1] + part[0], own, 0))
        else:
            entries.append(own[0][0] if len(own) == 1 else Packed(tuple(own)))
    return entries


def overlap(site: Site, entry: Along, elements: range) -> range:
    """The positions of the box at which the entry is one of those elements."""
    span = site.span(entry.axis)
    start, stop = elements.start - entry.offset, elements.stop - entry.offset
    return range(max(span.start, start), min(span.stop, stop))


def inside(site: Site, axis: Axis, span: range) -> Value:
    """Whether the position is in `span`, given that it is in the box."""
    if not axis.name:
        raise InBatch(axis)
    return Value("inside", torch.bool, detail=(axis, span, site.span(axis)))


Piece = tuple[range, Callable[[Site], Value]]


def piecewise(
    site: Site, dim: int, pieces: Sequence[Piece], otherwise: Sequence[int] = ()
) -> Value:
    """Picks by the index along a dimension. One of the pieces `otherwise` gets no condition."""
    entry = site.entries[dim]
    if isinstance(entry, Chosen | Packed):
        raise Unfusable("moves elements across the grid")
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
    dim = next((d for d in dims if not isinstance(site.entries[d], int)), None)
    if dim is None:
        return value(site)
    entry = site.entries[dim]
    if not isinstance(entry, Along) or len(site.span(entry.axis)) > MAX_CHANNELS:
        raise Unfusable("moves elements across the grid")

    def piece(k: int) -> Piece:
        return range(k, k + 1), lambda s: one_by_one(s.with_entry(dim, k), dims, value)

    return piecewise(site, dim, [piece(p + entry.offset) for p in site.span(entry.axis)])
