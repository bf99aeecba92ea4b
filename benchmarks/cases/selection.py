"""Selection and sampling, beside torch's sorts and radix selections."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import cudacourse
from benchmarks.harness import cub
from benchmarks.harness.job import Job, Run

LEVELS = (0.01, 0.5, 0.999)
TOP_P, DEVIATION = 0.9, 3


def _hard_inputs(function: Callable[[Tensor], Any], x: Tensor, dim: int | None) -> dict[str, Run]:
    """The narrow values share their first 20 bits, or all but the last 4 of a half type."""
    spread = 16 if x.itemsize == 2 else 4096
    inputs = {
        "constant": torch.ones_like(x),
        "sorted": x.flatten().sort().values.view_as(x) if dim is None else x.sort(dim).values,
        "narrow": (1 + torch.finfo(x.dtype).eps * torch.randint(spread, x.shape)).to(x.dtype),
    }
    return {name: partial(function, each.contiguous()) for name, each in inputs.items()}


def _job(function: Callable[[Any, Tensor], Any], x: Tensor, dim: int | None, **options: Any) -> Job:
    """`function` takes torch or cudacourse. Only the values are compared, since torch leaves open
    which of equal ones it takes.
    """

    def values(module: Any, x: Tensor) -> Any:
        result = function(module, x)
        return result if isinstance(result, Tensor) else result.values

    result = function(cudacourse, x)
    written = sum(each.nbytes for each in ([result] if isinstance(result, Tensor) else result))
    ours = partial(values, cudacourse)
    peers: dict[str, Run] = {"eager": partial(values, torch, x)}
    hard = _hard_inputs(ours, x, dim)
    return Job(x.nbytes + written, partial(ours, x), peers, hard_inputs=hard, **options)


def topk(k: int, dtype: torch.dtype, *shape: int) -> Job:
    x, k = torch.randn(shape, dtype=dtype), min(k, shape[-1])
    job = _job(lambda module, x: module.topk(x, k), x, -1)
    if x.is_cuda and x.numel() == shape[-1] and dtype == torch.float32 and cub.has("cub_topk"):
        values, indices = x.topk(k)
        job.peers["CUB"] = cub.prepare("cub_topk", values, x, k, values, indices)
        job.compared = lambda values: values.sort().values
    return job


def median(dim: int | None, *shape: int) -> Job:
    along = () if dim is None else (dim,)
    return _job(lambda module, x: module.median(x, *along), torch.randn(shape), dim)


def quantile(dim: int, *shape: int) -> Job:
    """Torch works out ranks in float32, which moves a result to a neighbour."""
    q = torch.tensor(LEVELS)
    return _job(
        lambda module, x: module.quantile(x, q, dim), torch.randn(shape), dim, tolerance=1e-3
    )


def by_sorting(logits: Tensor, top_k: int, uniform: Tensor) -> Tensor:
    best, tokens = logits.topk(top_k) if top_k else logits.sort(descending=True)
    p = best.softmax(-1)
    masses = p.masked_fill(p.cumsum(-1) - p >= TOP_P, 0).cumsum(-1)
    return tokens.gather(-1, torch.searchsorted(masses, uniform[:, None] * masses[:, -1:]))[:, 0]


def sample(top_k: int, *shape: int) -> Job:
    """Every contender draws its own random numbers, so their tokens differ."""
    logits, top_k = DEVIATION * torch.randn(shape), min(top_k, shape[-1])
    ours = partial(cudacourse.sample, top_k=top_k, top_p=TOP_P)
    compiled = torch.compile(by_sorting, dynamic=False)

    def peer(function: Callable[..., Tensor]) -> Tensor:
        return function(logits, top_k, torch.rand(len(logits), device=logits.device))

    peers: dict[str, Run] = {"eager": partial(peer, by_sorting)}
    if logits.is_cuda and top_k:  # torch 2.11 fails to compile the scans of whole rows
        peers["torch.compile"] = partial(peer, compiled)

    def is_kept(tokens: Tensor) -> Tensor:
        better = logits > logits.gather(1, tokens[:, None])
        least = logits.topk(top_k or logits.shape[1]).values[:, -1:]
        p = logits.masked_fill(logits < least, -torch.inf).softmax(1)
        return ((p * better).sum(1) < TOP_P + 1e-4).int()

    hard = _hard_inputs(ours, logits, -1)
    return Job(logits.nbytes, partial(ours, logits), peers, hard_inputs=hard, compared=is_kept)
