"""What a function's code names, and whose code it is."""

import dis
import functools
import sys
import sysconfig
from types import CodeType
from typing import Literal, NamedTuple

from cudacourse._evolve.graph import Origin

# The libraries whose code depends only on its arguments, but for some of their parts and names.
LIBRARIES = {"torch", "numpy", "scipy", "einops", "cudacourse"}
_IMPURE_PARTS = {"random", "matlib", "stats", "io", "_dynamo", "jit"}
_PURE_STANDARD = {"builtins", "math", "cmath", "numbers", "fractions", "operator", "itertools"}
_PURE_STANDARD |= {"functools", "contextlib", "copy", "collections", "dataclasses", "enum"}
_PURE_STANDARD |= {"types", "typing", "abc", "argparse"}
IMPURE = {"print", "input", "open", "eval", "exec", "globals", "breakpoint", "__import__"}
IMPURE |= {"random", "seed", "manual_seed", "set_rng_state", "set_default_dtype", "is_grad_enabled"}
IMPURE |= {"load", "save", "savez", "loadtxt", "savetxt", "fromfile"}
# Code that uses one of these may read any attribute.
_REFLECTION = {"getattr", "hasattr", "setattr", "vars", "__dict__", "attrgetter", "methodcaller"}
_REFLECTION |= {"asdict", "astuple", "replace", "deepcopy"}


class Names(NamedTuple):
    """Each comes with the first line that uses it."""

    globals: dict[str, Origin]
    attributes: dict[str, Origin]
    imports: dict[str, Origin]
    cells: dict[str, Origin]

    @property
    def reflects(self) -> bool:
        return not (
            _REFLECTION.isdisjoint(self.globals) and _REFLECTION.isdisjoint(self.attributes)
        )


@functools.lru_cache(4096)
def names_in(code: CodeType, file: str) -> Names:
    """`file` tells apart equal code in two places."""
    names = Names({}, {}, {}, {})
    by_suffix = {"GLOBAL": names.globals, "NAME": names.globals, "DEREF": names.cells}
    by_suffix |= dict.fromkeys(["ATTR", "METHOD", "FROM"], names.attributes)
    line, lines = code.co_firstlineno, dict(dis.findlinestarts(code))
    for instruction in dis.get_instructions(code):
        line, operation = lines.get(instruction.offset) or line, instruction.opname
        kind = (
            names.imports if operation == "IMPORT_NAME" else by_suffix.get(operation.split("_")[-1])
        )
        if kind is not None:
            kind.setdefault(instruction.argval, Origin(file, line, instruction.argval))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            for own, more in zip(names, names_in(inner, file), strict=True):
                own.update(more | own)
    return names


@functools.lru_cache(4096)
def owner(module: str | None) -> Literal["pure", "impure", "user"]:
    """The rest of Python's own modules count as impure. Any other code is read as the user's."""
    root, *inner = (module or "builtins").split(".")
    if root in LIBRARIES:
        return "pure" if _IMPURE_PARTS.isdisjoint(inner) else "impure"
    file = getattr(sys.modules.get(root), "__file__", None)
    if root in sys.stdlib_module_names and (
        not file or file.startswith(sysconfig.get_path("stdlib"))
    ):
        return "pure" if root.lstrip("_") in _PURE_STANDARD else "impure"
    return "user"
