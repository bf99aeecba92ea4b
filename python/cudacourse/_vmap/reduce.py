"""Rules for the reductions and scans."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from cudacourse._library import ops
from cudacourse._vmap.batch import Batch, each_sample, rule


def _reduction_rule(name: str) -> None:
    op = getattr(ops, name).default

    @rule(op)
    def batched(x: Batch, dim: Sequence[int] | None = None, *keepdim: bool, **kwargs: Any) -> Any:
        dims = [x.wrap(name, d) for d in dim or range(len(x.shape))]
        if not x.shape:
            kwargs.pop("keepdim", None)
            return op(x.flat(), 1, **kwargs)
        return op(x.tensor, dims, *keepdim, **kwargs)


def _index_rule(name: str) -> None:
    op = getattr(ops, name).default

    @rule(op)
    def batched(x: Batch, dim: int | None = None, keepdim: bool = False) -> Any:
        along = None if dim is None else x.wrap(name, dim)
        if along and x.shape:
            return op(x.tensor, along, keepdim)
        return op(x.flat(), 1).view(x.size, *[1] * (len(x.shape) if keepdim else 0))


for _name in ("sum", "mean", "amax", "amin", "aminmax", "var_mean", "logsumexp"):
    _reduction_rule(_name)
for _name in ("argmax", "argmin"):
    _index_rule(_name)


@rule(ops.dot.default)
def _dot(a: Batch, b: Batch, dim: int = -1) -> Any:
    longer = a if len(a.shape) >= len(b.shape) else b
    rank = max(len(longer.shape), 1)
    return ops.dot(a.aligned(rank), b.aligned(rank), longer.wrap("dot", dim))


def _lines(x: Batch) -> Tensor:
    """A 0-dim sample is a line of one element."""
    return x.full() if x.shape else x.flat()


@rule(ops.cumsum.default)
def _cumsum(x: Batch, dim: int, offsets: Batch | None = None, **kwargs: Any) -> Any:
    if offsets and offsets.batched:
        return each_sample(ops.cumsum, x, dim, offsets, **kwargs)
    sums = ops.cumsum(_lines(x), x.wrap("cumsum", dim), offsets and offsets.tensor, **kwargs)
    return sums.view(x.size, *x.shape)


def _linear_scan(
    op: Any, a: Batch, b: Batch, dim: int, initial: Batch | None = None, **kwargs: Any
) -> Any:
    if len(a.shape) > len(b.shape):  # it would reach into the batch; alone, it raises
        return each_sample(op, a, b, dim, initial, **kwargs)
    lines, along = _lines(b), b.wrap("linear_scan", dim)
    factors = a.aligned(lines.dim() - 1) if b.shape or a.batched else a.tensor[None]
    y = op(factors, lines, along, initial and initial.full(), **kwargs)
    # A 0-dim sample of `a` does not widen `b`, though the batch of them would.
    sample = (a.like_a_sample(), b.like_a_sample(), dim, initial and initial.like_a_sample())
    return y.view(b.size, *b.shape).to(op(*sample).dtype)


for _scan in (ops.linear_scan.default, ops._chain_scan.default):
    rule(_scan)(partial(_linear_scan, _scan))
