"""Everything in Python that a step can read: its closure, globals, attributes and arguments.

They are walked at each call. Equal marks mean that the step would do the same again, and marks
that a run of the step leaves unchanged mean that it keeps no memory. Only the attributes and
globals that some reachable code names are followed, so a step may live in a large object.
"""

import enum
import functools
import hashlib
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from types import (
    BuiltinFunctionType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cudacourse._evolve.graph import Origin, Unfusable
from cudacourse._evolve.names import IMPURE, LIBRARIES, names_in, owner
from cudacourse._evolve.snapshot import Watched, contents

_ATOMS = {int, bool, str, bytes, range, object, type(None), type(...)}
_ATOMS |= {torch.dtype, torch.device, torch.layout, torch.memory_format}
# Compared by how they print, which tells 0.0 from -0.0 and matches nan.
_PRINTED = {float, complex, torch.finfo, torch.iinfo}
_CONTAINERS = (tuple, list, dict, set, frozenset, deque)
_TRANSPARENT = (object, *_CONTAINERS, OrderedDict, defaultdict, SimpleNamespace, torch.Size)
_IMMUTABLE = 1 << 8  # the flag of a type that is written in C
_CACHED = type(functools.cache(len))
_WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    slice: ("start", "stop", "step"),
    **dict.fromkeys([staticmethod, classmethod, _CACHED], ("__wrapped__",)),
}
# What torch reads when it calls a module.
_OF_MODULES = ("forward", "training", "_parameters", "_buffers", "_modules")
_OF_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_CONSTRUCTORS = {"__init__", "__post_init__", "__new__"}
_NEVER_CALLED = {"__repr__", "__str__", "__del__", "__init_subclass__", "__annotate_func__"}


@dataclass
class Sealed:
    """A step that depends on nothing but its arguments and `key`."""

    step: Callable[..., Any]
    key: Hashable

    def __call__(self, *arguments: Any) -> Any:
        return self.step(*arguments)


class _Space(NamedTuple):
    """The attributes of an object, a class or a module."""

    values: Mapping[str, Any]
    visited: set[str]
    of_library: bool = False


def describe(x: Tensor) -> Hashable:
    return type(x), x.dtype, x.device, x.layout, x.shape


