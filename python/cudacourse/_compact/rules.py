"""Rules for compaction.

Under vmap, samples with their own mask or index lie end to end in one call. The order of a result
is global, so each rank needs all of the dimension that is compacted.
"""

from typing import Any, NoReturn

import torch
from torch import Tensor

from cudacourse._library import Op, ops
from cudacourse._rules.axes import Axes, Spec, whole_along
from cudacourse._rules.batch import Batch, dry_run
from cudacourse._rules.tables import fake_rule, sharding_rule, vmap_rule


def _refuse(name: str, argument: str) -> NoReturn:
    raise RuntimeError(
        f"cudacourse::{name}: vmap cannot batch over {argument}, since each sample's result "
        "would have its own size. That needs a fixed-size `compact`, or torch.where"
    )


@vmap_rule("masked_select")
def _batch_masked_select(op: Any, x: Batch, mask: Batch) -> Any:
    if mask.batched:
        _refuse("masked_select", "mask")
    # With the batch innermost, the kept elements of all samples come out side by side.
    samples = x.tensor if x.size > 0 else x.tensor.new_zeros(1, *x.shape)
    kept = op(samples.movedim(0, -1), mask.tensor[..., None])
    return kept.view(kept.numel() // len(samples), len(samples)).T[: x.size]


@vmap_rule("_masked_spread")
def _batch_masked_spread(op: Any, values: Batch, mask: Batch) -> Any:
    if mask.batched:
        _refuse("masked_select", "mask")
    return op(values.tensor.flatten(), mask.full())


@vmap_rule("select_if", "nonzero")
def _batch_select_by_value(op: Any, x: Batch, *_: Any) -> NoReturn:
    _refuse(x.operator, "x" if x.batched else "value")


def _end_to_end(index: Tensor, length: int) -> Tensor:
    """A batch of indices into `length` rows, as one index into the rows of all samples."""
    starts = torch.arange(index.shape[0], device=index.device)[:, None] * length
    index = index.long()
    return torch.where((index >= 0) & (index < length), index + starts, -1).flatten()


@vmap_rule("gather_rows")
def _batch_gather_rows(op: Op, rows: Batch, index: Batch) -> Tensor:
    dry_run(op, rows, index)
    if not index.batched:
        return op(rows.tensor.transpose(0, 1), index.tensor).transpose(0, 1)
    if rows.batched:
        taken = op(rows.tensor.flatten(0, 1), _end_to_end(index.tensor, rows.shape[0]))
    else:
        taken = op(rows.tensor, index.tensor.flatten())
    return taken.view((*index.tensor.shape, *rows.shape[1:]))


def _place(rows: Tensor, index: Tensor, size: int) -> Any:
    """`uncompact` for a batch of rows and a batch of indices."""
    placed = ops.uncompact(rows.flatten(0, 1), _end_to_end(index, size), index.shape[0] * size)
    return placed.view(index.shape[0], size, *rows.shape[2:])


@vmap_rule("uncompact")
def _batch_uncompact(op: Any, rows: Batch, index: Batch, size: int) -> Any:
    dry_run(op, rows, index, size)
    if index.batched:
        return _place(rows.full(), index.tensor, size)
    return op(rows.tensor.transpose(0, 1), index.tensor, size).transpose(0, 1)


@vmap_rule("compact")
def _batch_compact(op: Any, xs: list[Batch], mask: Batch, capacity: int | None = None) -> Any:
    room = dry_run(op, xs, mask, capacity)[1].shape[0]
    if not mask.batched:
        inner = [x.tensor.transpose(0, 1) if x.batched else x.tensor for x in xs]
        kept, index, count = op(inner, mask.tensor, capacity)
        pairs = zip(xs, kept, strict=True)
        rows = [k.transpose(0, 1) if x.batched else x._replace(tensor=k) for x, k in pairs]
        return rows, mask._replace(tensor=index), mask._replace(tensor=count)
    # Each kept position goes to its result row. Counting from 1 makes unused rows end as -1.
    targets = torch.where(mask.tensor, ops.cumsum(mask.tensor, 1, exclusive=True), -1)
    positions = torch.arange(1, mask.shape[0] + 1, device=targets.device).expand_as(targets)
    index = mask._replace(tensor=_place(positions, targets, room) - 1)
    rows = [_batch_gather_rows(ops.gather_rows, x, index) for x in xs]
    return rows, index, ops.sum(mask.tensor, [1])


@vmap_rule("group_by_key")
def _batch_group_by_key(op: Any, keys: Batch, num_keys: int) -> Any:
    dry_run(op, keys, num_keys)
    length = max(keys.shape[0], 1)
    # The sort is stable, so another one by the sample keeps each sample's order.
    order = op(keys.tensor.flatten(), num_keys)[0]
    order = order[op(order // length, keys.size)[0]]
    offsets = ops.cumsum(ops.bincount(keys.tensor, num_keys + 1, dim=1), 1, exclusive=True)
    return (order % length).view(keys.tensor.shape), offsets


@sharding_rule("uncompact")
def _shard_rows(rows: Spec, **_: Any) -> Axes:
    return Axes({"rows": whole_along(rows, 0)}, [whole_along(rows, 0)])


@sharding_rule("gather_rows")
def _shard_gather_rows(x: Spec, **_: Any) -> Axes:
    return Axes({"x": whole_along(x, 0)}, [whole_along(x, 0)])


@sharding_rule("group_by_key")
def _shard_group_by_key(**_: Any) -> Axes:
    return Axes({}, [[None]])


@sharding_rule("_masked_spread")
def _shard_masked_spread(mask: Spec, **_: Any) -> Axes:
    return Axes({}, [[None] * mask.ndim])


@fake_rule("masked_select")
def _fake_masked_select(x: Tensor, mask: Tensor) -> Tensor:
    name = "cudacourse::masked_select"
    torch._check(
        mask.dtype == torch.bool, lambda: f"{name}: mask must be bool, but is {mask.dtype}"
    )
    torch._check(
        mask.device == x.device,
        lambda: f"{name}: mask must be on the device of x, {x.device}, but is on {mask.device}",
    )
    torch.broadcast_shapes(x.shape, mask.shape)
    return x.new_empty(torch.library.get_ctx().new_dynamic_size())


@fake_rule("select_if")
def _fake_select_if(x: Tensor, cmp: str, value: Tensor | float) -> Tensor:
    return x.new_empty(torch.library.get_ctx().new_dynamic_size())


@fake_rule("nonzero")
def _fake_nonzero(x: Tensor) -> Tensor:
    count = torch.library.get_ctx().new_dynamic_size()
    return x.new_empty_strided((count, x.dim()), (1, count), dtype=torch.int64)
