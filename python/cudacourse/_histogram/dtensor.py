"""`histc` on a DTensor, where the range of the bins may come from the data of all ranks."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from cudacourse._library import ops
from cudacourse._rules.tables import dtensor_handler
from cudacourse._shards import assemble, local, without_data


def _flipped(bound: Tensor) -> Tensor:
    """In the reverse order, so that one all-reduce finds both ends. It is its own inverse."""
    return -bound if bound.is_floating_point() else ~bound


def _finite_range(part: Tensor, dim: int | None) -> Tensor:
    """Each slice's flipped least and its greatest finite value; with none, a reversed range."""
    floats = part.is_floating_point()
    wide, lowest = (torch.float64, -math.inf) if floats else (torch.int64, -(2**63))
    dims = None if dim is None else [dim]
    if part.numel() == 0:
        return part.new_full((2, *ops.sum(part, dims).shape), lowest, dtype=wide)
    low = ops.amin(part.nan_to_num(*[math.inf] * 3) if floats else part, dims)
    high = ops.amax(part.nan_to_num(*[-math.inf] * 3) if floats else part, dims)
    return torch.stack([_flipped(low.to(wide)), high.to(wide)])


@dtensor_handler("histc.default", "_histc_labels.default")
def _handle_histc(
    op: Any, x: DTensor, bins: int, min: float, max: float, dim: int | None, **weights: Any
) -> DTensor:
    """With an automatic range, the ranks that share a slice must agree on it first."""
    empty = {name: without_data(tensor) for name, tensor in weights.items()}
    whole = op(without_data(x), bins, min, max, dim=dim, **empty)
    mesh = x.device_mesh
    layout = [p if type(p) is Shard else Replicate() for p in x.placements]
    shared = [isinstance(p, Shard) and (dim is None or p.dim == dim % x.ndim) for p in layout]
    if whole.dtype == torch.float16:  # see Axes.dtype
        layout = [Replicate() if each else p for each, p in zip(shared, layout, strict=True)]
        shared = [False] * len(layout)
    part = local(x, layout)
    bounds: Any = min, max
    if min == max == 0 and any(shared):
        extremes = [Partial("max") if each else Replicate() for each in shared]
        low, high = DTensor.from_local(_finite_range(part, dim), mesh, extremes).full_tensor()
        op, bounds = op.overloadpacket.range, (_flipped(low), high)
    parts = {name: w if w is None else local(w, layout) for name, w in weights.items()}
    result = op(part, bins, *bounds, dim=dim, **parts)
    sums: list[Placement] = [Partial() if s else p for s, p in zip(shared, layout, strict=True)]
    return assemble(result, mesh, sums if "weights" in weights else layout, whole.shape)
