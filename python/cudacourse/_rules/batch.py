"""What vmap rules are written with."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    """A tensor argument. If `batched`, its samples lie along dimension 0."""

    tensor: Tensor
    batched: bool
    size: int
    operator: str  # for error messages

    @property
    def shape(self) -> torch.Size:
        """The shape of one sample."""
        return self.tensor.shape[1:] if self.batched else self.tensor.shape

    def full(self) -> Tensor:
        """With a batch dimension, even if all samples are the same."""
        return self.tensor if self.batched else self.tensor.expand(self.size, *self.shape)

    def aligned(self, rank: int) -> Tensor:
        """Ready to broadcast against a batch of samples that have `rank` dimensions."""
        missing = rank - len(self.shape) if self.batched else 0
        return self.tensor[(slice(None), *[None] * missing)] if missing > 0 else self.tensor

    def wrap(self, dim: int) -> int:
        """A sample's dimension, counted from the front of the batched tensor."""
        count = max(len(self.shape), 1)
        if not -count <= dim < count:
            allowed = f"from {-count} to {count - 1}"
            raise IndexError(f"cudacourse::{self.operator}: dim must be {allowed}, but is {dim}")
        return dim % count + 1

    def lines(self) -> Tensor:
        """As `full`, but a 0-dim sample is a line of one element."""
        return self.full() if self.shape else self.flat()

    def flat(self) -> Tensor:
        """One row for each sample."""
        return self.full().reshape(self.size, math.prod(self.shape))


def map_batches(function: Callable[[Batch], Tensor], arguments: Any) -> Any:
    """`arguments` with `function` applied to each Batch, also to those in lists."""
    if isinstance(arguments, Batch):
        return function(arguments)
    if isinstance(arguments, (list, tuple)):
        return [map_batches(function, each) for each in arguments]
    return arguments


def map_results(function: Callable[..., Tensor], *results: Any) -> Any:
    """Applies `function` to one tensor from each of `results`, which may be lists or tuples."""
    if isinstance(results[0], Tensor):
        return function(*results)
    return type(results[0])(map(function, *results))


def dry_run(op: Any, *args: Any, **kwargs: Any) -> Any:
    """One sample's result, without data. Bad arguments raise as they would for that sample."""
    empty = map_batches(lambda v: torch.empty(v.shape, dtype=v.tensor.dtype, device="meta"), args)
    return op(*empty, **kwargs)


def each_sample(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Loops over a batch of weights, edges, offsets or numbers, of which a kernel takes one."""
    size = args[0].size

    def sample(i: int) -> Any:
        return map_batches(lambda v: v.full()[i] if size else v.tensor.new_zeros(v.shape), args)

    results = [op(*sample(i), **kwargs) for i in range(max(size, 1))]
    return map_results(lambda *samples: torch.stack(samples)[:size], *results)
