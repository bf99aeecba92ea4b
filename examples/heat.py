"""Heat spreads from fixed heaters on an insulated plate, and its last frame gives away the rate."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from animation import ANIMATIONS, save_animation
from timing import as_graph, choose_device, microseconds
from torch import Tensor
from torch.nn import functional

import cudacourse

IDENTITY = torch.tensor([[0.0, 0, 0], [0, 1, 0], [0, 0, 0]])
LAPLACIAN = torch.tensor([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]])
STABLE = 0.25  # the largest diffusivity, in cells squared per step, that does not blow up
# Centre and radius as fractions of the side, and temperature.
HEATERS = [(0.3, 0.25, 0.07, 1.0), (0.65, 0.7, 0.1, 0.8), (0.75, 0.3, 0.04, 0.6)]


def make_plate(side: int, device: str) -> Tensor:
    cells = torch.linspace(0, 1, side, device=device)
    plate = torch.zeros(side, side, device=device)
    for y, x, radius, temperature in HEATERS:
        plate[torch.hypot(cells[:, None] - y, cells - x) < radius] = temperature
    return plate


def diffuse(plate: Tensor, heaters: Tensor, diffusivity: float | Tensor, steps: int) -> Tensor:
    weights = IDENTITY + diffusivity * LAPLACIAN
    return cudacourse.stencil(plate, weights, "replicate", hold=heaters, steps=steps)


def with_torch(
    plate: Tensor, heaters: Tensor, diffusivity: float, steps: int
) -> Callable[[], Tensor]:
    """The same steps by torch.compile, and on a GPU replayed as one CUDA graph."""

    @torch.compile
    def step(u: Tensor) -> Tensor:
        p = functional.pad(u[None], (1, 1, 1, 1), "replicate")[0]
        around = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]
        return torch.where(heaters, u, u + diffusivity * (around - 4 * u))

    def run() -> Tensor:
        state = plate
        for _ in range(steps):
            state = step(state)
        return state

    return as_graph(run) if plate.is_cuda else run


def compare(plate: Tensor, heaters: Tensor, diffusivity: float, steps: int) -> None:
    theirs = with_torch(plate, heaters, diffusivity, steps)
    torch.testing.assert_close(
        diffuse(plate, heaters, diffusivity, steps), theirs(), rtol=0, atol=1e-4
    )
    ours = microseconds(lambda: diffuse(plate, heaters, diffusivity, steps))
    print(f"{steps:,} steps match. cudacourse took {ours / 1000:,.2f} ms,", end=" ")
    print(f"and torch.compile {microseconds(theirs) / 1000:,.2f} ms")


def recover(plate: Tensor, heaters: Tensor, seen: Tensor, steps: int, rounds: int) -> float:
    """Descends the squared error of the last frame. A sigmoid keeps the guess stable."""
    logit = torch.tensor(-1.0, requires_grad=True)
    optimiser = torch.optim.Rprop([logit], lr=0.3)
    for turn in range(rounds):
        guess = STABLE * logit.sigmoid()
        error = (diffuse(plate, heaters, guess, steps) - seen).square().mean()
        optimiser.zero_grad()
        error.backward()
        optimiser.step()
        if turn % 5 == 0:
            print(f"round {turn:>2}: diffusivity {guess.item():.4f}, error {error.item():.1e}")
    return STABLE * logit.sigmoid().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=256, help="cells; default: 256")
    parser.add_argument("--frames", type=int, default=25, help="default: 25")
    parser.add_argument("--steps", type=int, default=40, help="between frames; default: 40")
    parser.add_argument("--diffusivity", type=float, default=0.2, help="default: 0.2")
    parser.add_argument("--rounds", type=int, default=25, help="of descent; default: 25")
    parser.add_argument("--out", type=Path, default=Path("heat.gif"), help="default: heat.gif")
    args = parser.parse_args()
    if args.side < 16 or min(args.frames, args.steps, args.rounds) < 1:
        parser.error("--side must be at least 16, and --frames, --steps and --rounds at least 1")
    if not 0 < args.diffusivity < STABLE:
        parser.error(
            f"--diffusivity must be between 0 and {STABLE}, beyond which the steps blow up"
        )
    if args.out.suffix.lower() not in ANIMATIONS:
        parser.error(f"--out must be an animation, and end in one of {', '.join(ANIMATIONS)}")

    device, place = choose_device()
    print(f"A plate of {args.side} x {args.side}, on {place}")
    frames = [make_plate(args.side, device)]
    plate, heaters, steps = frames[0], frames[0] > 0, args.frames * args.steps
    for _ in range(args.frames):
        frames.append(diffuse(frames[-1], heaters, args.diffusivity, args.steps))
    try:
        save_animation(frames, args.out)
    except OSError as error:
        sys.exit(f"heat: cannot write {args.out}: {error.strerror}")
    print(f"Wrote {args.out}")

    compare(plate, heaters, args.diffusivity, steps)
    found = recover(plate, heaters, frames[-1], steps, args.rounds)
    print(f"Recovered a diffusivity of {found:.4f}; it was {args.diffusivity:.4f}")


if __name__ == "__main__":
    main()