class Surroundings:
    def __init__(self, *roots: object) -> None:
        """Raises `Unfusable` if they hold something whose changes cannot be seen."""
        self.marks: list[Hashable] = []
        self.tensors: list[Tensor] = []
        self.watched: list[Watched] = []
        self.has_cache = False
        self.has_backward_hooks = False
        # From which mark on each name is being followed.
        self._origins: list[tuple[int, Origin]] = []
        self._seen: dict[int, tuple[int, object]] = {}
        self._attributes: dict[str, Origin] = {}
        self._spaces: list[_Space] = []
        self._reflects = False
        for root in roots:
            self._walk(root)
        # More code may name more attributes, which may lead to more code.
        known = None
        while known != (known := (len(self._attributes), self._reflects)):
            for space in self._spaces:
                self._follow(space)

    def change_from(self, before: "Surroundings") -> Unfusable | None:
        """What a step that has run since then has done to them."""
        marks = enumerate(zip([*self.marks, None], [*before.marks, None], strict=False))
        tensors = zip(self.tensors, before.tensors, strict=False)
        changes = [k for k, (a, b) in marks if a != b][:1]
        changes += [self._seen[id(a)][0] for a, b in tensors if a is not b]
        if not changes:
            return None
        origins = [origin for k, origin in self._origins if k <= min(changes)]
        reason = "keeps a memory in Python from step to step"
        return Unfusable(reason, origins[-1]) if origins else Unfusable(f"the step {reason}")

    def _refuse(self, what: str) -> Unfusable:
        reason = f"uses {what}, which may do something else at each step"
        return (
            Unfusable(reason, self._origins[-1][1])
            if self._origins
            else Unfusable(f"the step {reason}")
        )

    def _enter(self, name: str, origin: Origin | None) -> None:
        if origin:
            self._origins.append((len(self.marks), origin))
        self.marks.append(name)

    def _follow(self, space: _Space, names: Iterable[str] | None = None) -> None:
        values, visited, of_library = space
        if names is None:
            every = self._reflects and not of_library
            names = [n for n in values if n[:2] != "__"] if every else self._attributes
        for name in [n for n in names if n in values and n not in visited]:
            visited.add(name)
            self._enter(name, self._attributes.get(name))
            x = values[name]
            if of_library and name in IMPURE:
                raise self._refuse(name)
            if not of_library or _leads_on(x):
                self._walk(x)
            else:
                self.marks.append(id(x))

    def _add_space(self, values: Mapping[str, Any], always: Iterable[str] = ()) -> None:
        self._spaces.append(_Space(values, set()))
        self._follow(self._spaces[-1], always)

    def _walk(self, x: Any) -> None:
        kind: Any = type(x)
        if kind in _ATOMS or kind in _PRINTED:
            self.marks.append((kind, x if kind in _ATOMS else repr(x)))
            return
        if seen := self._seen.get(id(x)):
            self.marks.append(seen[0])
            return
        self._seen[id(x)] = (len(self.marks), x)
        self.marks.append(kind)
        if isinstance(x, Tensor):
            self.tensors.append(x)
            self.marks.append(describe(x))
            if kind in (Tensor, torch.nn.Parameter) and vars(x):
                self._add_space(vars(x))
        elif kind is FunctionType:
            self._function(x)
        elif isinstance(x, ModuleType):
            self._module(x)
        elif isinstance(x, type):
            self._class(x, _NEVER_CALLED)
        elif isinstance(x, _CONTAINERS):
            self._container(x)
        else:
            for part in self._parts(x):
                self._walk(part)

    def _container(self, x: Any) -> None:
        self.marks.append(len(x))
        if not isinstance(x, tuple | frozenset):
            self.watched.append((x, None))
        for item in (*x, *x.values()) if isinstance(x, dict) else x:
            self._walk(item)
        if type(x) not in _TRANSPARENT:
            self._instance(x)

    def _function(self, f: FunctionType) -> None:
        code, space = f.__code__, f.__globals__
        whose = owner(space.get("__name__", "__main__"))
        if whose == "impure":
            raise self._refuse(f"{space['__name__']}.{f.__name__}")
        self.marks.append(code)
        names = names_in(code, code.co_filename) if whose == "user" else None
        # A library's function may wrap one of the user's, as a decorator does.
        for name, cell in zip(code.co_freevars, f.__closure__ or (), strict=True):
            if name != "__class__":
                self._enter(name, names.cells.get(name) if names else None)
                self.watched.append((cell, None))
                self._walk(contents(cell))
        if names is None:
            return
        self._attributes.update(names.attributes)
        self._reflects |= names.reflects
        self.watched += [(space, names.globals), (f.__dict__, None)]
        for name, origin in names.globals.items():
            self._enter(name, origin)
            if name in space:
                self._walk(space[name])
            elif name in IMPURE:
                raise self._refuse(name)
        for name, origin in names.imports.items():
            self._enter(name, origin)
            if name not in sys.modules:
                raise self._refuse("an import")
            self._walk((sys.modules[name], sys.modules[name.partition(".")[0]]))
        self._walk(f.__defaults__)
        self._walk(f.__kwdefaults__)
        if f.__dict__:
            self._add_space(f.__dict__)

    def _module(self, module: ModuleType) -> None:
        whose = owner(module.__name__)
        if whose == "impure":
            raise self._refuse(module.__name__)
        self.marks.append(module)
        self._spaces.append(_Space(vars(module), set(), whose == "pure"))
        if whose == "user":
            self.watched.append((module, self._attributes))

    def _class(self, kind: type, skipped: set[str], whole: bool = False) -> None:
        """Special methods are called without being named, and so may all be if `whole`."""
        self.marks.append(kind)
        for base in kind.__mro__:
            if (whose := owner(base.__module__)) == "impure":
                raise self._refuse(f"{base.__module__}.{base.__name__}")
            if whose == "user":
                methods = (n for n, x in vars(base).items() if type(x) is FunctionType)
                unnamed = (n for n in methods if whole or n[:2] == "__" or n == "forward")
                self.watched.append((base, self._attributes))
                self._add_space(vars(base), [n for n in unnamed if n not in skipped])

    def _parts(self, x: Any) -> Iterable[object]:
        kind = type(x)
        of_numpy = kind.__module__.partition(".")[0] == "numpy"
        if kind in _WRAPPERS:
            self.has_cache |= kind is _CACHED
            return [getattr(x, name) for name in _WRAPPERS[kind]]
        if kind is BuiltinFunctionType:
            if x.__name__ in IMPURE or owner(x.__module__) != "pure":
                raise self._refuse(x.__name__)
            holder = None if isinstance(x.__self__, ModuleType) else x.__self__
            return x.__module__, x.__qualname__, holder
        if isinstance(x, enum.Enum):
            return x.name, x.value
        if of_numpy and hasattr(x, "tobytes") and not x.dtype.hasobject:
            if x.flags.writeable:
                self.watched.append((x, None))
            return x.dtype.str, x.shape, hashlib.sha1(x.tobytes(), usedforsecurity=False).digest()
        if kind is Sealed:
            self.marks.append(x.key)
        elif _never_changes(kind, of_numpy):
            self.marks.append(x)
        else:
            self._instance(x)
        return ()

    def _instance(self, x: Any) -> None:
        kind: Any = type(x)
        slots, opaque, unread = _survey(kind)
        if opaque:
            raise self._refuse(f"a {type(x).__name__}")
        self._class(type(x), _NEVER_CALLED | _CONSTRUCTORS, unread)
        if slots:
            self.watched.append((x, slots))
            self._walk(tuple(getattr(x, name, None) for name in slots))
        if hasattr(x, "__dict__"):
            self.watched.append((vars(x), None))
            of_torch = (*_OF_MODULES, *_OF_HOOKS) if isinstance(x, torch.nn.Module) else ()
            self._add_space(vars(x), vars(x) if unread else of_torch)
            if of_torch and any((*x._get_backward_hooks(), x._get_backward_pre_hooks())):
                self.has_backward_hooks = True


