"""The typed functions for the elementwise operators and `transpose`."""

from collections.abc import Callable
from numbers import Integral, Real

import torch
from torch import Tensor

from cudacourse._library import ops
from cudacourse._operators import _plain

_add: Callable[..., Tensor] = ops.add.default
_mul: Callable[..., Tensor] = ops.mul.default
_axpby: Callable[..., Tensor] = ops.axpby.default
_muladd: Callable[..., Tensor] = ops.muladd.default
_gated: Callable[..., Tensor] = ops.gated.default
_transpose: Callable[..., Tensor] = ops.transpose.default


def _operand(name: str, value: Tensor | float, other: Tensor | float) -> Tensor:
    """A number as a 0-dim CPU tensor that promotes with `other` as the number would."""
    if isinstance(value, Tensor):
        return value
    theirs = other.dtype if isinstance(other, Tensor) else torch.bool
    if isinstance(value, bool):
        dtype = torch.bool
    elif theirs.is_floating_point and isinstance(value, (Real, torch.SymInt, torch.SymFloat)):
        # Half types compute in float32, so the number need not be rounded to them first.
        dtype = torch.float64 if isinstance(other, Tensor) and other.dim() > 0 else theirs
    elif isinstance(value, (Integral, torch.SymInt)):
        wide = torch.scalar_tensor(value, dtype=torch.int64, device="cpu")
        return wide if theirs == torch.bool else wide.to(theirs)
    elif isinstance(value, (Real, torch.SymFloat)):
        dtype = torch.get_default_dtype()
    else:
        raise TypeError(
            f"cudacourse::{name}: an operand must be a tensor or a real number, "
            f"but is {type(value).__name__}"
        )
    return torch.scalar_tensor(value, dtype=dtype, device="cpu")


def _operands(name: str, a: Tensor | float, b: Tensor | float) -> tuple[Tensor, Tensor]:
    return _operand(name, a, b), _operand(name, b, a)


def _like_product(a: Tensor, b: Tensor) -> Tensor:
    """A tensor without data that promotes as ``a * b`` does."""
    return _mul(*(torch.empty([1] * v.dim(), dtype=v.dtype, device="meta") for v in (a, b)))


def add(a: Tensor | float, b: Tensor | float, *, alpha: float = 1) -> Tensor:
    """``a + alpha * b``, with torch's broadcasting, type promotion and memory format.

    Either operand may be a number. Half types compute in float32 and round once.
    """
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        a, b = _operands("add", a, b)
    if type(alpha) is int and alpha == 1:
        return _add(a, b)
    return _add(a, b, alpha=_plain(alpha))


def mul(a: Tensor | float, b: Tensor | float) -> Tensor:
    """``a * b``, with operands and a result as for `add`."""
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        a, b = _operands("mul", a, b)
    return _mul(a, b)


def axpby(x: Tensor | float, y: Tensor | float, a: float, b: float) -> Tensor:
    """``a * x + b * y`` in one pass, with the dtype that the expression has in torch."""
    if not (isinstance(x, Tensor) and isinstance(y, Tensor)):
        x, y = _operands("axpby", x, y)
    return _axpby(x, y, _plain(a), _plain(b))


def muladd(a: Tensor | float, b: Tensor | float, c: Tensor | float) -> Tensor:
    """``a * b + c`` in one pass, with the dtype that the expression has in torch."""
    if not (isinstance(a, Tensor) or isinstance(b, Tensor)):
        a, b = _operand("muladd", a, c), _operand("muladd", b, c)
    elif not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        a, b = _operands("muladd", a, b)
    if not isinstance(c, Tensor):
        c = _operand("muladd", c, _like_product(a, b))
    return _muladd(a, b, c)


def gated(gate: Tensor | float, x: Tensor | float, act: str = "silu") -> Tensor:
    """``act(gate) * x`` in one pass. `act` is silu, gelu, gelu_tanh, relu or sigmoid.

    The two halves of a projection are read in place: ``gated(*h.chunk(2, -1))``.
    """
    if not (isinstance(gate, Tensor) and isinstance(x, Tensor)):
        gate, x = _operands("gated", gate, x)
    return _gated(gate, x, act)


def transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    """A contiguous copy of `x`, of any dtype, with two dimensions swapped."""
    return _transpose(x, dim0, dim1)
