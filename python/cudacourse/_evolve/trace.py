"""Finds out once whether a step can be fused, and remembers it until something changes."""

import threading
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import peek_interpreter_stack
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad

from cudacourse._evolve.aliases import Memory
from cudacourse._evolve.call import Call, Trace
from cudacourse._evolve.functions import FunctionWatch
from cudacourse._evolve.graph import Node, Unfusable, Varies, ancestors
from cudacourse._evolve.program import Graph, Program
from cudacourse._evolve.recipe import Recipe
from cudacourse._evolve.record import Recorder, Stop
from cudacourse._evolve.snapshot import Snapshot
from cudacourse._evolve.surroundings import Surroundings, describe

_REAL = (Tensor, torch.nn.Parameter)
_TRACED = (FakeTensor, FunctionalTensor)
_REMEMBERED = 256
_traces: dict[Hashable, Trace] = {}
_lock = threading.Lock()


def find(call: Call, is_compiling: bool = True) -> tuple[Trace, Surroundings | None]:
    """A trace on fake tensors is remembered only if they are not a compiler's."""
    if (step := _uncompiled(call.step)) is not call.step:
        call = call._replace(step=step)
    try:
        around = Surroundings(call.step, *call.constants)
        tensors = [*call.state, *around.tensors, *call.per_step]
        real = _check_tensors(tensors)
    except Unfusable as refusal:
        return Trace(refusal=str(refusal)), None
    except Exception as error:
        return Trace(refusal=f"what the step can reach cannot be watched: {error!r}"), None
    wanted = tuple([k for k, x in enumerate(tensors) if x.requires_grad])
    wanted = wanted if torch.is_grad_enabled() else ()
    if not real and is_compiling:
        from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing  # slow to import

        with disable_proxy_modes_tracing():
            return _trace(call, around, real, wanted), around
    key = (
        *around.marks,
        tuple([describe(x) for x in call.state]),
        tuple([(x.dtype, x.device, x.shape[1:]) for x in call.per_step]),
        (len(call.constants), wanted, torch.is_grad_enabled(), torch.get_default_dtype()),
        around.has_backward_hooks,
    )
    trace = _traces.get(key)
    if trace is None or (trace.values and _inspect(trace, around.tensors) != trace.values):
        trace = _trace(call, around, real, wanted)
        with _lock:
            if trace.lasting:
                _traces[key] = trace
            if len(_traces) > _REMEMBERED:
                del _traces[next(iter(_traces))]
    return trace, around


def _uncompiled(step: Any) -> Any:
    """The step that torch.compile was given, if this is what it returned."""
    if type(step).__name__ == "OptimizedModule":
        return step._orig_mod
    if getattr(step, "__globals__", {}).get("__name__") == "torch._dynamo.eval_frame":
        return step.__wrapped__
    return step


def _check_tensors(tensors: Sequence[Any]) -> bool:
    """Whether they are real, and not the stand-ins of torch.compile or torch.export."""
    kinds = {type(x) for x in tensors}
    if odd := [kind for kind in kinds if kind not in _REAL and kind not in _TRACED]:
        raise Unfusable(f"the step is given a {odd[0].__name__} where it could have a plain tensor")
    if peek_interpreter_stack() is not None or forward_ad._current_level >= 0:
        raise Unfusable("the call is under vmap, a torch.func transform or forward-mode autograd")
    if torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu"):
        raise Unfusable("the call is under autocast")
    if any(x.layout != torch.strided or x.is_nested for x in tensors):
        raise Unfusable("the step is given a sparse or nested tensor")
    return kinds.isdisjoint(_TRACED)


def _inspect(trace: Trace, fixed: Sequence[Tensor]) -> list[Any]:
    return [repr(x.tolist()) for x in trace.inspect(fixed)]


