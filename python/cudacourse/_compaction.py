"""The typed functions for compaction."""

from collections.abc import Callable, Sequence

from torch import Tensor

from cudacourse._library import ops
from cudacourse._operators import _plain

_masked_select: Callable[..., Tensor] = ops.masked_select.default
_select_if: Callable[..., Tensor] = ops.select_if.default
_nonzero: Callable[..., Tensor] = ops.nonzero.default
_compact: Callable[..., tuple[list[Tensor], Tensor, Tensor]] = ops.compact.default
_uncompact: Callable[..., Tensor] = ops.uncompact.default
_group_by_key: Callable[..., tuple[Tensor, Tensor]] = ops.group_by_key.default


def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    """The elements of `x` where the bool `mask` is true, in row-major order; the two broadcast.

    It waits once for the GPU, to learn the size of its result.
    """
    return _masked_select(x, mask)


def select_if(x: Tensor, cmp: str, value: float) -> Tensor:
    """``x[x cmp value]`` with no mask in memory. `cmp` is lt, le, gt, ge, eq or ne.

    `value` is rounded to the dtype of floats, and compared exactly with integers. It waits once for
    the GPU.
    """
    return _select_if(x, cmp, _plain(value))


def nonzero(x: Tensor) -> Tensor:
    """The coordinates of the elements that are not zero, as int64 of shape ``[count, x.dim()]``.

    They are in row-major order. It waits once for the GPU.
    """
    return _nonzero(x)


def compact(
    xs: Sequence[Tensor], mask: Tensor, capacity: int | None = None
) -> tuple[list[Tensor], Tensor, Tensor]:
    """The rows of each of `xs` where the 1-D bool `mask` is true, without waiting for the GPU.

    Returns:
        rows: For each of `xs`, `capacity` rows (by default, all): the kept ones, then zeros.
        index: Where each of those came from, or -1.
        count: How many rows the mask keeps, as a 0-dim tensor. If that exceeds `capacity`, the
            results hold the first ones.
    """
    if isinstance(xs, Tensor):
        raise TypeError("cudacourse::compact: xs must be a list of tensors, but is one tensor")
    return _compact(xs, mask, capacity)


def uncompact(rows: Tensor, index: Tensor, size: int) -> Tensor:
    """The inverse of `compact`: `size` rows of zeros, with `rows` placed at the int64 `index`.

    Entries out of range, such as -1, are skipped. The others must be distinct.
    """
    return _uncompact(rows, index, size)


def group_by_key(keys: Tensor, num_keys: int) -> tuple[Tensor, Tensor]:
    """A stable counting sort of 1-D integer `keys`, for `num_keys` up to 65,536.

    Returns `order` and `offsets`: ``order[offsets[k]:offsets[k + 1]]`` are the positions of key
    ``k``, ascending. Keys outside ``range(num_keys)`` follow, from ``offsets[num_keys]`` on.
    """
    return _group_by_key(keys, num_keys)
