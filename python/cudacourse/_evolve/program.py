"""A step as a program, with the torch operations that come before and after its run."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from operator import add, or_
from typing import NamedTuple

import torch
from torch import Tensor

from cudacourse._evolve import text
from cudacourse._evolve.families import Families
from cudacourse._evolve.graph import Node, Unfusable, Varies, View, ancestors, put, view
from cudacourse._evolve.layout import InBatch, Layout, Revised
from cudacourse._evolve.lower import Lowering
from cudacourse._evolve.pointwise import filled
from cudacourse._evolve.recipe import Recipe, whole
from cudacourse._evolve.results import Output, channels
from cudacourse._evolve.tensors import Arrangement, Declared, Tensors
from cudacourse._evolve.values import number
from cudacourse._library import ops

# The period of an output that keeps no frames.
_NEVER = 2**62


class Graph(NamedTuple):
    """A recorded step. `fixed` are the tensors that it can reach, its constants among them."""

    state: list[Node]
    fixed: list[Node]
    per_step: list[Node]
    new: list[Node]
    outputs: list[Node]
    real: bool


class _Frames(NamedTuple):
    """How an output of the step follows from some of the program's."""

    node: Node
    parts: int
    recipe: Recipe


class Program:
    def __init__(self, graph: Graph, wanted: Sequence[int], has_gradient: bool) -> None:
        self._has_gradient = has_gradient
        if any(0 in x.shape for x in graph.state):
            raise Unfusable("the state is empty")
        devices = [x.device for x in graph.state]
        device = next((d for d in devices if d.type != "cpu"), devices[0])
        if device.type not in ("cpu", "cuda", "meta"):
            raise Unfusable(f"the state is on {device}")
        layout = Layout(graph.state, Families(graph.state, graph.new, graph.outputs))
        while True:
            try:
                self._write(
                    graph,
                    Lowering(Tensors(layout, device, graph.real), [*graph.new, *graph.outputs]),
                )
                break
            except InBatch as surprise:
                layout.promote(surprise.axis)
            except Revised:
                pass
        grid, batch = [axis.size for axis in layout.grid], math.prod(a.size for a in layout.batch)
        learned = {self._inputs[k] for k in wanted}
        bits = sum(
            1 << k
            for k, x in enumerate(self._sources[:63])
            if x.dtype.is_floating_point and not learned.isdisjoint(ancestors([x]))
        )
        try:
            self.plan: str = ops._evolve_plan(self.text, device, grid, batch, bits)
        except NotImplementedError as limit:
            raise Unfusable(
                str(limit).splitlines()[0].removeprefix("cudacourse::evolve: ")
            ) from None
        # Inductor writes the text into a comment, which a line break would end.
        self._passed_text = self.text if graph.real else self.text.replace("\n", "; ")
        self._homes = [x.device for x in (*graph.state, *graph.outputs)]

    def _write(self, graph: Graph, lowering: Lowering) -> None:
        layout, tensors, last, results = lowering.layout, lowering.tensors, [], []
        first = [replace(x, varies=Varies.CALL) for x in graph.state]
        for x, given, new in zip(graph.state, first, graph.new, strict=True):
            starts = tuple(layout.starts.get((x, d), 0) for d in range(x.rank))
            window = View.whole(x.shape)._replace(starts=starts)
            room = filled(0, tuple(map(add, starts, x.shape)), x.dtype, x.device)
            arrangement = Arrangement(layout, room.shape, layout.axes_of(x))
            declared = arrangement.declare("state", x.dtype)
            declared.source = tensors.moved(arrangement.pack(put(room, window, given)))
            declared.values = channels(lowering, new, arrangement, starts)
            lowering.state[x] = arrangement, declared
            last.append(Node("input", arrangement.flat, x.dtype, tensors.device))
            results.append(view(arrangement.unpack(last[-1]), window))
        outputs = [Output(lowering, node) for node in graph.outputs]
        lowering.finish()
        written = [declared for _, declared in lowering.state.values()]
        self._marks_strays = bool(lowering.strays)
        written += [_stray_marks(lowering)] if lowering.strays else []
        written += [declared for output in outputs for declared in output.declared]
        stand_ins = _stand_ins(tensors, written)
        self._unused = sum(declared.role == "output" for declared in stand_ins)
        self.text, header = text.write(layout, [*written, *stand_ins], self._has_gradient)

        groups = [
            [tensor.source for tensor in header if tensor.role in roles and tensor.source]
            for roles in (["state"], ["points", "constant"], ["per_step"])
        ]
        self._ends = list(itertools.accumulate(map(len, groups)))
        others = [*graph.fixed, *graph.per_step]
        self._inputs, self._sources = [*first, *others], [x for group in groups for x in group]
        checks = [_beyond(*limit) for limit in lowering.limits]
        self._before = Recipe(self._inputs, [*self._sources, *checks])
        self._after = Recipe(last, results)
        self._outputs = [
            _Frames(node, len(each.frames), Recipe([*each.frames, *others], [node], each.instead))
            for each, node in zip(outputs, graph.outputs, strict=True)
        ]

    def run(
        self,
        state: Sequence[Tensor],
        fixed: Sequence[Tensor],
        per_step: Sequence[Tensor],
        steps: int,
        every: Sequence[int],
        operator: Callable[..., list[Tensor]],
    ) -> list[Tensor]:
        """`per_step` have just `steps` rows, and `every` has a number for each output."""
        given, (a, b, c) = self._before([*state, *fixed, *per_step]), self._ends
        outputs = list(zip(every, self._outputs, strict=True))
        periods = [n for n, output in outputs for _ in range(output.parts)]
        periods += [_NEVER] * self._unused
        found = operator(
            self._passed_text, given[:a], given[a:b], given[b:c], steps=steps, every=periods
        )
        for strays in given[c:] + found[len(state) :][: self._marks_strays]:
            torch._assert_async(whole(~strays.any()), "evolve: an index is out of range")
        results, rest = self._after(found[: len(state)]), iter(found[a:])
        for n, (node, parts, recipe) in outputs:
            rows = [p[n - 1 :: n] for p in per_step] if n > 1 else per_step
            (frames,) = recipe([*itertools.islice(rest, parts), *fixed, *rows])
            if node.varies < Varies.STEP:
                frames = frames.expand(steps // n, *frames.shape)
            results.append(frames if parts else frames.clone())
        pairs = zip(results, self._homes, strict=True)
        return [(x if x.device == home else x.to(home)).contiguous() for x, home in pairs]


def _beyond(index: Node, size: int) -> Node:
    def run(at: Tensor) -> Tensor:
        return (at < -size) | (at >= size)

    return Node("other", index.shape, torch.bool, index.device, (index,), run=run)


def _stray_marks(lowering: Lowering) -> Declared:
    """One more field of the state: where an index has been out of range."""
    axes = [*lowering.layout.batch, *lowering.layout.grid]
    arrangement = Arrangement(lowering.layout, [axis.size for axis in axes], axes)
    marks = arrangement.declare("state", torch.bool)
    marks.source = filled(0, arrangement.flat, torch.bool, lowering.tensors.device)
    marks.values = [reduce(or_, lowering.strays, marks.channel(0))]
    return marks


def _stand_ins(tensors: Tensors, written: Sequence[Declared]) -> list[Declared]:
    """Tensors that hold nothing, and only give the grid the size that the program needs."""
    stand_ins, lengths, nothing = [], tensors.longest, [number(False, torch.bool)]
    if not any(declared.lengths for declared in written if declared.role == "state"):
        # All of the state is in channels.
        zero = filled(0, (1,), torch.bool, tensors.device)
        stand_ins.append(
            Declared("state", torch.bool, lengths=lengths, source=zero, values=nothing)
        )
    if any(length > axis.size for axis, length in lengths.items()):
        stand_ins.append(Declared("output", torch.bool, lengths=lengths, values=nothing))
    return stand_ins