def _trace(call: Call, around: Surroundings, real: bool, wanted: Sequence[int]) -> Trace:
    """`wanted` are the places of the inputs that need a gradient, in the order of a Graph."""
    learns = bool(wanted)
    trace, recorder = Trace(needs_gradient=learns), Recorder(real=real, adopts=around.has_cache)
    snapshot = Snapshot(around.watched)
    try:
        try:
            with torch.set_grad_enabled(torch.is_grad_enabled() and not learns):
                graph, hazard = _record(call, recorder, around.tensors)
            if change := Surroundings(call.step, *call.constants).change_from(around):
                raise change
        finally:
            snapshot.restore()
        trace.repeatable, trace.lasting, trace.outputs = True, True, graph.outputs
        _watch(trace, graph, recorder.inspected, around.tensors)
        steering = recorder.steering
        if around.has_backward_hooks:
            steering = Unfusable("a module of the step has a backward hook")
        if learns and steering:
            raise steering
        if hazard:
            raise hazard
        try:
            trace.program = Program(graph, wanted, not steering)
        except Unfusable:
            if not (lists := _read_index_lists(graph, around.tensors)):
                raise
            _watch(trace, graph, [*recorder.inspected, *lists], around.tensors)
            trace.program = Program(graph, wanted, not steering)
    except Stop as stop:
        trace.refusal, trace.lasting = str(stop.args[0]), not recorder.inspected
    except Unfusable as refusal:
        trace.refusal = str(refusal)
    except Exception as error:
        # If it is the step's own, the loop will raise it again.
        trace.refusal = f"tracing the step raised {error!r}"
    return trace


def _watch(trace: Trace, graph: Graph, nodes: Sequence[Node], fixed: Sequence[Tensor]) -> None:
    """Makes the trace depend on the elements of those nodes. A small table is read as a whole."""
    tables = (
        x.operands[0] if x.kind == "view" and x.operands[0].numel <= 256 else x for x in nodes
    )
    trace.inspect = Recipe(graph.fixed, list(dict.fromkeys(tables)))
    trace.values = _inspect(trace, fixed)


def _read_index_lists(graph: Graph, fixed: Sequence[Tensor]) -> list[Node]:
    """Only its elements can tell that ``u[east]`` is a shift. Returns the lists that it read."""
    gathers = [x for x in ancestors(graph.new) if x.kind == "index" and len(x.operands) == 2]
    lists = [x.operands[1] for x in gathers if x.varies == Varies.STATE and not x.detail.masked]
    lists = [x for x in lists if x.varies == Varies.CALL and x.rank == 1]
    if not graph.real:
        return []
    for node, x in zip(lists, Recipe(graph.fixed, lists)(fixed), strict=True):
        node.known = x.tolist()
    return lists


def _record(
    call: Call, recorder: Recorder, fixed: Sequence[Tensor]
) -> tuple[Graph, Unfusable | None]:
    state = [x.detach().clone(memory_format=torch.contiguous_format) for x in call.state]
    rows = [p[0] if p.shape[0] else p.new_zeros(p.shape[1:]) for p in call.per_step]
    memories = [recorder.add_input(x, Varies.STATE) for x in state]
    inputs = (
        [memory.node for memory in memories],
        [recorder.add_input(x, Varies.CALL).node for x in fixed],
        [recorder.add_input(x, Varies.STEP).node for x in rows],
    )
    with FunctionWatch(recorder), recorder:
        returned = call.step(*state, *call.constants, *rows)
    new, outputs = call.split(returned)
    if not all(isinstance(x, Tensor) for x in outputs):
        raise Unfusable("an output of the step is not a tensor")
    if any(x.requires_grad for x in (*new, *outputs) if torch.is_grad_enabled()):
        raise Unfusable("the step's results need a gradient")
    after, kept = ([recorder.alias(x).read() for x in group] for group in (new, outputs))
    if any(node.ragged for node in (*after, *kept)):
        raise Unfusable("the step returns what a mask chose")
    return Graph(*inputs, after, kept, recorder.real), _hazard(
        memories, [recorder.alias(x).memory for x in new]
    )


def _hazard(before: Sequence[Memory], after: Sequence[Memory]) -> Unfusable | None:
    """A program's fields never share memory. The loop's may, and then a write reaches both."""
    shared = {k for k, memory in enumerate(after) if memory.borrowed or after.count(memory) > 1}
    for _ in before:
        shared |= {k for k, memory in enumerate(after) if memory in [before[j] for j in shared]}
    for k in shared:
        if origin := before[k].written:
            return Unfusable("writes to a field that shares its memory with another tensor", origin)
    return None
