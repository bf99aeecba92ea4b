"""Full-waveform inversion: finds the speeds under the ground from what receivers heard."""

import argparse
import math
import sys
from pathlib import Path

import torch
from matplotlib.figure import Figure
from timing import choose_device
from torch import Tensor
from torch.nn import functional
from tqdm import trange

import cudacourse

SPONGE = 10  # cells along each wall
WAVELENGTH = 16  # cells, at the top
SLOWEST, FASTEST = 0.3, 0.6  # in cells per step. Beyond 0.707 the steps blow up.


def step(
    u: Tensor,
    before: Tensor,
    c2: Tensor,
    keep: Tensor,
    sources: Tensor,
    receivers: Tensor,
    kick: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Of all shots at once. In the sponge, only part of the velocity is kept."""
    p = functional.pad(u, (1, 1, 1, 1))
    laplacian = p[:, 2:, 1:-1] + p[:, :-2, 1:-1] + p[:, 1:-1, 2:] + p[:, 1:-1, :-2] - 4 * u
    new = u + keep * (u - before) + c2 * laplacian
    new = new.index_put((sources[0], sources[1], sources[2]), kick, accumulate=True)
    return new, u, new[:, SPONGE, receivers]


class Survey:
    """Shots and receivers lie in a row, just below the sponge."""

    def __init__(self, width: int, shots: int, device: str) -> None:
        depth = 2 * SPONGE + width // 3
        y, x = torch.arange(depth, device=device)[:, None], torch.arange(width, device=device)
        self.first = (0.4 + 0.1 * y / depth).expand(depth, width)
        lens = torch.hypot(x - 0.4 * width, 2 * (y - 0.55 * depth)) < 0.12 * width
        pocket = torch.hypot(x - 0.65 * width, y - 0.45 * depth) < 0.05 * width
        self.true = self.first + 0.04 * lens - 0.03 * pocket

        to_wall = torch.minimum(y.minimum(depth - 1 - y), x.minimum(width - 1 - x))
        keep = 1 - 0.4 * (1 - to_wall / SPONGE).clamp(min=0) ** 2
        shot = torch.arange(shots, device=device)
        along = SPONGE + (2 * shot + 1) * (width - 2 * SPONGE) // (2 * shots)
        sources = torch.stack([shot, torch.full_like(shot, SPONGE), along])
        self.constants = keep, sources, x[SPONGE:-SPONGE]
        self.rest = torch.zeros(shots, depth, width, device=device)
        phase = math.pi * (0.4 * torch.arange(3 * width, device=device) / WAVELENGTH - 1.2)
        self.ricker = (1 - 2 * phase**2) * torch.exp(-(phase**2))

    def traces(self, speed: Tensor) -> Tensor:
        heard: Tensor = cudacourse.evolve(
            step,
            (self.rest, self.rest),
            (speed**2, *self.constants),
            steps=len(self.ricker),
            per_step=self.ricker,
        )[-1]
        return heard


def invert(survey: Survey, iterations: int) -> tuple[Tensor, list[float]]:
    """The speeds, and the misfit before each iteration."""
    observed, speed = survey.traces(survey.true), survey.first.clone().requires_grad_()
    optimizer, misfits = torch.optim.Adam([speed], 0.002, (0.8, 0.99), eps=1e-12), []
    for _ in (bar := trange(iterations, unit="iteration")):
        optimizer.zero_grad()
        misfit = (survey.traces(speed) - observed).square().sum()
        misfit.backward()
        optimizer.step()
        with torch.no_grad():
            speed.clamp_(SLOWEST, FASTEST)
        misfits.append(misfit.item())
        bar.set_postfix(misfit=misfits[-1], refresh=False)
    return speed.detach(), misfits


def draw(survey: Survey, found: Tensor, misfits: list[float]) -> Figure:
    figure = Figure((10, 6), layout="constrained")
    *maps, curve = figure.subplots(2, 2).flat
    speeds = {"true": survey.true, "first guess": survey.first, "recovered": found}
    low, high = (float(x) for x in survey.true.aminmax())
    for axes, (name, speed) in zip(maps, speeds.items(), strict=True):
        image = axes.imshow(speed.cpu().numpy(), vmin=low, vmax=high)
        axes.set_title(name)
    figure.colorbar(image, ax=maps[:2], label="cells per step")
    curve.semilogy(misfits)
    curve.set(title="misfit", xlabel="iteration")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=96, help="cells; default: 96")
    parser.add_argument("--shots", type=int, default=6, help="default: 6")
    parser.add_argument("--iterations", type=int, default=80, help="default: 80")
    parser.add_argument("--out", type=Path, default=Path("invert.png"), help="default: invert.png")
    args = parser.parse_args()
    if args.width < 48 or min(args.shots, args.iterations) < 1:
        parser.error("--width must be at least 48, and --shots and --iterations at least 1")
    if args.out.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg"):
        parser.error("--out must end in .png, .pdf, .svg or .jpg")

    device, place = choose_device()
    survey = Survey(args.width, args.shots, device)
    print(f"{args.shots} shots of {len(survey.ricker)} steps, on {place}")
    found, misfits = invert(survey, args.iterations)
    print(f"The misfit fell {misfits[0] / misfits[-1]:,.0f}-fold")
    try:
        draw(survey, found, misfits).savefig(args.out)
    except OSError as error:
        sys.exit(f"invert: cannot write {args.out}: {error.strerror}")
    print(f"Wrote {args.out}")


if __name__ == "__main__":
    main()
