"""A step as a program, with the torch operations that come before and after its run."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cudacourse._evolve import text
from cudacourse._evolve.graph import Node, Unfusable, Varies
from cudacourse._evolve.layout import Layout, Revised
from cudacourse._evolve.lower import Lowering
from cudacourse._evolve.recipe import Recipe
from cudacourse._evolve.results import Output, channels
from cudacourse._evolve.tensors import Arrangement, Declared
from cudacourse._evolve.values import number
from cudacourse._library import ops


class Graph(NamedTuple):
    """A recorded step. `fixed` are the tensors that it can reach, its constants among them."""

    state: list[Node]
    fixed: list[Node]
    per_step: list[Node]
    new: list[Node]
    outputs: list[Node]


class Program:
    def __init__(self, graph: Graph) -> None:
        if any(0 in x.shape for x in graph.state):
            raise Unfusable("the state is empty")
        devices = [x.device for x in graph.state]
        device = next((d for d in devices if d.type != "cpu"), devices[0])
        if device.type not in ("cpu", "cuda", "meta"):
            raise Unfusable(f"the state is on {device}")
        layout = Layout(graph.state, graph.new, graph.outputs)
        while True:
            try:
                self._write(graph, layout, Lowering(layout, device, [*graph.new, *graph.outputs]))
                break
            except Revised:
                continue
        batch = math.prod(axis.size for axis in layout.batch)
        try:
            self.plan: str = ops._evolve_plan(
                self.text, device, [a.size for a in layout.grid], batch
            )
        except NotImplementedError as limit:
            raise Unfusable(str(limit).splitlines()[0]) from None

    def _write(self, graph: Graph, layout: Layout, lowering: Lowering) -> None:
        tensors, state, last, results = lowering.tensors, [], [], []
        for x in graph.state:
            arrangement = Arrangement(layout, x.shape, layout.axes_of(x))
            state.append(arrangement.declare("state", x.dtype))
            state[-1].source = tensors.moved(arrangement.pack(x))
            lowering.state[x] = arrangement, state[-1]
            last.append(Node("input", arrangement.flat, x.dtype, tensors.device))
            results.append(arrangement.unpack(last[-1]))
        for x, new, declared in zip(graph.state, graph.new, state, strict=True):
            declared.values = channels(lowering, new, lowering.state[x][0])
        if not any(declared.lengths for declared in state):
            state.append(_stand_in(layout, tensors.device))
        outputs = [Output(lowering, node) for node in graph.outputs]
        lowering.finish()
        kept = [declared for output in outputs for declared in output.declared]
        self.text, declared_tensors = text.write(layout, [*state, *kept])

        groups = [
            [tensor.source for tensor in declared_tensors if tensor.role in roles and tensor.source]
            for roles in (["state"], ["points", "constant"], ["per_step"])
        ]
        self._ends = list(itertools.accumulate(map(len, groups)))
        inputs = [*graph.state, *graph.fixed, *graph.per_step]
        self._before = Recipe(inputs, [node for group in groups for node in group])
        self._after = Recipe(last, results)
        self._homes = [x.device for x in (*graph.state, *graph.outputs)]
        self._outputs = [
            (
                Recipe([*o.frames, *graph.fixed, *graph.per_step], [node], o.instead),
                len(o.frames),
                node,
            )
            for o, node in zip(outputs, graph.outputs, strict=True)
        ]

    def run(
        self,
        state: Sequence[Tensor],
        fixed: Sequence[Tensor],
        per_step: Sequence[Tensor],
        steps: int,
        every: Sequence[int],
    ) -> list[Tensor]:
        """`per_step` have just `steps` rows, and `every` has a number for each output."""
        given, (a, b, _) = self._before([*state, *fixed, *per_step]), self._ends
        periods = [
            n for n, (_, count, _) in zip(every, self._outputs, strict=True) for _ in range(count)
        ]
        found = _evolve(self.text, given[:a], given[a:b], given[b:], steps=steps, every=periods)
        results = self._after(found[: len(state)])
        for n, (recipe, count, node) in zip(every, self._outputs, strict=True):
            rows = [p[n - 1 :: n] for p in per_step] if n > 1 else per_step
            (frames,) = recipe([*found[a : a + count], *fixed, *rows])
            if node.varies < Varies.STEP:
                frames = frames.expand(steps // n, *frames.shape)
            results.append(frames if count else frames.clone())
            a += count
        return [
            (x if x.device == home else x.to(home)).contiguous()
            for x, home in zip(results, self._homes, strict=True)
        ]


_evolve = ops.evolve.default


def _stand_in(layout: Layout, device: torch.device) -> Declared:
    """A state for a grid of one position, when all of the step's is in channels."""
    source = Node(
        "other",
        (1,),
        torch.bool,
        device,
        run=lambda: torch.zeros(1, dtype=torch.bool, device=device),
    )
    values = [number(False, torch.bool)]
    return Declared("state", torch.bool, lengths={layout.grid[0]: 1}, source=source, values=values)
