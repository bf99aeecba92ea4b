"""SSIM and affine resampling, beside their usual forms in torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

import cudacourse
from benchmarks.harness.job import Job, Run, with_torch

DEGREES = 37


def gaussian() -> Tensor:
    return (-((torch.arange(-5, 6) / 1.5) ** 2) / 2).softmax(0)


def _by_convolution(x: Tensor, weights: Tensor) -> Tensor:
    each = weights.expand(x.shape[1], 1, 1, -1)
    return functional.conv2d(
        functional.conv2d(x, each, groups=len(each)), each.mT, groups=len(each)
    )


def _by_slices(x: Tensor, weights: Tensor) -> Tensor:
    for dim in (-1, -2):
        length = x.shape[dim] - len(weights) + 1
        x = sum(
            (weights[k] * x.narrow(dim, k, length) for k in range(1, len(weights))),
            weights[0] * x.narrow(dim, 0, length),
        )
    return x


def ssim_in_torch(
    x: Tensor,
    y: Tensor,
    weights: Tensor,
    blur: Callable[[Tensor, Tensor], Tensor] = _by_convolution,
) -> Tensor:
    mx, my, xx, yy, xy = (blur(each, weights) for each in (x, y, x * x, y * y, x * y))
    luminance = (2 * mx * my + 0.01**2) / (mx * mx + my * my + 0.01**2)
    contrast = (2 * (xy - mx * my) + 0.03**2) / (xx - mx * mx + yy - my * my + 0.03**2)
    return (luminance * contrast).mean((1, 2, 3))


def ssim_loss(*shape: int) -> Job:
    """The scores, and their gradient by one image. That is scaled to about 1 for the check."""
    x, y, weights = torch.rand(shape).requires_grad_(), torch.rand(shape), gaussian()
    seeds = torch.full(shape[:1], float(x[0].numel()))

    def with_gradient(score: Callable[[], Tensor]) -> Run:
        def run() -> tuple[Tensor, Tensor]:
            scores = score()
            return scores.detach(), torch.autograd.grad(scores, x, seeds)[0]

        return run

    peers = {"eager": with_gradient(lambda: ssim_in_torch(x, y, weights))}
    if x.is_cuda:
        compiled = torch.compile(ssim_in_torch, dynamic=False)
        peers["torch.compile/convolution"] = with_gradient(lambda: compiled(x, y, weights))
        peers["torch.compile/slices"] = with_gradient(lambda: compiled(x, y, weights, _by_slices))
    return Job(5 * x.nbytes, with_gradient(lambda: cudacourse.ssim(x, y)), peers, tolerance=1e-3)


def resample_in_torch(x: Tensor, theta: Tensor) -> Tensor:
    grid = functional.affine_grid(theta, list(x.shape), align_corners=True)
    return functional.grid_sample(x, grid, align_corners=True)


def turn_about_centre(height: int, width: int) -> tuple[Tensor, Tensor]:
    """Our matrix, and torch's, which counts from -1 to 1 along each axis."""
    cos, sin = math.cos(math.radians(DEGREES)), math.sin(math.radians(DEGREES))
    turn = torch.tensor([[cos, -sin], [sin, cos]])
    centre = torch.tensor([width - 1, height - 1])[:, None] / 2
    matrix = torch.cat([turn, centre - turn @ centre], 1)
    return matrix, functional.pad(turn * centre.T / centre, (0, 1))


@dataclass
class Rotation:
    interpolation: str = "bilinear"

    def __call__(self, *shape: int) -> Job:
        x = torch.rand(shape)
        matrix, theta = turn_about_centre(*shape[2:])
        theta = theta.repeat(len(x), 1, 1)
        # With padded strides, torch 2.11 compiles this to a wrong result at odd sizes.
        peers = with_torch(resample_in_torch, x, theta, comprehensive_padding=False)
        return Job(
            2 * x.nbytes,
            lambda: cudacourse.warp_affine(x, matrix, interpolation=self.interpolation),
            peers,
            tolerance=2**-7 if self.interpolation == "texture" else 1e-3,
        )
