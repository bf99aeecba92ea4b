"""Rows for the histograms."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import torch
from support import FLOATS, INTEGERS, REALS, random

from table.inputs import COMPLEX, LABELS, W, X, int64_unless_float
from table.row import Operator, call
from table.tolerance import EXACT, tree_levels


def bincount(x, bins, weights=None, *, dim=None):
    weights = torch.ones_like(x) if weights is None else weights
    if dim is None or x.dim() == 0:
        x, weights, dim = x.flatten(), weights.flatten(), 0
    shape = list(x.shape)
    shape[dim] = bins + 1
    labels = torch.where((x >= 0) & (x < bins), x, bins)
    return weights.new_zeros(shape).scatter_add(dim, labels, weights).narrow(dim, 0, bins)


def bincount2d(row, col, rows, cols):
    inside = (row >= 0) & (row < rows) & (col >= 0) & (col < cols)
    return bincount(torch.where(inside, row * cols + col, -1), rows * cols).view(rows, cols)


def even_edges(bins, low, high):
    return np.append(low + np.arange(bins) * ((high - low) / bins), high)


def _bins_between(values, edges):
    """The number of inner edges at or below each value, or -1 outside the outer ones."""
    values, edges = np.asarray(values), np.asarray(edges)
    if object in (values.dtype, edges.dtype):
        values, edges = values.astype(object), edges.astype(object)
    inside = (values >= edges[0]) & (values <= edges[-1])
    return np.where(inside, np.searchsorted(edges[1:-1], values, "right"), -1)


def _even_bins(values, bins, low, high):
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        return -1
    if low == high:
        return np.where(values == low, bins // 2, -1)
    if values.dtype == object and abs(low) >= 2**52 and high - low < 2**62:
        values, low, high = values - int(low), 0, Fraction(high) - int(low)
    inner = even_edges(bins, float(low), float(high))[1:-1].tolist()
    return _bins_between(values, np.array([low, *inner, high], values.dtype))


def _numpy(x):
    """Integers that float64 would round stay Python's own, which compare exactly."""
    is_large = not x.is_floating_point() and (x.double().abs() >= 2**52).any()
    return np.array(x.tolist(), object if is_large else np.float64).reshape(x.shape)


def histc(x, bins=100, min=0, max=0, weights=None, *, dim=None):
    whole = dim is None or x.dim() == 0
    values = _numpy(x).reshape(-1) if whole else np.moveaxis(_numpy(x), dim, -1)

    def for_each_slice(bound):
        is_tensor = isinstance(bound, torch.Tensor)
        bound = _numpy(bound).astype(object) if is_tensor else np.array(bound, object)
        if bound.ndim == x.dim():
            bound = bound.reshape(()) if whole else bound.squeeze(dim)
        return np.broadcast_to(bound, values.shape[:-1])

    automatic = not isinstance(min, torch.Tensor) and min == max == 0
    lows, highs, labels = for_each_slice(min), for_each_slice(max), np.empty(values.shape, np.int64)
    for at in np.ndindex(values.shape[:-1]):
        low, high = lows[at], highs[at]
        if automatic:
            finite = values[at][np.isfinite(values[at].astype(float))]
            low, high = finite.min(initial=np.inf), finite.max(initial=-np.inf)
        labels[at] = _even_bins(values[at], bins, low, high)
    labels = labels.reshape(x.shape) if whole else np.moveaxis(labels, -1, dim)
    return bincount(torch.from_numpy(labels), bins, weights, dim=dim)


def histogram(x, edges, weights=None, *, dim=None):
    labels = torch.from_numpy(_bins_between(_numpy(x), _numpy(edges)))
    return bincount(labels, len(edges) - 1, weights, dim=dim)


def histogramdd(points, edges, weights=None):
    shape = [len(axis) - 1 for axis in edges]
    columns = zip(_numpy(points).T, edges, strict=True)
    bins = np.array([_bins_between(column, _numpy(axis)) for column, axis in columns])
    labels = np.where((bins >= 0).all(0), np.ravel_multi_index(bins, shape, "clip"), -1)
    return bincount(torch.from_numpy(labels), math.prod(shape), weights).view(shape)


def summed_weights(reference):
    """A bin is a sum of weights. They come last, and the other arguments only choose bins."""
    return lambda x, *args, **kwargs: (
        tree_levels(x) * reference(x, *args[:-1], args[-1].abs(), **kwargs)
    )


def labels(*shape):
    return torch.randint(-1, 6, shape)


