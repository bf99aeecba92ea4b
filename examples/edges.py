"""Finds the edges of a photograph with five operators, each checked and timed against torch."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import skimage.data
import torch
from photo import PhotoError, read_grey, refuse_to_overwrite, to_grey, write_grey
from timing import choose_device, microseconds
from torch import Tensor
from torch.nn import functional

import cudacourse

BINOMIAL = torch.tensor([1.0, 4, 6, 4, 1]) / 16
BLUR = torch.outer(BINOMIAL, BINOMIAL)
SOBEL = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 8
LEVELS = 256


def stage(name: str, ours: Callable[[], Tensor], theirs: Callable[[], Tensor]) -> Tensor:
    result = ours()
    torch.testing.assert_close(result, theirs(), rtol=1e-5, atol=1e-6)
    our_time, their_time = microseconds(ours), microseconds(theirs)
    print(f"{name:<28}{our_time:>12,.1f}{their_time:>12,.1f}   matches")
    return result


def correlate(name: str, image: Tensor, weights: Tensor) -> Tensor:
    kernel, padding = weights.to(image.device)[None, None], [len(weights) // 2] * 4
    return stage(
        f"{name} (stencil)",
        lambda: cudacourse.stencil(image, weights, "replicate"),
        lambda: torch.conv2d(functional.pad(image[None], padding, "replicate"), kernel)[0],
    )


def otsu(counts: Tensor) -> Tensor:
    """The level that splits a histogram into the two classes that differ most (Otsu, 1979)."""
    share = counts.double() / counts.sum()
    below = share.cumsum(0)
    moment = (share * torch.arange(len(counts), device=counts.device)).cumsum(0)
    between = (moment[-1] * below - moment) ** 2 / (below * (1 - below))
    return between.nan_to_num(0, 0, 0).argmax()


def find_edges(image: Tensor) -> Tensor:
    """Prints each stage, and returns the photograph, its gradient and its edges side by side."""
    print(f"{'microseconds':<28}{'cudacourse':>12}{'torch':>12}")
    blurred = correlate("blur", image, BLUR)
    across = correlate("slope across", blurred, SOBEL).abs()
    down = correlate("slope down", blurred, SOBEL.T.contiguous()).abs()
    gradient = stage("gradient (add)", lambda: cudacourse.add(across, down), lambda: across + down)

    # The lower limit keeps the rounding noise of a flat picture from becoming edges.
    relative = gradient / gradient.max().clamp(min=1e-4)
    levels = (relative * (LEVELS - 1)).byte()
    counts = stage(
        "histogram (bincount)",
        lambda: cudacourse.bincount(levels, LEVELS),
        lambda: torch.bincount(levels.flatten(), minlength=LEVELS),
    )
    threshold = otsu(counts)
    is_edge = levels > threshold
    edges = stage(
        "edge pixels (masked_select)",
        lambda: cudacourse.masked_select(gradient, is_edge),
        lambda: torch.masked_select(gradient, is_edge),
    )
    total = stage("edge strength (sum)", lambda: cudacourse.sum(edges), lambda: torch.sum(edges))
    print(f"{len(edges):,} edge pixels above level {threshold}, with a strength of {total:.2f}")
    return torch.cat([image, relative.sqrt(), is_edge.float()], dim=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: scikit-image's astronaut")
    parser.add_argument("--out", type=Path, default=Path("edges.png"), help="default: edges.png")
    args = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False

    device, place = choose_device()
    try:
        image = read_grey(args.image) if args.image else to_grey(skimage.data.astronaut())
        if args.image:
            refuse_to_overwrite(args.image, args.out)
        print(f"{args.image or 'astronaut'}, {image.shape[1]} x {image.shape[0]}, on {place}")
        write_grey(args.out, find_edges(image.to(device)))
    except PhotoError as error:
        sys.exit(f"edges: {error}")
    print(f"Wrote {args.out}")


if __name__ == "__main__":
    main()
