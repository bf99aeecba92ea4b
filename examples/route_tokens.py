"""Routes a padded batch of tokens to experts and back, as one CUDA graph.

`topk` picks each token's expert, `compact` drops the padding, `group_by_key` brings each expert's
tokens together, and `uncompact` puts the results back. No size depends on the data, so the graph
serves every batch. Plain torch waits for the GPU to learn how many tokens there are, and cannot be
captured.
"""

import argparse
from typing import NamedTuple

import torch
from timing import as_graph, choose_device, microseconds
from torch import Tensor

import cudacourse

SEQUENCE = 512
BATCHES = 3


class Batch(NamedTuple):
    tokens: Tensor  # [slots, width]
    scores: Tensor  # [slots, experts]: the router's
    is_token: Tensor  # [slots]: false for padding


def make_batch(sequences: int, width: int, experts: int, device: str) -> Batch:
    with torch.device(device):
        is_token = torch.arange(SEQUENCE) < torch.randint(1, SEQUENCE + 1, (sequences, 1))
        tokens = torch.randn(is_token.numel(), width, dtype=torch.bfloat16)
        return Batch(tokens, torch.randn(len(tokens), experts), is_token.flatten())


def run_experts(grouped: Tensor, offsets: Tensor, gains: Tensor) -> Tensor:
    """A stand-in for a grouped matrix product: expert k scales its run of rows by gains[k]."""
    rows = torch.arange(len(grouped), device=grouped.device)
    return grouped * gains[torch.searchsorted(offsets[1:-1], rows, right=True), None]


def with_cudacourse(batch: Batch, gains: Tensor) -> Tensor:
    choices = cudacourse.topk(batch.scores, 1).indices[:, 0]
    (experts,), index, _ = cudacourse.compact([choices], batch.is_token)
    # Unused rows get a key out of range, so they come last. Their index of -1 then drops them.
    order, offsets = cudacourse.group_by_key(torch.where(index < 0, -1, experts), len(gains))
    slots = index[order]
    results = run_experts(batch.tokens[slots], offsets, gains)
    return cudacourse.uncompact(results, slots, len(batch.tokens))


def with_torch(batch: Batch, gains: Tensor) -> Tensor:
    index = batch.is_token.nonzero()[:, 0]
    experts, order = batch.scores.argmax(1)[index].sort(stable=True)
    offsets = torch.searchsorted(experts, torch.arange(len(gains) + 1, device=gains.device))
    slots = index[order]
    results = run_experts(batch.tokens[slots], offsets, gains)
    return torch.zeros_like(batch.tokens).index_copy_(0, slots, results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequences", type=int, default=16, help=f"of {SEQUENCE}; default: 16")
    parser.add_argument("--width", type=int, default=1024, help="of a token; default: 1024")
    parser.add_argument("--experts", type=int, default=64, help="default: 64")
    args = parser.parse_args()
    if min(args.sequences, args.width) < 1:
        parser.error("--sequences and --width must be at least 1")
    if not 1 <= args.experts <= 65536:
        parser.error("--experts must be from 1 to 65536")

    device, place = choose_device()
    torch.manual_seed(0)
    sizes = (args.sequences, args.width, args.experts, device)
    batch = make_batch(*sizes)
    gains = torch.randn(args.experts, dtype=torch.bfloat16, device=device)
    print(f"{len(batch.tokens):,} slots and {args.experts:,} experts, on {place}")

    def route() -> Tensor:
        return with_cudacourse(batch, gains)

    run = as_graph(route) if device == "cuda" else route
    for _ in range(BATCHES):
        for held, fresh in zip(batch, make_batch(*sizes), strict=True):
            held.copy_(fresh)
        torch.testing.assert_close(run(), with_torch(batch, gains), rtol=0, atol=0)
        print(f"A batch of {int(batch.is_token.sum()):,} tokens matches torch")
    time, torch_time = microseconds(run), microseconds(lambda: with_torch(batch, gains))
    print(f"cudacourse took {time:,.0f} µs, and plain torch {torch_time:,.0f} µs")


if __name__ == "__main__":
    main()
