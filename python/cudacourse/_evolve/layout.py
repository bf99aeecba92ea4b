"""Decides which dimensions of a step's tensors are axes of the grid, a batch, or channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

from cudacourse._evolve.families import Dim, Families
from cudacourse._evolve.graph import MAX_CHANNELS, Node, Unfusable

MAX_AXES = 3
MAX_REACH = 32
# A dimension up to this long makes a poor axis.
_FEW = 16


class Revised(Exception):
    """The layout has learnt something, so the program must be written again."""


class InBatch(Unfusable):
    """The step looks at positions along what was taken for a batch."""

    def __init__(self, axis: "Axis") -> None:
        super().__init__("treats the members of a batch differently")
        self.axis = axis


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


class _Channels(Exception):
    """These families cannot be axes."""


class Layout:
    """A first guess at each family's role, which lowering corrects when it meets the need."""

    def __init__(self, state: Sequence[Node], families: Families) -> None:
        self.families = families
        # The fields that the step does most with come first, and set the order of the axes.
        self.state = sorted(state, key=lambda x: -sum(families.members[f] for f in self._of(x)))
        # Where the state lies that does not begin at position 0, such as a strip along an edge.
        self.starts: dict[Dim, int] = {}
        self._rings: set[Dim] = set()
        self._channels: set[Dim] = set()
        short = min(MAX_CHANNELS, max(families.sizes.values(), default=0) / 4)
        for family, size in families.sizes.items():
            one_by_one = size <= short and len(families.picks[family]) == size
            if (size == 1 or one_by_one) and family not in families.listed:
                self._channels.add(family)
        self._assign()

    def axes_of(self, node: Node) -> list[Axis | None]:
        """None for channels."""
        return [self._axes.get(family) for family in self._of(node)]

    def unroll(self, axis: Axis, reason: str) -> Exception:
        """Turns a short axis into channels. Returns what to raise."""
        if axis.size > MAX_CHANNELS:
            return Unfusable(reason)
        self._channels.update(self._along(axis))
        self.starts.clear()
        self._assign()
        return Revised()

    def close(self, axis: Axis) -> Exception:
        """Turns an axis into a ring. Returns what to raise."""
        if not axis.name:
            return InBatch(axis)
        if axis.ring or not axis.even:
            return self.unroll(axis, f"looks more than {MAX_REACH} positions away")
        self._rings.update(self._along(axis))
        self._assign()
        return Revised()

    def promote(self, axis: Axis) -> None:
        """Turns an axis of the batch into one of the grid."""
        self.families.moved.update(self._along(axis))
        self._assign()

    def _of(self, node: Node) -> list[Dim]:
        return [self.families.of(node, d) for d in range(node.rank)]

    def _along(self, axis: Axis) -> set[Dim]:
        return {family for family, each in self._axes.items() if each is axis}

    def _assign(self) -> None:
        try:
            axes = self._find_axes()
            grid = self._choose_grid(axes)
        except _Channels as surplus:
            if any(self.families.sizes[family] > MAX_CHANNELS for family in surplus.args):
                raise Unfusable("the step swaps two axes, or its grid has over three") from None
            self._channels.update(surplus.args)
            self._assign()
            return
        self.batch = [axis for axis in axes if axis not in grid]
        self.grid = [axis for axis in axes if axis in grid] or [Axis(1)]
        for axis, name in zip(reversed(self.grid), "xyz", strict=False):
            axis.name, axis.ring = name, bool(self._rings & self._along(axis))

    def _find_axes(self) -> list[Axis]:
        sizes, busy = self.families.sizes, self.families.moved | self.families.listed
        self._axes: dict[Dim, Axis] = {}
        axes: list[Axis] = []
        for x in self.state:
            own = [family for family in self._of(x) if family not in self._channels]
            if twice := [family for family in own if own.count(family) > 1]:
                raise _Channels(*twice)
            # A field that never meets the others shares what axes it can.
            fresh = [family for family in own if family not in self._axes]
            spare = [axis for axis in axes if axis not in self.axes_of(x)]
            self._axes |= {fresh[k]: a for k, a in _matched([sizes[f] for f in fresh], spare)}
            for family in (f for f in fresh if f not in self._axes):
                if x is not self.state[0] and family not in busy and sizes[family] <= _FEW:
                    raise _Channels(family)
                self._axes[family] = Axis(sizes[family])
                axes.append(self._axes[family])
            for axis, size in zip(self.axes_of(x), x.shape, strict=True):
                if axis:
                    axis.even, axis.size = axis.even and size == axis.size, max(axis.size, size)
        return axes

    def _choose_grid(self, axes: list[Axis]) -> set[Axis]:
        grid = {a for a in axes if not a.even or self.families.moved & self._along(a)}
        if axes and not grid:
            grid = {max(reversed(axes), key=lambda axis: axis.size)}
        # A tensor has the whole batch or none of it.
        for own in map(self.axes_of, self.state):
            batch = [axis for axis in axes if axis not in grid]
            lacking = [axis for axis in batch if axis not in own]
            for axis in lacking if lacking != batch else ():
                if axis.size <= _FEW and not self.families.listed & self._along(axis):
                    raise _Channels(*self._along(axis))
                grid.add(axis)
        if len(grid) > MAX_AXES:
            shortest = min((axis for axis in axes if axis in grid), key=lambda axis: axis.size)
            raise _Channels(*self._along(shortest))
        # A batch after the grid would have to be moved, which only pays if it is short.
        first = min((axes.index(axis) for axis in grid), default=0)
        for axis in reversed(axes[first:]):
            if len(grid) < MAX_AXES and axis.size > _FEW:
                grid.add(axis)
        return grid
