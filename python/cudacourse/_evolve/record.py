"""Runs a step once on copies of its state, and notes what it does as a graph.

Real tensors give every shape, dtype and error as the loop would, and need none of torch's compiler,
whose import alone takes seconds. The run stops before anything that it could not take back, such as
drawing a random number or writing to one of the caller's tensors.
"""

import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._C import DispatchKey, _dispatch_has_kernel_for_dispatch_key
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from cudacourse._evolve import views
from cudacourse._evolve.graph import CHOSEN, Node, Origin, Unfusable, Varies, View, ancestors, parts
from cudacourse._evolve.operators import common_dtype, leaves, substitute, translate
from cudacourse._evolve.pointwise import FORMULAS

_LIBRARIES = (str(Path(torch.__file__).parent) + "/", str(Path(__file__).parents[1]) + "/")
# Torch would break these into operators that no longer show the grid.
_WHOLE = {"pad", "einsum", "tensordot", "matmul", "__matmul__", "linear"}
# These reach a tensor's elements with no operator.
_SHARING = {"numpy", "__array__", "__dlpack__", "data_ptr", "untyped_storage", "storage", "__set__"}
_SHARING |= {
    "__repr__",
    "__format__",
    "__reduce_ex__",
    "__deepcopy__",
    "apply_",
    "map_",
    "backward",
}
_BUILDING = {"tensor", "as_tensor", "asarray", "new_tensor", "new", "__getitem__", "__setitem__"}
_READING = {"tolist", "item", "__float__", "__int__", "__index__", "__bool__", "tensor_split"}
_MEASURING = {
    "shape",
    "size",
    "numel",
    "nelement",
    "__len__",
    "__iter__",
    "unbind",
    "split",
    "chunk",
}


class Stop(BaseException):
    """Ends the run with an `Unfusable`, past any ``except Exception`` of the step."""


@dataclass(eq=False)
class Memory:
    """What a tensor and its views hold at present."""

    node: Node
    borrowed: bool = False
    written: Origin | None = None


@dataclass
class Alias:
    memory: Memory
    lenses: tuple[views.Lens, ...] = ()
    origin: Origin | None = None

    def through(self, lens: views.Lens, origin: Origin) -> "Alias":
        last = self.lenses[-1] if self.lenses else None
        if isinstance(last, View) and isinstance(lens, View):
            return Alias(self.memory, (*self.lenses[:-1], last.then(lens)), origin)
        return Alias(self.memory, (*self.lenses, lens), origin)

    def path(self) -> list[Node]:
        nodes = [self.memory.node]
        for lens in self.lenses:
            nodes.append(views.look(nodes[-1], lens))
        return nodes

    def read(self) -> Node:
        return _stamped(self.path()[-1], self.origin)

    def write(self, new: Node, origin: Origin) -> None:
        for whole, lens in reversed(list(zip(self.path(), self.lenses, strict=False))):
            new = views.replace(whole, lens, new)
        self.memory.node, self.memory.written = _stamped(new, origin), origin


def _stamped(node: Node, origin: Origin | None) -> Node:
    for each in ancestors([node], lambda n: () if n.origin else (*parts(n), *n.operands)):
        each.origin = each.origin or origin
    return node


def _origin(operation: str) -> Origin:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno, operation)


def _stop(reason: str, operation: str) -> NoReturn:
    raise Stop(Unfusable(reason, _origin(operation)))


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Tensor)]


def _describe(kind: str, x: Tensor, **fields: Any) -> Node:
    return Node(kind, tuple(map(int, x.shape)), x.dtype, x.device, **fields)


def _is_short_list(x: Tensor) -> bool:
    return (
        type(x) is Tensor
        and x.dtype in (torch.int32, torch.int64)
        and x.dim() == 1
        and not x.is_meta
    )


