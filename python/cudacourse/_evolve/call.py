"""The arguments of one call, checked, and what tracing found out about it."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import Tensor

if TYPE_CHECKING:
    from cudacourse._evolve.graph import Node
    from cudacourse._evolve.program import Program

Step = Callable[..., Any]


@dataclass
class Trace:
    """The program of a step, or why it has none."""

    program: Program | None = None
    refusal: str = ""
    # Whether running the step again changes nothing, and gives the same.
    repeatable: bool = False
    # Whether this holds for any call with the same surroundings.
    lasting: bool = False
    needs_gradient: bool = False
    # None if the step could not be recorded to its end.
    outputs: list[Node] | None = None
    # From the tensors that the step can reach to those whose elements Python read, and those.
    inspect: Callable[[Sequence[Tensor]], Sequence[Tensor]] = lambda _: ()
    values: list[str] = field(default_factory=list)


class Call(NamedTuple):
    step: Step
    state: tuple[Tensor, ...]
    constants: tuple[Any, ...]
    per_step: tuple[Any, ...]
    steps: int
    every: int | tuple[int, ...]
    memory: int | None = None

    def periods(self, outputs: int) -> tuple[int, ...]:
        """`every`, for each output."""
        if not isinstance(self.every, tuple):
            return (self.every,) * outputs
        if len(self.every) != outputs:
            raise ValueError(
                f"evolve: every has {len(self.every)} numbers, but the step has {outputs} outputs"
            )
        return self.every

    def split(self, results: Any) -> tuple[Sequence[Any], Sequence[Any]]:
        """What the step returned, as the next state and the outputs."""
        fields = len(self.state)
        results = results if isinstance(results, tuple | list) else (results,)
        if len(results) < fields:
            raise ValueError(
                f"evolve: the step must return the {fields} fields of the state and then any "
                f"outputs, but returned {len(results)} values"
            )
        for k, (old, new) in enumerate(zip(self.state, results, strict=False)):
            if isinstance(old, Tensor) and _kind(old) != _kind(new):
                raise ValueError(
                    f"evolve: the step changed {self._name(k)} from {_words(old)} to "
                    f"{_words(new)}; the state must keep its shapes and dtypes"
                )
        return results[:fields], results[fields:]

    def _name(self, k: int) -> str:
        try:
            parameters = inspect.signature(getattr(self.step, "forward", self.step)).parameters
            parameter = list(parameters.values())[k]
        except (TypeError, ValueError, IndexError):
            return f"state[{k}]"
        named = parameter.kind != parameter.VAR_POSITIONAL
        return f"state[{k}] (`{parameter.name}`)" if named else f"state[{k}]"


def _kind(x: object) -> object:
    return (x.shape, x.dtype) if isinstance(x, Tensor) else None


def _words(x: object) -> str:
    return f"{x.dtype} {list(x.shape)}" if isinstance(x, Tensor) else type(x).__name__


def _group(x: Any) -> tuple[Any, ...]:
    return tuple(x) if isinstance(x, tuple | list) else (x,)


def _count(name: str, x: Any, least: int) -> int:
    if not hasattr(x, "__index__") and not isinstance(x, int):
        raise TypeError(f"evolve: {name} must be an integer, not {type(x).__name__}")
    if x < least:
        raise ValueError(f"evolve: {name} must be at least {least}, not {x}")
    return operator.index(x)


def checked(
    step: Step,
    state: Any,
    constants: Any,
    per_step: Any,
    steps: Any,
    every: Any,
    memory: Any = None,
) -> Call:
    if not callable(step):
        raise TypeError(f"evolve: step must be callable, not {type(step).__name__}")
    if not _group(state):
        raise ValueError("evolve: state must have at least one tensor")
    steps = _count("steps", steps, 0)
    if isinstance(every, tuple | list):
        every = tuple(_count("every", n, 1) for n in every)
    else:
        every = _count("every", every, 1)
    if memory is not None:
        memory = _count("memory", int(memory) if isinstance(memory, float) else memory, 0)
    for k, p in enumerate(_group(per_step)):
        rows = (p.shape[0] if p.dim() else -1) if isinstance(p, Tensor) else len(p)
        if rows < steps:
            has = f"has {rows}" if rows >= 0 else "has no dimensions"
            raise ValueError(
                f"evolve: per_step[{k}] needs a row for each of {steps} steps, but {has}"
            )
    return Call(step, _group(state), _group(constants), _group(per_step), steps, every, memory)


def returned(state: Any, results: Sequence[Any]) -> Any:
    """A lone state with no outputs comes back as a lone tensor."""
    return results[0] if isinstance(state, Tensor) and len(results) == 1 else tuple(results)
