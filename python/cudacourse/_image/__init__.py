"""The operators on images."""

from collections.abc import Sequence

from torch import Tensor

from cudacourse._arguments import Number, as_tensor, is_variable, plain
from cudacourse._library import Op, ops

_ssim: Op = ops.ssim.default
_ssim_tensor: Op = ops.ssim.tensor
_warp_affine: Op = ops.warp_affine.default
_warp_affine_tensor: Op = ops.warp_affine.tensor


def ssim(
    x: Tensor,
    y: Tensor,
    data_range: Number = 1,
    *,
    window: int = 11,
    sigma: float = 1.5,
    mode: str = "valid",
) -> Tensor:
    """The mean structural similarity of each pair of ``[N, C, H, W]`` images, with shape ``[N]``.

    Args:
        x, y: Float images of one shape. Both get gradients. Half types give float32.
        data_range: The distance from black to white: a number, or a 0-dim tensor.
        window: The odd size of the Gaussian window, up to 31.
        sigma: Its standard deviation, in pixels.
        mode: As for `stencil`. The mean covers the windows that it gives.
    """
    if isinstance(sigma, Tensor):
        raise TypeError("cudacourse::ssim: sigma must be a number, but is a tensor")
    if isinstance(data_range, Tensor) or (is_variable(data_range) and data_range > 0):
        extent = as_tensor(data_range, x.device)
        return _ssim_tensor(x, y, extent, window=window, sigma=plain(sigma), mode=mode)
    return _ssim(x, y, data_range=plain(data_range), window=window, sigma=plain(sigma), mode=mode)


def warp_affine(
    x: Tensor,
    matrix: Tensor,
    size: Sequence[int] | None = None,
    mode: str = "constant",
    value: Number = 0,
    interpolation: str = "bilinear",
) -> Tensor:
    """Resamples ``[N, C, H, W]`` images, with no sampling grid in memory.

    Args:
        x: Float images.
        matrix: ``[2, 3]`` or ``[N, 2, 3]``. It maps an output pixel ``(x, y, 1)`` to a point of
            the input, whose pixels have their centres at whole numbers.
        size: The output's ``(H, W)``; by default, the input's.
        mode: What lies beyond the edges: a `stencil` mode other than ``valid``.
        value: What ``constant`` fills with, and what a point that is not finite gives.
        interpolation: ``nearest``, ``bilinear`` or ``texture``.
    """
    if is_variable(value):
        return _warp_affine_tensor(x, matrix, size, mode, as_tensor(value, x.device), interpolation)
    return _warp_affine(x, matrix, size, mode, plain(value), interpolation)
