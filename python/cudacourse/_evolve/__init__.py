"""Many steps of the user's own time step, fused.

A step is recorded as a graph (record.py), its dimensions get roles (layout.py), and it becomes the
values of a program (lower.py), whose text (text.py) the library runs. trace.py remembers that for
as long as what the step can read stays the same (surroundings.py). Any other step runs in loop.py.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cudacourse._evolve.call import checked, returned


@dataclass(frozen=True, repr=False)
class Plan:
    """How `evolve` would run a step.

    Attributes:
        fused: False if it would take the loop.
        description: How the steps are fused, or why they are not.
        program: The text that ``torch.ops.cudacourse.evolve`` would be given, if fused.
    """

    fused: bool
    description: str
    program: str = ""

    def __repr__(self) -> str:
        return f"{'fused' if self.fused else 'not fused'}: {self.description}"


def evolve(
    step: Callable[..., Any],
    state: Tensor | Sequence[Tensor],
    constants: Tensor | Sequence[Any] = (),
    *,
    steps: int,
    per_step: Tensor | Sequence[Tensor] = (),
    every: int | Sequence[int] = 1,
    memory: int | float | None = None,
    progress: bool = False,
) -> Any:
    """Runs this loop with many steps fused, and returns the last state and then each output::

        for t in range(steps):
            results = step(*state, *constants, *(p[t] for p in per_step))
            state, outputs = results[: len(state)], results[len(state) :]

    A step that cannot be fused runs as that loop, with a warning that says why. A lone tensor
    stands for a tuple of one, and a lone state with no outputs comes back as a lone tensor.

    Args:
        step: Plain torch. It may change its state in place; the tensors given here never change.
        state: The fields. They keep their shapes and dtypes.
        constants: Passed to every step.
        steps: How many to take; 0 copies.
        per_step: Each has at least `steps` rows, and a step gets one row of each.
        every: An output is stacked after each multiple of this many steps. It is one number, or
            one for each output.
        memory: A budget in bytes for a fused gradient, which computes again what it cannot keep.
            Without one, it takes memory in proportion to the square root of `steps`.
        progress: Whether to show a progress bar, which waits for the GPU now and then.
    """
    call = checked(step, state, constants, per_step, steps, every, memory)
    if torch.compiler.is_dynamo_compiling():
        from cudacourse._evolve.compiled import evolve as run_compiled

        results = run_compiled(call, progress)
    else:
        from cudacourse._evolve import run

        results = run.evolve(call, progress)
    return returned(state, results)


def explain(
    step: Callable[..., Any],
    state: Tensor | Sequence[Tensor],
    constants: Tensor | Sequence[Any] = (),
    *,
    per_step: Tensor | Sequence[Tensor] = (),
) -> Plan:
    """Whether `evolve` would fuse that call, and how. It changes nothing."""
    from cudacourse._evolve import run

    trace, _ = run.find(checked(step, state, constants, per_step, 0, 1))
    if trace.program is None:
        return Plan(False, trace.refusal)
    return Plan(True, trace.program.plan, trace.program.text)
