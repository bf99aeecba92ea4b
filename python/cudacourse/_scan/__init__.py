"""The scans.

Over a last dimension of stride 1, a row's result has the same bits in any batch and at any address.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from cudacourse._arguments import as_tensor, refuse_bool
from cudacourse._library import Op, ops
from cudacourse._scan.rules import scan

_cumsum: Op = ops.cumsum.default
_cumprod: Op = ops.cumprod.default
_logcumsumexp: Op = ops.logcumsumexp.default
_cummax: Callable[..., tuple[Tensor, Tensor]] = ops.cummax.default
_cummin: Callable[..., tuple[Tensor, Tensor]] = ops.cummin.default
_linear_scan: Op = ops.linear_scan.default


class Extremes(NamedTuple):
    values: Tensor
    indices: Tensor


@scan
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
        offsets: Ascending positions that cut `dim` into segments, which are each summed alone:
            int32 or int64, on the device of `x`.
        exclusive: Leaves each element out of its own sum.
        reverse: Runs from the end of each segment to its start.
        dtype: The result's.
    """
    refuse_bool("cumsum", dim)
    if offsets is None and dtype is None and not (exclusive or reverse):
        return _cumsum(x, dim)
    return _cumsum(x, dim, offsets, exclusive=exclusive, reverse=reverse, dtype=dtype)


@scan
def cumprod(
    x: Tensor,
    dim: int,
    offsets: Tensor | None = None,
    *,
    reverse: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Running products along `dim`. The arguments are those of `cumsum`."""
    refuse_bool("cumprod", dim)
    if offsets is None and dtype is None and not reverse:
        return _cumprod(x, dim)
    return _cumprod(x, dim, offsets, reverse=reverse, dtype=dtype)


@scan
def logcumsumexp(
    x: Tensor,
    dim: int,
    offsets: Tensor | None = None,
    *,
    reverse: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """``log(cumsum(exp(x)))`` along `dim`, without overflow. See `cumsum` for the rest."""
    refuse_bool("logcumsumexp", dim)
    if offsets is None and dtype is None and not reverse:
        return _logcumsumexp(x, dim)
    return _logcumsumexp(x, dim, offsets, reverse=reverse, dtype=dtype)


@scan
def cummax(
    x: Tensor, dim: int, offsets: Tensor | None = None, *, reverse: bool = False
) -> Extremes:
    """The greatest value so far, and its index along `dim`. The arguments are those of `cumsum`.

    Of equal values the scan keeps the latest, and a NaN beats every number.
    """
    refuse_bool("cummax", dim)
    if offsets is None and not reverse:
        return tuple.__new__(Extremes, _cummax(x, dim))
    return tuple.__new__(Extremes, _cummax(x, dim, offsets, reverse=reverse))


@scan
def cummin(
    x: Tensor, dim: int, offsets: Tensor | None = None, *, reverse: bool = False
) -> Extremes:
    """As `cummax`, for the least value."""
    refuse_bool("cummin", dim)
    if offsets is None and not reverse:
        return tuple.__new__(Extremes, _cummin(x, dim))
    return tuple.__new__(Extremes, _cummin(x, dim, offsets, reverse=reverse))


def linear_scan(
    a: Tensor | float,
    b: Tensor,
    dim: int,
    initial: Tensor | None = None,
    offsets: Tensor | None = None,
    *,
    reverse: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """``y[t] = a[t] * y[t - 1] + b[t]`` along `dim` of `b`; with `reverse`, ``y[t + 1]``.

    Args:
        a: A number, or floats that broadcast to `b`.
        b: Floats.
        dim: The dimension to scan.
        initial: The ``y`` before the first step of each segment, 0 by default. It broadcasts to the
            shape of `b` without `dim`, and takes part in type promotion.
        offsets: Cuts `dim` into segments, as for `cumsum`.
        reverse: Runs from the end of each segment to its start.
        dtype: The result's.
    """
    refuse_bool("linear_scan", dim)
    if not isinstance(a, Tensor):
        a = as_tensor(a, b.device).double()
        # Beside a 0-dim `b`, the tensor would have more say than a number has.
        if dtype is None and b.is_floating_point():
            dtype = b.dtype if initial is None else torch.promote_types(b.dtype, initial.dtype)
    if offsets is None and dtype is None and not reverse:
        return _linear_scan(a, b, dim, initial)
    return _linear_scan(a, b, dim, initial, offsets, reverse=reverse, dtype=dtype)
