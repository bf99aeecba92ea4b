"""Lists of points, from the indexing and the views that pick them out of a field.

Picking from a field's coordinates in place of its values gives them with torch's own broadcasting.
That runs at every call, so all that can be is worked out beforehand.
"""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence

import torch
from torch import Tensor

from cudacourse._evolve.graph import Node, Shape, Unfusable, View, expanded, view
from cudacourse._evolve.layout import Axis
from cudacourse._evolve.tensors import Declared, Tensors
from cudacourse._evolve.views import reshape

_TABLE = 2**17


@functools.cache
def _table(device: torch.device) -> Tensor:
    """It is never freed, since CUDA graphs may read it, and is ready for any stream."""
    return torch.arange(_TABLE, device="cpu").to(device)


def _integers(
    shape: Shape, tensors: Tensors, *operands: Node, run: Callable[..., Tensor] | None
) -> Node:
    moved = tuple(map(tensors.moved, operands))
    return Node("other", shape, torch.int64, tensors.device, moved, run=run)


def _counted(tensors: Tensors, numbers: range, window: View) -> Node:
    """A window on those numbers."""
    first, device = numbers.start + window.starts[0], tensors.device
    stop = first + window.extents()[0]
    of = window._replace(starts=(0,)).reader((stop - first,))
    if tensors.real and stop <= _TABLE:
        held = of(_table(device)[first:stop])
        return _integers(window.shape, tensors, run=lambda: held)
    return _integers(
        window.shape, tensors, run=lambda: of(torch.arange(first, stop, device=device))
    )


def _looked_up(tensors: Tensors, numbers: range, index: Node) -> Node:
    """``numbers[index]``. Past the table, it is the program that checks the bounds."""
    if numbers.stop <= _TABLE:
        table = _counted(tensors, numbers, View.whole((len(numbers),)))
        return _integers(index.shape, tensors, table, index, run=lambda x, at: x.take(at.long()))

    def run(at: Tensor) -> Tensor:
        return torch.where(at < 0, at.long() + numbers.stop, at.long() + numbers.start)

    return _integers(index.shape, tensors, index, run=run)


def coordinate(tensors: Tensors, numbers: range, window: View, chain: Sequence[Node]) -> Node:
    """What a chain of nodes would pick from a window on those numbers."""
    found: Node | None = None
    for link in chain:
        how = link.detail
        if link.kind == "view":
            window = window.then(how)
        elif link.kind == "index" and not set(window.dims) & set(how.indexed):
            moved = how.dims(len(window.shape))
            dims = tuple(None if d is None else moved[d] for d in window.dims)
            window = View(link.shape, dims, window.starts)
        elif link.kind == "index" and found is None:
            index = link.operands[1 + how.indexed.index(window.dims[0])]
            found = _looked_up(tensors, numbers[window.starts[0] :][: window.extents()[0]], index)
            own = expanded(index.shape, how.own_shape).dims
            dims = tuple(None if d is None else how.first + d for d in own)
            window = View(link.shape, dims, (0,) * index.rank)
        else:
            whole = view(found, window) if found else _counted(tensors, numbers, window)
            found = _integers(link.shape, tensors, whole, *link.operands[1:], run=link.run)
            window = View.whole(link.shape)
    return view(found, window) if found else _counted(tensors, numbers, window)


def declare(
    tensors: Tensors,
    key: Hashable,
    shape: Shape,
    axes: Sequence[Axis | None],
    chain: Sequence[Node],
    starts: Mapping[Axis, int],
) -> Declared:
    """The points that a chain picks from a tensor along those axes, which begins at `starts`."""
    if key in tensors.declared:
        return tensors.declared[key]
    layout, rows = tensors.layout, []
    for axis in (*layout.batch, *layout.grid):
        dim = axes.index(axis) if axis in axes else None
        start, size = starts.get(axis, 0), 1 if dim is None else shape[dim]
        if size > axis.size:
            if axis.ring:
                raise Unfusable("lists points of a tensor that is longer than a periodic axis")
            tensors.longest[axis] = max(size, tensors.longest[axis])
        rows.append(
            coordinate(tensors, range(start, start + size), View(shape, (dim,), (0,)), chain)
        )
    for axis in layout.batch[1:]:
        run = functools.partial(torch.add, alpha=axis.size)
        rows[:2] = [_integers(rows[0].shape, tensors, rows[1], rows[0], run=run)]
    stacked = _integers((len(rows), *rows[0].shape), tensors, *rows, run=lambda *x: torch.stack(x))
    source = reshape(stacked, (len(rows), rows[0].numel))
    return tensors.bind(key, Declared("points", torch.int64), source)
