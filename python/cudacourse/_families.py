"""Finds what each family of operators defines.

A family is a package. Its `__init__.py` has the typed functions, and `rules.py` their rules for
vmap, DTensor and tracing. Rules that have to import DTensor are in `dtensor.py`.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

FAMILIES = (
    "accelerate",
    "compact",
    "elementwise",
    "evolve",
    "histogram",
    "image",
    "pipeline",
    "reduce",
    "scan",
    "segment",
    "selection",
    "spread",
    "stencil",
)


def export_to(namespace: dict[str, Any]) -> list[str]:
    """Copies the families' own public functions and classes, and returns the functions' names."""
    public = {
        name: value
        for module in (import_module(f"cudacourse._{family}") for family in FAMILIES)
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    }
    namespace.update(public)
    return [name for name, value in public.items() if not isinstance(value, type)]


def import_from_each(module: str) -> None:
    """Imports the module of that name from each family that has one."""
    for family in FAMILIES:
        if find_spec(name := f"cudacourse._{family}.{module}"):
            import_module(name)
