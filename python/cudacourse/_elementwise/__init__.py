"""The elementwise operators and `transpose`."""

from torch import Tensor

from cudacourse._arguments import is_variable, plain, refuse_bool
from cudacourse._elementwise.operands import (
    Operand,
    axpby_of_tensors,
    dtype_beside,
    pair_dtypes,
    result_dtype,
    with_numbers,
)
from cudacourse._library import Op, ops

_add: Op = ops.add.default
_mul: Op = ops.mul.default
_axpby: Op = ops.axpby.default
_muladd: Op = ops.muladd.default
_gated: Op = ops.gated.default
_transpose: Op = ops.transpose.default


def add(a: Operand, b: Operand, *, alpha: Operand = 1) -> Tensor:
    """``a + alpha * b``, with torch's broadcasting, type promotion and memory format.

    Each of the three is a tensor or a number. Half types compute in float32 and round once.
    """
    if isinstance(a, Tensor) and isinstance(b, Tensor) and type(alpha) is int and alpha == 1:
        return _add(a, b)
    if is_variable(alpha):
        first, second = pair_dtypes("add", a, b)
        total = result_dtype(_add, (a, b), (first, second))
        if isinstance(alpha, Tensor) or total.is_floating_point:
            dtypes = (dtype_beside("add", alpha, total), second, first)
            return with_numbers(_muladd, (alpha, b, a), dtypes)
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return _add(a, b, alpha=plain(alpha))
    return with_numbers(_add, (a, b), pair_dtypes("add", a, b), alpha=plain(alpha))


def mul(a: Operand, b: Operand) -> Tensor:
    """``a * b``, with operands and a result as for `add`."""
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return _mul(a, b)
    return with_numbers(_mul, (a, b), pair_dtypes("mul", a, b))


def axpby(x: Operand, y: Operand, a: Operand, b: Operand) -> Tensor:
    """``a * x + b * y`` in one pass, with the dtype that the expression has in torch."""
    if is_variable(a) or is_variable(b):
        return axpby_of_tensors(x, y, a, b)
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        return _axpby(x, y, plain(a), plain(b))
    return with_numbers(_axpby, (x, y), pair_dtypes("axpby", x, y), plain(a), plain(b))


def muladd(a: Operand, b: Operand, c: Operand) -> Tensor:
    """``a * b + c`` in one pass, with the dtype that the expression has in torch."""
    if isinstance(a, Tensor) and isinstance(b, Tensor) and isinstance(c, Tensor):
        return _muladd(a, b, c)
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        factors = pair_dtypes("muladd", a, b)
    else:
        factors = dtype_beside("muladd", a, c), dtype_beside("muladd", b, c)
    product = c if isinstance(c, Tensor) else result_dtype(_mul, (a, b), factors)
    term = dtype_beside("muladd", c, product)
    return with_numbers(_muladd, (a, b, c), (*factors, term))


def gated(gate: Operand, x: Operand, act: str = "silu") -> Tensor:
    """``act(gate) * x`` in one pass. `act` is silu, gelu, gelu_tanh, relu or sigmoid.

    The two halves of a projection are read in place: ``gated(*h.chunk(2, -1))``.
    """
    if isinstance(gate, Tensor) and isinstance(x, Tensor):
        return _gated(gate, x, act)
    return with_numbers(_gated, (gate, x), pair_dtypes("gated", gate, x), act)


def transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    """A contiguous copy of `x`, of any dtype, with two dimensions swapped."""
    if type(dim0) is not int or type(dim1) is not int:
        refuse_bool("transpose", dim0)
        refuse_bool("transpose", dim1)
    return _transpose(x, dim0, dim1)
