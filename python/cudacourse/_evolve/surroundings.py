"""Everything in Python that a step can read: its closure, globals, attributes and arguments.

They are walked at each call. Equal fingerprints mean that the step would do the same again, and one
that a run of the step leaves unchanged means that it keeps no memory. Only attributes and globals
that the reachable code names are followed, so a step may live in a large object or a notebook.
"""

import dis
import enum
import functools
import hashlib
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cudacourse._evolve.graph import Origin, Unfusable

# The libraries whose code depends only on its arguments, but for the names below.
_PURE = set(
    "torch numpy scipy einops cudacourse builtins math cmath operator _operator functools "
    "_functools itertools collections _collections typing dataclasses enum abc _abc types copy "
    "contextlib numbers fractions argparse".split()
)
_IMPURE = set(
    "print input open eval exec globals breakpoint __import__ random seed manual_seed "
    "set_rng_state set_default_dtype load save savez loadtxt savetxt fromfile".split()
)
# Code that uses one of these may read any attribute.
_ANY_ATTRIBUTE = {"getattr", "hasattr", "setattr", "vars", "__dict__", "attrgetter", "methodcaller"}
_ANY_ATTRIBUTE |= {"asdict", "astuple", "replace", "deepcopy"}
_OF_MODULES = ("forward", "training", "_parameters", "_buffers", "_modules")
_OF_MODULES += ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")
_UNUSED = {"__repr__", "__str__", "__del__", "__init_subclass__", "__annotate_func__"}
_ATOMS = {int, bool, str, bytes, range, type(None), type(...), torch.dtype, torch.device}
_ATOMS |= {torch.layout, torch.memory_format, object}
_CONTAINERS = (tuple, list, dict, set, frozenset, deque)
_ABSENT = object()
_CACHED = type(functools.cache(len))


@dataclass
class Sealed:
    """A step that depends on nothing but its arguments and `key`."""

    step: Callable[..., Any]
    key: Hashable

    def __call__(self, *arguments: Any) -> Any:
        return self.step(*arguments)


class _Names(NamedTuple):
    """What a function's code names, with the first line of each."""

    globals: dict[str, Origin]
    attributes: dict[str, Origin]
    imports: dict[str, Origin]
    cells: dict[str, Origin]


@functools.lru_cache(4096)
def _names(code: CodeType, file: str) -> _Names:
    names, line = _Names({}, {}, {}, {}), code.co_firstlineno
    lines = dict(dis.findlinestarts(code))
    kinds = {"GLOBAL": 0, "ATTR": 1, "METHOD": 1, "FROM": 1, "NAME": 2, "DEREF": 3}
    for instruction in dis.get_instructions(code):
        line = lines.get(instruction.offset) or line
        if (kind := kinds.get(instruction.opname.rpartition("_")[2])) is not None:
            kind = 0 if kind == 2 and instruction.opname != "IMPORT_NAME" else kind
            names[kind].setdefault(instruction.argval, Origin(file, line, instruction.argval))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            for own, more in zip(names, _names(inner, file), strict=True):
                own.update(more | own)
    return names


@functools.lru_cache(4096)
def _owner(module: str | None) -> str:
    """Whose module it is: "pure" for a library above, "impure" for Python's others, or "user"."""
    root, *inner = (module or "builtins").split(".")
    file = getattr(sys.modules.get(root), "__file__", None)
    standard = root in sys.stdlib_module_names and (
        file is None or file.startswith(sysconfig.get_path("stdlib"))
    )
    if root in _PURE and (standard or root not in sys.stdlib_module_names):
        return "impure" if "random" in inner or "_dynamo" in inner or "jit" in inner else "pure"
    return "impure" if standard else "user"


