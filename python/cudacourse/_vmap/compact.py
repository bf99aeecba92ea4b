"""Rules for compaction. Samples with their own mask or index lie end to end in one call."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor

from cudacourse._library import ops
from cudacourse._vmap.batch import Batch, rule

MOST_KEYS = 1 << 16
_take_rows: Callable[[Tensor, Tensor], Tensor] = ops._take_rows.default


def _refuse(name: str, argument: str) -> NoReturn:
    raise RuntimeError(
        f"cudacourse::{name}: vmap cannot batch over {argument}, since each sample's result "
        "would have its own size. That needs a fixed-size `compact`, or torch.where"
    )


@rule(ops.masked_select.default)
def _masked_select(x: Batch, mask: Batch) -> Any:
    if mask.batched:
        _refuse("masked_select", "mask")
    # With the batch innermost, the kept elements of all samples come out side by side.
    samples = x.tensor if x.size > 0 else x.tensor.new_zeros(1, *x.shape)
    kept = ops.masked_select(samples.movedim(0, -1), mask.tensor[..., None])
    return kept.view(kept.numel() // len(samples), len(samples)).T[: x.size]


@rule(ops._masked_spread.default)
def _masked_spread(values: Batch, mask: Batch) -> Any:
    if mask.batched:
        _refuse("masked_select", "mask")
    return ops._masked_spread(values.tensor.flatten(), mask.full())


def _select_if(x: Batch, cmp: str, value: Batch | float) -> NoReturn:
    _refuse("select_if", "x" if x.batched else "value")


rule(ops.select_if.default)(_select_if)
rule(ops.select_if.tensor)(_select_if)


@rule(ops.nonzero.default)
def _nonzero(x: Batch) -> NoReturn:
    _refuse("nonzero", "x")


def _end_to_end(index: Tensor, length: int) -> Tensor:
    """A batch of indices into `length` rows, as one index into the rows of all samples."""
    starts = torch.arange(index.shape[0], device=index.device)[:, None] * length
    index = index.long()
    return torch.where((index >= 0) & (index < length), index + starts, -1).flatten()


def _take(rows: Batch, index: Batch) -> Tensor:
    if not index.batched:
        return _take_rows(rows.tensor.transpose(0, 1), index.tensor).transpose(0, 1)
    if rows.batched:
        taken = _take_rows(rows.tensor.flatten(0, 1), _end_to_end(index.tensor, rows.shape[0]))
    else:
        taken = _take_rows(rows.tensor, index.tensor.flatten())
    return taken.view((*index.tensor.shape, *rows.shape[1:]))


def _place(rows: Tensor, index: Tensor, size: int) -> Tensor:
    """`uncompact` for a batch of rows and a batch of indices."""
    placed: Tensor = ops.uncompact(
        rows.flatten(0, 1), _end_to_end(index, size), index.shape[0] * size
    )
    return placed.view(index.shape[0], size, *rows.shape[2:])


rule(_take_rows)(_take)


@rule(ops.uncompact.default)
def _uncompact(rows: Batch, index: Batch, size: int) -> Any:
    ops.uncompact(rows.like_a_sample(), index.like_a_sample(), size)
    if index.batched:
        return _place(rows.full(), index.tensor, size)
    return ops.uncompact(rows.tensor.transpose(0, 1), index.tensor, size).transpose(0, 1)


@rule(ops.compact.default)
def _compact(xs: list[Batch], mask: Batch, capacity: int | None = None) -> Any:
    room = ops.compact([x.like_a_sample() for x in xs], mask.like_a_sample(), capacity)[1].shape[0]
    if not mask.batched:
        inner = [x.tensor.transpose(0, 1) if x.batched else x.tensor for x in xs]
        kept, index, count = ops.compact(inner, mask.tensor, capacity)
        pairs = zip(xs, kept, strict=True)
        rows = [k.transpose(0, 1) if x.batched else x._replace(tensor=k) for x, k in pairs]
        return rows, mask._replace(tensor=index), mask._replace(tensor=count)
    # Each kept position goes to its rank. They count from 1, so that unused rows end as -1.
    ranks = torch.where(mask.tensor, ops.cumsum(mask.tensor, 1, exclusive=True), -1)
    positions = torch.arange(1, mask.shape[0] + 1, device=ranks.device).expand_as(ranks)
    index = mask._replace(tensor=_place(positions, ranks, room) - 1)
    return [_take(x, index) for x in xs], index, ops.sum(mask.tensor, [1])


@rule(ops.group_by_key.default)
def _group_by_key(keys: Batch, num_keys: int) -> Any:
    ops.group_by_key(keys.like_a_sample(), num_keys)
    length = max(keys.shape[0], 1)
    # The sort is stable, so further passes by the digits of the sample keep each sample's order.
    order = ops.group_by_key(keys.tensor.flatten(), num_keys)[0]
    unit = 1
    while unit < keys.size:
        digits = order // (length * unit) % MOST_KEYS
        order = order[ops.group_by_key(digits, min(keys.size, MOST_KEYS))[0]]
        unit *= MOST_KEYS
    offsets = ops.cumsum(ops.bincount(keys.tensor, num_keys + 1, dim=1), 1, exclusive=True)
    return (order % length).view(keys.tensor.shape), offsets
