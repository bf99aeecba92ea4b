"""Rules for the reductions of segments. They treat all columns alike.

So under vmap, samples that share their segments become more columns, and a DTensor may be sharded
along any dimension but the first.
"""

from typing import Any

from cudacourse._rules.axes import Axes, Spec, whole_along
from cudacourse._rules.batch import Batch, dry_run, each_sample
from cudacourse._rules.tables import sharding_rule, vmap_rule


def _as_columns(op: Any, rows: list[Batch], *others: Any, **kwargs: Any) -> Any:
    dry_run(op, *rows, *others, **kwargs)
    if any(isinstance(each, Batch) and each.batched for each in others):
        return each_sample(op, *rows, *others, **kwargs)
    shared = (each.tensor if isinstance(each, Batch) else each for each in others)
    return op(*(x.full().transpose(0, 1) for x in rows), *shared, **kwargs).transpose(0, 1)


@vmap_rule("segment_reduce", "scatter_reduce", "_segment_spread", "_scatter_products")
def _batch_rows(op: Any, x: Batch, *others: Any, **kwargs: Any) -> Any:
    return _as_columns(op, [x], *others, **kwargs)


@vmap_rule("_segment_reduce_backward")
def _batch_gradient(op: Any, gradient: Batch, x: Batch, *others: Any) -> Any:
    return _as_columns(op, [gradient, x], *others)


vmap_rule("_row_dots")(each_sample)


@sharding_rule(
    "segment_reduce",
    "scatter_reduce",
    "_segment_spread",
    "_scatter_products",
    "_segment_reduce_backward",
)
def _shard_rows(x: Spec = None, gradient: Spec = None, **_: Any) -> Axes:
    labels = whole_along(gradient if x is None else x, 0)
    return Axes({"x": labels, "gradient": labels}, [labels])


@sharding_rule("_row_dots")
def _shard_row_dots(x: Spec, **_: Any) -> Axes:
    return Axes(dict.fromkeys(["x", "gradient"], whole_along(x, 0)), [[None]])
