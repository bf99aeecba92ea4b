"""Puts Python objects back as they were."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from types import CellType
from typing import Any

ABSENT = object()
# Something that can change, and which of its keys or attributes matter; None for all it holds.
Watched = tuple[Any, Iterable[str] | None]


class Snapshot:
    def __init__(self, watched: Iterable[Watched]) -> None:
        self.watched = list(watched)
        self._undos = [_undo(*each) for each in self.watched]

    def restore(self) -> None:
        for undo in self._undos:
            undo()


def contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def _undo(x: Any, names: Iterable[str] | None) -> Callable[[], None]:
    if isinstance(x, CellType):
        return partial(_reassign, x, {"cell_contents": contents(x)})
    if names is not None:
        return partial(_reassign, x, {name: _look_up(x, name) for name in names})
    if isinstance(x, dict | set | list | deque):
        return partial(_refill, x, list(x.items() if isinstance(x, dict) else x))
    return partial(x.__setitem__, ..., x.copy())  # of NumPy


def _look_up(x: Any, name: str) -> object:
    if isinstance(x, CellType):
        return contents(x)
    if name in getattr(x, "__slots__", ()) and not isinstance(x, type):
        return getattr(x, name, ABSENT)
    space = x if isinstance(x, dict) else getattr(x, "__dict__", None)
    return getattr(x, name, ABSENT) if space is None else space.get(name, ABSENT)


def _reassign(x: Any, old: dict[str, object]) -> None:
    assign, delete = (
        (dict.__setitem__, dict.__delitem__) if isinstance(x, dict) else (setattr, delattr)
    )
    for name, value in old.items():
        if _look_up(x, name) is value:
            continue
        if value is ABSENT:
            delete(x, name)
        else:
            assign(x, name, value)


def _refill(x: Any, old: list[Any]) -> None:
    if isinstance(x, dict):
        unchanged = len(x) == len(old) and all(x.get(key, ABSENT) is item for key, item in old)
    else:
        unchanged = len(x) == len(old) and all(a is b for a, b in zip(x, old, strict=True))
    if not unchanged:
        x.clear()
        fill = x.extend if isinstance(x, list | deque) else x.update
        fill(dict(old) if isinstance(x, dict) else old)
