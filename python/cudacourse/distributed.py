"""Time steps on a grid that is sharded over several ranks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ProcessGroup
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

import cudacourse
from cudacourse._evolve.call import checked, returned
from cudacourse._halo import fetch, shard_rows, steps_between_exchanges
from cudacourse._library import ops
from cudacourse._shards import assemble, first_order_only, without_data

__all__ = ["evolve", "stencil"]


def _refusal(message: str) -> RuntimeError:
    return RuntimeError(f"cudacourse::distributed.stencil: {message}")


def _cutting_dim(x: DTensor, axis: int) -> int | None:
    """The dimension of the mesh that cuts the grid."""
    cuts = [m for m, p in enumerate(x.placements) if p == Shard(axis)]
    allowed = [Replicate(), *map(Shard, range(axis + 1))]
    if len(cuts) > 1 or any(p not in allowed for p in x.placements):
        raise _refusal(
            f"x may be sharded along its batch, and once along dimension {axis}, the first of its "
            f"grid, but has placements {x.placements}"
        )
    return cuts[0] if cuts else None


def _beside(x: DTensor, operand: Tensor, broadcasts: bool = True) -> Tensor:
    """What of `operand` this rank's part of `x` needs. Ranks that share it add their gradients."""
    if not isinstance(operand, DTensor):
        operand = DTensor.from_local(operand, x.device_mesh)
    placements: list[Placement] = []
    gradients: list[Placement] = []
    for p in x.placements:
        dim = p.dim - x.ndim + operand.ndim if isinstance(p, Shard) and broadcasts else -1
        varies = dim >= 0 and operand.shape[dim] != 1
        placements.append(Shard(dim) if varies else Replicate())
        gradients.append(Partial() if p.is_shard() and not varies else placements[-1])
    return operand.redistribute(placements=placements).to_local(grad_placements=gradients)


def _local_constant(x: DTensor, weights: Tensor) -> Tensor:
    """For weights or a fill value. On the CPU they stay there, as launch constants."""
    if isinstance(weights, DTensor):
        return _beside(x, weights, broadcasts=False)
    if weights.requires_grad and torch.is_grad_enabled():
        return _beside(x, weights, broadcasts=False).to(weights.device)
    return weights


@dataclass
class _Axis:
    """The first axis of the grid, as the ranks of a group share it."""

    dim: int
    size: int
    group: ProcessGroup
    window: int
    mode: str

    def default_steps(self) -> int:
        return steps_between_exchanges(len(self._shards()[0]), self.window // 2)

    def fetch(self, part: Any, steps: int) -> Tensor:
        return fetch(part, self.dim, self.size, self._slabs(steps), self.group)

    def advance(
        self, part: Tensor, run: Callable[[Tensor, str, int], Tensor], steps: int, fused: int
    ) -> Tensor:
        """run(slab, mode, steps) is the stencil, with that mode on this axis."""
        me = self.group.rank()
        for done in range(0, steps, fused):
            now = min(fused, steps - done)
            # Fields are fetched once, so a short last round keeps the depth of the others.
            depth = now if self.mode == "valid" else fused
            slab, start = self.fetch(part, depth), self._slabs(depth)[me].start
            self.size -= self._loss(now)
            own = self._shards()[me]
            mode = self.mode if own else "constant"  # `valid` would refuse a rank without rows
            part = run(slab, mode, now).narrow(self.dim, own.start - start, len(own))
        return part.contiguous()

    def _loss(self, steps: int) -> int:
        return steps * (self.window - 1) if self.mode == "valid" else 0

    def _shards(self, steps: int = 0) -> list[range]:
        return shard_rows(self.size - self._loss(steps), self.group.size())

    def _slabs(self, steps: int) -> list[range]:
        """For each rank, the rows on which its own depend after `steps`.

        Where a slab is cut from the grid, `mode` makes up wrong neighbours. The error moves inwards
        by the window's radius at each step, and so stops short of the rank's own rows.
        """
        reach = steps * (self.window // 2)

        def slab(own: range) -> range:
            if self.mode == "valid":
                return range(own.start, own.stop + self._loss(steps))
            if self.mode == "circular":
                return range(own.start - reach, own.stop + reach)
            return range(max(own.start - reach, 0), min(own.stop + reach, self.size))

        return [slab(own) if own else own for own in self._shards(steps)]


def stencil(
    x: DTensor,
    weights: Tensor,
    mode: str = "constant",
    value: Tensor | float = 0,
    source: Tensor | None = None,
    hold: Tensor | None = None,
    *,
    steps: int = 1,
    steps_per_exchange: int | None = None,
) -> DTensor:
    """`cudacourse.stencil` on a grid that is sharded along its first axis. All ranks must call it.

    The ranks exchange a halo, and then fuse `steps_per_exchange` steps. The result has the
    placements of `x`. The other tensors are DTensors, or plain tensors that are the same on every
    rank.
    """
    if not isinstance(x, DTensor):
        raise _refusal(f"x must be a DTensor, but is a {type(x).__name__}")
    if steps_per_exchange is not None and steps_per_exchange < 1:
        raise _refusal(f"steps_per_exchange must be at least 1, but is {steps_per_exchange}")
    grid, window, *others = map(without_data, (x, weights, source, hold))
    shape = ops.stencil(grid, window, mode, 0, *others, steps=steps).shape
    dim = -weights.ndim
    cut = _cutting_dim(x, x.ndim + dim)
    part, weights = x.to_local(), _local_constant(x, weights)
    fill = _local_constant(x, value) if isinstance(value, Tensor) else value
    fields = [None if field is None else _beside(x, field) for field in (source, hold)]

    if cut is None or steps == 0:
        part = cudacourse.stencil(part, weights, mode, fill, *fields, steps=steps)
    else:
        first, *rest = mode.split(",") if "," in mode else [mode] * weights.ndim
        axis = _Axis(dim, x.shape[dim], x.device_mesh.get_group(cut), len(weights), first.strip())
        fused = min(steps, steps_per_exchange or axis.default_steps())
        for i, whole in enumerate(others):
            if whole is not None and whole.ndim >= -dim and whole.shape[dim] > 1:
                fields[i] = axis.fetch(fields[i], fused)

        def run(slab: Tensor, first_mode: str, count: int) -> Any:
            modes = ",".join([first_mode, *rest])
            return cudacourse.stencil(slab, weights, modes, fill, *fields, steps=count)

        part = axis.advance(part, run, steps, fused)

    return assemble(first_order_only(part, "stencil"), x.device_mesh, x.placements, shape)


def evolve(
    step: Callable[..., Any],
    state: Tensor | Sequence[Tensor],
    constants: Tensor | Sequence[Any] = (),
    *,
    steps: int,
    per_step: Tensor | Sequence[Tensor] = (),
    every: int | Sequence[int] = 1,
    steps_per_exchange: int | None = None,
) -> Any:
    """`cudacourse.evolve` on a state that is sharded along its batch or its grid's first axis.

    All ranks must call it, with a step that is written for the whole grid and that fuses. They
    exchange a halo, and then take `steps_per_exchange` steps. Tensors are DTensors, or plain ones
    that are the same on every rank. The results are DTensors.
    """
    # It needs private names of torch, whose loss must not cost `stencil`.
    from cudacourse._evolve.sharded import evolve_shards

    call = checked(step, state, constants, per_step, steps, every)
    results = evolve_shards(call, steps_per_exchange)
    return returned(state, results)
