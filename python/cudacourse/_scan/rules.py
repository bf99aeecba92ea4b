"""Rules for the scans: those of their kind, and then those of the linear recurrences."""

from typing import Any

from torch import Tensor

from cudacourse._rules.axes import Axes, Spec, reduced, whole_along
from cudacourse._rules.batch import Batch, dry_run, each_sample, map_results
from cudacourse._rules.tables import kind, sharding_rule, vmap_rule


def _lines(x: Batch) -> Tensor:
    """A 0-dim sample is a line of one element."""
    return x.full() if x.shape else x.flat()


def _batch_scan(op: Any, x: Batch, dim: int, offsets: Batch | None = None, **kwargs: Any) -> Any:
    if offsets and offsets.batched:
        return each_sample(op, x, dim, offsets, **kwargs)
    results = op(_lines(x), x.wrap(dim), offsets and offsets.tensor, **kwargs)
    return map_results(lambda result: result.view(x.size, *x.shape), results)


def _shard_scan(x: Spec, dim: int, **_: Any) -> Axes:
    return Axes({"x": whole_along(x, dim)}, [whole_along(x, dim)])


# For the schema (Tensor x, int dim, Tensor? offsets, *, settings), with results shaped like x.
scan = kind(vmap=_batch_scan, sharding=_shard_scan)


@vmap_rule("linear_scan", "_chain_scan")
def _batch_linear_scan(
    op: Any, a: Batch, b: Batch, dim: int, initial: Batch | None = None, **kwargs: Any
) -> Any:
    if len(a.shape) > len(b.shape):  # it would reach into the batch; alone, it raises
        return each_sample(op, a, b, dim, initial, **kwargs)
    lines, along = _lines(b), b.wrap(dim)
    factors = a.aligned(lines.dim() - 1) if b.shape or a.batched else a.tensor[None]
    y = op(factors, lines, along, initial and initial.full(), **kwargs)
    # A 0-dim sample of `a` does not widen `b`, though the batch of them would.
    return y.view(b.size, *b.shape).to(dry_run(op, a, b, dim, initial).dtype)


@sharding_rule("linear_scan", "_chain_scan")
def _shard_linear_scan(b: Spec, dim: int, **_: Any) -> Axes:
    labels = whole_along(b, dim)
    return Axes({"a": labels, "b": labels, "initial": reduced(b, dim)}, [labels])
