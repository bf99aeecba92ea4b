"""Rules for the elementwise operators."""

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
