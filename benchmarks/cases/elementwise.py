"""The elementwise operators and transpose, beside eager and compiled torch."""

import torch
from torch import Tensor
from torch.nn import functional

import cudacourse
from benchmarks.harness.job import Job, with_torch


def _add(a: Tensor, b: Tensor) -> Job:
    peers = with_torch(lambda a, b: a + b, a, b)
    return Job(2 * a.nbytes + b.nbytes, lambda: cudacourse.add(a, b), peers)


def add_dense(*shape: int) -> Job:
    return _add(torch.randn(shape), torch.randn(shape))


def add_row(*shape: int) -> Job:
    return _add(torch.randn(shape).bfloat16(), torch.randn(shape[-1]).bfloat16())


def add_misaligned(n: int) -> Job:
    return _add(torch.randn(n + 1).bfloat16()[1:], torch.randn(n + 1).bfloat16()[:-1])


def axpby(n: int) -> Job:
    x, y = torch.randn(n), torch.randn(n)
    peers = with_torch(lambda x, y: 0.9 * x + 0.1 * y, x, y)
    return Job(3 * x.nbytes, lambda: cudacourse.axpby(x, y, 0.9, 0.1), peers, tolerance=1e-6)


def muladd_mixed(*shape: int) -> Job:
    """bfloat16 values, with a float32 factor for each column and a term for each row."""
    a, b, c = torch.randn(shape).bfloat16(), torch.randn(shape[1]), torch.randn(shape[0], 1)
    peers = with_torch(lambda a, b, c: torch.addcmul(c, a, b), a, b, c)
    return Job(3 * a.nbytes, lambda: cudacourse.muladd(a, b, c), peers, tolerance=1e-5)


def gated(rows: int, width: int) -> Job:
    both = torch.randn(rows, 2, width).bfloat16()
    gate, x = both.unbind(1)
    peers = with_torch(lambda both: functional.silu(both[:, 0]) * both[:, 1], both)
    # Eager torch rounds twice, so it may be one step of bfloat16 away at the largest results.
    return Job(3 * x.nbytes, lambda: cudacourse.gated(gate, x), peers, tolerance=0.125)


def transpose(dtype: torch.dtype, *shape: int) -> Job:
    x = torch.randint(256, shape, dtype=torch.uint8).to(dtype)
    peers = with_torch(lambda x: x.mT.contiguous(), x)
    return Job(2 * x.nbytes, lambda: cudacourse.transpose(x, -1, -2), peers)
