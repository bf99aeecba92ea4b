"""The tensors that a program declares, and how the caller's are brought into their shape."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from cudacourse._evolve.graph import Node, Unfusable, Varies, View, ancestors, view
from cudacourse._evolve.layout import Axis, Layout
from cudacourse._evolve.values import Value, computed_as
from cudacourse._evolve.views import reshape

# The most elements that are computed ahead for each step, if no per_step tensor has more.
_MAX_AHEAD = 2**14


@dataclass(eq=False)
class Declared:
    """A line of the program's header."""

    role: str
    dtype: torch.dtype
    channels: int = 1
    batched: bool = False
    lengths: dict[Axis, int] = field(default_factory=dict)
    points: "Declared | None" = None
    # What is passed for it, or is set to each of its channels.
    source: Node | None = None
    values: list[Value] = field(default_factory=list)

    def channel(self, k: int) -> Value:
        return Value("tensor", computed_as(self.dtype), detail=(self, k))


class Arrangement:
    """A shape whose dimensions run along these axes, against (batch, channels, grid)."""

    def __init__(self, layout: Layout, shape: Sequence[int], axes: Sequence[Axis | None]) -> None:
        self.shape, self.axes = tuple(shape), list(axes)
        self.channel_dims = [d for d, axis in enumerate(axes) if axis is None]
        self.channel_shape = [shape[d] for d in self.channel_dims]
        self.channels = math.prod(self.channel_shape)
        self.lengths = {axis: shape[axes.index(axis)] for axis in layout.grid if axis in axes}
        self.batch = layout.batch if set(layout.batch) & set(axes) else []
        order: list[Axis | int] = [*self.batch, *self.channel_dims, *self.lengths]
        sizes = (*(axis.size for axis in self.batch), *self.channel_shape, *self.lengths.values())
        dims = tuple(order.index(axis or d) for d, axis in enumerate(axes))
        self.sorted = View(sizes, dims, (0,) * len(shape))
        self.flat = (
            *([math.prod(axis.size for axis in self.batch)] if self.batch else []),
            *([self.channels] if self.channels != 1 else []),
            *self.lengths.values(),
        )
        if any(n != axis.size for n, axis in zip(shape, axes, strict=True) if axis in self.batch):
            raise Unfusable("takes a part of the batch")

    def declare(self, role: str, dtype: torch.dtype) -> Declared:
        return Declared(role, dtype, self.channels, bool(self.batch), self.lengths)

    def channel(self, index: Sequence[object]) -> int:
        k = 0
        for d, size in zip(self.channel_dims, self.channel_shape, strict=True):
            at = index[d]
            assert isinstance(at, int)
            k = k * size + at
        return k

    def pack(self, x: Node) -> Node:
        return reshape(view(x, self.sorted), self.flat)

    def unpack(self, x: Node) -> Node:
        order = self.sorted.dims
        dims = tuple(order.index(d) if d in order else None for d in range(len(self.sorted.shape)))
        return view(reshape(x, self.sorted.shape), View(self.shape, dims, (0,) * len(dims)))


class Tensors:
    """What a program reads besides its state. Each is declared once, under a key."""

    def __init__(self, layout: Layout, device: torch.device) -> None:
        self.layout, self.device = layout, device
        self.declared: dict[Hashable, Declared] = {}

    def bind(self, key: Hashable, declared: Declared, source: Node) -> Declared:
        if source.varies == Varies.STEP:
            timed = [x for x in ancestors([source]) if x.varies == Varies.STEP]
            most = max([_MAX_AHEAD, *(x.numel for x in timed if x.kind == "input")])
            for x in timed:
                if x.numel > most and x.kind not in ("view", "shuffle"):
                    raise Unfusable("would need a whole field for each step", x.origin)
            declared.role = "per_step"
        declared.source = self.moved(source)
        self.declared[key] = declared
        return declared

    def moved(self, x: Node) -> Node:
        device = self.device

        def run(tensor: Tensor) -> Tensor:
            if type(tensor) is Tensor and tensor.is_cpu and not tensor.dim():
                # A copy could not be captured in a CUDA graph.
                return torch.full((), tensor.item(), dtype=tensor.dtype, device=device)
            # Pinned memory would be read after the call has returned.
            waits = not tensor.is_cpu or (type(tensor) is Tensor and tensor.is_pinned())
            return tensor.to(device, non_blocking=not waits)

        return x if x.device == device else Node("move", x.shape, x.dtype, device, (x,), run=run)


def gathered(x: Node, dim: int, elements: range, turn: int) -> Node:
    """Those elements, or the nearest that exist, along a dimension, and then rolled by `turn`."""

    def run(tensor: Tensor) -> Tensor:
        index = torch.arange(elements.start, elements.stop, device=tensor.device)
        return tensor.index_select(dim, index.clamp(0, x.shape[dim] - 1).roll(turn))

    return x.derive("other", (*x.shape[:dim], len(elements), *x.shape[dim + 1 :]), run=run)
