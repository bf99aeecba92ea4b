"""The scans.

Over a last dimension of stride 1, a row's result has the same bits in any batch and at any address.
"""

import torch
from torch import Tensor

from cudacourse._arguments import as_tensor, refuse_bool
from cudacourse._library import Op, ops
from cudacourse._scan.rules import scan

_cumsum: Op = ops.cumsum.default
_cumprod: Op = ops.cumprod.default
_linear_scan: Op = ops.linear_scan.default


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


def linear_scan(
    a: Tensor | float, b: Tensor, dim: int, initial: Tensor | None = None, *, reverse: bool = False
) -> Tensor:
    """``y[t] = a[t] * y[t - 1] + b[t]`` along `dim` of `b`; with `reverse`, ``y[t + 1]``.

    `a` is a number, or broadcasts to `b`. `initial` is the ``y`` before the first step, with the
    shape of `b` without `dim`, and is 0 by default. It takes part in type promotion.
    """
    refuse_bool("linear_scan", dim)
    if isinstance(a, Tensor):
        return _linear_scan(a, b, dim, initial, reverse=reverse)
    y = _linear_scan(as_tensor(a, b.device).double(), b, dim, initial, reverse=reverse)
    # Beside a 0-dim `b`, the tensor has had more say than a number has.
    return y.to(b.dtype if initial is None else torch.promote_types(b.dtype, initial.dtype))
