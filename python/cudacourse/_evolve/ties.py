"""Extremes whose gradient goes where torch sends it when two candidates are equal."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce

import torch

from cudacourse._evolve.values import Value, apply, cast, surrogate, where


@functools.cache
def share_of_first(function: str, takes_number: bool = False) -> float:
    """What ``torch.function(a, b)`` sends to `a` at a tie. Releases of torch differ in that."""

    def ask() -> float:
        a = torch.zeros((), requires_grad=True)
        result = getattr(torch, function)(a, 0 if takes_number else a.detach())
        gradients = result.grad_fn(torch.ones(()))
        return float(gradients[0] if isinstance(gradients, tuple) else gradients)

    with ThreadPoolExecutor(1) as pool:  # whose thread has none of the caller's modes
        return pool.submit(ask).result()


def extreme(operation: str, a: Value, b: Value, share: float = 1) -> Value:
    """The minimum or maximum. At a tie, `a` has that share of the gradient: 0, 0.5 or 1."""
    value = apply(operation, a, b)
    if share == 0.5:
        return value
    usual, other = (a, b) if share else (b, a)
    return surrogate(
        value, where(other > usual if operation == "maximum" else other < usual, other, usual)
    )


def first_extreme(operation: str, *values: Value) -> Value:
    return reduce(partial(extreme, operation), values)


def shared_extreme(operation: str, *values: Value) -> Value:
    """All that tie have equal shares."""
    top = reduce(partial(apply, operation), values)
    if len(values) < 3 or not top.dtype.is_floating_point:
        return top
    ties = [apply("eq", value, top) for value in values]
    total = _total([where(tie, value, 0) for tie, value in zip(ties, values, strict=True)])
    return surrogate(top, total / _total([cast(tie, top.dtype) for tie in ties]))


def _total(values: Sequence[Value]) -> Value:
    return reduce(Value.__add__, values)
