"""The reductions.

Over a last dimension of stride 1, a row's result has the same bits in any batch and at any address.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from cudacourse._arguments import Dims, Number, as_tensor, is_variable, listed, plain, refuse_bool
from cudacourse._library import Op, ops
from cudacourse._reduce.rules import index_reduction, reduction

_sum: Op = ops.sum.default
_mean: Op = ops.mean.default
_amax: Op = ops.amax.default
_amin: Op = ops.amin.default
_aminmax: Callable[..., tuple[Tensor, Tensor]] = ops.aminmax.default
_argmax: Op = ops.argmax.default
_argmin: Op = ops.argmin.default
_var_mean: Callable[..., tuple[Tensor, Tensor]] = ops.var_mean.default
_logsumexp: Op = ops.logsumexp.default
_dot: Op = ops.dot.default
_token_stats: Callable[..., tuple[Tensor, Tensor]] = ops.token_stats.default
_token_stats_tensor: Callable[..., tuple[Tensor, Tensor]] = ops.token_stats.tensor


class MinMax(NamedTuple):
    min: Tensor
    max: Tensor


class VarMean(NamedTuple):
    var: Tensor
    mean: Tensor


class TokenStats(NamedTuple):
    logprob: Tensor
    entropy: Tensor


@reduction
def sum(
    x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """The sum over `dim`; None or ``[]`` sums everything.

    Integers and bool give int64 unless `dtype` says otherwise. Over a last dimension of stride 1,
    a row's sum has the same bits in any batch and at any address.
    """
    if dim is None and not keepdim and dtype is None:
        return _sum(x)
    return _sum(x, listed("sum", dim), keepdim, dtype=dtype)


@reduction
def mean(
    x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """The mean over `dim`, or over everything. Integers and bool need a float `dtype`."""
    if dim is None and not keepdim and dtype is None:
        return _mean(x)
    return _mean(x, listed("mean", dim), keepdim, dtype=dtype)


@reduction
def amax(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The greatest value over `dim`, or over everything. NaN propagates."""
    return _amax(x) if dim is None and not keepdim else _amax(x, listed("amax", dim), keepdim)


@reduction
def amin(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The least value over `dim`, or over everything. NaN propagates."""
    return _amin(x) if dim is None and not keepdim else _amin(x, listed("amin", dim), keepdim)


@reduction
def aminmax(x: Tensor, dim: Dims = None, keepdim: bool = False) -> MinMax:
    """`amin` and `amax`, for one read of `x`."""
    if dim is None and not keepdim:
        return tuple.__new__(MinMax, _aminmax(x))
    return tuple.__new__(MinMax, _aminmax(x, listed("aminmax", dim), keepdim))


@index_reduction
def argmax(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first index of the greatest value, or of a NaN; without `dim`, in row-major order."""
    if dim is None and not keepdim:
        return _argmax(x)
    refuse_bool("argmax", dim)
    return _argmax(x, dim, keepdim)


@index_reduction
def argmin(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first index of the least value, or of a NaN; without `dim`, in row-major order."""
    if dim is None and not keepdim:
        return _argmin(x)
    refuse_bool("argmin", dim)
    return _argmin(x, dim, keepdim)


@reduction
def var_mean(
    x: Tensor, dim: Dims = None, *, correction: Number = 1, keepdim: bool = False
) -> VarMean:
    """The variance and the mean over `dim`. The variance divides by the count less `correction`.

    As in torch, a bool in the place of `dim` says whether the variance of everything is unbiased.
    """
    is_usual = type(correction) is int and correction == 1
    if type(dim) is bool and is_usual:
        correction, is_usual = int(dim), dim
        dim = None
    dims = listed("var_mean", dim)
    if is_usual and not keepdim:
        return tuple.__new__(VarMean, _var_mean(x, dims))
    if not is_variable(correction):
        results = _var_mean(x, dims, correction=plain(correction), keepdim=keepdim)
        return tuple.__new__(VarMean, results)
    var, mean = _var_mean(x, dims, correction=0, keepdim=keepdim)
    count = x.numel() // max(var.numel(), 1)
    freedom = (count - as_tensor(correction, x.device).double()).clamp_min(0)
    return VarMean((var * (count / freedom)).to(var.dtype), mean)


@reduction
def logsumexp(
    x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """``log(sum(exp(x)))`` over `dim`, without overflow.

    `dtype` sets the result's, such as float32 for half input, and costs no copy.
    """
    return _logsumexp(x, listed("logsumexp", dim), keepdim, dtype=dtype)


def dot(a: Tensor, b: Tensor, dim: int = -1) -> Tensor:
    """The sum of ``a * b`` along `dim`, as ``torch.linalg.vecdot``. The two broadcast."""
    refuse_bool("dot", dim)
    return _dot(a, b, dim)


def token_stats(
    logits: Tensor, targets: Tensor, *, temperature: Number = 1.0, ignore_index: int = -100
) -> TokenStats:
    """The log-probability of each row's target, and the row's entropy, for one read of `logits`.

    Both are float32, or float64 for float64, and have gradients. Nothing of the size of `logits` is
    allocated but its gradient.

    Args:
        logits: Floats of shape ``[..., V]``. One of ``-inf`` is a token that cannot occur.
        targets: int32 or int64, of shape ``[...]``. One outside ``range(V)`` gives a NaN `logprob`.
        temperature: Divides the logits: a positive number, or a 0-dim tensor without a gradient.
        ignore_index: A row with this target is not read, and gives zeros.
    """
    if isinstance(temperature, Tensor) or (is_variable(temperature) and temperature > 0):
        stored = as_tensor(temperature, logits.device)
        results = _token_stats_tensor(logits, targets, stored, ignore_index=ignore_index)
    else:
        number = plain(temperature)
        results = _token_stats(logits, targets, temperature=number, ignore_index=ignore_index)
    return tuple.__new__(TokenStats, results)
