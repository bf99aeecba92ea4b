"""Rules for the elementwise operators and compaction."""

from typing import Any

import torch

from cudacourse._library import ops
from cudacourse._vmap.batch import Batch, rule


@rule(ops.add.default)
def _add(a: Batch, b: Batch, *, alpha: float = 1) -> Any:
    # A 0-dim sample has less say in the result's dtype than the 1-D batch of them would have.
    dtype = ops.add(
        *(torch.empty([1] * len(v.shape), dtype=v.tensor.dtype, device="meta") for v in (a, b))
    ).dtype
    rank = max(len(a.shape), len(b.shape))
    a, b = (v if v.shape else v._replace(tensor=v.tensor.to(dtype)) for v in (a, b))
    return ops.add(a.aligned(rank), b.aligned(rank), alpha=alpha)


def _refuse_batched(mask: Batch) -> None:
    if mask.batched:
        raise RuntimeError(
            "cudacourse::masked_select: vmap cannot batch over mask, since each sample's result "
            "would have its own size. That needs a fixed-size `compact`, or torch.where"
        )


@rule(ops.masked_select.default)
def _masked_select(x: Batch, mask: Batch) -> Any:
    _refuse_batched(mask)
    # With the batch innermost, the kept elements of all samples come out side by side.
    samples = x.tensor if x.size > 0 else x.tensor.new_zeros(1, *x.shape)
    kept = ops.masked_select(samples.movedim(0, -1), mask.tensor[..., None])
    return kept.view(kept.numel() // len(samples), len(samples)).T[: x.size]


@rule(ops._masked_spread.default)
def _masked_spread(values: Batch, mask: Batch) -> Any:
    _refuse_batched(mask)
    return ops._masked_spread(values.tensor.flatten(), mask.full())
