"""What each operator means, in plain torch, and a check of a call against that.

Each reference takes CPU tensors in float64 or int64, and is differentiable.
"""

import functools
import math
from fractions import Fraction

import numpy as np
import torch
from support import assert_accurate, poison, wide
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import cudacourse
from benchmarks.harness.job import stacked

NUMPY_MODES = {
    "replicate": "edge",
    "reflect": "reflect",
    "symmetric": "symmetric",
    "circular": "wrap",
}
MODES = ["constant", *NUMPY_MODES, "valid"]
SCIPY_MODES = dict(zip(MODES, ["constant", "nearest", "mirror", "reflect", "wrap"], strict=False))


def add(a, b, *, alpha=1):
    return a + alpha * b


def mul(a, b):
    return a * b


def axpby(x, y, a, b):
    return a * x + b * y


def muladd(a, b, c):
    return a * b + c


def _gelu_tanh(x):
    """torch's own has a slope that cancels, by more than float64 results may be off."""
    return x * torch.nn.functional.logsigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)).exp()


ACTIVATIONS = {
    "silu": torch.nn.functional.silu,
    "gelu": torch.nn.functional.gelu,
    "gelu_tanh": _gelu_tanh,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
}


def gated(gate, x, act="silu"):
    return ACTIVATIONS[act](torch.as_tensor(gate, dtype=torch.float64)) * x


transpose = torch.transpose


def sum(x, dim=None, keepdim=False, *, dtype=None):
    if dtype is not None and not dtype.is_floating_point:
        x = (x != 0 if dtype == torch.bool else x).long()
    elif dtype is not None:
        x = x.double()
    return torch.sum(x, dim, keepdim)


def _every(x, dim):
    return list(range(x.dim())) if dim is None or dim == [] else dim


def mean(x, dim=None, keepdim=False, *, dtype=None):
    return x.double().mean(_every(x, dim), keepdim)


def amax(x, dim=None, keepdim=False):
    return x.amax(_every(x, dim), keepdim)


def amin(x, dim=None, keepdim=False):
    return x.amin(_every(x, dim), keepdim)


def aminmax(x, dim=None, keepdim=False):
    return torch.stack([amin(x, dim, keepdim), amax(x, dim, keepdim)])


argmax, argmin = torch.argmax, torch.argmin


