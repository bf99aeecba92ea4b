"""A step as a graph of tensors that never change, made of a few kinds of node."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import reduce
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
Shape = tuple[int, ...]
# The longest dimension that may be unrolled into a value for each of its indices.
MAX_CHANNELS = 32
# While a step is recorded, every mask chooses this many elements: too many to unroll.
CHOSEN = 37


class Origin(NamedTuple):
    """A line of the user's code, and what it does there."""

    file: str
    line: int
    operation: str


class Unfusable(Exception):
    """Why the step has to run as a loop."""

    def __init__(self, reason: str, origin: Origin | None = None) -> None:
        super().__init__(reason)
        self.reason, self.origin = reason, origin

    def __str__(self) -> str:
        if self.origin is None:
            return self.reason
        return f"{self.origin.file}:{self.origin.line}: `{self.origin.operation}` {self.reason}"


class Applied(NamedTuple):
    """The signature of one result of a torch operator."""

    name: str
    settings: str
    result: int
    dtype: torch.dtype


class Varies(IntEnum):
    """What a tensor changes with."""

    NEVER = 0
    CALL = 1
    STEP = 2
    STATE = 3


@dataclass(eq=False, repr=False)
class Node:
    """A tensor, and how it follows from others.

    ========= ================================================= ======================
    kind      meaning                                           detail
    ========= ================================================= ======================
    input     an argument, or a tensor that the step can reach
    fill      the same everywhere                               the `Value`
    literal   written out in the step                           its nested lists
    map       a function of its broadcast operands              that, on `Value`s
    view      a window on its operand                           the `View`
    put       its first operand, with a window replaced         the `View`
    cat       its operands, end to end                          the dimension
    shuffle   moves elements along some dimensions              the `Shuffle`
    index     its first operand, at the others                  the `Indexing`
    index_put the same elements, replaced by its last operand   the `Indexing`
    composite an operation that simpler nodes spell out         the last of those
    other     only torch can compute it                         why
    ========= ================================================= ======================
    """

    kind: str
    shape: Shape
    dtype: torch.dtype
    device: torch.device
    operands: tuple[Node, ...] = ()
    detail: Any = None
    # Computes the tensor from those of the operands.
    run: Callable[..., Tensor] | None = None
    # Equal for nodes that do the same to their operands.
    signature: object = field(default_factory=object)
    varies: Varies = Varies.NEVER
    # Whether some size depends on the data, as after indexing by a mask.
    ragged: bool = False
    # The elements, for a short list of indices that never changes.
    known: list[int] | None = None
    origin: Origin | None = None

    def __post_init__(self) -> None:
        self.varies = max([self.varies, *(operand.varies for operand in self.operands)])
        self.ragged |= any(operand.ragged for operand in self.operands)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def derive(self, kind: str, shape: Iterable[int], *others: Node, **fields: Any) -> Node:
        """A node of the same dtype, whose first operand is this one."""
        return Node(kind, tuple(shape), self.dtype, self.device, (self, *others), **fields)


def same(a: Node, b: Node) -> bool:
    """Whether two nodes are sure to hold the same elements."""
    return a is b or (
        (a.signature, len(a.operands)) == (b.signature, len(b.operands))
        and all(map(same, a.operands, b.operands))
    )


def ancestors(
    roots: Iterable[T], parents: Callable[[T], Iterable[T]] = attrgetter("operands")
) -> list[T]:
    """The roots and all that they follow from, each after its parents."""
    ordered: list[T] = []
    seen: set[T] = set()
    path: list[T] = []
    pending = [iter(roots)]
    while pending:
        if (item := next(pending[-1], None)) is None:
            pending.pop()
            ordered += [path.pop()] if path else []
        elif item not in seen:
            seen.add(item)
            path.append(item)
            pending.append(iter(parents(item)))
    return ordered


def parts(node: Node) -> Sequence[Node]:
    """The operands, looking into a composite."""
    return [node.detail] if node.kind == "composite" else node.operands


