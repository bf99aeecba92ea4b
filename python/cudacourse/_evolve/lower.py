"""Turns the nodes of a step into the values of a program, from the results backwards.

A result asks for its node at the position itself. A slice passes that request on with an offset,
and `cat` splits it by position, so padding vanishes wherever it cannot be reached. Each node is
visited after all that read it. One that computes something then does so once, and its readers
get shifts of that value.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import cast

from cudacourse._evolve import indexing
from cudacourse._evolve.graph import Node, Unfusable, Varies, ancestors, parts
from cudacourse._evolve.layout import Axis, Revised
from cudacourse._evolve.sites import (
    Along,
    Chosen,
    Entry,
    Packed,
    Piece,
    Site,
    inside,
    moved,
    one_by_one,
    overlap,
    piecewise,
    repacked,
    unpacked,
)
from cudacourse._evolve.tensors import Arrangement, Declared, Tensors
from cudacourse._evolve.values import Value, computed_as, shift, stored_number, where
from cudacourse._evolve.views import Reshape

# Far more than a program within the limits needs. It makes a hopeless step give up quickly.
_MAX_REQUESTS = 100_000


class Lowering:
    def __init__(self, tensors: Tensors, roots: Sequence[Node]) -> None:
        self.layout, self.tensors = tensors.layout, tensors
        self.state: dict[Node, tuple[Arrangement, Declared]] = {}
        # Where an index that follows from the state is out of range.
        self.strays: list[Value] = []
        # The other indices, each with the size of its dimension.
        self.limits: dict[tuple[Node, int], None] = {}
        self._nodes = ancestors(roots, lambda node: (*parts(node), *node.operands))[::-1]
        # The state comes last, and the strips in it before the fields that they lie on.
        self._nodes.sort(key=lambda x: x.numel if x in tensors.layout.state else 0)
        self._turn = {node: k for k, node in enumerate(self._nodes)}
        self._requests: dict[Node, dict[Site, Value]] = {}
        self._waiting: list[int] = []
        self._count = 0

    def read(self, node: Node, site: Site) -> Value:
        """The element of a node. `finish` fills it in."""
        site = self._normal(node, site)
        if node not in self._requests:
            self._requests[node] = {}
            heapq.heappush(self._waiting, self._turn[node])
        if site not in self._requests[node]:
            self._count += 1
            if self._count > _MAX_REQUESTS:
                raise Unfusable("makes the step too large")
            self._requests[node][site] = Value("later", computed_as(node.dtype))
        return self._requests[node][site]

    def finish(self) -> None:
        while self._waiting:
            node = self._nodes[heapq.heappop(self._waiting)]
            try:
                self._answer(node, self._requests.pop(node))
            except Unfusable as refusal:
                refusal.origin = refusal.origin or node.origin
                raise

    def _normal(self, node: Node, site: Site) -> Site:
        """The same element, in the form that other requests for it are likely to have."""
        if node.varies != Varies.STATE:
            site = site.at(
                [0 if n == 1 else e for n, e in zip(node.shape, site.entries, strict=True)]
            )
        if any(isinstance(entry, Chosen) for entry in site.entries):
            return site
        used = {e.axis for e, _ in unpacked(site.entries, node.shape) if isinstance(e, Along)}
        for dim, axis in enumerate(self.layout.axes_of(node)):
            entry = site.entries[dim]
            if isinstance(entry, int) and axis and axis not in used and len(site.span(axis)) == 1:
                entry = Along(axis, entry - site.span(axis).start)
                used.add(axis)
            elif isinstance(entry, int) and axis and node.shape[dim] > 1:
                raise self.layout.unroll(axis, "reads a fixed position from all over the grid")
            if isinstance(entry, Along):
                turn, span = entry.offset - entry.axis.wrapped(entry.offset), site.span(entry.axis)
                site = site.with_entry(dim, moved(entry, -turn))
                site = site.within(entry.axis, range(span.start + turn, span.stop + turn))
        box = ((axis, span) for axis, span in site.box if axis in used or len(span) == 1)
        return Site(site.entries, frozenset(box))

    def _answer(self, node: Node, requests: dict[Site, Value]) -> None:
        groups: dict[object, list[Site]] = defaultdict(list)
        for site, request in requests.items():
            if _is_shared(node, site):
                groups[_pattern(site)].append(site)
            else:
                request.operands = (self._evaluate(node, site),)
        for sites in groups.values():
            sites.sort(key=lambda site: -math.prod(len(span) for _, span in site.box))
            while sites:
                near = [site for site in sites if _near(site, sites[0])]
                sites = [site for site in sites if site not in near]
                centre = _centre(node, near)
                value = self._evaluate(node, centre)
                for site in near:
                    requests[site].operands = (shift(value, _distance(site, centre)),)

    def _evaluate(self, node: Node, site: Site) -> Value:
        try:
            return self._apply_rule(node, site)
        except Unfusable:
            if node.varies == Varies.STATE or node.ragged or not (node.run or node.kind == "input"):
                raise
        if any(isinstance(entry, Chosen) for entry in site.entries):
            return indexing.at_points(self, "last", node, site)
        return self.tensors.read(node, site)

    def _apply_rule(self, node: Node, site: Site) -> Value:
        match node.kind:
            case "fill":
                return cast(Value, node.detail)
            case "literal" if all(isinstance(entry, int) for entry in site.entries):
                element = reduce(lambda rows, k: rows[k], site.entries, node.detail)
                return stored_number(element, node.dtype, (node, site.entries))
            case "input" if node in self.state:
                return self._field(node, site)
            case "composite":
                return self.read(node.detail, site)
            case "map":
                sites = ((x, site.broadcast(x.shape, node.shape)) for x in node.operands)
                return cast(Value, node.detail(*(self.read(*each) for each in sites)))
            case "view":
                pairs = zip(node.detail.dims, node.detail.starts, strict=True)
                index = [at if d is None else moved(site.entries[d], at) for d, at in pairs]
                return self.read(node.operands[0], site.at(index))
            case "cat":
                return self._cat(node, site)
            case "put":
                return self._put(node, site)
            case "shuffle":
                return self._shuffle(node, site)
            case "index":
                return indexing.index(self, node, site)
            case "index_put":
                return indexing.index_put(self, node, site)
        raise Unfusable(node.detail if isinstance(node.detail, str) else "has no fused form")

    def _cat(self, node: Node, site: Site) -> Value:
        dim = node.detail

        def piece(x: Node, start: int) -> Piece:
            def value(s: Site) -> Value:
                return self.read(x, s.with_entry(dim, moved(s.entries[dim], -start)))

            return range(start, start + x.shape[dim]), value

        starts = accumulate((x.shape[dim] for x in node.operands), initial=0)
        fills = [k for k, x in enumerate(node.operands) if x.kind == "fill"]
        return piecewise(site, dim, list(map(piece, node.operands, starts)), fills)

    def _put(self, node: Node, site: Site) -> Value:
        (old, new), window = node.operands, node.detail
        index: list[Entry] = [0] * new.rank
        cuts: dict[Axis, range] = {}
        for entry, d, start, extent, size in zip(
            site.entries, window.dims, window.starts, window.extents(), node.shape, strict=True
        ):
            elements = range(start, start + extent)
            if isinstance(entry, Along):
                if (span := overlap(site, entry, elements)) != site.span(entry.axis):
                    cuts[entry.axis] = span
            elif isinstance(entry, Chosen | Packed) and extent < size:
                raise Unfusable("writes to elements from across the grid")
            elif isinstance(entry, int) and entry not in elements:
                return self.read(old, site)
            if d is not None:
                index[d] = moved(entry, -start)
        if not all(cuts.values()):
            return self.read(old, site)
        within = reduce(lambda s, cut: s.within(*cut), cuts.items(), site)
        if not cuts:
            return self.read(new, within.at(index))
        condition = reduce(Value.__and__, (inside(site, *cut) for cut in cuts.items()))
        if len(cuts) == 1:
            ((axis, span),) = cuts.items()
            whole = site.span(axis)
            before, after = range(whole.start, span.start), range(span.stop, whole.stop)
            site = site if before and after else site.within(axis, before or after)
        return where(condition, self.read(new, within.at(index)), self.read(old, site))

    def _shuffle(self, node: Node, site: Site) -> Value:
        x, (kept, source) = node.operands[0], node.detail
        dims = [d for d in range(node.rank) if d not in kept]

        def read(s: Site, entries: Sequence[Entry]) -> Value:
            given = iter(entries)
            return self.read(x, s.at([next(given) if d is None else s.entries[d] for d in kept]))

        if isinstance(node.signature, Reshape):
            own = unpacked((site.entries[d] for d in dims), (node.shape[d] for d in dims))
            sizes = [n for n, d in zip(x.shape, kept, strict=True) if d is None]
            if entries := repacked(own, sizes):
                return read(site, entries)
        return one_by_one(site, dims, lambda s: read(s, source(*(s.entries[d] for d in dims))))

    def _field(self, node: Node, site: Site) -> Value:
        arrangement, declared = self.state[node]
        offsets = {}
        for dim, (entry, axis) in enumerate(zip(site.entries, arrangement.axes, strict=True)):
            if axis is None and not isinstance(entry, int):
                return one_by_one(site, [dim], partial(self._field, node))
            if axis is None:
                continue
            if not (isinstance(entry, Along) and entry.axis is axis):
                raise self.layout.unroll(axis, "moves elements across the grid")
            start = self.layout.starts.get((node, dim), 0)
            offsets[axis] = axis.wrapped(entry.offset + start)
            if not axis.near(offsets[axis]):
                if not start and 0 < -entry.offset <= axis.size - node.shape[dim]:
                    self.layout.starts[node, dim] = -entry.offset
                    raise Revised
                raise self.layout.close(axis)
        return shift(declared.channel(arrangement.channel(site.entries)), offsets)


def _is_shared(node: Node, site: Site) -> bool:
    """Whether to compute the node once and shift it, or to pass each request on to its operands."""
    pairs = zip(site.entries, node.shape, strict=True)
    padded = [e.axis for e, size in pairs if isinstance(e, Along) and size > e.axis.size]
    if any(axis.ring for axis in padded) or any(isinstance(e, Chosen) for e in site.entries):
        return False
    return node.kind == "map" or (node.kind in ("put", "index_put") and not padded)


def _pattern(site: Site) -> object:
    """Equal for requests that differ only by their offsets."""
    entries = tuple(e.axis if isinstance(e, Along) else e for e in site.entries)
    return entries, frozenset(item for item in site.box if item[0] not in entries)


def _distance(site: Site, start: Site) -> dict[Axis, int]:
    pairs = zip(site.entries, start.entries, strict=True)
    return {
        a.axis: a.offset - b.offset
        for a, b in pairs
        if isinstance(a, Along) and isinstance(b, Along)
    }


def _near(site: Site, other: Site) -> bool:
    return all(axis.near(by) for axis, by in _distance(site, other).items())


def _centre(node: Node, sites: Sequence[Site]) -> Site:
    """Where to compute a node for all those requests: as nearly centred as they allow."""
    shared = sites[0]
    for dim, entry in enumerate(shared.entries):
        if isinstance(entry, Along):
            axis = entry.axis
            offsets = [entry.offset + _distance(site, sites[0])[axis] for site in sites]
            offset = min(max(-((axis.size - node.shape[dim]) // 2), min(offsets)), max(offsets))
            if node.shape[dim] == axis.size and axis.near(offset):
                offset = 0
            spans = [(s.span(axis), by - offset) for s, by in zip(sites, offsets, strict=True)]
            span = range(min(s.start + by for s, by in spans), max(s.stop + by for s, by in spans))
            shared = shared.with_entry(dim, Along(axis, offset)).within(axis, span)
    return shared
