"""Rows for the reductions of segments, and for the gather that is their adjoint."""

import torch
from support import REALS, random

from table.compact import places
from table.inputs import COMPLEX, LABELS, NOT_REAL, W, X, int64_unless_float
from table.row import Operator, call
from table.scan import random_offsets
from table.tolerance import EXACT, magnitude

REDUCTIONS = ["sum", "mean", "amax", "amin", "logsumexp", "argmax", "argmin"]
IDENTITIES = {"sum": 0, "mean": 0, "amin": torch.inf, "argmax": -1, "argmin": -1}


def beside(numbers, x):
    return numbers.view(len(numbers), *[1] * (x.dim() - 1))


def gather_rows(x, index):
    padded = torch.cat([x, x.new_zeros(1, *x.shape[1:])])
    return padded[index.where((index >= 0) & (index < len(x)), len(x))]


def scatter_reduce(x, index, size, reduce, *, empty=None):
    """Rows out of range go to one more group, which is dropped."""
    index = index.where((index >= 0) & (index < size), size)
    counts = beside(index.bincount(minlength=size + 1), x)

    def summed(terms):
        return terms.new_zeros(size + 1, *x.shape[1:]).index_add(0, index, terms)

    def extreme(terms, how):
        start = terms.new_zeros(size + 1, *x.shape[1:])
        return start.scatter_reduce(
            0, beside(index, x).expand_as(x), terms, how, include_self=False
        )

    if reduce in ("sum", "mean"):
        out = summed(x) if reduce == "sum" else summed(x) / counts.clamp_min(1)
    else:
        out = extreme(x.detach(), "amin" if reduce.endswith("min") else "amax")
        is_best = x == out[index]
    if reduce == "logsumexp":
        out = out + (summed((x - out[index]).exp()) + (counts == 0)).log()
    elif reduce.startswith("arg"):
        out = extreme(beside(torch.arange(len(x)), x).where(is_best, len(x)), "amin")
    elif reduce.startswith("am") and x.is_floating_point():
        out = out + summed((x - x.detach()) * is_best) / summed(is_best.double()).clamp_min(1)
    empty = IDENTITIES.get(reduce, -torch.inf) if empty is None else empty
    return out.masked_fill(counts == 0, empty)[:size]


def segment_reduce(x, offsets, reduce, order=None, weights=None, *, empty=None):
    rows = x if order is None else gather_rows(x, order)
    rows = rows if weights is None else rows * beside(weights, rows)
    ids = torch.searchsorted(offsets.contiguous(), torch.arange(len(rows)), right=True) - 1
    out = scatter_reduce(rows, ids, len(offsets) - 1, reduce, empty=empty)
    if order is None or not reduce.startswith("arg"):
        return out
    is_empty = beside(offsets.clamp(0, len(rows)).diff() == 0, out)
    return out.where(is_empty, gather_rows(order, out))


def roundings(lengths):
    """A sum is of at most 64 or so terms in sequence, then of as many such sums, and then a tree.
    Each step costs half an epsilon, as do a weight and a division."""
    return lengths.clamp_max(160) / 2 + 2


def tolerance_of(reference):
    def tolerance(x, *args, empty=None):
        reduce = next(each for each in args if isinstance(each, str))
        if reduce not in ("sum", "mean", "logsumexp"):
            return 0
        counting = ["sum" if each is reduce else each for each in args[:3]]
        steps = roundings(reference(torch.ones_like(x), *counting))
        if reduce == "logsumexp":  # each step also has an exponential
            return 4 * steps + reference(x, *args, empty=0).abs()
        return steps * magnitude(reference, x, *args)

    return tolerance


def order_of(count, rows):
    return torch.randint(rows, (count,))


def inner_offsets(length, count):
    """They leave out the first entry and the last."""
    return random_offsets(length - 2, count, "cpu") + 1


def segment_samples(t, n):
    """Every segment's result must be finite, and have a dtype that the row can state."""
    floats = [
        call(random((n, 5), t), inner_offsets(n, 3), "mean"),
        call(random((n, 2), t), inner_offsets(n, 3), "amax", empty=2),
        call(random((n, 3), t), inner_offsets(2 * n, 4), "amin", order_of(2 * n, n), empty=0),
        call(random(n, t), inner_offsets(n, 3), "logsumexp", empty=-1.5),
        call(random((n, 2), t), inner_offsets(2 * n, 4), "logsumexp", order_of(2 * n, n), empty=0),
        call(random((n, 6), t), inner_offsets(2 * n, 4), "mean", order_of(2 * n, n)),
        call(random((n, 6), t), inner_offsets(n, 4), "mean", None, random(n, t)),
    ]
    return [
        call(random(n, t), random_offsets(n, 5, "cpu"), "sum"),
        *(floats if t.is_floating_point else []),
        call(
            random((n, 2, 7), t),
            inner_offsets(2 * n, 4),
            "sum",
            order_of(2 * n, n),
            random(2 * n, t),
        ),
    ]


