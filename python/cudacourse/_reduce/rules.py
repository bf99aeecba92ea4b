"""Rules for the reductions: those of the two kinds, and then those of single operators."""

import math
from typing import Any

import torch

from cudacourse._arguments import Dims
from cudacourse._rules.axes import Axes, Spec, dtype_of, reduced, whole_along, wrapped
from cudacourse._rules.batch import Batch, each_sample
from cudacourse._rules.tables import kind, sharding_rule, vmap_rule, with_cpu_numbers


def _batch_reduction(
    op: Any, x: Batch, dim: list[int] | None = None, *keepdim: bool, **kwargs: Any
) -> Any:
    dims = [x.wrap(d) for d in dim or range(len(x.shape))]
    if not x.shape:
        kwargs.pop("keepdim", None)
        return op(x.flat(), 1, *[False] * len(keepdim), **kwargs)
    return op(x.tensor, dims, *keepdim, **kwargs)


def _batch_index_reduction(op: Any, x: Batch, dim: int | None = None, keepdim: bool = False) -> Any:
    along = None if dim is None else x.wrap(dim)
    if along and x.shape:
        return op(x.tensor, along, keepdim)
    return op(x.flat(), 1).view(x.size, *[1] * (len(x.shape) if keepdim else 0))


def _shard_reduction(x: Spec, dim: Dims, keepdim: bool, **_: Any) -> Axes:
    return Axes({"x": whole_along(x, dim)}, [reduced(x, dim, keepdim)])


# For the schema (Tensor x, int[1]? dim, bool keepdim, *, settings), with one result or several.
reduction = kind(vmap=_batch_reduction, sharding=_shard_reduction)
# For (Tensor x, int? dim, bool keepdim), where the result is a position along `dim`.
index_reduction = kind(vmap=_batch_index_reduction, sharding=_shard_reduction)

vmap_rule(*(f"_{name}_forward" for name in ("amin", "amax", "aminmax", "var_mean", "logsumexp")))(
    _batch_reduction
)
sharding_rule("_var_mean_forward")(_shard_reduction)
with_cpu_numbers.extend(["token_stats.tensor", "_token_stats_forward"])


@sharding_rule("sum")
def _shard_sum(x: Spec, dim: Dims, keepdim: bool, dtype: torch.dtype | None) -> Axes:
    if dtype == torch.bool:  # a collective would add these as bytes
        return _shard_reduction(x, dim, keepdim)
    return Axes({"x": range(x.ndim)}, [reduced(x, dim, keepdim)], dtype=dtype or dtype_of(x))


@sharding_rule("mean")
def _shard_mean(x: Spec, dim: Dims, keepdim: bool, dtype: torch.dtype | None) -> Axes:
    """The mean of the shards' means is right only if the shards are equal."""
    uneven = [d for d in wrapped(x, dim) if x.ndim and x.shape[d] % math.prod(x.mesh.shape)]
    labels = [None if d in uneven else d for d in range(x.ndim)]
    return Axes({"x": labels}, [reduced(x, dim, keepdim)], "avg", dtype or dtype_of(x))


@sharding_rule("dot")
def _shard_dot(a: Spec, b: Spec, dim: int) -> Axes:
    longer = a if a.ndim >= b.ndim else b
    return Axes(dict.fromkeys("ab", range(longer.ndim)), [reduced(longer, dim)], dtype=dtype_of(a))


@vmap_rule("dot")
def _batch_dot(op: Any, a: Batch, b: Batch, dim: int = -1) -> Any:
    longer = a if len(a.shape) >= len(b.shape) else b
    rank = max(len(longer.shape), 1)
    return op(a.aligned(rank), b.aligned(rank), longer.wrap(dim))


@sharding_rule("_chain_sum")
def _shard_chain_sum(gradient: Spec, dims: list[int], dtype: torch.dtype, **_: Any) -> Axes:
    inputs = dict.fromkeys(["gradient", "slope"], range(gradient.ndim))
    return Axes(inputs, [reduced(gradient, dims, keepdim=True)], dtype=dtype)


@vmap_rule("_chain_sum")
def _batch_chain_sum(op: Any, gradient: Batch, slope: Batch, *settings: Any) -> Any:
    """Its dimensions count from the end."""
    lines = gradient.lines()
    sums = op(lines, slope.aligned(lines.dim() - 1), *settings)
    return sums if gradient.shape else sums[:, 0]


@vmap_rule("token_stats", "_token_stats_forward")
def _batch_token_stats(op: Any, logits: Batch, targets: Batch, *others: Any, **kwargs: Any) -> Any:
    if any(isinstance(each, Batch) and each.batched for each in others):
        return each_sample(op, logits, targets, *others, **kwargs)
    settings = [each.tensor if isinstance(each, Batch) else each for each in others]
    logprob, entropy, *statistics = op(logits.full(), targets.full(), *settings, **kwargs)
    return logprob, entropy, *(each.transpose(0, 1) for each in statistics)