class Recorder(TorchDispatchMode):
    def __init__(self, *, adopts: bool) -> None:
        """If it `adopts`, a tensor from an unknown place is taken for one that never changes."""
        super().__init__()
        self.adopts = adopts
        self.aliases: dict[int, tuple[weakref.ref[Tensor], Alias]] = {}
        # The tensors whose elements Python has seen.
        self.inspected: list[Node] = []
        self.paused = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import it.

    def add_input(self, x: Tensor, varies: Varies) -> Memory:
        memory = Memory(_describe("input", x, varies=varies), borrowed=varies != Varies.STATE)
        self._name(x, Alias(memory))
        return memory

    def run(self, step: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        with _Functions(self), self:
            return step(*arguments)

    def alias(self, x: Tensor, operation: str = "return") -> Alias:
        reference, alias = self.aliases.get(id(x), (None, None))
        if alias is not None and reference is not None and reference() is x:
            return alias
        if not self.adopts or x.requires_grad:
            _stop("takes a tensor from a place that cannot be watched for changes", operation)
        node = _describe("other", x, run=lambda: x, varies=Varies.CALL)
        return self._name(x, Alias(Memory(node, borrowed=True)))

    def inspect(self, tensors: Sequence[Tensor], operation: str) -> None:
        for x in tensors:
            node = self.alias(x, operation).read()
            if node.varies > Varies.CALL or node.ragged:
                _stop("hands Python a value that changes from step to step", operation)
            if node.varies == Varies.CALL:
                self.inspected.append(node)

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
            _stop("draws random numbers", name)
        if op.namespace not in ("aten", "cudacourse"):
            _stop("is not one of torch's operators", name)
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
        node = _describe("other", result, run=lambda: copy, detail="is too long to write out")
        if elements is not None:
            node = replace(node, kind="literal", detail=elements, signature=(copy.dtype, elements))
            node.known = elements if _is_short_list(copy) else None
        # What torch cannot resize belongs to NumPy.
        self._name(result, Alias(Memory(node, not given.untyped_storage().resizable())))
        return result

    def _view(self, name: str, op: Any, args: Any, kwargs: Any) -> Any:
        alias, old = self.alias(args[0], name), tuple(map(int, args[0].shape))
        if name.endswith("_") and alias.memory.borrowed and not alias.lenses:
            _stop("changes a tensor that is not part of the state", name)
        result = op(*args, **kwargs)
        outputs = _tensors(result)
        shapes = [tuple(map(int, x.shape)) for x in outputs]
        try:
            if outputs and outputs[0].dtype != args[0].dtype:
                raise Unfusable("reads the bits as another dtype")
            if name == "slice" and alias.memory.node.ragged and old[args[1]] == CHOSEN:
                if args[2] or args[3] < sys.maxsize:
                    raise Unfusable("slices what a mask chose")
            rest = substitute([*args[1:], *kwargs.values()], torch.SymInt, int)
            lenses = views.lenses(name.rstrip("_"), old, shapes, rest)
        except Unfusable as refusal:
            _stop(refusal.reason, name)
        for x, lens in zip(outputs, lenses, strict=True):
            self._name(x, alias.through(lens, _origin(name)))
        return result

    def _operator(self, name: str, op: Any, args: Any, kwargs: Any) -> Any:
        schema = op._schema.arguments
        given = {a.name: x for a, x in zip(schema, args, strict=False)} | kwargs
        written = [a.name for a in schema if a.alias_info and a.alias_info.is_write]
        target = given.get(written[0]) if written else None
        if written and (len(written) > 1 or not isinstance(target, Tensor)):
            _stop("writes to several tensors", name)
        if target is not None and self.alias(target, name).memory.borrowed:
            _stop("changes a tensor that is not part of the state", name)
        if not any("Tensor" in str(r.type) for r in op._schema.returns):
            self.inspect(_tensors(given), name)
            return op(*args, **kwargs)
        # Those left out come at their defaults, up to the last that is given.
        ordinary = [a for a in schema if not a.is_out]
        while ordinary and ordinary[-1].name not in given:
            ordinary.pop()
        arguments = {a.name: given.get(a.name, a.default_value) for a in ordinary}
        shape = None if target is None else target.shape
        masked = name.startswith(("index", "_index")) and _has_mask(given.get("indices"))
        if torch.Tag.dynamic_output_shape in op.tags and name != "index":
            _stop("gives a tensor whose size depends on the data", name)
        result = _with_mask(name, args) if masked else op(*args, **kwargs)
        if target is not None and target.shape != shape:
            _stop("resizes its output", name)
        plain = name if name.endswith("__") else name.removesuffix("_")
        function = op if target is None else _on_a_copy(op, written[0], target.dtype)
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
        signature = (name, repr(substitute(nodes, Node, lambda _: Node)))
        for k, x in enumerate(_tensors(result)):
            if x.layout != torch.strided:
                _stop("makes a sparse tensor", name)
            node = _describe("other", x, operands=operands, detail="has no fused form")
            node.run, node.signature = _replay(function, nodes, k), (*signature, k, x.dtype)
            node.ragged |= ragged
            if k == 0:
                in_place = target is not None
                common = common_dtype(name, arguments, x, in_place) if name in FORMULAS else x.dtype
                node = translate(name, nodes, node, common)
            if node.varies == Varies.NEVER and not node.ragged and _is_short_list(x):
                node.known = x.tolist()
            if target is None:
                self._name(x, Alias(Memory(_stamped(node, origin))))
                continue
            try:
                self.alias(target).write(node, origin)
            except Unfusable as refusal:
                _stop(refusal.reason, name)


def _has_mask(indices: Any) -> bool:
    return any(x.dtype in (torch.bool, torch.uint8) for x in _tensors(indices))


def _with_mask(name: str, args: Any) -> Any:
    """Stands in for indexing by a mask, so that what follows cannot depend on how many it chose."""
    x, indices = args[:2]
    *before, mask = indices
    if any(index is not None for index in before) or mask is None:
        _stop("indexes by a mask and something else at once", name)
    if name != "index":
        return x if name.endswith("_") else x.clone()
    return x.new_ones(*x.shape[: len(before)], CHOSEN, *x.shape[len(before) + mask.dim() :])


def _on_a_copy(op: Any, written: str, dtype: torch.dtype) -> Callable[..., Any]:
    def run(**arguments: Any) -> Any:
        if written not in arguments:
            return op(**arguments, **{written: _tensors(arguments)[0].new_empty(0, dtype=dtype)})
        return op(**arguments | {written: arguments[written].clone()})

    return run


def _replay(
    function: Callable[..., Any], arguments: dict[str, Any], k: int
) -> Callable[..., Tensor]:
    def run(*tensors: Tensor) -> Tensor:
        operands = iter(tensors)
        return _tensors(function(**substitute(arguments, Node, lambda _: next(operands))))[k]

    return run


class _Functions(TorchFunctionMode):
    """Sees what never becomes an operator, and what should stay in one piece."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, recorder = kwargs or {}, self.recorder
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        if name in _SHARING:
            _stop("uses a tensor outside torch's operators", name)
        if name in _MEASURING and recorder.alias(args[0], name).memory.node.ragged:
            _stop("reads a size that depends on the data", name)
        if name in _READING:
            recorder.inspect(_tensors(args[name == "tensor_split" :]), name)
        if name in _BUILDING:
            recorder.inspect(_listed(name, [*args, *kwargs.values()]), name)
        if name not in _WHOLE or kwargs.get("out") is not None:
            return function(*args, **kwargs)
        recorder.paused = True
        try:
            result = function(*args, **kwargs)
            arguments = _by_position(name, args, kwargs)
            recorder.note(name, arguments, result, lambda **given: function(*given.values()))
        finally:
            recorder.paused = False
        return result


_PARAMETERS = {
    "pad": {"input": None, "pad": None, "mode": "constant", "value": None},
    "linear": {"input": None, "weight": None, "bias": None},
    "tensordot": {"a": None, "b": None, "dims": 2},
    "matmul": {"input": None, "other": None},
}


def _by_position(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    rest = list(_PARAMETERS.get(name, {}).items())[len(args) :]
    return {f"_{k}": x for k, x in enumerate([*args, *(kwargs.get(*item) for item in rest)])}


def _listed(name: str, arguments: Sequence[Any]) -> list[Tensor]:
    """The tensors that torch reads as numbers, when it builds a tensor or an index from lists."""
    if not name.endswith("item__"):
        return _tensors([x for x in arguments if not isinstance(x, Tensor)])
    key = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
    return _tensors([x for x in key if not (isinstance(x, Tensor) and x.dim())])
