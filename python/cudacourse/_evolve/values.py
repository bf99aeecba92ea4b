"""The values of a program: what a step computes at one position of the grid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from cudacourse._evolve.graph import Unfusable

HALVES = (torch.float16, torch.bfloat16)
INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
DTYPES = (torch.bool, *INTEGERS, *HALVES, torch.float32, torch.float64)
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_ON_BOOL = {"add": "or", "maximum": "or", "mul": "and", "minimum": "and"}


@dataclass(eq=False, repr=False)
class Value:
    """An operation of docs/evolve-programs.md, or "later" for one that will be its only operand."""

    operation: str
    dtype: torch.dtype
    operands: tuple[Value, ...] = ()
    detail: Any = None

    def __add__(self, other: Value | float) -> Value:
        return apply("add", self, other)

    def __sub__(self, other: Value | float) -> Value:
        return apply("sub", self, other)

    def __mul__(self, other: Value | float) -> Value:
        return apply("mul", self, other)

    def __truediv__(self, other: Value | float) -> Value:
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> Value:
        return apply("div", other, self)

    def __neg__(self) -> Value:
        return apply("neg", self)

    def __lt__(self, other: Value | float) -> Value:
        return apply("lt", self, other)

    def __gt__(self, other: Value | float) -> Value:
        return apply("gt", self, other)

    def __and__(self, other: Value) -> Value:
        return apply("and", self, other)

    def __or__(self, other: Value) -> Value:
        return apply("or", self, other)

    @property
    def number(self) -> float | None:
        return self.detail[0] if self.operation == "number" else None


def computed_as(dtype: torch.dtype) -> torch.dtype:
    if dtype not in DTYPES:
        raise Unfusable(f"works on {dtype}")
    return torch.float32 if dtype in HALVES else dtype


def number(x: float, dtype: torch.dtype, owner: object = None) -> Value:
    """The user's numbers each have an `owner`, and stay apart: the next call may change one."""
    dtype = computed_as(dtype)
    if dtype == torch.bool:
        x = bool(x)
    elif dtype.is_floating_point:
        x = float(x)
    else:
        limits = torch.iinfo(dtype)
        x = (int(x) - limits.min) % 2**limits.bits + limits.min
    return Value("number", dtype, detail=(x, owner or repr(x)))


def stored_number(x: float, dtype: torch.dtype, owner: object = None) -> Value:
    """The user's number, as a tensor of that dtype would hold it."""
    value = number(x, dtype, owner or object())
    return cast(value, dtype) if dtype in HALVES else value


def _alike(*operands: Value | float) -> tuple[Value, ...]:
    dtype = next(x.dtype for x in operands if isinstance(x, Value))
    return tuple(x if isinstance(x, Value) else number(x, dtype) for x in operands)


def apply(operation: str, *operands: Value | float) -> Value:
    values = _alike(*operands)
    if values[0].dtype == torch.bool:
        operation = _ON_BOOL.get(operation, operation)
    return Value(operation, torch.bool if operation in COMPARISONS else values[0].dtype, values)


def where(condition: Value, a: Value | float, b: Value | float) -> Value:
    values = _alike(a, b)
    return Value("where", values[0].dtype, (condition, *values))


def surrogate(x: Value, like: Value) -> Value:
    """`x`, with the gradient of another formula."""
    return Value("surrogate", x.dtype, (x, like)) if x.dtype.is_floating_point else x


def cast(x: Value, dtype: torch.dtype) -> Value:
    """Rounds, if that is a half type."""
    return x if x.dtype == dtype else Value("cast", computed_as(dtype), (x,), dtype)


def promote(x: Value, dtype: torch.dtype) -> Value:
    return cast(x, computed_as(dtype))


def shift(x: Value, offsets: dict[Any, int]) -> Value:
    """`x` at the position plus an offset along each of some axes."""
    return Value("shift", x.dtype, (x,), offsets)
