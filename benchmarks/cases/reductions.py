"""The jobs of the reduction and scan cases, and their peers."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch._higher_order_ops.associative_scan import associative_scan
from torch.nn import functional

import cudacourse
from benchmarks.harness import cub
from benchmarks.harness.job import Job, Run, with_torch

Step = tuple[Tensor, Tensor]


@dataclass
class Reduce:
    """An operator that torch has under the same name."""

    name: str
    dim: int | tuple[int, ...] | None = None
    dtype: torch.dtype = torch.float32

    def __call__(self, *shape: int) -> Job:
        return self.of(self.draw(*shape))

    def of(self, x: Tensor) -> Job:
        job = self.beside_eager(x)
        job.peers |= with_torch(lambda x: getattr(torch, self.name)(x, dim=self.dim), x)
        if x.is_cuda and x.dim() == 1:
            job.peers["CUB"] = self._with_cub(x)
        return job

    def draw(self, *shape: int) -> Tensor:
        if self.dtype.is_floating_point:
            return torch.randn(shape).to(self.dtype)
        return torch.randint(1000, shape, dtype=self.dtype)

    def beside_eager(self, x: Tensor) -> Job:
        ours, theirs = getattr(cudacourse, self.name), getattr(torch, self.name)
        result = ours(x, self.dim)
        results = result if isinstance(result, tuple) else (result,)
        job = Job(
            x.nbytes + sum(each.nbytes for each in results),
            lambda: ours(x, self.dim),
            {"eager": lambda: theirs(x, dim=self.dim)},
        )
        if self.name == "sum" and self.dim is None:
            job.tolerance = 1e-5 * x.numel() ** 0.5
        elif results[0].is_floating_point():
            # Torch's scan down a column adds in sequence, and so loses the most digits.
            share = max(2 * torch.finfo(x.dtype).eps, 1e-3 if self.name == "cumsum" else 1e-4)
            job.tolerance = share * float(results[0].abs().max())
        return job

    def _with_cub(self, x: Tensor) -> Run:
        out = torch.empty_like(getattr(torch, self.name)(x, dim=self.dim))
        name = f"cub_{self.name}" + ("_int64" if x.dtype == torch.int64 else "")
        return cub.prepare(name, out, x, out, *[x.new_empty(())] * (self.name == "argmax"))


def dot(n: int) -> Job:
    a, b = torch.randn(n), torch.randn(n)
    peers = with_torch(lambda a, b: torch.dot(a, b), a, b)
    return Job(2 * a.nbytes, lambda: cudacourse.dot(a, b), peers, 1e-5 * n**0.5)


def by_doubling(a: Tensor, b: Tensor) -> Tensor:
    """After each round, a and b stand for twice as many steps."""
    for k in range((b.shape[-1] - 1).bit_length()):
        shift = (1 << k, -(1 << k))
        a, b = a * functional.pad(a, shift, value=1), torch.addcmul(b, a, functional.pad(b, shift))
    return b


def then(first: Step, second: Step) -> Step:
    return first[0] * second[0], first[1] * second[0] + second[1]


def linear_scan(*shape: int) -> Job:
    a, b = torch.rand(shape), torch.randn(shape)
    peers: dict[str, Run] = {"eager": lambda: by_doubling(a, b)}
    if b.is_cuda:
        compiled = torch.compile(lambda a, b: associative_scan(then, (a, b), 1)[1], dynamic=False)
        peers["torch.compile"] = lambda: compiled(a, b)
    return Job(3 * b.nbytes, lambda: cudacourse.linear_scan(a, b, 1), peers, 1e-4)
