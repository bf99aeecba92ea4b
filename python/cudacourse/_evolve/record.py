"""Runs a step once on copies of its state, and notes what it does as a graph.

Real tensors give every shape, dtype and error as the loop would, and need none of torch's compiler,
whose import alone takes seconds. The run stops before anything that it could not take back, such as
drawing a random number or writing to one of the caller's tensors.
"""

import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._C import DispatchKey, _dispatch_has_kernel_for_dispatch_key
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from cudacourse._evolve import views
from cudacourse._evolve.aliases import Alias, Memory, stamped
from cudacourse._evolve.graph import CHOSEN, Applied, Node, Origin, Unfusable, Varies
from cudacourse._evolve.operators import common_dtype, leaves, substitute, translate
from cudacourse._evolve.pointwise import FORMULAS

_LIBRARIES = (str(Path(torch.__file__).parent) + "/", str(Path(__file__).parents[1]) + "/")
_MAX_LIST = 2**16


class Stop(BaseException):
    """Ends the run with an `Unfusable`, past any ``except Exception`` of the step."""


def _origin(operation: str) -> Origin:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno, operation)


def stop(reason: str, operation: str) -> NoReturn:
    raise Stop(Unfusable(reason, _origin(operation)))


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Tensor)]


def _describe(kind: str, x: Tensor, **fields: Any) -> Node:
    return Node(kind, tuple(map(int, x.shape)), x.dtype, x.device, **fields)


def _is_short_list(x: Tensor) -> bool:
    return (
        type(x) is Tensor
        and x.dtype in (torch.int32, torch.int64)
        and x.dim() == 1
        and x.numel() <= _MAX_LIST
        and not x.is_meta
    )