class Surroundings:
    def __init__(self, *roots: object) -> None:
        """Raises `Unfusable` if they hold something whose changes cannot be seen."""
        self.marks: list[Hashable] = []
        self.tensors: list[Tensor] = []
        self.has_cache = False
        self._origins: list[tuple[int, Origin | None]] = []
        self._seen: dict[int, tuple[int, object]] = {}
        self._attributes: dict[str, Origin] = {}
        self._spaces: list[tuple[Mapping[str, Any], set[str], bool]] = []
        self._mutable: list[tuple[Any, Any]] = []
        self._origin: Origin | None = None
        self._any_attribute = False
        for root in roots:
            self._walk(root)
        # More code may name more attributes, which may lead to more code.
        done = -1
        while done < len(self.marks):
            done = len(self.marks)
            for space, visited, library in self._spaces:
                wanted = space if self._any_attribute and not library else self._attributes
                for name in [n for n in wanted if n in space and n not in visited]:
                    visited.add(name)
                    self._enter(name, self._attributes.get(name))
                    self._of_library(name, space[name]) if library else self._walk(space[name])

    def change_from(self, before: "Surroundings") -> Unfusable | None:
        """What a step that has run since then has done to them."""
        rebound = [a is not b for a, b in zip(self.tensors, before.tensors, strict=False)]
        if self.marks == before.marks and not any(rebound):
            return None
        pairs = enumerate(zip(self.marks, before.marks, strict=False))
        at = next((k for k, (a, b) in pairs if a != b), len(self.marks))
        if any(rebound):
            at = min(at, self._seen[id(self.tensors[rebound.index(True)])][0])
        origin = next((origin for k, origin in reversed(self._origins) if k <= at and origin), None)
        return Unfusable(
            "changes from step to step, in Python"
            if origin
            else "the step keeps a memory in Python",
            origin,
        )

    def saved(self) -> Callable[[], None]:
        """A function that puts them back as they are now."""
        undos = [_saved(*item) for item in self._mutable]

        def restore() -> None:
            for undo in undos:
                undo()

        return restore

    def frozen(self, copied: Sequence[object]) -> Callable[[], "_Rewound"]:
        """Makes contexts within which they are as they are now. The `copied` tensors may change."""
        shared = [x for x in self.tensors if not any(x is y for y in copied)]
        versions = [(x, x._version) for x in shared if not x.is_inference()]
        return functools.partial(_Rewound, self, self.saved(), versions)

    def _enter(self, name: str, origin: Origin | None) -> None:
        self._origin = origin or self._origin
        self._origins.append((len(self.marks), self._origin))
        self.marks.append(name)

    def _refuse(self, what: str) -> Unfusable:
        reason = f"uses {what}, which may do something else at each step"
        return Unfusable(reason if self._origin else f"the step {reason}", self._origin)

    def _walk(self, x: Any) -> None:
        kind, mark = type(x), self.marks.append
        if kind in _ATOMS:
            return mark((kind, x))
        if kind is float or kind is complex or kind is torch.finfo or kind is torch.iinfo:
            return mark((kind, repr(x)))
        if seen := self._seen.get(id(x)):
            return mark(seen[0])
        self._seen[id(x)] = (len(self.marks), x)
        if isinstance(x, Tensor):
            self.tensors.append(x)
            return mark(describe(x))
        if kind is Sealed:
            return mark(x.key)
        if kind is FunctionType:
            return self._function(x)
        if isinstance(x, ModuleType):
            return self._module(x)
        if isinstance(x, type):
            return self._class(x, constructs=True)
        mark(kind)
        if isinstance(x, _CONTAINERS):
            self._container(x)
        if kind not in _CONTAINERS:
            self._object(x)
        return None

    def _container(self, x: Any) -> None:
        self.marks.append(len(x))
        if not isinstance(x, tuple | frozenset):
            self._mutable.append((x, None))
        for item in x:
            self._walk(item)
        for item in x.values() if isinstance(x, dict) else ():
            self._walk(item)

    def _function(self, f: FunctionType) -> None:
        code, space = f.__code__, f.__globals__
        owner = _owner(space.get("__name__", "__main__"))
        if owner == "impure":
            raise self._refuse(f"{space['__name__']}.{f.__name__}")
        self.marks.append(code)
        # A library's function may wrap one of the user's, as a decorator does.
        names = _names(code, code.co_filename) if owner == "user" else _Names({}, {}, {}, {})
        for name, cell in zip(code.co_freevars, f.__closure__ or (), strict=True):
            self._enter(name, names.cells.get(name))
            self._mutable.append((cell, None))
            contents = _contents(cell)
            if name != "__class__" and (
                owner == "user" or hasattr(f, "__wrapped__") or "func" in name
            ):
                self._walk(contents)
            else:
                self.marks.append(f)
        if owner != "user":
            return
        self._attributes.update(names.attributes | self._attributes)
        self._any_attribute |= not _ANY_ATTRIBUTE.isdisjoint([*names.globals, *names.attributes])
        self._mutable.append((space, names.globals))
        for name, origin in names.globals.items():
            self._enter(name, origin)
            if name in space:
                self._walk(space[name])
            elif name in _IMPURE:
                raise self._refuse(name)
        for name, origin in names.imports.items():
            self._enter(name, origin)
            self._walk(sys.modules.get(name))
            self._walk(sys.modules.get(name.partition(".")[0]))
        self._walk(f.__defaults__)
        self._walk(f.__kwdefaults__)
        self._add_space(f.__dict__)

    def _add_space(self, space: Any, owner: object = None, always: Any = ()) -> None:
        self._mutable.append((owner or space, self._attributes if owner else None))
        self._spaces.append((space, set(always), False))
        for name in always:
            if name in space:
                self._enter(name, self._attributes.get(name))
                self._walk(space[name])

    def _module(self, module: ModuleType) -> None:
        owner = _owner(module.__name__)
        if owner == "impure":
            raise self._refuse(module.__name__)
        self.marks.append(module)
        if owner == "pure":
            self._spaces.append((vars(module), set(), True))
        else:
            self._add_space(vars(module), module)

    def _of_library(self, name: str, x: Any) -> None:
        if name in _IMPURE:
            raise self._refuse(name)
        if type(x) is FunctionType or (isinstance(x, ModuleType) and _owner(x.__name__) == "pure"):
            self._walk(x) if type(x) is not FunctionType or _owner(x.__module__) == "user" else None

    def _class(self, kind: type, constructs: bool) -> None:
        self.marks.append(kind)
        for base in kind.__mro__:
            owner = _owner(base.__module__)
            if owner == "impure":
                raise self._refuse(f"{base.__module__}.{base.__name__}")
            if owner == "user" and (constructs or id(base.__mro__) not in self._seen):
                self._seen[id(base.__mro__)] = (0, base)
                space = vars(base)
                special = [n for n, x in space.items() if n[:2] == "__" and type(x) is FunctionType]
                skipped = _UNUSED if constructs else _UNUSED.union(_CONSTRUCTORS)
                self._add_space(space, base, [n for n in (*special, "forward") if n not in skipped])

    def _object(self, x: Any) -> None:
        kind = type(x)
        library = kind.__module__.partition(".")[0]
        if kind is MethodType:
            inner = (x.__func__, x.__self__)
        elif isinstance(x, functools.partial):
            inner = (x.func, x.args, x.keywords)
        elif kind is property:
            inner = (x.fget, x.fset)
        elif kind in (staticmethod, classmethod, _CACHED):
            self.has_cache |= kind is _CACHED
            inner = (x.__wrapped__,)
        elif kind is slice:
            inner = (x.start, x.stop, x.step)
        elif isinstance(x, enum.Enum):
            inner = (x.name, x.value)
        elif kind is BuiltinFunctionType:
            holder = x.__self__
            if x.__name__ in _IMPURE or _owner(x.__module__) != "pure":
                raise self._refuse(x.__name__)
            inner = (
                x.__qualname__,
                x.__module__,
                None if isinstance(holder, ModuleType) else holder,
            )
        elif library == "numpy" and hasattr(x, "tobytes") and not x.dtype.hasobject:
            if x.ndim and x.flags.writeable:
                self._mutable.append((x, None))
            inner = (x.dtype.str, x.shape, hashlib.blake2b(x.tobytes()).digest())
        elif kind.__module__ in ("torch._ops", "typing") or _is_fixed(x, library):
            self.marks.append(x)
            inner = ()
        else:
            return self._instance(x)
        for item in inner:
            self._walk(item)
        return None

    def _instance(self, x: Any) -> None:
        bases = [base for base in type(x).__mro__ if base is not object and base not in _CONTAINERS]
        # What a class written in C holds cannot be seen.
        written_in_c = [b for b in bases if "__module__" not in vars(b) or b.__flags__ & 256]
        if {b.__name__ for b in written_in_c} - {
            "SimpleNamespace",
            "OrderedDict",
            "defaultdict",
            "Size",
        }:
            raise self._refuse(f"a {type(x).__name__}")
        self._class(type(x), constructs=False)
        slots = [n for b in bases for n, d in vars(b).items() if type(d) is MemberDescriptorType]
        slots = [name for name in slots if name[:2] != "__"]
        if slots:
            self._mutable.append((x, slots))
            self._walk([getattr(x, name, None) for name in slots])
        if hasattr(x, "__dict__"):
            # A library's code is not read, and may use any attribute.
            plain = (
                torch.nn.Module,
                *(b for b in bases if b.__module__ in ("types", "abc", "typing", "argparse")),
            )
            unread = any(_owner(b.__module__) == "pure" and b not in plain for b in bases)
            always = _OF_MODULES if isinstance(x, torch.nn.Module) else ()
            self._add_space(vars(x), None, list(vars(x)) if unread else always)