def scatter_samples(t, n):
    floats = [
        call(random((n, 3), t), places(n, 4), 4, "mean"),
        call(random((n, 2), t), places(n, 6), 6, "amax", empty=1),
        call(random(n, t), places(n, 3), 3, "logsumexp", empty=0),
    ]
    return [
        call(random(n, t), places(n, n), n, "sum"),
        *(floats if t.is_floating_point else []),
        call(random((n, 2, 20), t), places(n, 7), 7, "sum", empty=3),
    ]


def with_keywords(function):
    def positional(x, offsets, reduce, order=None, weights=None, **options):
        return function(x, offsets, reduce, order=order, weights=weights, **options)

    return positional


ENDS, INDEX = torch.tensor([0, 2]), torch.arange(2)


def bad_reductions(*structure):
    return [
        (call(X, *structure, "max"), "reduce must be sum, mean, .* or argmin, but is 'max'"),
        (call(COMPLEX, *structure, "sum"), NOT_REAL),
        (call(LABELS, *structure, "mean"), "x must be float16, .*, but is int64"),
        (call(W[0], *structure, "sum"), "x must have at least 1 dimension, but has 0"),
        (call(X, *structure, "sum", empty=1j), "empty must be real"),
        (call(X, *structure, "argmax", empty=0.5), "empty must be an integer .* but is 0.5"),
        (call(X.byte(), *structure, "amax", empty=-1), "empty must be an integer from 0 to 255"),
    ]


OPERATORS = [
    Operator(
        "segment_reduce",
        REALS,
        segment_reduce,
        tolerance_of(segment_reduce),
        segment_samples,
        degenerate=lambda t: [
            call(random((0, 3), t), torch.tensor([0, 0, 0]), "sum"),
            call(random((4, 0), t), ENDS, "sum", order_of(3, 4), random(3, t)),
            call(random((4, 3), t), torch.tensor([2]), "sum", order_of(3, 4), random(3, t)),
            call(random((4, 3), t), ENDS, "sum", order_of(0, 4), random(0, t)),
            call(random(1, t).expand(70, 5), torch.tensor([-5, 3, 3, 90, 99]), "sum"),
        ],
        result_dtype=int64_unless_float,
        bad=[
            *bad_reductions(ENDS),
            (call(X, ENDS.short(), "sum"), "offsets must be int32 or int64, but is int16"),
            (call(X, ENDS[:0], "sum"), "offsets must have at least 1 entry, but has 0"),
            (call(X, ENDS, "sum", LABELS), "order must have 1 dimension, but has 2"),
            (call(X, ENDS, "amax", None, W[:2]), "weights go with sum and mean"),
            (call(X, ENDS, "sum", None, W), r"weights must have shape \[2\], .*\[3\]"),
            (call(LABELS, ENDS, "sum", None, W[:2]), "weights must be bool, .*, but is float32"),
        ],
        hard=[call(torch.full((5, 2), 2e38), torch.tensor([0, 4, 5]), "mean")],
        adapt=with_keywords,
        promotes_integers=True,
        data_inputs=2,
    ),
    Operator(
        "scatter_reduce",
        REALS,
        scatter_reduce,
        tolerance_of(scatter_reduce),
        scatter_samples,
        degenerate=lambda t: [
            call(random((0, 3), t), places(0, 4), 4, "sum"),
            call(random((2, 3), t), INDEX, 0, "sum"),
            call(random((2, 0), t), INDEX, 3, "sum"),
            call(random(1, t).expand(70, 5), places(70, 8), 8, "sum"),
        ],
        result_dtype=int64_unless_float,
        bad=[
            *bad_reductions(INDEX, 2),
            (call(X, INDEX.short(), 2, "sum"), "index must be int32 or int64, but is int16"),
            (call(X, LABELS, 2, "sum"), "index must have 1 dimension, but has 2"),
            (call(W, INDEX, 2, "sum"), r"x must have a row for each of the 2 .*shape \[3\]"),
            (call(X, INDEX, 2**31, "sum"), "size must be from 0 to 2147483647, but is 2147483648"),
        ],
    ),
    Operator(
        "gather_rows",
        REALS,
        gather_rows,
        EXACT,
        samples=lambda t, n: [
            call(random(n, t), places(2 * n, n)),
            call(random((n, 3), t), places(2 * n, n)),
            call(random((n, 2, 20), t), places(n + 7, n)),
        ],
        degenerate=lambda t: [
            call(random((0, 3), t), places(4, 0)),
            call(random((2, 3), t), INDEX[:0]),
            call(random((2, 0), t), INDEX),
            call(random(1, t).expand(70, 5), places(80, 70)),
        ],
        bad=[
            (call(X, INDEX.bool()), "index must be int32 or int64, but is bool"),
            (call(W[0], INDEX), "x must have at least 1 dimension, but has 0"),
        ],
    ),
]
