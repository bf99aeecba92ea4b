"""Finds where to clip each channel of a network's activations before quantising them.

The bound is an exact percentile of all that the channel gave, over a set of pictures. One call for
each layer finds those of all its channels. The network is a small one with random weights.
"""

import argparse
import math

import skimage.data
import torch
from timing import as_graph, choose_device, microseconds
from torch import Tensor, nn

import cudacourse

WIDTHS = [32, 64, 128]


def make_pictures(count: int, side: int, device: str) -> Tensor:
    """Random crops of a photograph."""
    photo = torch.from_numpy(skimage.data.astronaut()).to(device).permute(2, 0, 1) / 127.5 - 1
    corners = torch.randint(photo.shape[1] - side + 1, (count, 2)).tolist()
    return torch.stack([photo[:, y : y + side, x : x + side] for y, x in corners]).contiguous()


@torch.no_grad()
def activations(pictures: Tensor) -> list[Tensor]:
    """Of each layer, as [pictures, channels, y, x]."""
    found = [pictures]
    for width in WIDTHS:
        layer = nn.Conv2d(found[-1].shape[1], width, 3, 2, 1, device=pictures.device)
        found.append(layer(found[-1]).relu())
    return found[1:]


def with_cudacourse(layers: list[Tensor], q: float) -> Tensor:
    """The bound of each channel, and below that its peak."""
    each = [cudacourse.quantile(x, [q, 1], (0, 2, 3), interpolation="higher") for x in layers]
    return torch.cat(each, 1)


def by_sorting(layers: list[Tensor], q: float) -> Tensor:
    """As torch.quantile does, which takes one dimension of at most 2^24 values."""
    rows = [x.transpose(0, 1).flatten(1).sort().values for x in layers]
    return torch.cat(
        [torch.stack([x[:, math.ceil(q * (x.shape[1] - 1))], x[:, -1]]) for x in rows], 1
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=8, help="default: 8")
    parser.add_argument("--size", type=int, default=16, help="pictures in a batch; default: 16")
    parser.add_argument("--side", type=int, default=128, help="pixels, up to 512; default: 128")
    parser.add_argument("--percentile", type=float, default=99.9, help="default: 99.9")
    args = parser.parse_args()
    if min(args.batches, args.size, args.side) < 1 or args.side > 512:
        parser.error("the counts must be at least 1, and --side at most 512")
    if not 0 < args.percentile <= 100:
        parser.error("--percentile must be above 0 and at most 100")

    device, place = choose_device()
    pictures = args.batches * args.size
    print(f"{sum(WIDTHS)} channels over {pictures} pictures, on {place}")
    torch.manual_seed(0)
    layers, q = activations(make_pictures(pictures, args.side, device)), args.percentile / 100

    def find() -> Tensor:
        return with_cudacourse(layers, q)

    run = as_graph(find) if device == "cuda" else find
    found = run()
    torch.testing.assert_close(found, by_sorting(layers, q), rtol=0, atol=0)
    for layer, (bounds, peaks) in enumerate(found.split(WIDTHS, 1), 1):
        median = cudacourse.nanmedian(bounds / peaks)  # a dead channel gives 0 / 0
        print(f"layer {layer}: the median channel clips at {median:.0%} of its peak")
    time, torch_time = microseconds(run), microseconds(lambda: by_sorting(layers, q))
    how = " as one CUDA graph" if device == "cuda" else ""
    print(f"The percentiles match. cudacourse took {time / 1000:,.2f} ms{how},", end=" ")
    print(f"and torch's sort {torch_time / 1000:,.2f} ms")


if __name__ == "__main__":
    main()
