"""The softmaxes.

Over a last dimension of stride 1, a row's result has the same bits in any batch and at any address.
"""

import torch
from torch import Tensor

from cudacourse._arguments import refuse_bool
from cudacourse._library import Op, ops
from cudacourse._scan.rules import scan

_softmax: Op = ops.softmax.default
_log_softmax: Op = ops.log_softmax.default


@scan
def softmax(
    x: Tensor, dim: int, offsets: Tensor | None = None, *, dtype: torch.dtype | None = None
) -> Tensor:
    """``exp(x) / sum(exp(x))`` along `dim`, or in each segment that `offsets` cuts it into.

    `dtype` sets the result's, and costs no copy.
    """
    refuse_bool("softmax", dim)
    if offsets is None and dtype is None:
        return _softmax(x, dim)
    return _softmax(x, dim, offsets, dtype=dtype)


@scan
def log_softmax(
    x: Tensor, dim: int, offsets: Tensor | None = None, *, dtype: torch.dtype | None = None
) -> Tensor:
    """``x - logsumexp(x)`` along `dim`, or in each segment that `offsets` cuts it into.

    `dtype` sets the result's, and costs no copy.
    """
    refuse_bool("log_softmax", dim)
    if offsets is None and dtype is None:
        return _log_softmax(x, dim)
    return _log_softmax(x, dim, offsets, dtype=dtype)
