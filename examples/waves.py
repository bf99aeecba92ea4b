"""A plane wave passes through a lens and comes to a focus. Its step is plain torch."""

import argparse
import math
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from animation import ANIMATIONS, save_animation
from timing import as_graph, choose_device, microseconds
from torch import Tensor
from torch.nn import functional

import cudacourse

SPEED = 0.6  # in cells per step. Beyond 0.707 the steps blow up.
WAVELENGTHS = 16  # along a side
PIXELS = 512  # the most along a side of the animation


def step(
    u: Tensor, before: Tensor, c2: Tensor, keep: Tensor, emitter: Tensor, drive: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The next state, and then a frame. Near the walls, only part of the velocity is kept."""
    p = functional.pad(u, (1, 1, 1, 1))
    laplacian = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u
    new = u + keep * (u - before) + c2 * laplacian + drive * emitter
    return new, u, new


class Scene:
    """A line near the left wall sends out waves of height 1, until they have crossed the square."""

    def __init__(self, side: int, index: float, frames: int, device: str) -> None:
        x = torch.linspace(-0.5, 0.5, side, device=device)
        y = x[:, None]
        self.lens = (torch.hypot(x - 0.16, y) < 0.42) & (torch.hypot(x + 0.5, y) < 0.42)
        c2 = torch.where(self.lens, SPEED / index, SPEED) ** 2
        frequency = 2 * math.pi * SPEED * WAVELENGTHS / side
        into_sponge = (torch.maximum(x.abs(), y.abs()) - 0.4).clamp(min=0) / 0.1
        emitter = 2 * SPEED * frequency * (torch.arange(side, device=device) == side // 8)
        self.state = torch.zeros_like(c2), torch.zeros_like(c2)
        self.constants = c2, torch.exp(-1.5 * frequency * into_sponge**2), emitter
        self.every = math.ceil(2 * side / frames)
        self.steps = self.every * frames
        phase = frequency * torch.arange(self.steps, device=device)
        self.drive = phase.sin() * (phase / (4 * math.pi)).clamp(max=1)

    def with_evolve(self) -> Tensor:
        frames: Tensor = cudacourse.evolve(
            step,
            self.state,
            self.constants,
            steps=self.steps,
            per_step=self.drive,
            every=self.every,
        )[-1]
        return frames

    def with_torch(self) -> Callable[[], Tensor]:
        """The same step by torch.compile, and on a GPU its loop as one CUDA graph."""
        compiled = torch.compile(step)
        drives = [drive.clone() for drive in self.drive]  # aligned, or each call would copy its own

        def run() -> Tensor:
            (u, before), frames = self.state, []
            for t, drive in enumerate(drives, 1):
                u, before, frame = compiled(u, before, *self.constants, drive)
                if t % self.every == 0:
                    frames.append(frame)
            return torch.stack(frames)

        return as_graph(run) if self.drive.is_cuda else run


def compare(scene: Scene, frames: Tensor) -> None:
    theirs = scene.with_torch()
    torch.testing.assert_close(frames, theirs(), rtol=0, atol=1e-5 * scene.steps)
    ours = microseconds(scene.with_evolve)
    print(f"{scene.steps:,} steps match. cudacourse took {ours / 1000:,.2f} ms,", end=" ")
    print(f"and torch.compile {microseconds(theirs) / 1000:,.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, help="cells; default: 2048 on a GPU, else 256")
    parser.add_argument("--frames", type=int, default=64, help="default: 64")
    parser.add_argument("--index", type=float, default=1.5, help="of refraction; default: 1.5")
    parser.add_argument("--out", type=Path, default=Path("waves.gif"), help="default: waves.gif")
    args = parser.parse_args()
    device, place = choose_device()
    side = {"cuda": 2048, "cpu": 256}[device] if args.side is None else args.side
    if side < 128 or args.frames < 1 or not args.index >= 1:
        parser.error("--side must be at least 128, and --frames and --index at least 1")
    if args.out.suffix.lower() not in ANIMATIONS:
        parser.error(f"--out must be an animation, and end in one of {', '.join(ANIMATIONS)}")

    print(f"A square of {side} x {side}, on {place}")
    scene = Scene(side, args.index, args.frames, device)
    frames = scene.with_evolve()
    print(f"Behind the lens, waves of height 1 reach {frames[..., side // 2 :].abs().max():.1f}")
    skip = math.ceil(side / PIXELS)
    shown = frames[:, ::skip, ::skip] / 5 + 0.5 + 0.1 * scene.lens[::skip, ::skip]
    try:
        save_animation(shown, args.out, "RdBu")
    except OSError as error:
        sys.exit(f"waves: cannot write {args.out}: {error.strerror}")
    print(f"Wrote {args.out}")
    compare(scene, frames)


if __name__ == "__main__":
    main()
