"""Reductions of a DTensor that is sharded along what they reduce.

Each rank reduces its own shard. One all-gather exchanges those partial results, and every rank
merges them in the same order. An all-reduce could not: it has no logsumexp, and loses NaN.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from cudacourse._library import ops
from cudacourse._rules.tables import dtensor_handler
from cudacourse._shards import assemble, local, without_data

# The places of token_stats' statistics, as in kernels/reduce/tokens.h.
LOGPROB, ENTROPY, PEAK, LOG_SUM, SCALE = range(5)


class Split:
    """How the ranks divide a reduction of `x` over `dims`. Results keep those dimensions."""

    def __init__(self, x: DTensor, dims: int | Sequence[int] | None) -> None:
        listed = [dims] if isinstance(dims, int) else dims or range(x.ndim)
        self.dims = sorted(d % x.ndim for d in listed) if x.ndim else []
        self.mesh, self.shape = x.device_mesh, x.shape
        self.layout = [p if type(p) is Shard and x.numel() else Replicate() for p in x.placements]
        # The dimensions of the mesh whose ranks share a result.
        self.shared = [i for i, p in enumerate(self.layout) if self._is_cut(p)]
        self.part = local(x, self.layout)
        self.starts = self._extent(self.mesh.get_coordinate() or ())[0]

    def _is_cut(self, placement: Placement) -> bool:
        return isinstance(placement, Shard) and placement.dim in self.dims

    def _extent(self, coordinate: Sequence[int]) -> tuple[list[int], list[int]]:
        """Where that rank's shard starts along the reduced dimensions, and its sizes there."""
        starts, sizes = [0] * len(self.shape), list(self.shape)
        for i, placement in enumerate(self.layout):
            if isinstance(placement, Shard) and i in self.shared:
                d = placement.dim
                chunk = -(-sizes[d] // self.mesh.size(i))
                skipped = min(chunk * coordinate[i], sizes[d])
                starts[d], sizes[d] = starts[d] + skipped, min(chunk, sizes[d] - skipped)
        return starts, sizes

    def reducible(self) -> Tensor:
        """This rank's shard, or if that is empty a stand-in, whose results are left out."""
        shape = [max(n, 1) if d in self.dims else n for d, n in enumerate(self.part.shape)]
        is_empty = self.shared and list(self.part.shape) != shape
        return self.part.new_zeros(shape) if is_empty else self.part

    def exchange(self, *partials: Tensor) -> tuple[Tensor, ...]:
        """Each in float64 or int64, with the ranks that share it along a new first dimension."""
        floats = any(each.is_floating_point() for each in partials)
        own = torch.stack([each.to(torch.float64 if floats else torch.int64) for each in partials])
        cut = [Shard(0) if i in self.shared else Replicate() for i in range(self.mesh.ndim)]
        every = DTensor.from_local(own[None], self.mesh, cut).full_tensor()
        ranks = (range(n if i in self.shared else 1) for i, n in enumerate(self.mesh.shape))
        kept = [i for i, rank in enumerate(itertools.product(*ranks)) if all(self._extent(rank)[1])]
        return torch.stack([every[i] for i in kept]).unbind(1)

    def placements(self, keepdim: bool, added: int = 0) -> list[Placement]:
        """Those of a result, which has `added` dimensions of its own in front."""

        def moved(d: int) -> int:
            return added + d - (0 if keepdim else sum(gone < d for gone in self.dims))

        return [
            Shard(moved(p.dim)) if isinstance(p, Shard) and not self._is_cut(p) else Replicate()
            for p in self.layout
        ]

    def results(self, parts: Sequence[Tensor], wholes: Any, keepdim: bool) -> Any:
        """DTensors like `wholes`, which is what the operator gives without data."""

        def result(part: Tensor, whole: Tensor) -> DTensor:
            part = (part if keepdim else part.squeeze(self.dims)).to(whole.dtype).contiguous()
            return assemble(part, self.mesh, self.placements(keepdim), whole.shape)

        if isinstance(wholes, Tensor):
            return result(parts[0], wholes)
        return tuple(map(result, parts, wholes))


def _listed(results: Any) -> Sequence[Tensor]:
    return [results] if isinstance(results, Tensor) else results


@dtensor_handler("amin", "amax", "aminmax", "_amin_forward", "_amax_forward", "_aminmax_forward")
def _handle_extremes(op: Any, x: DTensor, dim: list[int] | None, keepdim: bool) -> Any:
    """The results are the extremes, and then perhaps the ties of each."""
    wholes, split = op(without_data(x), dim, keepdim), Split(x, dim)
    parts = _listed(op(split.reducible(), dim, True))
    if split.shared:
        every = split.exchange(*parts)
        merges = [
            merge for end, merge in (("min", ops.amin), ("max", ops.amax)) if end in op.name()
        ]
        ends = [merge(each, 0) for merge, each in zip(merges, every, strict=False)]
        counted = zip(ends, every, every[len(ends) :], strict=False)
        parts = [*ends, *(ops.sum(ties * (each == end), 0) for end, each, ties in counted)]
    return split.results(parts, wholes, keepdim)


@dtensor_handler("argmin", "argmax")
def _handle_position(op: Any, x: DTensor, dim: int | None, keepdim: bool) -> Any:
    wholes, split = op(without_data(x), dim, keepdim), Split(x, dim)
    part = split.reducible()
    index = op(part, dim, True)
    if split.shared:
        value = (ops.amax if "max" in op.name() else ops.amin)(part, split.dims, True)
        position, step = torch.zeros_like(index), 1
        for d in reversed(split.dims):
            position += (index % part.shape[d] + split.starts[d]) * step
            index, step = index // part.shape[d], step * x.shape[d]
        values, positions = split.exchange(value, position)
        best = values.gather(0, op(values, 0, True))
        is_best = (values == best) | values.isnan()
        index = ops.amin(positions.masked_fill(~is_best, x.numel()), 0)
    return split.results([index], wholes, keepdim)


def _merge_sums(peaks: Tensor, log_sums: Tensor, scale: Any = 1) -> tuple[Tensor, Tensor, Tensor]:
    """The peak, the logarithm of the sum relative to it, and that of each rank's part of it."""
    peak = ops.amax(peaks, 0)
    parts = (peaks - peak) * scale + log_sums
    return peak, ops.logsumexp(parts, 0), parts


@dtensor_handler("logsumexp", "_logsumexp_forward")
def _handle_logsumexp(
    op: Any, x: DTensor, dim: list[int] | None, keepdim: bool, dtype: Any, **settings: Any
) -> Any:
    wholes, split = op(without_data(x), dim, keepdim, dtype=dtype, **settings), Split(x, dim)
    if not split.shared:
        parts = _listed(op(split.part, dim, True, dtype=dtype, **settings))
        return split.results(parts, wholes, keepdim)
    _, *sums = ops._logsumexp_forward(split.reducible(), dim, True, dtype=dtype, keeps_excess=True)
    peaks, excesses = split.exchange(*sums)
    peak, log_sum, _ = _merge_sums(peaks, excesses.log1p())
    return split.results([peak + log_sum, peak, log_sum.expm1()], wholes, keepdim)


def _merge_token_statistics(
    split: Split, own: Tensor, targets: Tensor, ignore_index: int
) -> Tensor:
    """Only the rank that has a row's target knows its logit."""
    logits, place = split.reducible(), targets.long() - split.starts[-1]
    inside = place.clamp(0, logits.shape[-1] - 1)
    picked = logits.gather(-1, inside[..., None])[..., 0].masked_fill(inside != place, 0)
    entropies, peaks, log_sums, picks = split.exchange(*own[ENTROPY : LOG_SUM + 1], picked)
    scale = own[SCALE].double()
    peak, log_sum, parts = _merge_sums(peaks, log_sums, scale)
    log_shares = parts - log_sum
    terms = (log_shares.exp() * (entropies - log_shares)).masked_fill(parts == -math.inf, 0)
    logprob = (ops.sum(picks, 0) - peak) * scale - log_sum
    logprob = logprob.masked_fill((targets < 0) | (targets >= split.shape[-1]), math.nan)
    logprob = logprob.masked_fill(targets == ignore_index, 0)
    return torch.stack([logprob, ops.sum(terms, 0), peak, log_sum, scale]).to(own.dtype)


@dtensor_handler("token_stats", "_token_stats_forward")
def _handle_token_stats(
    op: Any,
    logits: DTensor,
    targets: DTensor,
    temperature: Any,
    ignore_index: int,
    stored_temperature: Any = None,
) -> Any:
    if isinstance(temperature, DTensor):
        stored_temperature, temperature = temperature, 1
    forward = ops._token_stats_forward
    empty = map(without_data, (logits, targets, stored_temperature))
    *_, whole = forward(*empty, temperature, ignore_index)
    split = Split(logits, -1)
    rows = split.placements(keepdim=False)
    labels = local(targets, rows)
    stored = stored_temperature if stored_temperature is None else stored_temperature.full_tensor()
    *_, statistics = forward(split.reducible(), labels, stored, temperature, ignore_index)
    if split.shared:
        statistics = _merge_token_statistics(split, statistics, labels, ignore_index)
    results = (
        *(
            assemble(statistics[n].clone(), split.mesh, rows, targets.shape)
            for n in (LOGPROB, ENTROPY)
        ),
        assemble(statistics, split.mesh, split.placements(keepdim=False, added=1), whole.shape),
    )
    return results if op is forward.default else results[:2]


@dtensor_handler("_token_stats_backward")
def _handle_token_gradient(
    op: Any, logits: DTensor, targets: DTensor, statistics: DTensor, **gradients: DTensor | None
) -> DTensor:
    """With the statistics of whole rows, each rank needs only its own logits."""
    split = Split(logits, -1)
    rows = split.placements(keepdim=False)
    part = op(
        split.part,
        local(targets, rows).long() - split.starts[-1],
        local(statistics, split.placements(keepdim=False, added=1)),
        *(each if each is None else local(each, rows) for each in gradients.values()),
    )
    return assemble(part.contiguous(), split.mesh, split.layout, logits.shape)
