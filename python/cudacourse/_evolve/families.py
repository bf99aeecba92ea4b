"""Follows the dimensions of the state through a step. Those that stay in line form a family."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from cudacourse._evolve.graph import Node, Unfusable, Varies, View, ancestors, parts
from cudacourse._evolve.views import Reshape

Dim = tuple[Node, int]


def _links(node: Node) -> Iterator[tuple[Dim, Dim]]:
    """The pairs of dimensions, of the node and its operands, along which elements stay in line."""

    def pairs(x: Node, dims: Sequence[int | None], to: Node = node) -> Iterator[tuple[Dim, Dim]]:
        return (((x, d), (to, e)) for d, e in enumerate(dims) if e is not None)

    def aligned(x: Node, shape: Sequence[int]) -> list[int | None]:
        ends = range(len(shape) - x.rank, len(shape))
        return [d if d >= 0 and shape[d] == n else None for d, n in zip(ends, x.shape, strict=True)]

    match node.kind, parts(node):
        case "map", operands:
            for x in operands:
                yield from pairs(x, aligned(x, node.shape))
        case "cat" | "composite", operands:
            for x in operands:
                yield from pairs(x, range(x.rank))
        case "view" | "shuffle", [x]:
            yield from pairs(x, node.detail.dims)
        case "put", [x, new]:
            yield from pairs(x, range(x.rank))
            yield from pairs(node, node.detail.dims, new)
        case "index", [x, *indices]:
            yield from pairs(x, node.detail.dims(x.rank))
            for index in indices if not node.detail.masked else ():
                yield from pairs(index, aligned(index, node.shape[: node.detail.end]))
        case "index_put", [x, *indices, new]:
            yield from pairs(x, range(x.rank))
            source = {e: d for d, e in enumerate(node.detail.dims(x.rank)) if e is not None}
            own = aligned(new, node.detail.shape)
            yield from pairs(new, [None if e is None else source.get(e) for e in own])
            if node.detail.masked:
                yield from pairs(indices[0], node.detail.indexed)


def _sliced_by_index(node: Node) -> list[tuple[Dim, Dim]]:
    """A list of indices that never changes may stand for slices, as in ``u[(i + 1) % n]``."""
    if node.kind != "index" or len(node.operands) > 2 or node.operands[1].known is None:
        return []
    return [((node.operands[0], node.detail.first), (node, node.detail.first))]


class Families:
    """Each is named by one of its dimensions."""

    def __init__(self, state: Sequence[Node], new: Sequence[Node], outputs: Sequence[Node]) -> None:
        self._parent: dict[Dim, Dim] = {}
        self._merges: list[tuple[Dim, list[Dim]]] = []
        # For those that the state has, its longest size along them.
        self.sizes: dict[Dim, int] = {}
        # Those along which the step looks at positions, lists points, or picks single indices.
        self.moved: set[Dim] = set()
        self.listed: set[Dim] = set()
        self.picks: dict[Dim, set[int]] = defaultdict(set)

        needed = [x for x in ancestors(new, parts) if x.varies == Varies.STATE]
        # The nodes that lead from the state to the next one.
        self.needed = set(needed)
        later = [x for x in ancestors(outputs, parts) if x.varies == Varies.STATE]
        later = [x for x in later if x not in self.needed]
        for before, after in zip(state, new, strict=True):
            self._join([((before, d), (after, d)) for d in range(before.rank)])
        for node in needed:
            if node.kind == "other":
                raise Unfusable(node.detail, node.origin)
            self._join([*_links(node), *self._reunited(node), *_sliced_by_index(node)])
        for x in state:
            for d, size in enumerate(x.shape):
                family = self.of(x, d)
                self.sizes[family] = max(self.sizes.get(family, 0), size)
        for node in later:
            self._join([*_links(node), *self._reunited(node)])
        for node in (*needed, *later):
            self._mark(node)
        self.members = Counter(self.of(x, d) for x in needed for d in range(x.rank))

    def of(self, node: Node, dim: int) -> Dim:
        key = (node, dim)
        while parent := self._parent.get(key):
            self._parent[key] = self._parent.get(parent, parent)
            key = parent
        return key

    def _join(self, links: Sequence[tuple[Dim, Dim]]) -> None:
        """Once the state's families are known, they stay apart."""
        fixed = self.sizes
        for a, b in links:
            if a[0].varies == b[0].varies == Varies.STATE:
                a, b = sorted([self.of(*a), self.of(*b)], key=lambda f: f in fixed)
                if a != b and a not in fixed:
                    self._parent[a] = b

    def _reunited(self, node: Node) -> list[tuple[Dim, Dim]]:
        """Links the dimensions that a reshape splits off to those that an earlier one merged."""
        if node.kind != "shuffle" or not isinstance(node.signature, Reshape):
            return []
        x, kept = node.operands[0], node.detail.dims
        old = [(x, d) for d in range(x.rank) if kept[d] is None and x.shape[d] > 1]
        new = [(node, d) for d in range(node.rank) if d not in kept and node.shape[d] > 1]
        if len(new) == 1:
            self._merges.append((new[0], old))
        for merged, dims in self._merges if len(old) == 1 else ():
            alike = [y.shape[d] for y, d in dims] == [y.shape[d] for y, d in new]
            if alike and self.of(*merged) == self.of(*old[0]):
                return list(zip(dims, new, strict=True))
        return []

    def _mark(self, node: Node) -> None:
        """Notes along which families the node looks at positions."""
        needed = node in self.needed
        if node.kind in ("view", "put"):
            window: View = node.detail
            x = node.operands[0] if node.kind == "view" else node
            for d, (start, extent) in enumerate(zip(window.starts, window.extents(), strict=True)):
                family = self.of(x, d)
                if extent < x.shape[d] and (needed or 2 * extent > x.shape[d]):
                    self.moved.add(family)
                if extent == 1 and x.shape[d] == self.sizes.get(family):
                    self.picks[family].add(start)
        elif node.kind == "cat":
            family = self.of(node, node.detail)
            self.moved.add(family)
            if node.shape[node.detail] == len(node.operands) == self.sizes.get(family):
                self.picks[family].update(range(len(node.operands)))
        elif node.kind == "index_put" and not node.detail.masked:
            self.listed.update(self.of(node, d) for d in node.detail.indexed)
        elif needed and _sliced_by_index(node):
            self.moved.add(self.of(node, node.detail.first))
