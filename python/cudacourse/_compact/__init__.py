"""Compaction: keeping some elements or rows, in their order."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor

from cudacourse._arguments import Number, as_tensor, is_variable, plain
from cudacourse._library import Op, ops

_masked_select: Op = ops.masked_select.default
_select_if: Op = ops.select_if.default
_select_if_tensor: Op = ops.select_if.tensor
_nonzero: Op = ops.nonzero.default
_compact: Callable[..., tuple[list[Tensor], Tensor, Tensor]] = ops.compact.default
_uncompact: Op = ops.uncompact.default
_gather_rows: Op = ops.gather_rows.default
_group_by_key: Callable[..., tuple[Tensor, Tensor]] = ops.group_by_key.default


class Compacted(NamedTuple):
    rows: list[Tensor]
    index: Tensor  # type: ignore[assignment]
    count: Tensor  # type: ignore[assignment]


class Groups(NamedTuple):
    order: Tensor
    offsets: Tensor


def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    """The elements of `x` where the bool `mask` is true, in row-major order; the two broadcast.

    It waits once for the GPU, to learn the size of its result.
    """
    return _masked_select(x, mask)


def select_if(x: Tensor, cmp: str, value: Number) -> Tensor:
    """``x[x cmp value]`` with no mask in memory. `cmp` is lt, le, gt, ge, eq or ne.

    `value` is a number or a 0-dim tensor. It is rounded to the dtype of floats, and compared
    exactly with integers. The call waits once for the GPU.
    """
    if is_variable(value):
        return _select_if_tensor(x, cmp, as_tensor(value, x.device))
    return _select_if(x, cmp, plain(value))


def nonzero(x: Tensor) -> Tensor:
    """The coordinates of the elements that are not zero, as int64 of shape ``[count, x.dim()]``.

    They are in row-major order. It waits once for the GPU.
    """
    return _nonzero(x)


def compact(xs: Sequence[Tensor], mask: Tensor, capacity: int | None = None) -> Compacted:
    """The rows of each of `xs` where the 1-D bool `mask` is true, without waiting for the GPU.

    Returns:
        rows: For each of `xs`, `capacity` rows (by default, all): the kept ones, then zeros.
        index: Where each of those came from, or -1.
        count: How many rows the mask keeps, as a 0-dim tensor. If that exceeds `capacity`, the
            results hold the first ones.
    """
    if isinstance(xs, Tensor):
        raise TypeError("cudacourse::compact: xs must be a list of tensors, but is one tensor")
    return tuple.__new__(Compacted, _compact(xs, mask, capacity))


def uncompact(rows: Tensor, index: Tensor, size: int) -> Tensor:
    """The inverse of `compact`: `size` rows of zeros, with `rows` placed at `index`.

    Entries out of range, such as -1, are skipped. Where one repeats, the last row wins.
    """
    return _uncompact(rows, index, size)


def gather_rows(x: Tensor, index: Tensor) -> Tensor:
    """``x[index]``, with zeros for an entry outside ``range(len(x))``, such as -1.

    Its gradient is a `scatter_reduce`, so that too has the same bits on every run.
    """
    if index.dim() == 1:
        return _gather_rows(x, index)
    return _gather_rows(x, index.flatten()).view((*index.shape, *x.shape[1:]))


def group_by_key(keys: Tensor, num_keys: int) -> Groups:
    """A stable counting sort of 1-D integer `keys`, for any `num_keys` below 2^31.

    Returns `order` and `offsets`: ``order[offsets[k]:offsets[k + 1]]`` are the positions of key
    ``k``, ascending. Keys outside ``range(num_keys)`` follow, from ``offsets[num_keys]`` on.
    """
    return tuple.__new__(Groups, _group_by_key(keys, num_keys))