@functools.lru_cache(1024)
def _survey(kind: type) -> tuple[list[str], bool, bool]:
    """Its slots, whether C code hides what it holds, and whether a library may read any of that."""
    bases = [base for base in kind.__mro__ if base not in _TRANSPARENT]
    members = [n for b in bases for n, x in vars(b).items() if type(x) is MemberDescriptorType]
    constructors = [vars(base).get("__new__") for base in bases]
    in_c = BuiltinFunctionType in map(type, constructors) or any(
        b.__flags__ & _IMMUTABLE for b in bases
    )
    plain = ("torch.nn.modules.module", "abc", "typing", "argparse")
    unread = any(owner(b.__module__) == "pure" and b.__module__ not in plain for b in bases)
    return [name for name in members if name[:2] != "__"], in_c, unread


def _leads_on(x: object) -> bool:
    """Whether a library's attribute is one of its modules, or a function of the user's."""
    if isinstance(x, ModuleType):
        return x.__name__.partition(".")[0] in LIBRARIES
    return isinstance(x, FunctionType) and owner(x.__globals__.get("__name__")) == "user"


def _never_changes(kind: type, of_numpy: bool) -> bool:
    """Whether its objects are functions or descriptions, with nothing inside to watch."""
    name = kind.__name__
    if of_numpy:
        return name in ("ufunc", "_ArrayFunctionDispatcher") or name.endswith("DType")
    return kind.__module__ in ("torch._ops", "typing") or name.endswith(
        ("_descriptor", "_tuplegetter")
    )
