"""Finds the rotation and shift between two photographs, by descending 1 - ssim through warp_affine.

SSIM looks only a few pixels around, so the search starts on small copies and works upwards. The
picture shows the two photographs laid over each other, before and after.
"""

import argparse
import math
import sys
from pathlib import Path

import skimage.data
import torch
from photo import PhotoError, read_grey, refuse_to_overwrite, to_grey, write_grey
from timing import choose_device
from torch import Tensor
from torch.nn import functional

import cudacourse

COARSEST = 24  # pixels along the shorter side
STEPS = 80  # at each size
SAMPLE_POSE = (0.2, 0.09, -0.06)


def to_matrix(pose: Tensor, fixed: Tensor, moving: Tensor) -> Tensor:
    """From a pixel of `fixed` to one of `moving`.

    A pose is an angle about the centres, and a shift in units of half the width of `fixed`, so it
    means the same at every size.
    """
    cos, sin = pose[0].cos(), pose[0].sin()
    turn = torch.stack([cos, -sin, sin, cos]).view(2, 2)
    start, end = ((pose.new_tensor(each.shape[:1:-1]) - 1) / 2 for each in (fixed, moving))
    shift = end + pose[1:] * fixed.shape[-1] / 2 - turn @ start
    return torch.cat([turn, shift[:, None]], 1)


def align(pose: Tensor, fixed: Tensor, moving: Tensor) -> Tensor:
    matrix = to_matrix(pose, fixed, moving)
    return cudacourse.warp_affine(moving, matrix, fixed.shape[2:], "replicate")


def register(fixed: Tensor, moving: Tensor) -> Tensor:
    pose = fixed.new_zeros(3, requires_grad=True)
    halvings = int(math.log2(min(*fixed.shape[2:], *moving.shape[2:]) / COARSEST))
    for level in range(halvings, -1, -1):
        small = [functional.avg_pool2d(each, 2**level) for each in (fixed, moving)]
        # A step starts at about a quarter of a pixel, and shrinks to nothing.
        optimizer = torch.optim.Adam([pose], 0.5 / small[0].shape[-1])
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
        for _ in range(STEPS):
            optimizer.zero_grad()
            loss = 1 - cudacourse.ssim(align(pose, *small), small[0])
            loss.backward()
            optimizer.step()
            schedule.step()
    return pose.detach()


def describe(pose: Tensor, fixed: Tensor) -> str:
    x, y = (pose[1:] * fixed.shape[-1] / 2).tolist()
    return f"{math.degrees(pose[0]):.2f} degrees, and ({x:.1f}, {y:.1f}) pixels"


def sample_pair() -> list[Tensor]:
    """Two views into one photograph. The first is turned, shifted, darker and noisy."""
    scene = to_grey(skimage.data.astronaut())[None, None]
    moving, pose = scene[..., 96:-96, 96:-96], torch.tensor(SAMPLE_POSE)
    print(f"The sample is moved by {describe(pose, moving)}")
    noise = torch.randn(moving.shape, generator=torch.Generator().manual_seed(0))
    return [0.9 * align(pose, moving, scene) + 0.01 * noise, moving]


def read_pair(paths: list[Path], out: Path) -> list[Tensor]:
    pair = [read_grey(path)[None, None] for path in paths]
    for path, photo in zip(paths, pair, strict=True):
        refuse_to_overwrite(path, out)
        if min(photo.shape[2:]) < COARSEST:
            raise PhotoError(f"{path} must be at least {COARSEST} pixels high and wide")
    return pair


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", type=Path, help="two, at one scale; default: a sample")
    parser.add_argument("--out", type=Path, default=Path("registered.png"), help="the picture")
    args = parser.parse_args()
    if len(args.photos) not in (0, 2):
        parser.error("give two photographs, or none")

    device, place = choose_device()
    try:
        pair = read_pair(args.photos, args.out) if args.photos else sample_pair()
        fixed, moving = (photo.to(device) for photo in pair)
        pose = register(fixed, moving)
        views = [align(each, fixed, moving) for each in (torch.zeros_like(pose), pose)]
        before, after = (cudacourse.ssim(view, fixed).item() for view in views)
        print(f"Found {describe(pose, fixed)}, on {place}")
        print(f"SSIM went from {before:.3f} to {after:.3f}")
        write_grey(args.out, torch.cat([(view + fixed) / 2 for view in views], -1)[0, 0])
    except PhotoError as error:
        sys.exit(f"register_images: {error}")
    print(f"Wrote {args.out}")


if __name__ == "__main__":
    main()
