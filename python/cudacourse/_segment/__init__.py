"""Reductions of rows by group, with the same bits on every run."""

from torch import Tensor

from cudacourse._arguments import plain
from cudacourse._library import Op, ops

_segment_reduce: Op = ops.segment_reduce.default
_scatter_reduce: Op = ops.scatter_reduce.default


def segment_reduce(
    x: Tensor,
    offsets: Tensor,
    reduce: str,
    *,
    order: Tensor | None = None,
    weights: Tensor | None = None,
    empty: float | None = None,
) -> Tensor:
    """Result ``s`` reduces rows ``offsets[s]`` to ``offsets[s + 1]`` of ``x[order] * weights``.

    Args:
        x: Rows of any shape, along dimension 0.
        offsets: Ascending, with one entry more than there are segments.
        reduce: sum, mean, amax, amin, logsumexp, argmax or argmin. The last two give rows of `x`.
        order: The rows to take, which may repeat. By default, each in turn.
        weights: One for each entry of `order`, or row of `x`. They go with sum and mean.
        empty: The result of a segment with no rows. By default it is 0 for sum and mean, -1 for
            positions, and else the reduction's identity.
    """
    if empty is None:
        return _segment_reduce(x, offsets, reduce, order, weights)
    return _segment_reduce(x, offsets, reduce, order, weights, empty=plain(empty))


def scatter_reduce(
    x: Tensor, index: Tensor, size: int, reduce: str, *, empty: float | None = None
) -> Tensor:
    """Result ``s`` reduces the rows of `x` whose 1-D `index` is ``s``, for ``s`` below `size`.

    Other rows are skipped. It is `segment_reduce` over ``group_by_key(index, size)``, so compute
    that once if the index stays the same.
    """
    if empty is None:
        return _scatter_reduce(x, index, size, reduce)
    return _scatter_reduce(x, index, size, reduce, empty=plain(empty))
