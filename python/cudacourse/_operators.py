"""The typed functions. Each holds its overload, which spares a look-up on every call."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral, Real

import torch
from torch import Tensor

from cudacourse._library import ops

_bincount: Callable[..., Tensor] = ops.bincount.default
_bincount2d: Callable[..., Tensor] = ops.bincount2d.default
_histc: Callable[..., Tensor] = ops.histc.default
_histc_range: Callable[..., Tensor] = ops.histc.range
_histogram: Callable[..., Tensor] = ops.histogram.default
_histogramdd: Callable[..., Tensor] = ops.histogramdd.default
_stencil: Callable[..., Tensor] = ops.stencil.default
_separable_stencil: Callable[..., Tensor] = ops.separable_stencil.default
_box_sum: Callable[..., Tensor] = ops.box_sum.default


def _plain(number: float) -> float:
    """A NumPy number as the Python number that the dispatcher takes."""
    if isinstance(number, (int, float)) or not isinstance(number, Real):
        return number
    return int(number) if isinstance(number, Integral) else float(number)


def bincount(
    x: Tensor, bins: int, weights: Tensor | None = None, *, dim: int | None = None
) -> Tensor:
    """Counts each label of `x` in ``range(bins)``, or adds up its `weights`.

    Other labels, such as -100, are skipped. With `dim`, each slice along it gets its own histogram,
    and the bins replace that dimension. Counts and integer weights give int64; float weights give
    their own dtype, and are repeatable under ``torch.use_deterministic_algorithms(True)``.
    """
    return _bincount(x, bins, weights, dim=dim)


def bincount2d(row: Tensor, col: Tensor, rows: int, cols: int) -> Tensor:
    """A confusion matrix: entry ``[i, j]`` counts the places where `row` is i and `col` is j.

    The two have one shape. A pair with a label out of range, such as -100, is skipped.
    """
    return _bincount2d(row, col, rows, cols)


def _bound(name: str, value: Tensor | float, x: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not -math.inf < value < math.inf:
        raise RuntimeError(f"cudacourse::histc: {name} must be real and finite, but is {value}")
    return torch.full((), _plain(value), dtype=torch.float64, device=x.device)


def histc(
    x: Tensor,
    bins: int = 100,
    min: Tensor | float = 0,
    max: Tensor | float = 0,
    weights: Tensor | None = None,
    *,
    dim: int | None = None,
) -> Tensor:
    """A histogram with `bins` of equal width from `min` to `max`, as NumPy counts in float64.

    If both bounds are the number 0, each slice takes the range of its finite values. A bound may
    also be a tensor on the device of `x`, with one value or one for each slice. NaN and values out
    of range are left out. `weights` and `dim` are as for `bincount`.
    """
    if isinstance(min, Tensor) or isinstance(max, Tensor):
        return _histc_range(x, bins, _bound("min", min, x), _bound("max", max, x), weights, dim=dim)
    return _histc(x, bins, _plain(min), _plain(max), weights, dim=dim)


def histogram(
    x: Tensor, edges: Tensor, weights: Tensor | None = None, *, dim: int | None = None
) -> Tensor:
    """A histogram between ascending `edges`, which are on the CPU or the device of `x`.

    Bins are half open, and the last is closed. `weights` and `dim` are as for `bincount`.
    """
    return _histogram(x, edges, weights, dim=dim)


def histogramdd(points: Tensor, edges: Sequence[Tensor], weights: Tensor | None = None) -> Tensor:
    """A histogram of ``[N, D]`` `points`, with ascending `edges` for each of up to 8 coordinates.

    The result has a dimension for each coordinate. `weights` has shape ``[N]``.
    """
    return _histogramdd(points, edges, weights)


def stencil(
    x: Tensor,
    weights: Tensor,
    mode: str = "constant",
    value: float = 0.0,
    source: Tensor | None = None,
    hold: Tensor | None = None,
    *,
    steps: int = 1,
) -> Tensor:
    """`steps` times, ``x = where(hold, x, correlate(x, weights) + source)``.

    Args:
        x: Floats. The last ``weights.dim()`` dimensions are the grid, and the others are batch.
        weights: A 1D, 2D or 3D window, centred at ``size // 2``, on the CPU or the device of `x`.
        mode: What lies beyond the edges: ``constant``, ``replicate``, ``reflect``, ``symmetric``,
            ``circular``, or ``valid`` to shrink the output; or one for each axis, joined by commas.
        value: What ``constant`` fills with.
        source: Added at each step. It broadcasts to `x`.
        hold: True where `x` keeps its value. It broadcasts to `x`.
        steps: How many times to apply the step; 0 copies.
    """
    return _stencil(x, weights, mode, value, source, hold, steps=steps)


def separable_stencil(
    x: Tensor, weights: Sequence[Tensor], mode: str = "constant", value: float = 0.0
) -> Tensor:
    """`stencil` with the outer product of 1-D `weights`, one for each of the last dimensions.

    It costs the sum of their lengths for each point, not the product.
    """
    return _separable_stencil(x, weights, mode, value)


def box_sum(x: Tensor, radius: Sequence[int], mode: str = "constant", value: float = 0) -> Tensor:
    """The sum of the ``2 * r + 1`` neighbours along each of the last ``len(radius)`` dimensions.

    `mode` and `value` are as for `stencil`. Integers are exact: bool and 8-bit input gives int32,
    and wider input int64.
    """
    return _box_sum(x, radius, mode, _plain(value))