class Recorder(TorchDispatchMode):
    def __init__(self, *, real: bool, adopts: bool) -> None:
        """If it `adopts`, a tensor from an unknown place is taken for one that never changes."""
        super().__init__()  # type: ignore[no-untyped-call]
        self.real, self.adopts = real, adopts
        self.aliases: dict[int, tuple[weakref.ref[Tensor], Alias]] = {}
        # The tensors whose elements Python has seen.
        self.inspected: list[Node] = []
        self.paused = False
        # The first thing that the step does to autograd. A program cannot say such things.
        self.steering: Unfusable | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import it.

    def add_input(self, x: Tensor, varies: Varies) -> Memory:
        memory = Memory(_describe("input", x, varies=varies), borrowed=varies != Varies.STATE)
        self._name(x, Alias(memory))
        return memory

    def alias(self, x: Tensor, operation: str = "return") -> Alias:
        reference, alias = self.aliases.get(id(x), (None, None))
        if alias is not None and reference is not None and reference() is x:
            return alias
        if not self.adopts or x.requires_grad:
            stop("takes a tensor from a place that cannot be watched for changes", operation)
        node = _describe("other", x, run=lambda: x, varies=Varies.CALL)
        return self._name(x, Alias(Memory(node, borrowed=True)))

    def is_ragged(self, x: Tensor) -> bool:
        return self.alias(x).memory.node.ragged

    def inspect(self, tensors: Sequence[Tensor], operation: str) -> None:
        for x in tensors:
            node = self.alias(x, operation).read()
            if node.varies > Varies.CALL or node.ragged:
                stop("hands Python a value that changes from step to step", operation)
            if node.varies == Varies.CALL:
                self.inspected.append(node)

    def steer(self, operation: str) -> None:
        reason = "changes how the gradient flows"
        self.steering = self.steering or Unfusable(reason, _origin(operation))

    def _name(self, x: Tensor, alias: Alias) -> Alias:
        self.aliases[id(x)] = (weakref.ref(x), alias)
        return alias

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.paused or op.namespace in ("profiler", "prim"):
            return op(*args, **kwargs)
        if _dispatch_has_kernel_for_dispatch_key(op.name(), "CompositeImplicitAutograd"):
            with self:  # Autograd would have done so, but for inference mode.
                return op._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        name = op.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in op.tags:
            stop("draws random numbers", name)
        if op.namespace not in ("aten", "cudacourse"):
            stop("is not one of torch's operators", name)
        if name == "lift_fresh":
            return self._literal(args[0], op(*args))
        if op.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in op.tags:
            return self._view(name, op, args, kwargs)
        return self._operator(name, op, args, kwargs)

    def _literal(self, given: Tensor, result: Tensor) -> Tensor:
        with _disable_current_modes():
            copy = given.clone()
            readable = type(copy) is Tensor and not copy.is_meta and copy.numel() <= 1024
            elements = copy.tolist() if readable else None
        # A compiler has to be told of the constant.
        run = (lambda: copy) if self.real else partial(torch.ops.aten.lift_fresh_copy.default, copy)
        node = _describe("other", result, run=run, detail="is too long to write out")
        if elements is not None:
            node = replace(node, kind="literal", detail=elements, signature=(copy.dtype, elements))
            node.known = elements if _is_short_list(copy) else None
        # What torch cannot resize belongs to NumPy.
        self._name(result, Alias(Memory(node, not given.untyped_storage().resizable())))
        return result

    def _view(self, name: str, op: Any, args: Any, kwargs: Any) -> Any:
        alias, old = self.alias(args[0], name), tuple(map(int, args[0].shape))
        if name.endswith("_") and alias.memory.borrowed and not alias.lenses:
            stop("changes a tensor that is not part of the state", name)
        result = op(*args, **kwargs)
        outputs = tensors_in(result)
        shapes = [tuple(map(int, x.shape)) for x in outputs]
        try:
            if outputs and outputs[0].dtype != args[0].dtype:
                raise Unfusable("reads the bits as another dtype")
            chosen = name == "slice" and alias.memory.node.ragged and old[args[1]] == CHOSEN
            if chosen and (args[2] or args[3] < sys.maxsize):
                raise Unfusable("slices what a mask chose")
            rest = substitute([*args[1:], *kwargs.values()], torch.SymInt, int)
            lenses = views.lenses(name.rstrip("_"), old, shapes, rest)
        except Unfusable as refusal:
            stop(refusal.reason, name)
        for x, lens in zip(outputs, lenses, strict=True):
            self._name(x, alias.through(lens, _origin(name)))
        return result

    def _operator(self, name: str, op: Any, args: Any, kwargs: Any) -> Any:
        schema = op._schema.arguments
        given = {a.name: x for a, x in zip(schema, args, strict=False)} | kwargs
        written = [a.name for a in schema if a.alias_info and a.alias_info.is_write]
        target = given.get(written[0]) if written else None
        if written and (len(written) > 1 or not isinstance(target, Tensor)):
            stop("writes to several tensors", name)
        if target is not None and self.alias(target, name).memory.borrowed:
            stop("changes a tensor that is not part of the state", name)
        if not any("Tensor" in str(r.type) for r in op._schema.returns):
            self.inspect(tensors_in(given), name)
            return op(*args, **kwargs)
        # Those left out come at their defaults, up to the last that is given.
        ordinary = [a for a in schema if not a.is_out]
        while ordinary and ordinary[-1].name not in given:
            ordinary.pop()
        arguments = {a.name: given.get(a.name, a.default_value) for a in ordinary}
        shape = None if target is None else target.shape
        masked = name.startswith(("index", "_index")) and _has_mask(given.get("indices"))
        if torch.Tag.dynamic_output_shape in op.tags and name != "index":
            stop("gives a tensor whose size depends on the data", name)
        chosen = masked and (name == "index" or any(map(self.is_ragged, tensors_in(given))))
        result = _with_mask(name, args) if chosen else op(*args, **kwargs)
        if target is not None and target.shape != shape:
            stop("resizes its output", name)
        plain = name if name.endswith("__") else name.removesuffix("_")
        function = op if target is None else _out_of_place(op, plain, target.dtype)
        self.note(plain, arguments, result, function, target, masked and name == "index")
        return result

    def note(
        self,
        name: str,
        arguments: dict[str, Any],
        result: Any,
        function: Callable[..., Any],
        target: Tensor | None = None,
        ragged: bool = False,
    ) -> None:
        """Adds a call to the graph. `function` repeats it, given its arguments by name."""
        origin = _origin(name)
        nodes = substitute(arguments, Tensor, lambda x: self.alias(x, name).read())
        nodes = substitute(substitute(nodes, torch.SymInt, int), torch.SymFloat, float)
        operands = tuple(leaf for leaf in leaves(nodes) if isinstance(leaf, Node))
        if "index" in name:
            for x, node in zip(tensors_in(arguments), operands, strict=True):
                if node.varies == Varies.NEVER and not node.ragged and _is_short_list(x):
                    node.known = x.tolist()
        settings = repr(substitute(nodes, Node, lambda _: Node))
        for k, x in enumerate(tensors_in(result)):
            if x.layout != torch.strided:
                stop("makes a sparse tensor", name)
            node = _describe("other", x, operands=operands, detail="has no fused form")
            node.run = _replay(function, nodes, k)
            node.signature = Applied(name, settings, k, x.dtype)
            node.ragged |= ragged
            if k == 0:
                in_place = target is not None
                common = common_dtype(name, arguments, x, in_place) if name in FORMULAS else x.dtype
                node = translate(name, nodes, node, common)
            if target is None:
                self._name(x, Alias(Memory(stamped(node, origin))))
                continue
            try:
                self.alias(target).write(node, origin)
            except Unfusable as refusal:
                stop(refusal.reason, name)


def _has_mask(indices: Any) -> bool:
    return any(x.dtype in (torch.bool, torch.uint8) for x in tensors_in(indices))


def _with_mask(name: str, args: Any) -> Any:
    """Stands in for indexing by a mask, so that what follows cannot depend on how many it chose."""
    x, indices = args[:2]
    *before, mask = indices
    if any(index is not None for index in before) or mask is None:
        stop("indexes by a mask and something else at once", name)
    if name != "index":
        return x if name.endswith("_") else x.clone()
    return x.new_ones(*x.shape[: len(before)], CHOSEN, *x.shape[len(before) + mask.dim() :])


def _out_of_place(op: Any, name: str, dtype: torch.dtype) -> Callable[..., Any]:
    if name.endswith("__") or not hasattr(torch.ops.aten, name):
        return lambda **arguments: op(**arguments | {"self": arguments["self"].clone()})
    return lambda **arguments: getattr(torch.ops.aten, name)(**arguments).to(dtype)


def _replay(
    function: Callable[..., Any], arguments: dict[str, Any], k: int
) -> Callable[..., Tensor]:
    def run(*tensors: Tensor) -> Tensor:
        operands = iter(tensors)
        return tensors_in(function(**substitute(arguments, Node, lambda _: next(operands))))[k]

    return run
