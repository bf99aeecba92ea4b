"""Fetches, for each rank, rows of a grid that lie on others."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


class _AllToAll(torch.autograd.Function):
    """Moves rows between ranks. Its gradient moves them back."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, sent: list[int], received: list[int], group: dist.ProcessGroup
    ) -> Tensor:
        ctx.way_back = received, sent, group
        result = rows.new_empty(sum(received), *rows.shape[1:])
        dist.all_to_all_single(result, rows.contiguous(), received, sent, group)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        return _all_to_all(gradient, *ctx.way_back), None, None, None


_all_to_all: Callable[..., Tensor] = _AllToAll.apply


def shard_rows(size: int, ranks: int) -> list[range]:
    """The rows that DTensor gives each rank. The last ranks may have fewer, or none."""
    most = -(-size // ranks)
    return [range(min(rank * most, size), min((rank + 1) * most, size)) for rank in range(ranks)]


def steps_between_exchanges(rows: int, reach: int) -> int:
    """A halo of 1/32 of a shard costs little to compute. Small shards wait for messages."""
    return max(1, min(rows, max(rows // 32, 8)) // max(1, reach))


def _pieces(wanted: range, shards: Sequence[range]) -> Iterator[tuple[int, int, int]]:
    """The rows as runs on one rank each: its number, where in its shard, and how many."""
    position = wanted.start
    while position < wanted.stop:
        row = position % shards[-1].stop
        owner, start = divmod(row, len(shards[0]))
        count = min(wanted.stop - position, len(shards[owner]) - start)
        yield owner, start, count
        position += count


def fetch(
    part: Tensor, dim: int, size: int, wanted: Sequence[range], group: dist.ProcessGroup
) -> Tensor:
    """Rows `wanted[rank]` of the grid of which each rank has a `part`. They wrap around its ends.

    Every rank builds the same graph, even with no rows, so that all take part in backward.
    """
    me, shards = group.rank(), shard_rows(size, group.size())
    pieces = [list(_pieces(rows, shards)) for rows in wanted]
    outgoing = [part.narrow(dim, 0, 0)]
    sent, received = [0] * len(shards), [0] * len(shards)
    for rank, runs in enumerate(pieces):
        for owner, start, count in runs:
            if owner == me != rank:
                outgoing.append(part.narrow(dim, start, count))
                sent[rank] += count
            elif rank == me != owner:
                received[owner] += count

    rows = torch.cat([run.movedim(dim, 0) for run in outgoing])
    arrived = _all_to_all(rows, sent, received, group).movedim(0, dim)
    unread = [sum(received[:owner]) for owner in range(len(shards))]
    slab = [arrived.narrow(dim, 0, 0)]
    for owner, start, count in pieces[me]:
        if owner == me:
            slab.append(part.narrow(dim, start, count))
        else:
            slab.append(arrived.narrow(dim, unread[owner], count))
            unread[owner] += count
    return torch.cat(slab, dim)
