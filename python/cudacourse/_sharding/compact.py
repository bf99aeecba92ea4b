"""Compaction. Its order is global, so each rank needs all of what is compacted."""

from typing import Any

from torch._ops import OpOverload
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard
from torch.utils._pytree import tree_map_only

from cudacourse._sharding.axes import Axes, Spec, handler, rule
from cudacourse._sharding.rules import whole_along
from cudacourse._shards import assemble, local


@rule("uncompact", "_take_rows")
def _rows(rows: Spec, **_: Any) -> Axes:
    return Axes({"rows": whole_along(rows, 0)}, [whole_along(rows, 0)])


@rule("group_by_key")
def _group_by_key(**_: Any) -> Axes:
    return Axes({}, [[None], [None]])


@rule("_masked_spread")
def _masked_spread(mask: Spec, **_: Any) -> Axes:
    return Axes({}, [[None] * mask.ndim])


@handler("masked_select", "select_if", "select_if.tensor", "nonzero")
def _of_exact_size(op: OpOverload, **arguments: Any) -> DTensor:
    """DTensor cannot work out a shape that depends on data."""
    result = op(**tree_map_only(DTensor, DTensor.full_tensor, arguments))
    return DTensor.from_local(result, arguments["x"].device_mesh)


@handler("compact")
def _compact(
    op: OpOverload, xs: list[DTensor], mask: DTensor, capacity: int | None
) -> tuple[list[DTensor], DTensor, DTensor]:
    """DTensor's rules cannot give a list of results beside others."""

    def whole_rows(x: DTensor) -> list[Placement]:
        return [p if isinstance(p, Shard) and p.dim > 0 else Replicate() for p in x.placements]

    parts, index, count = op([local(x, whole_rows(x)) for x in xs], mask.full_tensor(), capacity)
    rows = [
        assemble(part, x.device_mesh, whole_rows(x), (len(index), *x.shape[1:]))
        for part, x in zip(parts, xs, strict=True)
    ]
    mesh = mask.device_mesh
    return rows, DTensor.from_local(index, mesh), DTensor.from_local(count, mesh)
