"""The typed reductions and scans. Each holds its overload, which spares a look-up on every call.

Over a last dimension of stride 1, a row's result has the same bits in any batch and at any address.
"""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import NamedTuple

import torch
from torch import Tensor

from cudacourse._library import ops
from cudacourse._operators import _plain

Dims = int | Sequence[int] | None

_sum: Callable[..., Tensor] = ops.sum.default
_mean: Callable[..., Tensor] = ops.mean.default
_amax: Callable[..., Tensor] = ops.amax.default
_amin: Callable[..., Tensor] = ops.amin.default
_aminmax: Callable[..., tuple[Tensor, Tensor]] = ops.aminmax.default
_argmax: Callable[..., Tensor] = ops.argmax.default
_argmin: Callable[..., Tensor] = ops.argmin.default
_var_mean: Callable[..., tuple[Tensor, Tensor]] = ops.var_mean.default
_logsumexp: Callable[..., Tensor] = ops.logsumexp.default
_dot: Callable[..., Tensor] = ops.dot.default
_cumsum: Callable[..., Tensor] = ops.cumsum.default
_linear_scan: Callable[..., Tensor] = ops.linear_scan.default


class MinMax(NamedTuple):
    min: Tensor
    max: Tensor


def _listed(dim: Dims) -> object:
    """The dispatcher takes a NumPy integer only inside a list."""
    return dim if dim is None or type(dim) is int or not isinstance(dim, Integral) else [dim]


def sum(
    x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """The sum over `dim`; None or ``[]`` sums everything.

    Integers and bool give int64 unless `dtype` says otherwise. Over a last dimension of stride 1,
    a row's sum has the same bits in any batch and at any address.
    """
    if dim is None and not keepdim and dtype is None:
        return _sum(x)
    return _sum(x, _listed(dim), keepdim, dtype=dtype)


def mean(
    x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """The mean over `dim`, or over everything. Integers and bool need a float `dtype`."""
    if dim is None and not keepdim and dtype is None:
        return _mean(x)
    return _mean(x, _listed(dim), keepdim, dtype=dtype)


def amax(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The greatest value over `dim`, or over everything. NaN propagates."""
    return _amax(x) if dim is None and not keepdim else _amax(x, _listed(dim), keepdim)


def amin(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The least value over `dim`, or over everything. NaN propagates."""
    return _amin(x) if dim is None and not keepdim else _amin(x, _listed(dim), keepdim)


def aminmax(x: Tensor, dim: Dims = None, keepdim: bool = False) -> MinMax:
    """`amin` and `amax`, for one read of `x`."""
    ends = _aminmax(x) if dim is None and not keepdim else _aminmax(x, _listed(dim), keepdim)
    return tuple.__new__(MinMax, ends)


def argmax(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first index of the greatest value, or of a NaN; without `dim`, in row-major order."""
    return _argmax(x) if dim is None and not keepdim else _argmax(x, dim, keepdim)


def argmin(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first index of the least value, or of a NaN; without `dim`, in row-major order."""
    return _argmin(x) if dim is None and not keepdim else _argmin(x, dim, keepdim)


def var_mean(
    x: Tensor, dim: Dims = None, *, correction: float = 1, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """The variance and the mean over `dim`. The variance divides by the count less `correction`."""
    if type(correction) is int and correction == 1 and not keepdim:
        return _var_mean(x, _listed(dim))
    return _var_mean(x, _listed(dim), correction=_plain(correction), keepdim=keepdim)


def logsumexp(
    x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """``log(sum(exp(x)))`` over `dim`, without overflow.

    `dtype` sets the result's, such as float32 for half input, and costs no copy.
    """
    return _logsumexp(x, _listed(dim), keepdim, dtype=dtype)


def dot(a: Tensor, b: Tensor, dim: int = -1) -> Tensor:
    """The sum of ``a * b`` along `dim`, as ``torch.linalg.vecdot``. The two broadcast."""
    return _dot(a, b, dim)


def cumsum(
    x: Tensor,
    dim: int,
    offsets: Tensor | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Running sums along `dim`, with the same bits on every run.

    Args:
        x: Any real dtype. Integers and bool give int64.
        dim: The dimension to scan.
        offsets: The bounds of segments that are each summed alone: int64, on the device of `x`,
            ascending from 0 to the length of `dim`.
        exclusive: Leaves each element out of its own sum.
        reverse: Runs from the end of each segment to its start.
        dtype: The result's.
    """
    if offsets is None and dtype is None and not (exclusive or reverse):
        return _cumsum(x, dim)
    return _cumsum(x, dim, offsets, exclusive=exclusive, reverse=reverse, dtype=dtype)


def linear_scan(
    a: Tensor | float, b: Tensor, dim: int, initial: Tensor | None = None, *, reverse: bool = False
) -> Tensor:
    """``y[t] = a[t] * y[t - 1] + b[t]`` along `dim` of `b`; with `reverse`, ``y[t + 1]``.

    `a` is a number, or broadcasts to `b`. `initial` is the ``y`` before the first step, with the
    shape of `b` without `dim`, and is 0 by default.
    """
    if not isinstance(a, Tensor):
        wide = b.dtype if b.dim() == 0 and b.is_floating_point() else torch.float64
        a = torch.full((), _plain(a), dtype=wide, device=b.device)
    return _linear_scan(a, b, dim, initial, reverse=reverse)