@dataclass
class _Rewound:
    around: Surroundings
    restore: Callable[[], None]
    versions: list[tuple[Tensor, int]]

    def __enter__(self) -> None:
        if any(x._version != version for x, version in self.versions):
            raise RuntimeError(
                "evolve: a tensor that the step closes over was changed in place before the "
                "backward pass, which runs the step again; pass it among the constants instead"
            )
        self.undo = self.around.saved()
        self.restore()

    def __exit__(self, *_: object) -> None:
        self.undo()


def _is_fixed(x: object, library: str) -> bool:
    """Whether it is a function or a description in C, that holds nothing which can change."""
    name = type(x).__name__
    if library == "numpy":
        return name in ("ufunc", "_ArrayFunctionDispatcher") or name.endswith("DType")
    return name.endswith("_descriptor") or name == "_tuplegetter"


def describe(x: Tensor) -> Hashable:
    return type(x), x.dtype, x.device, x.layout, x.shape


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _saved(x: Any, names: Any) -> Callable[[], object]:
    """Undoes later changes to a cell, an array, a container, or those names in a namespace."""
    if isinstance(x, CellType):
        x, names = x, ["cell_contents"]
        old = {"cell_contents": _contents(x)}
    elif names is not None:
        space = x if isinstance(x, dict) else vars(x) if isinstance(x, type | ModuleType) else None
        old = {n: getattr(x, n, _ABSENT) if space is None else space.get(n, _ABSENT) for n in names}
    elif isinstance(x, _CONTAINERS):
        items = list(x.items() if isinstance(x, dict) else x)
        return lambda: _refill(x, items)
    else:
        copy = x.copy()
        return lambda: x.__setitem__(..., copy)

    def undo() -> None:
        for name, value in old.items():
            if isinstance(x, dict):
                x.pop(name, None) if value is _ABSENT else x.__setitem__(name, value)
            elif value is not _ABSENT:
                setattr(x, name, value)
            elif name in getattr(x, "__dict__", ()):
                delattr(x, name)

    return undo


def _refill(x: Any, items: list[Any]) -> None:
    x.clear()
    x.update(dict(items) if isinstance(x, dict) else items) if isinstance(
        x, dict | set
    ) else x.extend(items)
