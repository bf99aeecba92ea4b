"""How the next state and the outputs leave a program.

An output is a whole field, or follows from samples: a few elements of a field, such as a row or
those at listed points. The program keeps only the samples, and torch does the rest afterwards.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import torch
from torch import Tensor

from cudacourse._evolve import points
from cudacourse._evolve.graph import Node, Unfusable, Varies, View, ancestors, narrow
from cudacourse._evolve.layout import Layout
from cudacourse._evolve.lower import Lowering
from cudacourse._evolve.sites import Along, Entry, Site
from cudacourse._evolve.tensors import Arrangement, Declared
from cudacourse._evolve.values import Value
from cudacourse._evolve.views import reshape

_MAX_CHANNELS = 1024
# A sample of this many elements is small beside any field.
_FEW = 4096


def channels(
    lowering: Lowering, node: Node, arrangement: Arrangement, starts: Sequence[int] = ()
) -> list[Value]:
    """Each channel of a node that is laid on the grid from those positions, or from 0."""
    if arrangement.channels > _MAX_CHANNELS:
        raise Unfusable("gives a result that does not lie on the grid", node.origin)
    dims = list(zip(arrangement.axes, starts or [0] * node.rank, node.shape, strict=True))
    box = frozenset((axis, range(at, at + size)) for axis, at, size in dims if axis)
    entries: list[Sequence[Entry]] = [[Along(a, -at)] if a else range(n) for a, at, n in dims]
    return [lowering.read(node, Site(index, box)) for index in itertools.product(*entries)]


def _picks(node: Node) -> bool:
    """Whether it takes elements of its first operand, from the same places at every step."""
    fixed = all(x.varies <= Varies.CALL for x in node.operands[1:]) and not node.ragged
    return node.kind in ("view", "shuffle", "index") and fixed


def _is_sample(layout: Layout, node: Node, is_output: bool) -> bool:
    if not _picks(node):
        return False
    x = node.operands[0]
    kept = dict(zip(layout.axes_of(node), node.shape, strict=True))
    cuts = [(a, kept.get(a, 0), n) for a, n in zip(layout.axes_of(x), x.shape, strict=True) if a]
    # Inside a formula, a large slice is a shift.
    return any(2 * left <= n if a.name and not is_output else left < n for a, left, n in cuts)


class Output:
    """One output of a step: the tensors that the program keeps, and how it follows from them."""

    def __init__(self, lowering: Lowering, node: Node) -> None:
        self.lowering, self.layout = lowering, lowering.layout
        self.declared: list[Declared] = []
        self.frames: list[Node] = []
        self.instead: dict[Node, Node] = {}
        # For each sample, the nodes that pick it from a field.
        chains: dict[Node, list[Node]] = {}
        after: set[Node] = set()
        for x in ancestors([node]):
            moving = [y for y in x.operands if y.varies == Varies.STATE]
            if moving and _picks(x) and moving[0] in chains:
                chains[x] = [*chains[moving[0]], x]
            elif moving and moving[0] not in after and _is_sample(self.layout, x, x is node):
                chains[x] = [x]
            elif x.run and not x.ragged and x not in self.layout.families.needed:
                sampled = [y for y in moving if y in chains or y in after]
                others = [y for y in moving if y not in sampled and any(self.layout.axes_of(y))]
                after |= {x} if sampled and not others else set()
        for x in ancestors([node], lambda x: x.operands if x in after else ()):
            if x in chains:
                self.instead[x] = self._sample(chains[x], alone=x is node)
            elif x.varies == Varies.STATE and x not in after:
                self.instead[x] = self._field(x)
            elif x.varies >= Varies.STEP and x is not node and x.numel > 16 * _FEW:
                raise Unfusable("would need a whole field for each step", x.origin)

    def _keep(self, declared: Declared, shape: Sequence[int]) -> Node:
        device = self.lowering.tensors.device
        self.declared.append(declared)
        self.frames.append(Node("input", tuple(shape), declared.dtype, device, varies=Varies.STEP))
        return self.frames[-1]

    def _arranged(self, x: Node, shape: Sequence[int]) -> Arrangement:
        axes = self.layout.axes_of(x)
        named = [axis for axis in axes if axis]
        if len(set(named)) < len(named) or 0 in x.shape:
            raise Unfusable("gives a result that does not lie on the grid", x.origin)
        return Arrangement(self.layout, shape, axes)

    def _field(self, x: Node) -> Node:
        pairs = list(zip(self.layout.axes_of(x), x.shape, strict=True))
        if any(axis and axis.ring and size > axis.size for axis, size in pairs):
            raise Unfusable("gives a result that is longer than a periodic axis", x.origin)
        arrangement = self._arranged(x, [a.size if a and a.ring else n for a, n in pairs])
        declared = arrangement.declare("output", x.dtype)
        declared.values = channels(self.lowering, x, arrangement)
        frames = arrangement.unpack(self._keep(declared, arrangement.flat))
        for dim, size in enumerate(x.shape):
            frames = narrow(frames, dim, 0, size)
        return frames

    def _sample(self, chain: Sequence[Node], alone: bool) -> Node:
        x, last = chain[0].operands[0], chain[-1]
        if not alone and last.numel > max(_FEW, x.numel // 16):
            raise Unfusable("would need a whole field for each step", last.origin)
        arrangement = self._arranged(x, x.shape)
        if 4 * last.numel >= x.numel or not last.numel:
            return reduce(
                lambda y, link: replace(link, operands=(y, *link.operands[1:])),
                chain,
                self._field(x),
            )
        tensors = self.lowering.tensors
        listed = points.declare(tensors, last, x.shape, arrangement.axes, chain, {})
        declared = Declared("output", x.dtype, arrangement.channels, points=listed)
        declared.values = channels(self.lowering, x, arrangement)
        if arrangement.channels == 1:
            return reshape(self._keep(declared, [last.numel]), last.shape)

        # The program keeps every channel at each point, and each element takes its own.
        def own_channel(frame: Tensor, *at: Tensor) -> Tensor:
            each = torch.arange(last.numel, device=frame.device).view(last.shape)
            return frame.reshape(*arrangement.channel_shape, -1)[(*at, each)]

        frames = self._keep(declared, [arrangement.channels, last.numel])
        at = [
            points.coordinate(tensors, range(x.shape[d]), View(x.shape, (d,), (0,)), chain)
            for d in arrangement.channel_dims
        ]
        return frames.derive("other", last.shape, *at, run=own_channel)
