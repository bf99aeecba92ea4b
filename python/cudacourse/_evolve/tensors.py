"""The tensors that a program declares, and how the caller's are brought into their shape."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from cudacourse._evolve.graph import MAX_CHANNELS, Node, Unfusable, Varies, View, ancestors, view
from cudacourse._evolve.layout import Axis, Layout
from cudacourse._evolve.sites import Along, Site, unpacked
from cudacourse._evolve.values import Value, computed_as, shift
from cudacourse._evolve.views import reshape

# The most elements that are computed ahead for each step, if no per_step tensor has more.
_MAX_AHEAD = 2**14
# The largest table, such as a convolution's weights, that is passed whole.
_MAX_COEFFICIENTS = 2048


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

    def __init__(self, layout: Layout, device: torch.device, real: bool) -> None:
        """They are not `real` under torch.compile and torch.export."""
        self.layout, self.device, self.real = layout, device, real
        self.declared: dict[Hashable, Declared] = {}
        # How far along each axis a point may lie.
        self.longest = {axis: axis.size for axis in layout.grid}

    def read(self, node: Node, site: Site) -> Value:
        """Torch computes the node before the run, and the program reads it."""
        key: list[object] = [node]
        entries = unpacked(site.entries, node.shape)
        index, node = [entry for entry, _ in entries], reshape(node, tuple(n for _, n in entries))
        key.append(node.shape)
        fixed = {d: entry for d, entry in enumerate(index) if isinstance(entry, int)}
        most = _MAX_COEFFICIENTS if len(fixed) == node.rank else MAX_CHANNELS
        if math.prod(node.shape[d] for d in fixed) > most:
            free = [d for d in range(node.rank) if d not in fixed]
            dims = tuple(free.index(d) if d in free else None for d in range(node.rank))
            starts = tuple(fixed.get(d, 0) for d in range(node.rank))
            node = view(node, View(tuple(node.shape[d] for d in free), dims, starts))
            index = [index[d] for d in free]
            key.append(tuple(fixed.items()))
        offsets = {}
        for dim, entry in enumerate(index):
            if not isinstance(entry, Along):
                continue
            axis, offset = entry
            span, whole = site.span(axis), node.shape[dim] == axis.size
            if axis.near(axis.wrapped(offset)) and (whole or (axis.name and not axis.ring)):
                offsets[axis] = axis.wrapped(offset)
                continue
            # A copy is laid where the program needs it.
            first = span.start if axis.ring else min(span.start, 0)
            last = first + axis.size if axis.ring else max(span.stop, axis.size)
            copy = range(first + offset, last + offset), first * axis.ring
            node, offsets[axis] = _gathered(node, dim, *copy), 0 if axis.ring else -first
            key.append((dim, copy))
        axes = tuple(entry.axis if isinstance(entry, Along) else None for entry in index)
        arrangement = Arrangement(self.layout, node.shape, axes)
        declared = self.declared.get((*key, axes)) or self.bind(
            (*key, axes), arrangement.declare("constant", node.dtype), arrangement.pack(node)
        )
        return shift(declared.channel(arrangement.channel(index)), offsets)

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
            if type(tensor) is Tensor and tensor.is_cpu and not (tensor.dim() or learns(tensor)):
                # A copy could not be captured in a CUDA graph.
                return torch.full((), tensor.item(), dtype=tensor.dtype, device=device)
            # Pinned memory would be read after the call has returned.
            waits = not tensor.is_cpu or (type(tensor) is Tensor and tensor.is_pinned())
            return tensor.to(device, non_blocking=not waits)

        return x if x.device == device else Node("move", x.shape, x.dtype, device, (x,), run=run)


def learns(x: Tensor) -> bool:
    return x.requires_grad and torch.is_grad_enabled()


def _gathered(x: Node, dim: int, elements: range, turn: int) -> Node:
    """Those elements, or the nearest that exist, along a dimension, and then rolled by `turn`."""

    def run(tensor: Tensor) -> Tensor:
        index = torch.arange(elements.start, elements.stop, device=tensor.device)
        return tensor.index_select(dim, index.clamp(0, x.shape[dim] - 1).roll(turn))

    return x.derive("other", (*x.shape[:dim], len(elements), *x.shape[dim + 1 :]), run=run)
