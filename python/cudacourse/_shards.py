"""Between a DTensor and this rank's part of it."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement


def without_data(x: Tensor | None) -> Tensor | None:
    """For a call that checks arguments alike on every rank, and gives the whole result's shape."""
    return None if x is None else torch.empty(x.shape, dtype=x.dtype, device="meta")


def local(x: DTensor, placements: Sequence[Placement]) -> Tensor:
    return x.redistribute(placements=placements).to_local()


def assemble(
    part: Tensor, mesh: DeviceMesh, placements: Sequence[Placement], shape: Sequence[int]
) -> DTensor:
    """Shards may be uneven, so the shape of the whole must be given."""
    whole = torch.empty(shape, device="meta")
    return DTensor.from_local(part, mesh, placements, shape=whole.shape, stride=whole.stride())


def first_order_only(part: Tensor, name: str) -> Tensor:
    """DTensor cuts the graph of a gradient where it leaves a shard, which would drop terms."""

    def check(_: Tensor) -> None:
        if torch.is_grad_enabled():
            raise RuntimeError(
                f"cudacourse::distributed.{name}: there is no second derivative, so create_graph "
                "must be False"
            )

    if part.requires_grad:
        part.register_hook(check)
    return part
