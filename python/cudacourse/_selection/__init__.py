"""The selections.

They are exact, and rank equal values by index, the lowest first. NaN is the greatest value, and -0
equals 0.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, overload

import torch
from torch import Tensor

from cudacourse._arguments import Dims, Number, as_tensor, is_variable, listed, plain, refuse_bool
from cudacourse._library import Op, ops

_Pair = Callable[..., tuple[Tensor, Tensor]]
_topk: _Pair = ops.topk.default
_kthvalue: _Pair = ops.kthvalue.default
_sample: Op = ops.sample.default
_medians: tuple[Op, _Pair] = ops.median.default, ops.median.dim
_nanmedians: tuple[Op, _Pair] = ops.nanmedian.default, ops.nanmedian.dim
_quantiles: tuple[Op, Op] = ops.quantile.default, ops.quantile.tensor
_nanquantiles: tuple[Op, Op] = ops.nanquantile.default, ops.nanquantile.tensor


class Selected(NamedTuple):
    values: Tensor
    indices: Tensor


def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Selected:
    """The first `k` of a stable sort along `dim`. They are sorted whatever `sorted` says."""
    refuse_bool("topk", dim)
    return tuple.__new__(Selected, _topk(x, k, dim, largest, sorted))


def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Selected:
    """The `k`-th least along `dim`, counted from 1."""
    refuse_bool("kthvalue", dim)
    return tuple.__new__(Selected, _kthvalue(x, k, dim, keepdim))


def _median(
    name: str, overloads: tuple[Op, _Pair], x: Tensor, dim: int | None, keepdim: bool
) -> Tensor | Selected:
    if dim is None:
        return overloads[0](x, keepdim=True) if keepdim else overloads[0](x)
    refuse_bool(name, dim)
    return tuple.__new__(Selected, overloads[1](x, dim, keepdim))


@overload
def median(x: Tensor, dim: None = None, keepdim: bool = False) -> Tensor: ...
@overload
def median(x: Tensor, dim: int, keepdim: bool = False) -> Selected: ...
def median(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | Selected:
    """The lower median of everything, or along `dim` with its index, or else the first NaN."""
    return _median("median", _medians, x, dim, keepdim)


@overload
def nanmedian(x: Tensor, dim: None = None, keepdim: bool = False) -> Tensor: ...
@overload
def nanmedian(x: Tensor, dim: int, keepdim: bool = False) -> Selected: ...
def nanmedian(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | Selected:
    """The `median` of the values that are not NaN, or NaN if there are none."""
    return _median("nanmedian", _nanmedians, x, dim, keepdim)


def _with_levels(overloads: tuple[Op, Op], x: Tensor, q: Any) -> tuple[Op, Any]:
    """The overload that takes `q`, and what to give it."""
    if is_variable(q):
        return overloads[1], as_tensor(q, x.device)
    if hasattr(q, "__len__"):
        return overloads[1], torch.tensor(q, dtype=torch.float64, device="cpu")
    return overloads[0], plain(q)


def quantile(
    x: Tensor,
    q: Number | Sequence[float],
    dim: Dims = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """Exact quantiles, without a sort. They are NaN if any value is.

    Args:
        x: Of any real dtype. Integers give float64 if they are interpolated.
        q: From 0 to 1. Several levels, in a list or a 1-D tensor on the CPU or the device of `x`,
            share their passes, and make the result's first dimension.
        dim: One or several; None takes everything.
        keepdim: Whether those stay, with size 1.
        interpolation: "linear", "lower", "higher", "midpoint" or "nearest".
    """
    op, q = _with_levels(_quantiles, x, q)
    return op(x, q, listed("quantile", dim), keepdim, interpolation=interpolation)


def nanquantile(
    x: Tensor,
    q: Number | Sequence[float],
    dim: Dims = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The `quantile` of the values that are not NaN, or NaN if there are none."""
    op, q = _with_levels(_nanquantiles, x, q)
    return op(x, q, listed("nanquantile", dim), keepdim, interpolation=interpolation)


def sample(
    logits: Tensor,
    *,
    temperature: Number = 1.0,
    top_k: Tensor | int = 0,
    top_p: Number = 1.0,
    min_p: Number = 0.0,
    uniform: Number | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """A token from each row of logits, or -1 if the row has a NaN or nothing but ``-inf``.

    The settings apply in this order. Each is a number, or a tensor with a value for each row.

    Args:
        logits: Floats of shape ``[..., V]``.
        temperature: Divides the logits; 0 takes the first of the best.
        top_k: Keeps that many of the best; 0 keeps all.
        top_p: Of those, keeps the fewest of the best that have this share of the probability.
        min_p: Drops those that are less probable than this times the best.
        uniform: From 0 to 1. The token is the one at which the kept probability, summed in the
            order of the indices, first exceeds this share of its total.
        generator: Draws `uniform` if that is not given. None is torch's own.
    """
    if uniform is None:  # drawn here, where vmap and the compiler know that it is random
        uniform = logits.new_empty(logits.shape[:-1], dtype=torch.float32)
        uniform.uniform_(generator=generator)
    settings = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
    tensors = [as_tensor(v, logits.device) if is_variable(v) else None for v in settings.values()]
    pairs = zip(settings.items(), tensors, strict=True)
    numbers = {name: plain(value) for (name, value), tensor in pairs if tensor is None}
    return _sample(logits, as_tensor(uniform, logits.device), *tensors, **numbers)
