"""Routes a padded batch of tokens to several experts each and back, with gradients, as one graph.

`topk` picks each token's experts, `group_by_key` and `gather_rows` bring each expert's tokens
together, and `segment_reduce` adds up each token's results, weighted by the router. No size depends
on the data, so one CUDA graph serves every batch, and every run gives the same bits. Plain torch
waits for the GPU to learn how many tokens there are, and adds by atomics.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import torch
from timing import as_graph, choose_device, microseconds
from torch import Tensor

import cudacourse

SEQUENCE = 512
BATCHES = 3
TOLERANCE = 0.02  # on the norm of a difference from torch: bfloat16 rounds to 0.004


class Batch(NamedTuple):
    tokens: Tensor  # [slots, width]
    scores: Tensor  # [slots, experts]: the router's
    is_token: Tensor  # [slots]: false for padding


def make_batch(sequences: int, width: int, experts: int, device: str) -> Batch:
    with torch.device(device):
        is_token = torch.arange(SEQUENCE) < torch.randint(1, SEQUENCE + 1, (sequences, 1))
        tokens = torch.randn(is_token.numel(), width, dtype=torch.bfloat16)
        return Batch(tokens, torch.randn(len(tokens), experts), is_token.flatten())


def run_experts(grouped: Tensor, gains: Tensor) -> Tensor:
    """A stand-in for a grouped matrix product: each row is scaled by its expert's gain."""
    return grouped * gains[:, None].to(grouped.dtype)


def with_cudacourse(batch: Batch, gains: Tensor, k: int) -> Tensor:
    best, choices = cudacourse.topk(batch.scores, k)
    # Token t has routes k * t to k * t + k - 1. Padding goes to no expert, so it gets zeros.
    experts = choices.where(batch.is_token[:, None], -1).flatten()
    routes = torch.arange(len(experts), device=experts.device)
    order = cudacourse.group_by_key(experts, len(gains)).order
    grouped = cudacourse.gather_rows(batch.tokens, order // k)
    results = run_experts(grouped, cudacourse.gather_rows(gains, experts[order]))
    return cudacourse.segment_reduce(
        results,
        torch.arange(0, len(routes) + 1, k, device=routes.device),
        "sum",
        order=cudacourse.uncompact(routes, order, len(routes)),  # where each route's result is
        weights=cudacourse.softmax(best, 1).flatten(),
    )


def with_torch(batch: Batch, gains: Tensor, k: int) -> Tensor:
    index = batch.is_token.nonzero()[:, 0]
    best, choices = batch.scores[index].topk(k)
    experts, order = choices.flatten().sort(stable=True)
    slots = index[order // k]
    results = run_experts(batch.tokens.index_select(0, slots), gains.index_select(0, experts))
    weighted = results * best.softmax(1).flatten()[order, None].to(results.dtype)
    return torch.zeros_like(batch.tokens).index_add_(0, slots, weighted)


def train(
    route: Callable[[Batch, Tensor, int], Tensor], batch: Batch, gains: Tensor, k: int
) -> tuple[Tensor, ...]:
    """The result, and the gradients of half its sum of squares: by the tokens, scores and gains."""
    tokens, scores, gains = (x.detach().requires_grad_() for x in (*batch[:2], gains))
    out = route(Batch(tokens, scores, batch.is_token), gains, k)
    return out.detach(), *torch.autograd.grad(out, (tokens, scores, gains), out.detach())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequences", type=int, default=16, help=f"of {SEQUENCE}; default: 16")
    parser.add_argument("--width", type=int, default=1024, help="of a token; default: 1024")
    parser.add_argument("--experts", type=int, default=64, help="default: 64")
    parser.add_argument("--top", type=int, help="experts for each token; default: 4, or all")
    args = parser.parse_args()
    if min(args.sequences, args.width, args.experts) < 1:
        parser.error("--sequences, --width and --experts must be at least 1")
    k = min(4, args.experts) if args.top is None else args.top
    if not 1 <= k <= args.experts:
        parser.error(f"--top must be from 1 to the number of experts, {args.experts}")

    device, place = choose_device()
    torch.manual_seed(0)
    sizes = (args.sequences, args.width, args.experts, device)
    batch, gains = make_batch(*sizes), torch.randn(args.experts, device=device)
    print(f"{len(batch.tokens):,} slots, each for {k} of {args.experts:,} experts, on {place}")

    def step() -> tuple[Tensor, ...]:
        return train(with_cudacourse, batch, gains, k)

    run = as_graph(step) if device == "cuda" else step
    for _ in range(BATCHES):
        for held, fresh in zip(batch, make_batch(*sizes), strict=True):
            held.copy_(fresh)
        exact = train(with_torch, batch._replace(tokens=batch.tokens.float()), gains, k)
        for ours, theirs in zip(run(), exact, strict=True):
            if not (ours - theirs).norm() <= TOLERANCE * theirs.norm():
                raise AssertionError("a result or a gradient differs from torch's")
        print(f"A batch of {int(batch.is_token.sum()):,} tokens matches torch, gradients too")
    time, torch_time = microseconds(run), microseconds(lambda: train(with_torch, batch, gains, k))
    print(f"Forward and backward took {time:,.0f} µs, and {torch_time:,.0f} µs in plain torch")


if __name__ == "__main__":
    main()
