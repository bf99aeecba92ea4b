"""Runs a program on DTensors.

Each rank steps a slab: its own rows, and a halo from its neighbours. The rows at a cut edge lack a
neighbour and go wrong. That error moves inwards at each step, and the halo is deep enough that it
stops short of the rank's own rows until the next exchange.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.utils.checkpoint import checkpoint

from cudacourse._evolve import run
from cudacourse._evolve.call import Call
from cudacourse._evolve.graph import Unfusable
from cudacourse._evolve.slabs import Line, Slabs
from cudacourse._evolve.tensors import learns
from cudacourse._halo import fetch, shard_rows, steps_between_exchanges
from cudacourse._library import ops
from cudacourse._shards import assemble, first_order_only


def _refusal(message: str) -> RuntimeError:
    return RuntimeError(f"cudacourse::distributed.evolve: {message}")


def _cuts(mesh: DeviceMesh, lines: Sequence[Line], state: Sequence[Tensor], axis: str) -> list[str]:
    """What each dimension of the mesh cuts: "batch", the axis, or ""."""
    cuts = [""] * mesh.ndim
    for line, x in zip(lines, state, strict=False):
        for m, p in enumerate(x.placements if isinstance(x, DTensor) else ()):
            if not isinstance(p, Shard):
                continue
            cut = line.dims[p.dim]
            if cut not in ("batch", axis) or cut in cuts[:m] + cuts[m + 1 :]:
                raise _refusal(
                    "the state may be sharded once along its batch, and once along the first "
                    "dimension of its grid"
                )
            if cut == "batch" and not shard_rows(x.shape[p.dim], mesh.size(m))[-1]:
                raise _refusal(f"a batch of {x.shape[p.dim]} leaves a rank without any")
            cuts[m] = cut
    return cuts


def _portable(x: Tensor) -> Tensor:
    """Neither gloo nor NCCL carries int16."""
    return x.int() if x.dtype == torch.int16 else x


class _Run:
    """A call of ``torch.ops.cudacourse.evolve``, as this rank sees it."""

    def __init__(
        self, mesh: DeviceMesh, text: str, inputs: Sequence[Tensor], steps: int, fused: int | None
    ) -> None:
        self.mesh, self.text, self.slabs = mesh, text, Slabs(text)
        self.lines, self.inputs, self.axis = self.slabs.tensors, inputs, self.slabs.axis
        self.cuts = _cuts(mesh, self.lines, inputs, self.axis)
        self.fields = sum(line.role == "state" for line in self.lines)
        self.sizes = {
            dim: size - line.excess * (dim == self.axis)
            for line, x in zip(self.lines[: self.fields], inputs, strict=False)
            for dim, size in zip(line.dims, x.shape, strict=True)
        }
        self.size, self.fused = self.sizes[self.axis], max(steps, 1)
        written = [x for x in self.lines if x.role in ("state", "output") and self.axis in x.dims]
        self.longest = max(self.size + line.excess for line in written)
        self.spans = [range(self.size)]
        if self.axis in self.cuts:
            self.group = mesh.get_group(self.cuts.index(self.axis))
            rows = len(shard_rows(self.size, self.group.size())[0])
            self.fused = min(self.fused, fused or steps_between_exchanges(rows, self.slabs.reach))
            shards = (shard_rows(self.size + line.excess, self.group.size()) for line in written)
            self.spans = [self._slab(own) for own in zip(*shards, strict=True)]
            self.text = self.slabs.text(self.spans[self.group.rank()], self.size)
        self.slab = self.spans[self.group.rank() if self.axis in self.cuts else 0]
        # For each list of points: how many it has, and the places of this rank's, as in `_points`.
        self.listed: dict[str, tuple[int, Tensor, Tensor]] = {}

    def _slab(self, shards: Sequence[range]) -> range:
        """The rows on which those depend. A rank without any still takes part."""
        own, reach = [rows for rows in shards if rows] or [range(1)], self.fused * self.slabs.reach
        start, stop = min(r.start for r in own) - reach, max(r.stop for r in own) + reach
        if self.slabs.ring:
            return range(start, stop)
        return range(min(max(start, 0), self.size - 1), min(stop, self.size))

    def _own(self, dim: str, size: int) -> range:
        if dim not in self.cuts:
            return range(size)
        m = self.cuts.index(dim)
        return shard_rows(size, self.mesh.size(m))[self.mesh.get_local_rank(m)]

    def _placements(self, line: Line, lacking: Placement) -> list[Placement]:
        """`lacking` is for a cut along a dimension that the tensor does not have."""
        known: dict[str, Placement] = {dim: Shard(d) for d, dim in enumerate(line.dims)}
        return [known.get(cut, lacking) if cut else Replicate() for cut in self.cuts]

    def _part(self, line: Line, x: Tensor) -> Tensor:
        """Ranks that share a tensor add their gradients."""
        if not isinstance(x, DTensor):
            x = DTensor.from_local(x, self.mesh)
        x = x.redistribute(placements=self._placements(line, Replicate()))
        return x.to_local(grad_placements=self._placements(line, Partial()))

    def _widened(self, line: Line, part: Tensor) -> Tensor:
        if self.axis not in self.cuts or self.axis not in line.dims:
            return part
        wanted = [self.slabs.rows(line.excess, slab, self.size) for slab in self.spans]
        dim, size = line.dims.index(self.axis), self.size + line.excess
        return fetch(_portable(part), dim, size, wanted, self.group).to(part.dtype)

    def _narrowed(self, line: Line, slab: Tensor) -> Tensor:
        if self.axis not in line.dims:
            return slab
        own = self._own(self.axis, self.size + line.excess)
        return slab.narrow(
            line.dims.index(self.axis), own.start - self.slab.start if own else 0, len(own)
        )

    def _points(self, name: str, points: Tensor) -> Tensor:
        """Those in the slab. It notes where each is in the list, and which the rank owns."""
        laps, row = self.slabs.laps(self.slab, self.size), int("batch" in self.sizes)
        count, copies = points.shape[1], points.repeat(1, len(laps))
        copies[row] += points.new_tensor(laps).repeat_interleave(count)
        batch = self._own("batch", self.sizes.get("batch", 1))
        held = self.slabs.rows(self.longest - self.size, self.slab, self.size)

        def within(at: Tensor, span: range) -> Tensor:
            return (span.start <= at) & (at < span.stop)

        kept = (within(copies[row], held) & within(copies[0] * row, batch)).nonzero()[:, 0]
        copies = copies[:, kept]
        owned = within(copies[row], self._own(self.axis, self.longest)).nonzero()[:, 0]
        self.listed[name] = count, kept % max(count, 1), owned
        copies[row] -= self.slab.start
        copies[0] -= batch.start
        return copies

    def _fixed(self, line: Line, x: Tensor) -> Tensor:
        part = self._part(line, x)
        if line.role == "points":
            return self._points(line.name, part)
        if line.dims and line.dims[-1] in self.listed:
            return part[..., self.listed[line.dims[-1]][1]]
        return self._widened(line, part)

    def _whole(self, line: Line, part: Tensor) -> Tensor:
        """As a DTensor. One rank contributes each element, so its gradient counts once."""
        placements = self._placements(line, Partial())
        nothing = part.new_full((), -0.0)  # which changes no bit of a sum
        if line.dims and line.dims[-1] in self.listed:
            count, places, owned = self.listed[line.dims[-1]]
            part = nothing.expand(*part.shape[:-1], count).index_copy(
                -1, places[owned], part[..., owned]
            )
        elif Partial() in placements:
            ranks = (
                self.mesh.get_local_rank(m) for m, p in enumerate(placements) if p.is_partial()
            )
            part = part.where(part.new_full((), not any(ranks), dtype=torch.bool), nothing)
        shape = [
            self.sizes[dim] + line.excess * (dim == self.axis) if dim and dim in self.cuts else size
            for dim, size in zip(line.dims, part.shape, strict=True)
        ]
        whole = assemble(
            first_order_only(_portable(part).contiguous(), "evolve"), self.mesh, placements, shape
        )
        return whole.redistribute(placements=self._placements(line, Replicate())).to(part.dtype)

    def run(self, steps: int, every: Sequence[int]) -> list[Tensor]:
        given = list(zip(self.lines, self.inputs, strict=False))
        lines, outputs = self.lines[: self.fields], self.lines[len(given) :]
        state = [self._part(*each) for each in given[: self.fields]]
        fixed = [(line.role, self._fixed(line, x)) for line, x in given[self.fields :]]
        constants = [x for role, x in fixed if role != "per_step"]
        per_step = [x for role, x in fixed if role == "per_step"]
        starts = range(0, max(steps, 1), self.fused)
        pieces = {t: _pieces(t, min(t + self.fused, steps), every) for t in starts}
        # The rows are split once, since each slice would have a gradient as large as the whole.
        lengths = {first: stop - first for own in pieces.values() for first, stop in own}
        rows = [dict(zip(lengths, p.split([*lengths.values()]), strict=True)) for p in per_step]

        def rounds(starts: Sequence[int], *parts: Tensor) -> Any:
            frames = []
            for start in starts:
                slabs = list(map(self._widened, lines, parts))
                for first, stop in pieces[start]:
                    count = stop - first
                    found = ops.evolve(
                        self.text,
                        slabs,
                        constants,
                        [p[first] for p in rows],
                        steps=count,
                        every=[1 if n == 1 else max(count + (stop % n > 0), 1) for n in every],
                    )
                    slabs = found[: self.fields]
                    frames.append(list(map(self._narrowed, outputs, found[self.fields :])))
                parts = tuple(map(self._narrowed, lines, slabs))
            return parts, frames

        # Autograd would keep the state at every exchange, so a long run is checkpointed.
        frames = []
        is_long = len(starts) > 16 and any(map(learns, self.inputs))
        length = math.isqrt(len(starts)) if is_long else len(starts)
        for k in range(0, len(starts), length):
            some = starts[k : k + length]
            if length < len(starts):
                state, more = checkpoint(
                    rounds, some, *state, use_reentrant=False, early_stop=False
                )
            else:
                state, more = rounds(some, *state)
            frames += more
        results = [*state, *(torch.cat(column) for column in zip(*frames, strict=True))]
        return list(map(self._whole, [*lines, *outputs], results))


def _pieces(start: int, stop: int, every: Sequence[int]) -> list[tuple[int, int]]:
    """Cuts those steps wherever a frame is due, unless one always is."""
    cuts = {t for n in every if n > 1 for t in range(start // n * n + n, stop, n)}
    return list(itertools.pairwise([start, *sorted(cuts), stop]))


def evolve_shards(call: Call, fused: int | None) -> list[Tensor]:
    mesh = next((x.device_mesh for x in call.state if isinstance(x, DTensor)), None)
    if mesh is None:
        raise _refusal("some of the state must be a DTensor")
    if fused is not None and fused < 1:
        raise _refusal(f"steps_per_exchange must be at least 1, but is {fused}")

    # The step is traced on the whole grid, without its data.
    given = {
        id(x): x for x in (*call.state, *call.constants, *call.per_step) if isinstance(x, DTensor)
    }
    with FakeTensorMode(allow_non_fake_inputs=True):
        fakes = {
            key: torch.empty(x.shape, dtype=x.dtype, device=x.device, requires_grad=x.requires_grad)
            for key, x in given.items()
        }
        state, constants, per_step = (tuple(fakes.get(id(x), x) for x in xs) for xs in call[1:4])
        whole = call._replace(state=state, constants=constants, per_step=per_step)
        trace, around = run.find(whole, is_compiling=False)
    if trace.program is None or around is None:
        raise _refusal(f"the step must fuse, but {trace.refusal}")
    real = {id(fake): given[key] for key, fake in fakes.items()}
    fixed = [real.get(id(x), x) for x in around.tensors]
    rows = [p if len(p) == call.steps else p[: call.steps] for p in call.per_step]

    def operator(text: str, *lists: Sequence[Tensor], steps: int, every: Sequence[int]) -> Any:
        return _Run(mesh, text, [x for xs in lists for x in xs], steps, fused).run(steps, every)

    try:
        every = call.periods(len(trace.outputs or ()))
        results = trace.program.run(call.state, fixed, rows, call.steps, every, operator)
    except Unfusable as refusal:
        raise _refusal(str(refusal)) from refusal
    results = [x if isinstance(x, DTensor) else DTensor.from_local(x, mesh) for x in results]
    for k, old in enumerate(call.state):
        if isinstance(old, DTensor) and isinstance(new := results[k], DTensor):
            results[k] = new.redistribute(placements=old.placements)
    return results
