"""Decides which dimensions of a step's tensors are axes of the grid, a batch, or channels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from cudacourse._evolve.graph import MAX_CHANNELS, Node, Unfusable, Varies, View, ancestors, parts
from cudacourse._evolve.views import Reshape

Dim = tuple[Node, int]
MAX_AXES = 3
MAX_REACH = 32
_FEW_CHANNELS = 16


class Revised(Exception):
    """The layout has learnt something, so the program must be written again."""


class InBatch(Unfusable):
    """The step looks at positions along what was taken for a batch."""

    def __init__(self, axis: "Axis") -> None:
        super().__init__("treats the members of a batch differently")
        self.axis = axis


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
            yield from pairs(
                new, [source.get(-1 if e is None else e) for e in aligned(new, node.detail.shape)]
            )
            if node.detail.masked:
                yield from pairs(indices[0], node.detail.indexed)


def _sliced_by_index(node: Node) -> list[tuple[Dim, Dim]]:
    """A list of indices that never changes may stand for slices, as in ``u[(i + 1) % n]``."""
    if node.kind != "index" or len(node.operands) > 2 or node.operands[1].known is None:
        return []
    return [((node.operands[0], node.detail.first), (node, node.detail.first))]


@dataclass(eq=False)
class Axis:
    size: int
    # Whether all the state has that size, as a ring needs.
    even: bool = True
    ring: bool = False
    # Empty in the batch.
    name: str = ""

    def wrapped(self, offset: int) -> int:
        """The shortest offset that leads to the same place."""
        half = (self.size - 1) // 2
        return (offset + half) % self.size - half if self.ring else offset

    def near(self, offset: int) -> bool:
        """An offset that is not may be one that has gone round a ring."""
        if not self.name:
            return offset == 0
        guess = max(4, self.size // 2) if self.even and not self.ring else MAX_REACH
        return abs(offset) <= min(guess, MAX_REACH)


def _matched(sizes: Sequence[int], axes: Sequence[Axis]) -> list[tuple[int, Axis]]:
    """As many of the sizes as are about those of axes, in order. Ties go to the later ones."""
    for count in range(min(len(sizes), len(axes)), 0, -1):
        choices = product(
            combinations(range(len(sizes))[::-1], count), combinations(axes[::-1], count)
        )
        pairings = (list(zip(*choice, strict=True)) for choice in choices)
        best = min(pairings, key=lambda pairs: sum(abs(sizes[k] - a.size) for k, a in pairs))
        if all(abs(sizes[k] - axis.size) <= 2 for k, axis in best):
            return best
    return []


class Layout:
    """Dimensions that stay in line form a family, and each family gets one role."""

    def __init__(self, state: Sequence[Node], new: Sequence[Node], outputs: Sequence[Node]) -> None:
        self._parent: dict[Dim, Dim] = {}
        self._sizes: dict[Dim, int] = {}
        self._merges: list[tuple[Dim, list[Dim]]] = []
        needed = [x for x in ancestors(new, parts) if x.varies == Varies.STATE]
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
                family = self.family(x, d)
                self._sizes[family] = max(self._sizes.get(family, 0), size)
        for node in later:
            self._join([*_links(node), *self._reunited(node)])

        self._moved: set[Dim] = set()
        self._listed: set[Dim] = set()
        self._picks: dict[Dim, set[int]] = defaultdict(set)
        self._channels: set[Dim] = set()
        self._rings: set[Dim] = set()
        # Where the state lies that does not begin at position 0, such as a strip along an edge.
        self.starts: dict[Dim, int] = {}
        for node in (*needed, *later):
            self._mark(node)
        # The fields that the step does most with come first, and set the order of the axes.
        members = Counter(self.family(x, d) for x in needed for d in range(x.rank))
        self.state = sorted(
            state, key=lambda x: -sum(members[self.family(x, d)] for d in range(x.rank))
        )
        longest = max(self._sizes.values(), default=0)
        for family, size in self._sizes.items():
            one_by_one = len(self._picks[family]) == size and size <= min(MAX_CHANNELS, longest / 4)
            if (size == 1 or one_by_one) and family not in self._listed:
                self._channels.add(family)
        self._assign()

    def family(self, node: Node, dim: int) -> Dim:
        key = (node, dim)
        while parent := self._parent.get(key):
            self._parent[key] = self._parent.get(parent, parent)
            key = parent
        return key

    def axis(self, node: Node, dim: int) -> Axis | None:
        """None for channels."""
        return self._axes.get(self.family(node, dim))

    def axes_of(self, node: Node) -> list[Axis | None]:
        return [self.axis(node, d) for d in range(node.rank)]

    def unroll(self, axis: Axis, reason: str) -> Exception:
        """Turns a short axis into channels. Returns what to raise."""
        if axis.size > MAX_CHANNELS:
            return Unfusable(reason)
        self._channels.update(self._families(axis))
        self.starts.clear()
        self._assign()
        return Revised()

    def close(self, axis: Axis) -> Exception:
        """Turns an axis into a ring. Returns what to raise."""
        if not axis.name:
            return InBatch(axis)
        if axis.ring or not axis.even:
            return self.unroll(axis, f"looks more than {MAX_REACH} positions away")
        self._rings.update(self._families(axis))
        self._assign()
        return Revised()

    def promote(self, axis: Axis) -> None:
        """Turns an axis of the batch into one of the grid."""
        self._moved.update(self._families(axis))
        self._assign()

    def _families(self, axis: Axis) -> list[Dim]:
        return [family for family, each in self._axes.items() if each is axis]

    def _join(self, links: Sequence[tuple[Dim, Dim]]) -> None:
        """Once the state's families are known, they stay apart."""
        fixed = self._sizes
        for a, b in links:
            if a[0].varies == b[0].varies == Varies.STATE:
                a, b = sorted([self.family(*a), self.family(*b)], key=lambda f: f in fixed)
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
            if alike and self.family(*merged) == self.family(*old[0]):
                return list(zip(dims, new, strict=True))
        return []

    def _mark(self, node: Node) -> None:
        """Notes along which families the node looks at positions."""
        needed = node in self.needed
        if node.kind in ("view", "put"):
            window: View = node.detail
            x = node.operands[0] if node.kind == "view" else node
            for d, (start, extent) in enumerate(zip(window.starts, window.extents(), strict=True)):
                family = self.family(x, d)
                if extent < x.shape[d] and (needed or 2 * extent > x.shape[d]):
                    self._moved.add(family)
                if extent == 1 and x.shape[d] == self._sizes.get(family):
                    self._picks[family].add(start)
        elif node.kind == "cat":
            family = self.family(node, node.detail)
            self._moved.add(family)
            if node.shape[node.detail] == len(node.operands) == self._sizes.get(family):
                self._picks[family].update(range(len(node.operands)))
        elif node.kind == "index_put" and not node.detail.masked:
            self._listed.update(self.family(node, d) for d in node.detail.indexed)
        elif needed and _sliced_by_index(node):
            self._moved.add(self.family(node, node.detail.first))

    def _assign(self) -> None:
        while surplus := self._try_to_assign():
            if self._sizes[surplus[0]] > MAX_CHANNELS:
                raise Unfusable("the step swaps two axes, or its grid has more than three")
            self._channels.update(surplus)

    def _try_to_assign(self) -> list[Dim]:
        """Gives each family an axis, or returns some that have to be channels."""
        self._axes: dict[Dim, Axis] = {}
        axes: list[Axis] = []
        for x in self.state:
            families = [self.family(x, d) for d in range(x.rank)]
            families = [family for family in families if family not in self._channels]
            if twice := [family for family in families if families.count(family) > 1]:
                return twice[:1]
            # A field that never meets the others shares what axes it can.
            fresh = [family for family in families if family not in self._axes]
            spare = [a for a in axes if a not in map(self._axes.get, families)]
            for k, axis in _matched([self._sizes[family] for family in fresh], spare):
                self._axes[fresh[k]] = axis
            for family in (f for f in fresh if f not in self._axes):
                idle = family not in self._moved and family not in self._listed
                if x is not self.state[0] and idle and self._sizes[family] <= _FEW_CHANNELS:
                    return [family]
                self._axes[family] = Axis(self._sizes[family])
                axes.append(self._axes[family])
            for dim, size in enumerate(x.shape):
                if along := self.axis(x, dim):
                    along.even &= size == along.size
                    along.size = max(along.size, size)

        grid = {a for a in axes if not (a.even and self._moved.isdisjoint(self._families(a)))}
        if axes and not grid:
            grid = {max(reversed(axes), key=lambda axis: axis.size)}
        # A tensor has the whole batch or none of it.
        for own in (set(self.axes_of(x)) for x in self.state):
            for axis in (
                a for a in axes if a not in own and a not in grid and own & set(axes) - grid
            ):
                if axis.size <= _FEW_CHANNELS and self._listed.isdisjoint(self._families(axis)):
                    return self._families(axis)
                grid.add(axis)
        if len(grid) > MAX_AXES:
            return self._families(min((a for a in axes if a in grid), key=lambda axis: axis.size))
        # A batch after the grid would have to be moved, which only pays if it is short.
        first = min((axes.index(axis) for axis in grid), default=0)
        for axis in reversed(axes[first:]):
            if len(grid) < MAX_AXES and axis.size > _FEW_CHANNELS:
                grid.add(axis)
        self.batch = [axis for axis in axes if axis not in grid]
        self.grid = [axis for axis in axes if axis in grid] or [Axis(1)]
        for axis, name in zip(reversed(self.grid), "xyz", strict=False):
            axis.name = name
            axis.ring = not self._rings.isdisjoint(self._families(axis))
        return []
