"""The jobs of the histogram cases, and their peers."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

import cudacourse
from benchmarks.harness import cub
from benchmarks.harness.job import Job, Result, Run, with_torch

REACH = 4  # histc covers [-REACH, REACH]
RUN_LENGTH = 1000


def _with_cub(
    peers: dict[str, Run], name: str, x: Tensor, bins: int, *others: Tensor | int
) -> None:
    if x.is_cuda:
        counts = torch.empty(bins, dtype=torch.int32)
        peers["CUB"] = cub.prepare(name, counts, x, counts, *others)


@dataclass
class Bincount:
    bins: int
    dtype: torch.dtype = torch.int64
    skew: str = ""
    weighted: bool = False

    def __call__(self, n: int) -> Job:
        x = torch.randint(self.bins, (n,), dtype=self.dtype)
        if self.skew == "one value":
            x.fill_(7)
        elif self.skew == "half zeros":
            x *= torch.rand(n) < 0.5
        elif self.skew == "long runs":
            x = x[torch.arange(n) // RUN_LENGTH]
        weights = torch.randn(n) if self.weighted else None

        peers: dict[str, Run] = {"eager": lambda: torch.bincount(x, weights, self.bins)}
        if self.dtype == torch.uint8:
            _with_cub(peers, "cub_histogram", x, self.bins)
        elif not self.weighted:
            _with_cub(peers, "cub_histogram_int64", x, self.bins, self.bins)
        job = Job(x.nbytes, lambda: cudacourse.bincount(x, self.bins, weights), peers)
        if weights is not None:
            job.bytes_moved += weights.nbytes
            job.tolerance = 1e-6 * int(x.bincount().max())  # torch adds in float32
        if self.skew:
            job.baselines["uniform"] = replace(self, skew="")(n).ours
        return job

    def repeatable(self, n: int) -> Job:
        """The peer stays as it is: torch refuses weights under deterministic algorithms."""
        job = self(n)

        def run() -> Result:
            torch.use_deterministic_algorithms(True)
            try:
                return job.ours()
            finally:
                torch.use_deterministic_algorithms(False)

        return replace(job, ours=run, baselines={"default": job.ours})


def bytes_along(dim: int, *shape: int) -> Job:
    x = torch.randint(256, shape, dtype=torch.uint8)
    counts = [256 if d == dim else size for d, size in enumerate(shape)]

    def scatter(x: Tensor) -> Tensor:
        ones = torch.ones(1, dtype=torch.int64, device=x.device).expand(x.shape)
        return ones.new_zeros(counts).scatter_add(dim, x.long(), ones)

    return Job(x.nbytes, lambda: cudacourse.bincount(x, 256, dim=dim), with_torch(scatter, x))


def confusion(n: int) -> Job:
    row, col = torch.randint(19, (n,)), torch.randint(19, (n,))
    peers: dict[str, Run] = {
        "eager": lambda: torch.bincount(row * 19 + col, None, 361).view(19, 19)
    }
    return Job(row.nbytes + col.nbytes, lambda: cudacourse.bincount2d(row, col, 19, 19), peers)


def _exact_normal(n: int) -> Tensor:
    """Peers round in float32, so the values are multiples of 2^-20 that they bin exactly."""
    x = (torch.randn(n) * 2**20).round() / 2**20
    return torch.where(x.abs() < REACH, x, x / 2)


@dataclass
class Histc:
    bins: int
    dtype: torch.dtype = torch.float32
    half_zeros: bool = False

    def __call__(self, n: int) -> Job:
        x = _exact_normal(n).to(self.dtype)
        x[x == REACH] = 1  # CUB leaves out the last edge
        if self.half_zeros:
            x *= torch.rand(n) < 0.5
        peers: dict[str, Run] = {"eager": lambda: torch.histc(x.float(), self.bins, -REACH, REACH)}
        if self.dtype == torch.float32:
            _with_cub(peers, "cub_histc", x, self.bins, self.bins, REACH)
        job = Job(x.nbytes, lambda: cudacourse.histc(x, self.bins, -REACH, REACH), peers)
        if self.half_zeros:
            job.tolerance = 1e-4 * n  # torch counts in float32, and one bin is far past 2^24
            job.baselines["uniform"] = replace(self, half_zeros=False)(n).ours
        return job


def automatic_range(n: int) -> Job:
    """The range is read first. It is [-REACH, REACH], so that the peer bins exactly."""
    x = _exact_normal(n)
    x[0], x[-1] = -REACH, REACH
    peers: dict[str, Run] = {"eager": lambda: torch.histc(x, 256)}
    return Job(2 * x.nbytes, lambda: cudacourse.histc(x, 256), peers)


def _buckets(x: Tensor, edges: Tensor) -> Tensor:
    """0 is below the first edge, and len(edges) at or above the last."""
    return torch.bucketize(x, edges, right=True)


def _normal_beside(edges: Tensor, *shape: int) -> Tensor:
    """Standard normal, but never the last edge, which the peers leave out."""
    x = torch.randn(shape)
    return torch.where(x == edges[-1], 0, x)


def uneven_bins(n: int) -> Job:
    edges = torch.linspace(-2, 2, 257).sinh()
    x = _normal_beside(edges, n)
    peers: dict[str, Run] = {"eager": lambda: _buckets(x, edges).bincount(minlength=258)[1:-1]}
    _with_cub(peers, "cub_histogram_edges", x, 256, edges, 256)
    return Job(x.nbytes, lambda: cudacourse.histogram(x, edges), peers)


def points(n: int) -> Job:
    edges = torch.linspace(-REACH, REACH, 129)
    xy = _normal_beside(edges, n, 2)

    def eager() -> Tensor:
        i, j = _buckets(xy, edges).unbind(1)
        return (i * 130 + j).bincount(minlength=130**2).view(130, 130)[1:-1, 1:-1]

    return Job(xy.nbytes, lambda: cudacourse.histogramdd(xy, [edges, edges]), {"eager": eager})
