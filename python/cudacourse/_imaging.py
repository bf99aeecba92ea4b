"""The typed functions for imaging."""

from collections.abc import Callable, Sequence

from torch import Tensor

from cudacourse._library import ops

_ssim: Callable[..., Tensor] = ops.ssim.default
_warp_affine: Callable[..., Tensor] = ops.warp_affine.default


def ssim(
    x: Tensor,
    y: Tensor,
    *,
    data_range: float = 1.0,
    window: int = 11,
    sigma: float = 1.5,
    mode: str = "valid",
) -> Tensor:
    """The mean structural similarity of each pair of ``[N, C, H, W]`` images, with shape ``[N]``.

    Args:
        x, y: Float images of one shape. Both get gradients. Half types give float32.
        data_range: The distance from black to white.
        window: The odd size of the Gaussian window, up to 31.
        sigma: Its standard deviation, in pixels.
        mode: As for `stencil`. The mean covers the windows that it gives.
    """
    return _ssim(x, y, data_range=data_range, window=window, sigma=sigma, mode=mode)


def warp_affine(
    x: Tensor,
    matrix: Tensor,
    size: Sequence[int] | None = None,
    mode: str = "constant",
    value: float = 0.0,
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
    return _warp_affine(x, matrix, size, mode, value, interpolation)
