"""The histograms."""

import math
from collections.abc import Sequence

from torch import Tensor

from cudacourse._arguments import as_tensor, is_variable, plain, refuse_bool
from cudacourse._library import Op, ops

_bincount: Op = ops.bincount.default
_bincount2d: Op = ops.bincount2d.default
_histc: Op = ops.histc.default
_histc_range: Op = ops.histc.range
_histogram: Op = ops.histogram.default
_histogramdd: Op = ops.histogramdd.default


def bincount(
    x: Tensor, bins: int, weights: Tensor | None = None, *, dim: int | None = None
) -> Tensor:
    """Counts each label of `x` in ``range(bins)``, or adds up its `weights`.

    Other labels, such as -100, are skipped. With `dim`, each slice along it gets its own histogram,
    and the bins replace that dimension. Counts and integer weights give int64; float weights give
    their own dtype, and are repeatable under ``torch.use_deterministic_algorithms(True)``.
    """
    if dim is not None:
        refuse_bool("bincount", dim)
    return _bincount(x, bins, weights, dim=dim)


def bincount2d(row: Tensor, col: Tensor, rows: int, cols: int) -> Tensor:
    """A confusion matrix: entry ``[i, j]`` counts the places where `row` is i and `col` is j.

    The two have one shape. A pair with a label out of range, such as -100, is skipped.
    """
    return _bincount2d(row, col, rows, cols)


def _bound(name: str, value: Tensor | float, x: Tensor) -> Tensor:
    if not (isinstance(value, Tensor) or -math.inf < value < math.inf):
        raise RuntimeError(f"cudacourse::histc: {name} must be real and finite, but is {value}")
    return as_tensor(value, x.device)


def histc(
    x: Tensor,
    bins: int = 100,
    min: Tensor | float = 0,
    max: Tensor | float = 0,
    weights: Tensor | None = None,
    *,
    dim: int | None = None,
) -> Tensor:
    """A histogram with `bins` of equal width from `min` to `max`, as NumPy counts.

    If both bounds are the number 0, each slice takes the range of its finite values. A bound may
    also be a tensor on the device of `x`, with one value or one for each slice. NaN and values out
    of range are left out. `weights` and `dim` are as for `bincount`.
    """
    if dim is not None:
        refuse_bool("histc", dim)
    has_tensor = isinstance(min, Tensor) or isinstance(max, Tensor)
    # Bounds that are equal or reversed mean something else as tensors.
    if has_tensor or ((is_variable(min) or is_variable(max)) and min < max):
        return _histc_range(x, bins, _bound("min", min, x), _bound("max", max, x), weights, dim=dim)
    return _histc(x, bins, plain(min), plain(max), weights, dim=dim)


def histogram(
    x: Tensor, edges: Tensor, weights: Tensor | None = None, *, dim: int | None = None
) -> Tensor:
    """A histogram between ascending `edges`, which are on the CPU or the device of `x`.

    Bins are half open, and the last is closed. `weights` and `dim` are as for `bincount`.
    """
    if dim is not None:
        refuse_bool("histogram", dim)
    return _histogram(x, edges, weights, dim=dim)


def histogramdd(points: Tensor, edges: Sequence[Tensor], weights: Tensor | None = None) -> Tensor:
    """A histogram of ``[N, D]`` `points`, with ascending `edges` for each of up to 8 coordinates.

    The result has a dimension for each coordinate. `weights` has shape ``[N]``.
    """
    return _histogramdd(points, edges, weights)
