"""`evolve` inside torch.compile.

Dynamo traces one step into a graph of its own, between `_begin` and `_end`. So it guards what the
step reads, passes in the tensors that it closes over, and breaks the graph if it has side effects.
When that graph runs, the nodes between the two become the step of an ordinary call.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, fx

from cudacourse._evolve import run
from cudacourse._evolve.call import Call
from cudacourse._evolve.surroundings import Sealed

try:
    from torch._dynamo.comptime import ComptimeContext, comptime
    from torch._guards import detect_fake_mode
    from torch._higher_order_ops.wrap import dynamo_bypassing_wrapper

    _TRACES = True
except ImportError:  # With other private names, every call breaks the graph.
    _TRACES = False

_outside_the_graph = torch.compiler.disable(run.evolve)


def evolve(call: Call, progress: bool) -> Any:
    def body() -> Any:
        state, rows = _begin(call.state, call.per_step)
        new, outputs = call.split(call.step(*state, *call.constants, *rows))
        every = call.periods(len(outputs))
        results = _end(tuple(new), tuple(outputs), call.steps, every, call.memory)
        comptime(_leave_unless_fused)
        return results

    results = dynamo_bypassing_wrapper(_all_steps, body) if _TRACES and not progress else None
    return _outside_the_graph(call, progress) if results is None else results


def _begin(state: Sequence[Tensor], per_step: Sequence[Tensor]) -> Any:
    return [x.clone() for x in state], [p.new_empty(p.shape[1:]) for p in per_step]


def _end(
    new: Sequence[Tensor],
    outputs: Sequence[Tensor],
    steps: int,
    every: Sequence[int],
    _memory: int | None,
) -> Any:
    frames = [x.expand(steps // n, *x.shape) for x, n in zip(outputs, every, strict=True)]
    return [x.clone(memory_format=torch.contiguous_format) for x in (*new, *frames)]


torch.compiler.allow_in_graph([_begin, _end])


def _call(graph: fx.Graph, module: torch.nn.Module, known: Callable[[fx.Node], Any]) -> Call:
    """The call that a traced body stands for, given the values from before it."""
    nodes = list(graph.nodes)
    begin, end = (next(n for n in reversed(nodes) if n.target is f) for f in (_begin, _end))
    inside = nodes[nodes.index(begin) + 1 : nodes.index(end)]
    inside = [node for node in inside if node.op not in ("placeholder", "get_attr")]
    read = {x: None for node in (*inside, end) for x in node.all_input_nodes}
    outside = {x: known(x) for x in read if x is not begin and x not in inside}
    tensors = [x for x, value in outside.items() if isinstance(value, Tensor)]
    state, per_step = fx.map_arg(begin.args, known)
    steps, every, memory = fx.map_arg(end.args[2:], known)

    def step(*arguments: Tensor) -> Any:
        rows = len(state) + len(tensors)
        interpreter = fx.Interpreter(module, garbage_collect_values=False, graph=graph)
        interpreter.env = outside | dict(zip(tensors, arguments[len(state) : rows], strict=True))
        interpreter.env[begin] = arguments[: len(state)], arguments[rows:]
        for node in inside:
            interpreter.env[node] = interpreter.run_node(node)
        new, outputs = fx.map_arg(end.args[:2], interpreter.env.__getitem__)
        return *new, *outputs

    numbers = [repr(value) for x, value in outside.items() if x not in tensors]
    constants = tuple(outside[x] for x in tensors)
    sealed = Sealed(step, (graph, *numbers))
    every, memory = tuple(map(int, every)), memory and int(memory)
    return Call(sealed, tuple(state), constants, tuple(per_step), steps, every, memory)


def _leave_unless_fused(context: "ComptimeContext") -> None:
    """Breaks the graph, in preference to unrolling the loop into it."""
    translator = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
    # Dynamo would draw one of Python's random numbers for all the steps.
    if translator.output.random_calls:
        context.graph_break("evolve: the step may draw one of Python's random numbers")
    if not (translator.output.root_tx.one_graph or translator.output.export):
        call = _call(context.graph(), torch.nn.Module(), lambda node: node.meta["example_value"])
        with detect_fake_mode(call.state) or nullcontext():
            trace, _ = run.find(call)
        if trace.program is None:
            context.graph_break(f"evolve: {trace.refusal}")


class _AllSteps(fx.Interpreter):
    """Runs a traced body, with a whole call in place of its one step."""

    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module, garbage_collect_values=False)
        self.skips = False

    def run_node(self, node: fx.Node) -> Any:
        self.skips = node.target is _begin or (self.skips and node.target is not _end)
        if node.target is _end:
            return run.evolve(_call(self.graph, self.module, self.env.__getitem__))
        return None if self.skips and node.op != "get_attr" else super().run_node(node)


def _all_steps(body: Any) -> Callable[..., Any]:
    """After a graph break the body has not been traced, and gives None."""
    return _AllSteps(body).run if isinstance(body, fx.GraphModule) else lambda: None
