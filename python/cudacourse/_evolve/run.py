"""Runs a call, fused or as the loop."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from cudacourse._evolve.call import Call, Trace
from cudacourse._evolve.graph import Unfusable
from cudacourse._evolve.loop import Advance, Loop
from cudacourse._evolve.second_order import with_second_order
from cudacourse._evolve.surroundings import Surroundings
from cudacourse._library import ops

if TYPE_CHECKING:
    from cudacourse._evolve.program import Program

try:
    from cudacourse._evolve.trace import find as find
except (ImportError, AttributeError) as error:  # Tracing needs some of torch's private names.
    _LOST = f"cudacourse cannot trace with torch {torch.__version__}: {error!r}"

    def find(call: Call, is_compiling: bool = True) -> tuple[Trace, Surroundings | None]:
        return Trace(refusal=_LOST), None


_evolve = ops.evolve.default


def evolve(call: Call, progress: bool = False) -> list[Any]:
    trace, around = find(call)
    if trace.program is not None and around is not None:
        every = call.periods(len(trace.outputs or ()))
        try:
            if progress and not trace.needs_gradient:
                return _in_parts(trace.program, call, around.tensors, every)
            results = _fused(trace.program, call, around.tensors, every, call.state, 0, call.steps)
            if trace.needs_gradient and call.steps and _is_real(call):
                return with_second_order(results, call, around)
            return results
        except Unfusable as refusal:
            trace = replace(trace, refusal=str(refusal))
    warnings.warn(f"evolve runs this step as a Python loop: {trace.refusal}", stacklevel=3)
    with _bar(call.steps, progress) as advance:
        if not call.steps:
            return [*Loop(call).run(advance), *_no_frames(call, trace)]
        if around is not None and trace.repeatable and trace.needs_gradient and _is_real(call):
            return Loop(call).run_checkpointed(advance, around)
        return Loop(call).run(advance)


def _is_real(call: Call) -> bool:
    return all(type(x) in (Tensor, torch.nn.Parameter) for x in call.state)


def _no_frames(call: Call, trace: Trace) -> list[Tensor]:
    """Only a step can tell what its outputs are like, so one is taken if none was recorded."""
    if trace.outputs is not None:
        return [torch.empty((0, *x.shape), dtype=x.dtype, device=x.device) for x in trace.outputs]
    rows = tuple(p if len(p) else p.new_zeros(1, *p.shape[1:]) for p in call.per_step)
    with torch.random.fork_rng({x.device for x in call.state if x.is_cuda}):
        results = Loop(call._replace(per_step=rows, steps=1)).run(lambda _: None)
    return [x[:0] for x in results[len(call.state) :]]


def _fused(
    program: Program,
    call: Call,
    fixed: Sequence[Tensor],
    every: Sequence[int],
    state: Sequence[Tensor],
    start: int,
    stop: int,
) -> list[Tensor]:
    rows = [p if p.shape[0] == stop - start else p[start:stop] for p in call.per_step]
    operator = _evolve if call.memory is None else partial(_evolve, memory=call.memory)
    return program.run(state, fixed, rows, stop - start, every, operator)


def _in_parts(
    program: Program, call: Call, fixed: Sequence[Tensor], every: Sequence[int]
) -> list[Tensor]:
    """At most a hundred runs, each of whole periods, and long enough to fuse well."""
    period, fields = math.lcm(*(n for n in every if n <= call.steps)), len(call.state)
    length = period * math.ceil(max(call.steps / 100, 96) / period)
    state: Sequence[Tensor] = call.state
    outputs: list[Tensor] = []
    with _bar(call.steps, True) as advance:
        for start in range(0, max(call.steps, 1), length):
            stop = min(start + length, call.steps)
            results = _fused(program, call, fixed, every, state, start, stop)
            state, parts = results[:fields], list(zip(results[fields:], every, strict=True))
            outputs = outputs or [x.new_empty((call.steps // n, *x.shape[1:])) for x, n in parts]
            for output, (x, n) in zip(outputs, parts, strict=True):
                output[start // n : stop // n] = x
            for device in {x.device for x in state if x.is_cuda and type(x) is Tensor}:
                torch.cuda.current_stream(device).synchronize()
            advance(stop - start)
    return [*state, *outputs]


@contextmanager
def _bar(steps: int, shown: bool) -> Iterator[Advance]:
    if not shown:
        yield lambda _: None
        return
    from tqdm.auto import tqdm  # slow to import

    with tqdm(total=steps, unit="step") as bar:
        yield bar.update
