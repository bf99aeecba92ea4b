"""The typed functions. Each holds its overload, which spares a look-up on every call."""

import math
from collections.abc import Callable, Sequence

from torch import Tensor

from cudacourse._arguments import Number, as_tensor, is_variable, plain, refuse_bool
from cudacourse._library import ops

_bincount: Callable[..., Tensor] = ops.bincount.default
_bincount2d: Callable[..., Tensor] = ops.bincount2d.default
_histc: Callable[..., Tensor] = ops.histc.default
_histc_range: Callable[..., Tensor] = ops.histc.range
_histogram: Callable[..., Tensor] = ops.histogram.default
_histogramdd: Callable[..., Tensor] = ops.histogramdd.default
_stencil: Callable[..., Tensor] = ops.stencil.default
_stencil_tensor: Callable[..., Tensor] = ops.stencil.tensor
_separable: Callable[..., Tensor] = ops.separable_stencil.default
_separable_tensor: Callable[..., Tensor] = ops.separable_stencil.tensor
_box_sum: Callable[..., Tensor] = ops.box_sum.default
_box_sum_tensor: Callable[..., Tensor] = ops.box_sum.tensor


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


def stencil(
    x: Tensor,
    weights: Tensor,
    mode: str = "constant",
    value: Number = 0,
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
        value: What ``constant`` fills with: a number, or a 0-dim tensor, which has a gradient.
        source: Added at each step. It broadcasts to `x`.
        hold: True where `x` keeps its value. It broadcasts to `x`.
        steps: How many times to apply the step; 0 copies.
    """
    if is_variable(value):
        return _stencil_tensor(
            x, weights, mode, as_tensor(value, x.device), source, hold, steps=steps
        )
    return _stencil(x, weights, mode, plain(value), source, hold, steps=steps)


def separable_stencil(
    x: Tensor, weights: Sequence[Tensor], mode: str = "constant", value: Number = 0
) -> Tensor:
    """`stencil` with the outer product of 1-D `weights`, one for each of the last dimensions.

    It costs the sum of their lengths for each point, not the product.
    """
    if is_variable(value):
        return _separable_tensor(x, weights, mode, as_tensor(value, x.device))
    return _separable(x, weights, mode, plain(value))


def box_sum(x: Tensor, radius: Sequence[int], mode: str = "constant", value: Number = 0) -> Tensor:
    """The sum of the ``2 * r + 1`` neighbours along each of the last ``len(radius)`` dimensions.

    `mode` and `value` are as for `stencil`. Integers are exact: bool and 8-bit input gives int32,
    and wider input int64.
    """
    # An integer sum checks a number against overflow.
    if isinstance(value, Tensor) or (is_variable(value) and x.is_floating_point()):
        return _box_sum_tensor(x, radius, mode, as_tensor(value, x.device))
    return _box_sum(x, radius, mode, plain(value))
