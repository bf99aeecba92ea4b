"""What the batching rules share."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map


class Batch(NamedTuple):
    """A tensor argument. If `batched`, its samples lie along dimension 0."""

    tensor: Tensor
    batched: bool
    size: int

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

    def wrap(self, name: str, dim: int) -> int:
        """A sample's dimension, counted from the front of the batched tensor."""
        count = max(len(self.shape), 1)
        if not -count <= dim < count:
            raise IndexError(
                f"cudacourse::{name}: dim must be from {-count} to {count - 1}, but is {dim}"
            )
        return dim % count + 1

    def like_a_sample(self) -> Tensor:
        """Without data: for a call that checks arguments, and gives a result's shape and dtype."""
        return torch.empty(self.shape, dtype=self.tensor.dtype, device="meta")

    def flat(self) -> Tensor:
        """One row for each sample."""
        return self.full().reshape(self.size, math.prod(self.shape))


def _unwrap(result: Any) -> tuple[Any, Any]:
    """The tensors of a result, and the batch dimension of each."""
    if isinstance(result, Tensor):
        return result, 0
    if isinstance(result, Batch):
        return result.tensor, 0 if result.batched else None
    pairs = [_unwrap(part) for part in result]
    kind = list if isinstance(result, list) else tuple
    return kind(tensor for tensor, _ in pairs), kind(dim for _, dim in pairs)


def rule(op: Any) -> Callable[[Callable[..., Any]], None]:
    """Registers a rule that takes the operator's arguments, with each tensor as a Batch.

    It returns batched tensors, or a Batch for each result if some may be the same for all samples.
    """

    def register(batched: Callable[..., Any]) -> None:
        def call(info: Any, in_dims: Sequence[Any], *args: Any, **kwargs: Any) -> tuple[Any, Any]:
            def wrap(arg: Any, dim: Any) -> Any:
                if isinstance(arg, Tensor):
                    moved = arg if dim is None else arg.movedim(dim, 0)
                    return Batch(moved, dim is not None, info.batch_size)
                if isinstance(arg, list) and arg and isinstance(arg[0], Tensor):
                    return list(map(wrap, arg, dim))
                return arg

            return _unwrap(batched(*map(wrap, args, in_dims), **kwargs))

        torch.library.register_vmap(op, call)

    return register


def each_sample(op: Any, *args: Any, **kwargs: Any) -> Any:
    """For a batch of weights, edges, offsets or numbers: a kernel launch takes one of them."""
    size = args[0].size

    def sample(arg: Any, i: int) -> Any:
        if isinstance(arg, list):
            return [sample(item, i) for item in arg]
        if not isinstance(arg, Batch):
            return arg
        return arg.full()[i] if size > 0 else arg.tensor.new_zeros(arg.shape)

    results = [op(*(sample(arg, i) for arg in args), **kwargs) for i in range(max(size, 1))]
    return tree_map(lambda *samples: torch.stack(samples)[:size], *results)
