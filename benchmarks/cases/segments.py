"""Reductions by group, beside torch's atomics, its segment kernels and its embedding bags."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import cudacourse
from benchmarks.cases.training import with_training
from benchmarks.harness.job import Job, with_torch

ROWS_IN_A_GROUP = 16  # on average
EXPERTS_FOR_A_TOKEN = 8


def _skews(n: int) -> tuple[dict[str, Tensor], int]:
    """The group of each of `n` rows, in no order, and the number of groups."""
    size, u = max(n // ROWS_IN_A_GROUP, 1), torch.rand(n, dtype=torch.float64)
    shares = {"power law": u**3, "even": u, "one giant": (2 * u - 1).clamp_min(0)}
    shares["mostly empty"] = u / 10
    return {name: (share * size).long() for name, share in shares.items()}, size


def offsets_of(index: Tensor, size: int) -> Tensor:
    return functional.pad(index.bincount(minlength=size).cumsum(0), (1, 0))


def by_atomics(x: Tensor, index: Tensor, size: int) -> Tensor:
    return x.new_zeros(size, *x.shape[1:]).index_add_(0, index, x)


def _on_each_skew(ours: Callable[[Tensor], Tensor], skews: dict[str, Tensor], x: Tensor) -> Job:
    """A job with no peers yet. Atomics add in sequence, which sets the tolerance."""
    runs = {name: partial(ours, each) for name, each in skews.items()}
    moved = x.nbytes + skews["power law"].nbytes + runs["power law"]().nbytes
    tolerance = 1e-4 * float(runs["power law"]().abs().max())
    return Job(moved, runs.pop("power law"), {}, tolerance, hard_inputs=dict(runs))


def _in_segments(ours: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Job, Tensor, Tensor]:
    """Also returns the power law's offsets, and the segment of each row."""
    skews, size = _skews(len(x))
    offsets = {name: offsets_of(index, size) for name, index in skews.items()}
    return _on_each_skew(ours, offsets, x), offsets["power law"], skews["power law"].sort().values


def segment_sum(*shape: int) -> Job:
    x = torch.randn(shape)
    job, offsets, ids = _in_segments(lambda cuts: cudacourse.segment_reduce(x, cuts, "sum"), x)
    job.peers = with_torch(partial(by_atomics, size=len(offsets) - 1), x, ids)
    job.peers["eager/segments"] = partial(
        torch.segment_reduce, x, "sum", offsets=offsets, unsafe=True
    )
    return job


def scatter_sum(*shape: int) -> Job:
    x = torch.randn(shape)
    skews, size = _skews(len(x))
    job = _on_each_skew(lambda index: cudacourse.scatter_reduce(x, index, size, "sum"), skews, x)
    job.peers = with_torch(partial(by_atomics, size=size), x, skews["power law"])
    job.hard_inputs["grouping alone"] = partial(cudacourse.group_by_key, skews["power law"], size)
    return job


def softmax_by_atomics(x: Tensor, ids: Tensor, size: int) -> Tensor:
    spread = ids.view(-1, *[1] * (x.dim() - 1)).expand_as(x)
    peaks = x.new_full((size, *x.shape[1:]), -math.inf).scatter_reduce_(
        0, spread, x.detach(), "amax"
    )
    terms = (x - peaks.index_select(0, ids)).exp()
    return terms / by_atomics(terms, ids, size).index_select(0, ids)


def segment_softmax(*shape: int) -> Job:
    x = torch.randn(shape)
    job, offsets, ids = _in_segments(partial(cudacourse.softmax, x, 0), x)
    job.peers = with_torch(partial(softmax_by_atomics, size=len(offsets) - 1), x, ids)
    return job


def combine(tokens: int, width: int) -> Job:
    """Each token takes the weighted rows that its experts gave it."""
    n = tokens * EXPERTS_FOR_A_TOKEN
    x, weights = torch.randn(n, width).bfloat16(), torch.rand(n).bfloat16()
    order, offsets = torch.randperm(n), torch.arange(0, n + 1, EXPERTS_FOR_A_TOKEN)

    def by_gathering(x: Tensor, order: Tensor, weights: Tensor) -> Tensor:
        return (x[order] * weights[:, None]).view(tokens, -1, width).sum(1)

    ours = partial(cudacourse.segment_reduce, x, offsets, "sum", order=order, weights=weights)
    peers = with_torch(by_gathering, x, order, weights)
    peers["eager/bags"] = partial(
        functional.embedding_bag, order, x, offsets[:-1], mode="sum", per_sample_weights=weights
    )
    moved = sum(each.nbytes for each in (x, weights, order, offsets, ours()))
    return Job(moved, ours, peers, tolerance=0.125)


def graph_attention(nodes: int, width: int) -> Job:
    """One layer, with the edges grouped beforehand for every contender."""
    skews, _ = _skews(nodes * ROWS_IN_A_GROUP)
    targets = skews["power law"].sort().values
    sources, offsets = torch.randint(nodes, targets.shape), offsets_of(targets, nodes)

    def scores(ends: Tensor, gather: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        return functional.leaky_relu(gather(ends[0], sources) + gather(ends[1], targets), 0.2)

    def ours(h: Tensor, ends: Tensor) -> Tensor:
        weights = cudacourse.softmax(scores(ends, cudacourse.gather_rows), 0, offsets)
        return cudacourse.segment_reduce(h, offsets, "sum", order=sources, weights=weights)

    def theirs(h: Tensor, ends: Tensor) -> Tensor:
        logits = scores(ends, lambda x, index: x.index_select(0, index))
        weights = softmax_by_atomics(logits, targets, nodes)
        return by_atomics(h.index_select(0, sources) * weights[:, None], targets, nodes)

    job = with_training(ours, theirs, [torch.randn(nodes, width), torch.randn(2, nodes)], passes=5)
    job.bytes_moved += 2 * sources.nbytes
    return job