class View(NamedTuple):
    """For each dimension of a tensor, where a window starts and which of its dimensions runs there.

    That is None where the window stays at one index. It repeats along those that are not named.
    """

    shape: Shape
    dims: tuple[int | None, ...]
    starts: tuple[int, ...]

    @staticmethod
    def whole(shape: Shape) -> View:
        return View(shape, tuple(range(len(shape))), (0,) * len(shape))

    def then(self, inner: View) -> View:
        """A window on this window."""
        dims = tuple(None if d is None else inner.dims[d] for d in self.dims)
        moves = (0 if d is None else inner.starts[d] for d in self.dims)
        return View(inner.shape, dims, tuple(map(sum, zip(self.starts, moves, strict=True))))

    def extents(self) -> list[int]:
        return [1 if d is None else self.shape[d] for d in self.dims]

    def reader(self, shape: Shape) -> Callable[[Tensor], Tensor]:
        """Takes the window from tensors whose last dimensions have that shape."""
        steps: list[Callable[[Tensor], Tensor]] = []
        for at, (d, start) in enumerate(zip(self.dims, self.starts, strict=True), -len(shape)):
            if d is None:
                steps.append(methodcaller("select", at, start))
            elif self.shape[d] != shape[at]:
                steps.append(methodcaller("narrow", at, start, self.shape[d]))
        kept, rank = [d for d in self.dims if d is not None], len(self.shape)
        if kept != sorted(kept):
            places = [sorted(kept).index(d) - len(kept) for d in kept]
            steps.append(methodcaller("movedim", list(range(-len(kept), 0)), places))
        added = [d for d in reversed(range(rank)) if d not in kept]
        steps += [methodcaller("unsqueeze", d - rank) for d in added]
        if any(self.shape[d] != 1 for d in added):
            steps.append(lambda x: x.expand(x.shape[:-rank] + self.shape))
        return steps[0] if len(steps) == 1 else lambda x: reduce(lambda y, f: f(y), steps, x)


class Shuffle(NamedTuple):
    """Moves elements in any way along some dimensions, and leaves the others whole."""

    # For each dimension of the operand, that of the result which it is; None if it is shuffled.
    dims: tuple[int | None, ...]
    # From indices along the result's other dimensions to those along the shuffled ones.
    source: Callable[..., Sequence[int]]


class Indexing(NamedTuple):
    """How ``x[indices]`` lays out its result."""

    indexed: tuple[int, ...]  # the dimensions of x that the indices run along
    first: int  # where the indices' own dimensions start in the result
    shape: Shape  # the result's
    rank: int  # how many dimensions the indices give it
    masked: bool
    accumulate: bool = False

    @property
    def end(self) -> int:
        return self.first + self.rank

    @property
    def own_shape(self) -> Shape:
        return self.shape[self.first : self.end]

    def dims(self, rank: int) -> tuple[int | None, ...]:
        """For each dimension of x, that of the result which it is; None if it is indexed."""
        free = (d for d in itertools.count() if not self.first <= d < self.end)
        return tuple(None if d in self.indexed else next(free) for d in range(rank))


def view(x: Node, window: View) -> Node:
    if window == View.whole(x.shape):
        return x
    if x.kind == "view":
        return view(x.operands[0], x.detail.then(window))
    if x.kind == "put" and x.detail == window:
        return x.operands[1]
    return x.derive(
        "view", window.shape, detail=window, run=window.reader(x.shape), signature=window
    )


def put(x: Node, window: View, new: Node) -> Node:
    if window == View.whole(x.shape):
        return new
    if 0 in window.shape:
        return x
    if x.kind == "put" and x.detail == window:
        x = x.operands[0]

    def run(old: Tensor, part: Tensor) -> Tensor:
        # Under vmap, the copy must be batched if either operand is.
        result = old + part.new_zeros((), device=old.device)
        window.reader(x.shape)(result).copy_(part)
        return result

    return x.derive("put", x.shape, new, detail=window, run=run)


def cat(pieces: Sequence[Node], dim: int) -> Node:
    first, *others = [piece for piece in pieces if piece.shape[dim]] or pieces[:1]
    if not others:
        return first
    shape = resized(first.shape, dim, sum(piece.shape[dim] for piece in pieces))
    return first.derive("cat", shape, *others, detail=dim, run=lambda *xs: torch.cat(xs, dim))


def resized(shape: Sequence[Any], dim: int, size: Any) -> tuple[Any, ...]:
    return (*shape[:dim], size, *shape[dim + 1 :])


def narrowed(shape: Shape, dim: int, start: int, length: int) -> View:
    whole = View.whole(shape)
    return View(resized(shape, dim, length), whole.dims, resized(whole.starts, dim, start))


def selected(shape: Shape, dim: int, index: int) -> View:
    dims = (*range(dim), None, *range(dim, len(shape) - 1))
    return View((*shape[:dim], *shape[dim + 1 :]), dims, resized((0,) * len(shape), dim, index))


def expanded(shape: Shape, to: Shape) -> View:
    lead = len(to) - len(shape)
    dims = tuple(d if d >= 0 and size == to[d] else None for d, size in enumerate(shape, lead))
    return View(to, dims, (0,) * len(shape))


def narrow(x: Node, dim: int, start: int, length: int) -> Node:
    return view(x, narrowed(x.shape, dim, start, length))


def select(x: Node, dim: int, index: int) -> Node:
    return view(x, selected(x.shape, dim, index))


def expand(x: Node, shape: Shape) -> Node:
    return view(x, expanded(x.shape, shape))


def unsqueeze(x: Node, dim: int) -> Node:
    dims = tuple(d + (d >= dim) for d in range(x.rank))
    return view(x, View((*x.shape[:dim], 1, *x.shape[dim:]), dims, (0,) * x.rank))