def var_mean(x, dim=None, *, correction=1, keepdim=False):
    means = mean(x, dim, keepdim)
    x = x - amax(x.detach(), dim, True)  # so that equal values leave exactly 0
    squares = sum((x - mean(x, dim, True)).square(), dim, keepdim)
    return torch.stack([squares / (x.numel() // max(means.numel(), 1) - correction), means])


def logsumexp(x, dim=None, keepdim=False, *, dtype=None):
    return x.double().logsumexp(_every(x, dim) if x.dim() > 0 else 0, keepdim)


def dot(a, b, dim=-1):
    return (a * b).sum(dim)


def cumsum(x, dim, offsets=None, *, exclusive=False, reverse=False, dtype=None):
    def scan(part):
        sums = (part.flip(-1) if reverse else part).cumsum(-1)
        sums = torch.nn.functional.pad(sums, (1, 0))[..., :-1] if exclusive else sums
        return sums.flip(-1) if reverse else sums

    if dtype is not None:
        x = x.double() if dtype.is_floating_point else x.long()
    lines = torch.atleast_1d(x).movedim(dim, -1)
    parts = [lines] if offsets is None else lines.tensor_split(offsets.clamp_min(0).tolist(), -1)
    return torch.cat([scan(part) for part in parts], -1).movedim(-1, dim).reshape(x.shape)


def linear_scan(a, b, dim, initial=None, *, reverse=False):
    """By doubling: after each round, a and b stand for twice as many steps."""
    a = torch.as_tensor(a, dtype=torch.float64)
    shape, pad = b.shape, torch.nn.functional.pad
    a, b = (torch.atleast_1d(v.expand(shape)).movedim(dim, -1) for v in (a, b))
    a, b = (a.flip(-1), b.flip(-1)) if reverse else (a, b)
    for k in range(max(b.shape[-1] - 1, 0).bit_length()):
        gap = 1 << k
        a, b = a * pad(a, (gap, -gap), value=1), a * pad(b, (gap, -gap)) + b
    y = b + a * (0 if initial is None else initial[..., None])
    return (y.flip(-1) if reverse else y).movedim(-1, dim).reshape(shape)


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


def masked_select(x, mask):
    return torch.masked_select(x, mask.bool())


def select_if(x, cmp, value):
    return x[getattr(x, cmp)(value)]


nonzero = torch.nonzero


def compact(xs, mask, capacity=None):
    capacity = len(mask) if capacity is None else capacity
    kept = mask.nonzero()[:capacity, 0]
    unused = capacity - len(kept)
    rows = [torch.cat([x[kept], x.new_zeros(unused, *x.shape[1:])]) for x in xs]
    return stacked((rows, torch.cat([kept, kept.new_full([unused], -1)]), mask.sum()))


def uncompact(rows, index, size):
    last = {row: i for i, row in enumerate(index.tolist()) if 0 <= row < size}
    placed = torch.tensor(list(last.values()), dtype=torch.int64)
    return rows.new_zeros(size, *rows.shape[1:]).index_put((index[placed],), rows[placed])


def group_by_key(keys, num_keys):
    groups, order = keys.where((keys >= 0) & (keys < num_keys), num_keys).sort(stable=True)
    return stacked((order, torch.searchsorted(groups, torch.arange(num_keys + 1))))


def _pad_with(x, widths, value):
    """`value` may be a tensor that has a gradient."""
    pad = torch.nn.functional.pad
    return torch.where(pad(torch.ones_like(x, dtype=torch.bool), widths), pad(x, widths), value)


def _pad(x, dim, window, mode, value):
    if mode == "valid":
        return x
    widths = (window // 2, window - 1 - window // 2)
    if mode == "constant" or x.shape[dim] == 0:
        return _pad_with(x, (0, 0) * (-dim - 1) + widths, value)
    index = np.pad(np.arange(x.shape[dim]), widths, NUMPY_MODES[mode])
    return x.index_select(dim, torch.from_numpy(index))


def stencil(x, weights, mode="constant", value=0.0, source=None, hold=None, *, steps=1):
    modes = mode.split(",") if "," in mode else [mode] * weights.dim()
    for _ in range(steps):
        windows = x
        for dim, axis_mode in zip(range(-weights.dim(), 0), modes, strict=True):
            windows = _pad(windows, dim, weights.shape[dim], axis_mode, value)
        grid = [windows.shape[d] - weights.shape[d] + 1 for d in range(-weights.dim(), 0)]
        result = 0 if source is None else source
        for tap in np.ndindex(*weights.shape):
            corner = (slice(k, k + size) for k, size in zip(tap, grid, strict=True))
            result = result + weights[tap] * windows[(..., *corner)]
        x = result if hold is None else torch.where(hold.bool(), x, result)
    return x


def separable_stencil(x, weights, mode="constant", value=0.0):
    window = functools.reduce(lambda outer, axis: outer[..., None] * axis, weights)
    return stencil(x, window, mode, value)


def box_sum(x, radius, mode="constant", value=0):
    return stencil(x, x.new_ones([2 * r + 1 for r in radius]), mode, value)


def _blur(x, weights, modes):
    for dim, mode in zip((-2, -1), modes, strict=True):
        x = _pad(x, dim, len(weights), mode, 0).unfold(dim, len(weights), 1) @ weights
    return x


def _two_modes(mode):
    return mode.split(",") if "," in mode else [mode] * 2


def ssim(x, y, data_range=1.0, *, window=11, sigma=1.5, mode="valid"):
    weights = (-(((torch.arange(window).double() - window // 2) / sigma) ** 2) / 2).softmax(0)
    mx, my, xx, yy, xy = _blur(torch.stack([x, y, x * x, y * y, x * y]), weights, _two_modes(mode))
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    luminance = (2 * mx * my + c1) / (mx * mx + my * my + c1)
    contrast = (2 * (xy - mx * my) + c2) / (xx - mx * mx + yy - my * my + c2)
    return (luminance * contrast).mean((1, 2, 3))


def _element(position, size, mode):
    """The index that a position stands for, or `size` for the fill value."""
    if mode == "constant":
        return position.where((position >= 0) & (position < size), size)
    if mode == "replicate":
        return position.clamp(0, size - 1)
    period = {"circular": size, "symmetric": 2 * size, "reflect": max(2 * size - 2, 1)}[mode]
    position = position % period
    return position.where(position < size, period - position - int(mode == "symmetric"))


def warp_affine(x, matrix, size=None, mode="constant", value=0.0, interpolation="bilinear"):
    rows, columns = torch.meshgrid(*map(torch.arange, size or x.shape[2:]), indexing="ij")
    pixels = torch.stack([columns, rows, torch.ones_like(rows)]).double()
    points = (matrix.expand(len(x), 2, 3)[..., None, None] * pixels).sum(2).movedim(1, 0).flip(0)
    if interpolation == "nearest":
        points = (points + 0.5).floor()
    whole = points.detach().floor().long()
    padded = _pad_with(x, (0, 1, 0, 1), value).movedim(1, -1)

    def corner(*steps):
        taps = map(
            _element, (whole[0] + steps[0], whole[1] + steps[1]), x.shape[2:], _two_modes(mode)
        )
        return padded[(torch.arange(len(x))[:, None, None], *taps)]

    down, across = (points - whole)[..., None]
    upper, lower = (corner(row, 0).lerp(corner(row, 1), across) for row in (0, 1))
    return upper.lerp(lower, down).movedim(-1, 1)


def _roundings(name, args, kwargs):
    """How many roundings of the magnitude the accumulator may collect."""
    if name == "stencil":
        return (math.sqrt(args[1].numel()) + 2) * kwargs.get("steps", 1)
    if name in ("separable_stencil", "box_sum"):
        lengths = (2 * axis + 1 if name == "box_sum" else len(axis) for axis in args[1])
        return math.fsum(math.sqrt(length) + 2 for length in lengths)
    if name == "linear_scan":  # in any order, each factor of a product adds a rounding
        return math.sqrt(torch.atleast_1d(args[1]).shape[args[2]]) + 2
    if name == "dot":
        return math.log2(max(args[0].numel(), args[1].numel()) + 2) + 1
    if name == "ssim":  # as for a separable stencil
        return 2 * (math.sqrt(kwargs.get("window", 11)) + 2)
    if name in ("gated", "warp_affine"):
        return 4
    return (
        2
        if name in ("add", "mul", "axpby", "muladd")
        else math.log2(tree_leaves(args)[0].numel() + 2)
    )


def _absolute(value):
    if isinstance(value, torch.Tensor):
        return value.abs() if value.is_floating_point() else value
    return abs(value) if isinstance(value, float) else value


def _magnitude(name, args, kwargs):
    """What bounds the partial results, or None for an operator that never rounds."""
    reference = globals()[name]
    if name in (
        "masked_select",
        "select_if",
        "compact",
        "uncompact",
        "transpose",
        "amax",
        "amin",
        "aminmax",
    ):
        return None
    if name == "gated":  # no activation or slope is far above 1 or the gate
        return (args[0].abs() + 1) * args[1].abs()
    if name == "ssim":  # no value of the map is beyond 1
        return 1
    if name == "warp_affine":  # a weight is rounded too, so the largest pixel bounds the error
        value = args[4] if len(args) > 4 else kwargs.get("value", 0)
        return np.abs(args[0].numpy()).max(initial=abs(float(value)))
    if name == "axpby":
        return axpby(*(_absolute(arg * 1.0) for arg in args))
    if name == "logsumexp":
        return reference(args[0].double().abs(), *args[1:], **kwargs) + 1
    if name == "var_mean":
        means = reference(args[0].abs(), *args[1:], **kwargs)[1]
        return torch.stack([2 * reference(*args, **kwargs)[0], 2 * means])
    if name.startswith("hist"):  # the weights come last, and the rest only choose bins
        return reference(*args[:-1], args[-1].abs(), **kwargs)
    if name in ("add", "sum", "mean", "cumsum"):
        operands = 2 if name == "add" else 1
        args = [
            *tree_map_only(torch.Tensor, torch.Tensor.double, args[:operands]),
            *args[operands:],
        ]
    args, kwargs = tree_map(_absolute, (args, kwargs))
    return reference(*args, **kwargs)


def check(name, *args, **kwargs):
    """Calls the operator on poisoned memory, and returns its result if the reference agrees."""
    poison(tree_leaves(args)[0].device)
    actual = stacked(getattr(cudacourse, name)(*args, **kwargs))
    args, kwargs = tree_map_only(torch.Tensor, wide, (args, kwargs))
    exact = globals()[name](*args, **kwargs)
    magnitude = _magnitude(name, args, kwargs) if actual.is_floating_point() else None
    assert_accurate(actual, exact, magnitude, _roundings(name, args, kwargs))
    return actual
