"""The compactions of a DTensor that a sharding rule cannot describe."""

from typing import Any

from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from cudacourse._rules.tables import dtensor_handler
from cudacourse._shards import assemble, local


@dtensor_handler("masked_select", "select_if", "nonzero")
def _handle_exact_size(op: Any, **arguments: Any) -> DTensor:
    """DTensor cannot work out a shape that depends on data."""
    whole = {key: v.full_tensor() if isinstance(v, DTensor) else v for key, v in arguments.items()}
    return DTensor.from_local(op(**whole), arguments["x"].device_mesh)


@dtensor_handler("compact")
def _handle_compact(
    op: Any, xs: list[DTensor], mask: DTensor, capacity: int | None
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