def values(t, *shape):
    """Mostly within [0, 6], and a third of them whole numbers even as floats."""
    fractions = torch.rand(shape) * (torch.rand(shape) < 0.7)
    return (labels(*shape) + fractions if t in FLOATS else labels(*shape)).to(t)


def edges(count):
    return torch.rand(count).cumsum(0) * 12 / count - 0.5


def histc_call(t, shape, *bins_and_bounds, **kwargs):
    x, weights = values(t, *shape), random(shape, t)
    return call(x, *bins_and_bounds, weights, fixed=(0, 2, 3), **kwargs)


def edges_call(t, shape, count, **kwargs):
    return call(values(t, *shape), edges(count), random(shape, t), fixed=(0, 1), **kwargs)


def points_call(t, n, counts, **kwargs):
    points = values(t, n, len(counts))
    return call(points, list(map(edges, counts)), random(n, t), fixed=(0, 1), **kwargs)


EDGES = torch.arange(3.0)
ZERO, ONE = torch.tensor(0.0), torch.tensor(1.0)

weighted = partial(Operator, dtypes=REALS, result_dtype=int64_unless_float, float_atomics=True)

OPERATORS = [
    weighted(
        "bincount",
        reference=bincount,
        tolerance=summed_weights(bincount),
        samples=lambda t, n: [
            call(labels(3, n), 5, random((3, n), t)),
            call(labels(3, n), 4, random((3, n), t), dim=-1),
            call(labels(2, n, 3), 7, random((2, n, 3), t), dim=1),
        ],
        degenerate=lambda t: [
            call(torch.tensor(1), 3, random((), t), dim=0),
            call(labels(0), 2, random(0, t)),
            call(labels(0, 3), 2, random((0, 3), t), dim=1),
            call(labels(3, 0), 2, random((3, 0), t), dim=1),
            call(labels(3, 1).expand(3, 300), 5, torch.tensor(3).to(t).expand(3, 300)),
        ],
        bad=[
            (call(X, 3), "x must be bool, .*int64, but is float32"),
            (call(LABELS, 0), "bins must be at least 1, but is 0"),
            (call(LABELS, 3, W), r"weights must have the shape of x, \[2, 3\], but has \[3\]"),
            (call(LABELS, 3, COMPLEX), "weights must be .*, but is complex64"),
            (call(LABELS, 3, dim=-3), "dim must be from -2 to 1, but is -3"),
        ],
    ),
    Operator(
        "bincount2d",
        INTEGERS,
        reference=bincount2d,
        tolerance=EXACT,
        samples=lambda t, n: [
            call(labels(n).to(t), labels(n), 5, 4),
            call(labels(2, 3, n).int(), labels(2, 3, n).to(t), 3, 7),
        ],
        degenerate=lambda t: [
            call(torch.tensor(1).to(t), torch.tensor(0), 2, 1),
            call(labels(0, 3).to(t), labels(0, 3), 2, 3),
            call(labels(3, 1).to(t).expand(3, 300), labels(300).expand(3, 300), 6, 6),
        ],
        result_dtype=lambda t: torch.int64,
        bad=[
            (call(X, LABELS, 2, 2), "row must be bool, .*int64, but is float32"),
            (call(LABELS, X, 2, 2), "col must be bool, .*int64, but is float32"),
            (call(LABELS, LABELS.T, 2, 2), r"col must have the shape of row, \[2, 3\], but has"),
            (call(LABELS, LABELS, 0, 2), "rows must be at least 1, but is 0"),
            (call(LABELS, LABELS, 2, -1), "cols must be at least 1, but is -1"),
        ],
    ),
    HISTC := weighted(
        "histc",
        reference=histc,
        tolerance=summed_weights(histc),
        samples=lambda t, n: [
            histc_call(t, (3, n), 5, 0, 5),
            histc_call(t, (3, n), 4, 0, 0, dim=-1),
            histc_call(t, (2, n, 3), 7, -0.5, 4.25, dim=1),
        ],
        degenerate=lambda t: [
            histc_call(t, (), 3, 0, 0, dim=0),
            histc_call(t, (0,), 2, 0, 0),
            histc_call(t, (0, 3), 2, 0, 1, dim=1),
            histc_call(t, (3, 0), 2, 0, 0, dim=1),
            call(values(t, 3, 1).expand(3, 300), 5, 0, 0, ONE.to(t).expand(3, 300), fixed=(0,)),
        ],
        bad=[
            (call(COMPLEX), "x must be .*, but is complex64"),
            (call(X, 0), "bins must be at least 1, but is 0"),
            (call(X, 2**30 + 1), "bins must be at most 1073741824, but is 1073741825"),
            (call(X, 3, 2, 1), "min must not be above max, 1, but is 2"),
            (call(X, 3, -torch.inf, 1), "min must be real and finite, but is -inf"),
            (call(X, 3, 0, torch.nan), "max must be real and finite, but is nan"),
            (call(X, 3, 0, 1j), "max must be real and finite"),
            (call(X, 3, 0, 1, W), r"weights must have the shape of x, \[2, 3\], but has \[3\]"),
            (call(X, dim=2), "dim must be from -2 to 1, but is 2"),
        ],
        with_number=lambda t, n, v: [
            call(values(t, n or 1), 7, -1, v),
            call(values(t, n or 1), 7, v, 10**6),
        ],
        tested_on_2d_mesh=True,
    ),
    HISTC.with_overload(
        "histc.range",
        samples=lambda t, n: [
            histc_call(t, (3, n), 5, -torch.rand(()), torch.tensor(5)),
            histc_call(t, (3, n), 4, torch.rand(3, 1), torch.rand(3) + 3, dim=-1),
            histc_call(t, (2, n, 3), 7, -torch.rand(3), torch.rand(2, 1).half() + 4, dim=1),
        ],
        degenerate=lambda t: [
            histc_call(t, (), 3, -ONE, 7 * ONE, dim=0),
            histc_call(t, (0, 3), 2, torch.zeros(0), ONE, dim=1),
            histc_call(t, (3, 0), 2, torch.zeros(3), ONE, dim=1),
            histc_call(t, (3, 50), 3, ONE.expand(3), torch.tensor([0, 1, torch.inf]), dim=1),
        ],
        bad=[
            (call(X, 3, W, ONE), r"min must broadcast to the shape of the slices, \[\], but has"),
            (
                call(X, 3, ZERO, W, dim=1),
                r"max must broadcast .*slices, \[2\], but has shape \[3\]",
            ),
            (call(X, 3, ZERO, X, dim=1), r"max must broadcast .*\[2, 1\], but has shape \[2, 3\]"),
            (call(X, 3, COMPLEX[0, 0], ONE), "min must be .*, but is complex64"),
            (call(X, 3, ZERO, torch.inf), "max must be real and finite, but is inf"),
        ],
    ),
    weighted(
        "histogram",
        reference=histogram,
        tolerance=summed_weights(histogram),
        samples=lambda t, n: [
            edges_call(t, (3, n), 6, host=(1,)),
            edges_call(t, (3, n), 7, dim=-1),
            edges_call(t, (2, n, 3), 8, dim=1),
        ],
        degenerate=lambda t: [
            edges_call(t, (), 2, dim=0),
            edges_call(t, (0, 3), 3, dim=1),
            edges_call(t, (3, 0), 3, dim=1, host=(1,)),
            call(values(t, 50), ONE.expand(4), random(50, t), fixed=(0, 1)),
        ],
        bad=[
            (call(COMPLEX, EDGES), "x must be .*, but is complex64"),
            (call(X, COMPLEX[0]), "edges must be .*, but is complex64"),
            (call(X, X), "edges must have 1 dimension, but has 2"),
            (call(X, EDGES[:1]), "edges must have from 2 to 134217729 entries, but has 1"),
            (call(X, -EDGES, host=(1,)), "edges must ascend, but entry 1 is -1 after -0"),
            (call(X[:0], EDGES / EDGES, host=(1,)), "edges must ascend, .* after -?nan"),
            (call(X, EDGES, W), r"weights must have the shape of x, \[2, 3\], but has \[3\]"),
        ],
    ),
    weighted(
        "histogramdd",
        reference=histogramdd,
        tolerance=summed_weights(histogramdd),
        samples=lambda t, n: [points_call(t, n, [7], host=(1,)), points_call(t, n, [6, 8])],
        degenerate=lambda t: [points_call(t, 0, [3, 4]), points_call(t, 1, [2])],
        bad=[
            (call(COMPLEX, [EDGES] * 3), "points must be .*, but is complex64"),
            (call(W, [EDGES]), r"points must have shape \[N, D\], but has \[3\]"),
            (call(X, [EDGES]), "edges must have a tensor for each of the 3 coordinates .*has 1"),
            (call(torch.ones(1, 9), [EDGES] * 9), "edges must have from 1 to 8 tensors, but has 9"),
            (call(X, [torch.arange(1026)] * 3), r"at most 1073741824 bins, but make \[1025, 1025"),
            (call(X, [EDGES, EDGES, -EDGES], host=(1,)), "edges must ascend"),
            (call(X, [EDGES] * 3, X), r"weights must have .* column of points, \[2\], but has"),
        ],
    ),
]
