"""The stencils."""

from collections.abc import Sequence

from torch import Tensor

from cudacourse._arguments import Number, as_tensor, is_variable, plain
from cudacourse._library import Op, ops

_stencil: Op = ops.stencil.default
_stencil_tensor: Op = ops.stencil.tensor
_separable: Op = ops.separable_stencil.default
_separable_tensor: Op = ops.separable_stencil.tensor
_box_sum: tuple[Op, Op] = ops.box_sum.default, ops.box_sum.tensor
_maximum: tuple[Op, Op] = ops.maximum_filter.default, ops.maximum_filter.tensor
_minimum: tuple[Op, Op] = ops.minimum_filter.default, ops.minimum_filter.tensor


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
        fill = as_tensor(value, x.device)
        return _stencil_tensor(x, weights, mode, fill, source, hold, steps=steps)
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


def _slide(
    overloads: tuple[Op, Op], x: Tensor, window: Sequence[int], mode: str, value: Number
) -> Tensor:
    # A number for integers is checked against overflow.
    if isinstance(value, Tensor) or (is_variable(value) and x.is_floating_point()):
        return overloads[1](x, window, mode, as_tensor(value, x.device))
    return overloads[0](x, window, mode, plain(value))


def box_sum(x: Tensor, radius: Sequence[int], mode: str = "constant", value: Number = 0) -> Tensor:
    """The sum of the ``2 * r + 1`` neighbours along each of the last ``len(radius)`` dimensions.

    `mode` and `value` are as for `stencil`. Integers are exact: bool and 8-bit input gives int32,
    and wider input int64.
    """
    return _slide(_box_sum, x, radius, mode, value)


def maximum_filter(
    x: Tensor, size: Sequence[int], mode: str = "constant", value: Number = 0
) -> Tensor:
    """The greatest element of each window of `size` over the last ``len(size)`` dimensions.

    `mode` and `value` are as for `stencil`. A NaN wins, and the gradient goes to the first extreme.
    """
    return _slide(_maximum, x, size, mode, value)


def minimum_filter(
    x: Tensor, size: Sequence[int], mode: str = "constant", value: Number = 0
) -> Tensor:
    """As `maximum_filter`, for the least element."""
    return _slide(_minimum, x, size, mode, value)
