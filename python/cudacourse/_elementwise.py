"""The typed functions for the elementwise operators and `transpose`."""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor

from cudacourse._arguments import as_tensor, is_variable, plain, refuse_bool
from cudacourse._library import ops

Operand = Tensor | float
Operands = Sequence[Operand]
Dtypes = Sequence[torch.dtype]
Op = Callable[..., Tensor]

_add: Op = ops.add.default
_mul: Op = ops.mul.default
_axpby: Op = ops.axpby.default
_axpby_tensor: Op = ops.axpby.tensor
_muladd: Op = ops.muladd.default
_gated: Op = ops.gated.default
_transpose: Op = ops.transpose.default


def _dtype_beside(name: str, value: Operand, other: Operand | torch.dtype) -> torch.dtype:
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


def _pair(name: str, a: Operand, b: Operand) -> Dtypes:
    return _dtype_beside(name, a, b), _dtype_beside(name, b, a)


def _result_dtype(
    op: Op, operands: Operands, dtypes: Dtypes, *rest: Any, **kwargs: Any
) -> torch.dtype:
    ranks = [value.dim() if isinstance(value, Tensor) else 0 for value in operands]
    empty = [
        torch.empty([1] * r, dtype=d, device="meta") for r, d in zip(ranks, dtypes, strict=True)
    ]
    return op(*empty, *rest, **kwargs).dtype


def _with_numbers(op: Op, operands: Operands, dtypes: Dtypes, *rest: Any, **kwargs: Any) -> Tensor:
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
    return result.to(_result_dtype(op, operands, dtypes, *rest, **kwargs))


def add(a: Operand, b: Operand, *, alpha: Operand = 1) -> Tensor:
    """``a + alpha * b``, with torch's broadcasting, type promotion and memory format.

    Each of the three is a tensor or a number. Half types compute in float32 and round once.
    """
    if isinstance(a, Tensor) and isinstance(b, Tensor) and type(alpha) is int and alpha == 1:
        return _add(a, b)
    if is_variable(alpha):
        first, second = _pair("add", a, b)
        total = _result_dtype(_add, (a, b), (first, second))
        if isinstance(alpha, Tensor) or total.is_floating_point:
            dtypes = (_dtype_beside("add", alpha, total), second, first)
            return _with_numbers(_muladd, (alpha, b, a), dtypes)
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return _add(a, b, alpha=plain(alpha))
    return _with_numbers(_add, (a, b), _pair("add", a, b), alpha=plain(alpha))


def mul(a: Operand, b: Operand) -> Tensor:
    """``a * b``, with operands and a result as for `add`."""
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return _mul(a, b)
    return _with_numbers(_mul, (a, b), _pair("mul", a, b))


def axpby_of_tensors(x: Operand, y: Operand, a: Operand, b: Operand) -> Tensor:
    """`axpby`, by the overload whose coefficients are tensors."""
    of_x, of_y = _pair("axpby", x, y)
    dtypes = (of_x, of_y, _dtype_beside("axpby", a, of_x), _dtype_beside("axpby", b, of_y))
    return _with_numbers(_axpby_tensor, (x, y, a, b), dtypes)


def axpby(x: Operand, y: Operand, a: Operand, b: Operand) -> Tensor:
    """``a * x + b * y`` in one pass, with the dtype that the expression has in torch."""
    if is_variable(a) or is_variable(b):
        return axpby_of_tensors(x, y, a, b)
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        return _axpby(x, y, plain(a), plain(b))
    return _with_numbers(_axpby, (x, y), _pair("axpby", x, y), plain(a), plain(b))


def muladd(a: Operand, b: Operand, c: Operand) -> Tensor:
    """``a * b + c`` in one pass, with the dtype that the expression has in torch."""
    if isinstance(a, Tensor) and isinstance(b, Tensor) and isinstance(c, Tensor):
        return _muladd(a, b, c)
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        factors = _pair("muladd", a, b)
    else:
        factors = _dtype_beside("muladd", a, c), _dtype_beside("muladd", b, c)
    product = c if isinstance(c, Tensor) else _result_dtype(_mul, (a, b), factors)
    term = _dtype_beside("muladd", c, product)
    return _with_numbers(_muladd, (a, b, c), (*factors, term))


def gated(gate: Operand, x: Operand, act: str = "silu") -> Tensor:
    """``act(gate) * x`` in one pass. `act` is silu, gelu, gelu_tanh, relu or sigmoid.

    The two halves of a projection are read in place: ``gated(*h.chunk(2, -1))``.
    """
    if isinstance(gate, Tensor) and isinstance(x, Tensor):
        return _gated(gate, x, act)
    return _with_numbers(_gated, (gate, x), _pair("gated", gate, x), act)


def transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    """A contiguous copy of `x`, of any dtype, with two dimensions swapped."""
    if type(dim0) is not int or type(dim1) is not int:
        refuse_bool("transpose", dim0)
        refuse_bool("transpose", dim1)
    return _transpose(x, dim0, dim1)
