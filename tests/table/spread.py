"""Rows for the softmaxes."""

import torch
from support import FLOATS, random

from table.inputs import COMPLEX, LABELS, NO_SUCH_DIM, NOT_REAL, X
from table.row import Operator, call
from table.segment import inner_offsets, roundings, scatter_reduce
from table.tolerance import tree_levels


def log_softmax(x, dim, offsets=None, *, dtype=None):
    """By `sum`, since torch's own softmax adds in sequence."""
    if offsets is not None and x.dim() > 0:
        rows = x.double().movedim(dim, 0)
        ids = torch.searchsorted(offsets.contiguous(), torch.arange(len(rows)), right=True)
        gaps = rows - scatter_reduce(rows.detach(), ids, len(offsets) + 1, "amax")[ids]
        return (gaps - scatter_reduce(gaps.exp(), ids, len(offsets) + 1, "sum")[ids].log()).movedim(
            0, dim
        )
    gaps = x.double() - (x.detach().amax(dim, keepdim=True) if x.numel() else 0)
    return gaps - gaps.exp().sum(dim, keepdim=True).log()


def softmax(x, dim, offsets=None, *, dtype=None):
    return log_softmax(x, dim, offsets).exp()


def log_softmax_tolerance(x, dim, offsets=None, *, dtype=None):
    """The gap to the peak rounds, and so does its product with log2(e). The sum is a tree, or that
    of a segment, and its relative error is an absolute one in the logarithm."""
    steps = tree_levels(x) if offsets is None else roundings(torch.tensor(x.numel()))
    return log_softmax(x, dim, offsets).abs() + steps + 2


def softmax_tolerance(x, dim, offsets=None, *, dtype=None):
    return softmax(x, dim, offsets) * log_softmax_tolerance(x, dim, offsets)


def counterpart(name):
    return lambda x, dim, offsets=None: getattr(torch, name)(x, dim)


# Large logits beside small differences, and tokens that cannot occur.
HARD = [
    call(torch.tensor([[1e10, 1e10, -1e10], [1e6, 1e6 + 1, 1e6 - 2]]), 1),
    call(torch.tensor([[0, -torch.inf, 2], [-torch.inf, -torch.inf, -1e4]]), 1),
]


def normalising(name, reference, tolerance):
    return Operator(
        name,
        FLOATS,
        reference,
        tolerance,
        samples=lambda t, n: [
            call(random((3, n), t), -1),
            call(random((n, 5), t), 0),
            call(random((2, n, 3), t), 1),
            call(random((2, n), t), -1, torch.tensor([n // 2])),
            call(random((2, n + 2, 3), t), 1, inner_offsets(n + 1, 1) + 1),
        ],
        degenerate=lambda t: [
            call(random((), t), 0),
            call(random((0, 3), t), 0),
            call(random((0, 3), t), 1),
            call(random((3, 1), t), 1),
            call(random((), t), 0, torch.tensor([0])),
            call(random((0, 3), t), 0, torch.tensor([0])),
            call(random((4, 3), t), 0, torch.arange(0)),
            call(random((3, 1), t).expand(3, 50), 1),
        ],
        bad=[
            (call(X, 2), NO_SUCH_DIM),
            (call(X, 0, LABELS), "offsets must have 1 dimension, but has 2"),
            (call(COMPLEX, 0), NOT_REAL),
            (call(LABELS, 0), "x must be float16, .*, but is int64"),
            (call(X, 0, dtype=torch.int32), "dtype must be float16, .*, but is int32"),
        ],
        hard=HARD,
        counterpart=counterpart(name),
        sweep=lambda x, dim: [call(x, dim)],
    )


OPERATORS = [
    normalising("softmax", softmax, softmax_tolerance),
    normalising("log_softmax", log_softmax, log_softmax_tolerance),
]
