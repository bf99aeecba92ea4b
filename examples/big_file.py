"""The moments and the histogram of a .npy file of any size, which is mapped and never loaded."""

import argparse
import math
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from timing import choose_device
from torch import Tensor

import cudacourse

SAMPLE_VALUES = 1 << 26
BAR = 50  # characters


class Summary(NamedTuple):
    """Of the finite values."""

    size: int
    mean: float
    variance: float
    low: float
    high: float


def summarise(chunk: Tensor) -> Tensor:
    """The fields of a Summary. It needs no selection, so the host never waits for the GPU."""
    x = chunk.double()
    finite = x.isfinite()
    size = cudacourse.sum(finite).double()
    mean = cudacourse.sum(x.where(finite, 0)) / size.clamp(min=1)
    deviations = (x - mean).where(finite, 0)
    variance = cudacourse.dot(deviations, deviations) / size.clamp(min=1)
    low, high = x.where(finite, math.inf), x.where(finite, -math.inf)
    return torch.stack([size, mean, variance, cudacourse.amin(low), cudacourse.amax(high)])


def merge(first: Tensor, second: Tensor) -> Tensor:
    """The variance of two parts is the mean of theirs, plus that of their means."""
    a, b = Summary(*first.tolist()), Summary(*second.tolist())
    if not (a.size and b.size):
        return first if a.size else second
    share, gap = b.size / (a.size + b.size), b.mean - a.mean
    variance = (1 - share) * (a.variance + share * gap * gap) + share * b.variance
    return first.new_tensor(
        [a.size + b.size, a.mean + share * gap, variance, min(a.low, b.low), max(a.high, b.high)]
    )


def describe(values: np.ndarray, bins: int, **options: Any) -> tuple[Summary, Tensor]:
    """Two passes: the first finds the range of the second's bins."""
    found = Summary(*cudacourse.pipeline(summarise, values, reduce=merge, **options).tolist())
    if not found.size:
        raise ValueError("it has no finite value")

    def count(chunk: Tensor) -> Tensor:
        x = chunk if chunk.is_floating_point() else chunk.double()  # rounded as the bounds were
        return cudacourse.histc(x, bins if found.low < found.high else 1, found.low, found.high)

    return found, cudacourse.pipeline(count, values, reduce=torch.add, **options)


def open_values(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        is_npy = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
    if not is_npy and zipfile.is_zipfile(path):
        raise ValueError("it is a .npz archive. Unzip it, and pass one of its .npy files")
    if not is_npy:
        raise ValueError("it is not a .npy file, such as numpy.save writes")
    array = np.lib.format.open_memmap(path, "r")
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise ValueError(f"it must hold real numbers of up to 64 bits, but has {array.dtype}")
    if array.size == 0:
        raise ValueError("it is empty")
    return array.ravel("K")  # in the order of the file, so no copy


def digits_to_tell_apart(edges: np.ndarray) -> int:
    """Enough to show the width of a bin to two digits, and at least six."""
    size, width = np.abs(edges).max(), edges[1] - edges[0]
    return int(np.clip(math.log10(size / width) + 3, 6, 17)) if width > 0 else 17


def report(path: Path, bins: int) -> None:
    device, place = choose_device()
    values = open_values(path)
    print(f"{values.size:,} values of {values.dtype}, {values.nbytes / 1e9:.2f} GB, on {place}")
    start = time.perf_counter()
    found, counts = describe(values, bins, devices=[device], progress=sys.stderr.isatty())
    seconds = time.perf_counter() - start
    edges, most = np.linspace(found.low, found.high, len(counts) + 1), int(counts.max())
    style = f".{digits_to_tell_apart(edges)}g"
    print(f"{found.size:,.0f} are finite, from {found.low:{style}} to {found.high:{style}}")
    print(f"mean {found.mean:{style}}, standard deviation {math.sqrt(found.variance):.6g}")
    labels = [format(edge, style) for edge in edges[:-1]]
    width = max(12, *map(len, labels))
    for label, count in zip(labels, counts.tolist(), strict=True):
        print(f"{label:>{width}} {count:>15,} {'#' * round(BAR * count / most)}")
    print(f"Two passes took {seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", help="default: a temporary one, of noise")
    parser.add_argument("--bins", type=int, default=20, help="default: 20")
    args = parser.parse_args()
    if args.bins < 1:
        parser.error("--bins must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        path = args.file or Path(folder) / "noise.npy"
        try:
            if args.file is None:
                np.save(path, np.random.default_rng(0).standard_normal(SAMPLE_VALUES, np.float32))
            report(path, args.bins)
        except (OSError, ValueError) as error:
            sys.exit(f"big_file: cannot use {path}: {getattr(error, 'strerror', None) or error}")


if __name__ == "__main__":
    main()
