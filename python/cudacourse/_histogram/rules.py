"""Rules for the histograms.

Under vmap, a batch is more slices. The histograms of the shards of a slice are partial sums.
"""

import math
from typing import Any

import torch
from torch import Tensor

from cudacourse._library import ops
from cudacourse._rules.axes import Axes, Labels, Spec, dtype_of, reduced, whole_along
from cudacourse._rules.batch import Batch, dry_run, each_sample, map_batches
from cudacourse._rules.tables import sharding_rule, vmap_rule, with_cpu_constants

with_cpu_constants.extend(["histogram", "histogramdd", "_histogram_labels"])


@vmap_rule("bincount", "histc", "histogram", "_histc_labels", "_bin_lookup")
def _batch_slices(op: Any, *args: Any, dim: int | None = None) -> Any:
    shape = dry_run(op, *args, dim=dim).shape
    x = args[1] if op is ops._bin_lookup.default else args[0]
    edges: Batch | None = args[1] if op is ops.histogram.default else None
    if edges and edges.batched:
        return each_sample(op, *args, dim=dim)
    rank = len(x.shape)
    along = None if dim is None or rank == 0 else dim % rank + 1

    def sliced(v: Batch) -> Tensor:
        if v is edges:
            return v.tensor
        if along is None:
            return v.flat()
        every = v._replace(tensor=v.full(), batched=True)
        return every.aligned(rank - 1)  # this pads only bounds that have fewer dimensions

    return op(*map_batches(sliced, args), dim=along or 1).view(x.size, *shape)


def _count_rows(labels: Tensor, shape: torch.Size, weights: Batch | None = None) -> Any:
    """A histogram of that shape for each row of `labels`, which number its bins row-major."""
    sums = ops.bincount(labels, math.prod(shape), weights and weights.full(), dim=1)
    return sums.view(labels.shape[0], *shape)


@vmap_rule("bincount2d")
def _batch_bincount2d(op: Any, row: Batch, col: Batch, rows: int, cols: int) -> Any:
    shape = dry_run(op, row, col, rows, cols).shape
    i, j = row.flat().long(), col.flat().long()
    inside = (i >= 0) & (i < rows) & (j >= 0) & (j < cols)
    return _count_rows(torch.where(inside, i * cols + j, -1), shape)


@vmap_rule("_histogram_labels")
def _batch_histogram_labels(op: Any, points: Batch, edges: list[Batch]) -> Any:
    dry_run(op, points, edges)
    if any(axis.batched for axis in edges):
        return each_sample(op, points, edges)
    return op(points.tensor, [axis.tensor for axis in edges])


@vmap_rule("histogramdd")
def _batch_histogramdd(op: Any, points: Batch, edges: list[Batch], *weights: Batch) -> Any:
    shape = dry_run(op, points, edges, *weights).shape
    if any(axis.batched for axis in edges):
        return each_sample(op, points, edges, *weights)
    labels = ops._histogram_labels(points.tensor, [axis.tensor for axis in edges])
    return _count_rows(labels.expand(points.size, -1), shape, *weights)


def _table(x: Spec, dim: int | None) -> Labels:
    """The labels of the histograms of `x`."""
    return whole_along(x, dim) if dim is not None and x.ndim else [None]


def _elements(x: Spec, dim: int | None, arguments: dict[str, Any]) -> dict[str, Labels]:
    """The labels of `x`, and of the weights and bounds that go with it."""
    labels: dict[str, Labels] = {"x": range(x.ndim), "weights": range(x.ndim)}
    for bound in arguments.keys() & {"min", "max"}:
        labels[bound] = reduced(x, dim, keepdim=arguments[bound].ndim == x.ndim)
    return labels


@sharding_rule("bincount", "histc.range", "histogram")
def _shard_slices(x: Spec, dim: int | None, weights: Spec, **arguments: Any) -> Axes:
    return Axes(_elements(x, dim, arguments), [_table(x, dim)], dtype=dtype_of(weights))


@sharding_rule("bincount2d")
def _shard_bincount2d(row: Spec, **_: Any) -> Axes:
    return Axes(dict.fromkeys(["row", "col"], range(row.ndim)), [[None, None]])


@sharding_rule("histogramdd")
def _shard_histogramdd(points: Spec, weights: Spec, **_: Any) -> Axes:
    table = [None] * points.shape[1]
    return Axes({"points": [0, None], "weights": [0]}, [table], dtype=dtype_of(weights))


@sharding_rule("_histc_labels.range")
def _shard_histc_labels(x: Spec, dim: int | None, **arguments: Any) -> Axes:
    return Axes(_elements(x, dim, arguments), [range(x.ndim)])


@sharding_rule("_histogram_labels")
def _shard_histogram_labels(points: Spec, **_: Any) -> Axes:
    return Axes({"points": whole_along(points, -1)}, [reduced(points, -1)])


@sharding_rule("_bin_lookup")
def _shard_bin_lookup(x: Spec, dim: int | None, **_: Any) -> Axes:
    return Axes({"table": _table(x, dim), "x": range(x.ndim)}, [range(x.ndim)])
