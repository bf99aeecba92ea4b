"""The stencils."""

from collections.abc import Sequence

from torch import Tensor

from cudacourse._arguments import Number, as_tensor, is_variable, plain
from cudacourse._library import Op, ops

_stencil: Op = ops.stencil.default
_stencil_tensor: Op = ops.stencil.tensor
_separable: Op = ops.separable_stencil.default
_separable_tensor: Op = ops.separable_stencil.tensor
_box_sum: Op = ops.box_sum.default
_box_sum_tensor: Op = ops.box_sum.tensor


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


def box_sum(x: Tensor, radius: Sequence[int], mode: str = "constant", value: Number = 0) -> Tensor:
    """The sum of the ``2 * r + 1`` neighbours along each of the last ``len(radius)`` dimensions.

    `mode` and `value` are as for `stencil`. Integers are exact: bool and 8-bit input gives int32,
    and wider input int64.
    """
    # An integer sum checks a number against overflow.
    if isinstance(value, Tensor) or (is_variable(value) and x.is_floating_point()):
        return _box_sum_tensor(x, radius, mode, as_tensor(value, x.device))
    return _box_sum(x, radius, mode, plain(value))
