"""Passes Python numbers to the elementwise operators as tensors, with torch's type promotion."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor

from cudacourse._arguments import as_tensor
from cudacourse._library import Op, ops

Operand = Tensor | float
Operands = Sequence[Operand]
Dtypes = Sequence[torch.dtype]

_axpby_tensor: Op = ops.axpby.tensor


def dtype_beside(name: str, value: Operand, other: Operand | torch.dtype) -> torch.dtype:
    """The dtype in which a tensor promotes with `other` as `value` does."""
    if isinstance(value, Tensor):
        return value.dtype
    if not isinstance(value, (Real, torch.SymInt, torch.SymFloat)):
        raise TypeError(
            f"cudacourse::{name}: an operand must be a tensor or a real number, "
            f"but is {type(value).__name__}"
        )
    theirs = other.dtype if isinstance(other, Tensor) else other
    if not isinstance(theirs, torch.dtype):
        theirs = torch.bool
    if isinstance(value, bool) or theirs.is_floating_point:
        return theirs
    if isinstance(value, (Integral, torch.SymInt)):
        return torch.int64 if theirs == torch.bool else theirs
    return torch.get_default_dtype()


def pair_dtypes(name: str, a: Operand, b: Operand) -> Dtypes:
    return dtype_beside(name, a, b), dtype_beside(name, b, a)


def result_dtype(
    op: Op, operands: Operands, dtypes: Dtypes, *rest: Any, **kwargs: Any
) -> torch.dtype:
    ranks = [value.dim() if isinstance(value, Tensor) else 0 for value in operands]
    empty = [
        torch.empty([1] * r, dtype=d, device="meta") for r, d in zip(ranks, dtypes, strict=True)
    ]
    return op(*empty, *rest, **kwargs).dtype


def with_numbers(op: Op, operands: Operands, dtypes: Dtypes, *rest: Any, **kwargs: Any) -> Tensor:
    """Passes each number as a 0-dim tensor of the type that the call computes in."""
    # A compiled graph keeps to the GPU. Otherwise a number on the CPU is a kernel's argument.
    devices = [v.device for v in operands if isinstance(v, Tensor) and not v.is_cpu]
    device = devices[0] if devices and torch.compiler.is_compiling() else torch.device("cpu")
    tensors, widened = [], []
    for value, dtype in zip(operands, dtypes, strict=True):
        wide = dtype
        if not isinstance(value, Tensor) and dtype not in (torch.bool, torch.float64):
            wide = torch.float32 if dtype.is_floating_point else torch.int64
        tensors.append(value if isinstance(value, Tensor) else as_tensor(value, device).to(wide))
        widened += [wide] if wide != dtype else []
    result = op(*tensors, *rest, **kwargs)
    if result.dtype not in widened:
        return result
    return result.to(result_dtype(op, operands, dtypes, *rest, **kwargs))


def axpby_of_tensors(x: Operand, y: Operand, a: Operand, b: Operand) -> Tensor:
    """`axpby`, by the overload whose coefficients are tensors."""
    of_x, of_y = pair_dtypes("axpby", x, y)
    dtypes = (of_x, of_y, dtype_beside("axpby", a, of_x), dtype_beside("axpby", b, of_y))
    return with_numbers(_axpby_tensor, (x, y, a, b), dtypes)
