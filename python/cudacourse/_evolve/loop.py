"""The loop that `evolve` means, for the steps that cannot be fused."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from cudacourse._evolve.call import Call
from cudacourse._evolve.snapshot import Snapshot
from cudacourse._evolve.surroundings import Surroundings

Advance = Callable[[int], object]


def _copy(x: Any) -> Any:
    if not isinstance(x, Tensor):
        return x
    return (
        x.clone(memory_format=torch.contiguous_format) if x.layout == torch.strided else x.clone()
    )


class Replay:
    """A context in which the step finds in Python what it found during the forward pass."""

    def __init__(self, around: Surroundings, read: Sequence[Tensor]) -> None:
        self.then = Snapshot(around.watched)
        self.versions = [(x, x._version) for x in read if not x.is_inference()]

    def __enter__(self) -> None:
        if any(x._version != version for x, version in self.versions):
            raise RuntimeError(
                "evolve: a tensor that the step reads was changed in place before the backward "
                "pass, which runs the step again; change a clone of it instead"
            )
        self.now = Snapshot(self.then.watched)
        self.then.restore()

    def __exit__(self, *_: object) -> None:
        self.now.restore()


class Loop:
    """The step only ever sees copies of the caller's tensors."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.constants = [_copy(x) for x in call.constants]
        self.rows = list(call.per_step)
        # For each output, a stack of no frames.
        self.empty: list[Tensor] = []

    def run(self, advance: Advance) -> list[Any]:
        self._unbind(lambda p: p.requires_grad)
        return self._results(*self._stretch(range(self.call.steps), self.call.state, advance))

    def run_checkpointed(self, advance: Advance, around: Surroundings) -> list[Any]:
        """Autograd keeps one state in sqrt(steps), and the backward pass steps on from it again."""
        from torch.utils.checkpoint import checkpoint

        copied = set(map(id, self.call.constants))
        replay = Replay(around, [x for x in around.tensors if id(x) not in copied])
        self._unbind(lambda p: True)
        state: Sequence[Any] = [_copy(x) for x in self.call.state]
        frames, steps = [], self.call.steps
        for start in range(0, steps, length := math.isqrt(steps) + 1):
            times = range(start, min(start + length, steps))
            state, more = checkpoint(
                lambda times, *state: self._stretch(times, state, lambda _: None),
                times,
                *state,
                use_reentrant=False,
                preserve_rng_state=False,
                context_fn=lambda: (nullcontext(), replay),
            )
            frames += more
            advance(len(times))
        return self._results(state, frames)

    def _unbind(self, wanted: Callable[[Tensor], bool]) -> None:
        """Takes all the rows at once. Each ``p[t]`` would have a gradient as large as `p`."""
        for k, p in enumerate(self.rows):
            if isinstance(p, Tensor) and wanted(p):
                self.rows[k] = p[: self.call.steps].clone().unbind()

    def _stretch(
        self, times: range, state: Sequence[Any], advance: Advance
    ) -> tuple[Sequence[Any], list[list[Any]]]:
        call, state, frames = self.call, [_copy(x) for x in state], []
        for t in times:
            rows = (_copy(p[t]) for p in self.rows)
            state, outputs = call.split(call.step(*state, *self.constants, *rows))
            outputs = [x if isinstance(x, Tensor) else torch.as_tensor(x) for x in outputs]
            pairs = zip(outputs, call.periods(len(outputs)), strict=True)
            frames.append([None if (t + 1) % n else x.clone() for x, n in pairs])
            if t == 0:
                self.empty = [x.new_empty((0, *x.shape)) for x in outputs]
            advance(1)
        return state, frames

    def _results(self, state: Sequence[Any], frames: list[list[Any]]) -> list[Any]:
        kept = ([x for x in column if x is not None] for column in zip(*frames, strict=True))
        stacks = (torch.stack(xs) if xs else x for xs, x in zip(kept, self.empty, strict=True))
        return [*map(_copy, state), *stacks]
