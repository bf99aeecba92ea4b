"""Rules for the selections. Each needs its lines whole."""

from typing import Any

from torch import Tensor

from cudacourse._arguments import Dims
from cudacourse._rules.axes import Axes, Spec, reduced, whole_along
from cudacourse._rules.batch import Batch, dry_run, each_sample, map_results
from cudacourse._rules.tables import (
    sharding_rule,
    vmap_rule,
    with_cpu_constants,
    with_cpu_numbers,
)

QUANTILES = ("quantile", "nanquantile", "_quantile_forward")
with_cpu_constants.extend(["quantile.tensor", "nanquantile.tensor", "_quantile_forward"])
with_cpu_numbers.append("sample")


def _shaped_like(sample: Any, results: Any) -> Any:
    """Gives each of a batch of results the shape that it has for one sample."""
    return map_results(lambda one, all: all.reshape(len(all), *one.shape), sample, results)


def _dims(x: Batch, dims: list[int] | None) -> list[int]:
    """Of `x.lines()`."""
    return [x.wrap(d) for d in dims or range(max(len(x.shape), 1))]


@vmap_rule("topk", "kthvalue")
def _batch_by_rank(op: Any, x: Batch, k: int, dim: int = -1, *flags: bool) -> Any:
    return _shaped_like(dry_run(op, x, k, dim, *flags), op(x.lines(), k, x.wrap(dim), *flags))


@vmap_rule("median.dim", "nanmedian.dim")
def _batch_median_along(op: Any, x: Batch, dim: int, keepdim: bool = False) -> Any:
    return _shaped_like(dry_run(op, x, dim, keepdim), op(x.lines(), x.wrap(dim)))


@vmap_rule("median.default", "nanmedian.default")
def _batch_median(op: Any, x: Batch, dims: list[int] | None = None, keepdim: bool = False) -> Any:
    sample = dry_run(op, x, dims=dims, keepdim=keepdim)
    return _shaped_like(sample, op(x.lines(), dims=_dims(x, dims)))


@vmap_rule(*QUANTILES)
def _batch_quantile(
    op: Any, x: Batch, q: Any, dim: list[int] | None = None, *keepdim: bool, **kwargs: Any
) -> Any:
    if isinstance(q, Batch) and q.batched:
        return each_sample(op, x, q, dim, *keepdim, **kwargs)
    results = op(x.lines(), q.tensor if isinstance(q, Batch) else q, _dims(x, dim), **kwargs)
    if isinstance(q, Batch) and q.shape:
        results = map_results(lambda each: each.transpose(0, 1), results)
    return _shaped_like(dry_run(op, x, q, dim, *keepdim, **kwargs), results)


@vmap_rule("sample")
def _batch_sample(op: Any, logits: Batch, *settings: Batch | None, **numbers: Any) -> Tensor:
    dry_run(op, logits, *settings, **numbers)
    rank = len(logits.shape) - 1
    device = logits.tensor.device
    aligned = [v and (v.aligned(rank).to(device) if v.batched else v.tensor) for v in settings]
    tokens: Tensor = op(logits.full(), *aligned, **numbers)
    return tokens


@sharding_rule("topk")
def _shard_topk(x: Spec, dim: int, **_: Any) -> Axes:
    return Axes({"x": whole_along(x, dim)}, [whole_along(x, dim)])


@sharding_rule("kthvalue", "median", "nanmedian", *QUANTILES)
def _shard_reduction(
    x: Spec, keepdim: bool = False, dim: Dims = None, dims: Dims = None, q: Any = None, **_: Any
) -> Axes:
    over = dims if dim is None else dim
    levels = [None] * getattr(q, "ndim", 0)
    return Axes({"x": whole_along(x, over)}, [[*levels, *reduced(x, over, keepdim)]])


@sharding_rule("sample")
def _shard_sample(logits: Spec, **others: Any) -> Axes:
    rows = range(logits.ndim - 1)
    return Axes({"logits": whole_along(logits, -1), **dict.fromkeys(others, rows)}, [rows])
