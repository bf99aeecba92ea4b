"""What sharding rules are written with: labels for dimensions, in the manner of einsum.

A rule labels the dimensions of each tensor. Ranks may split the work along any one label: tensors
that have the label are sharded there, inputs without it are replicated, and results without it are
partial sums. A dimension labelled None must be whole. Labels align at the last dimension.

No rule assumes that its operator is linear: an input that is a partial sum is added up first.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from cudacourse._arguments import Dims

Labels = Sequence[int | None]
Spec = Any  # stands for a tensor argument, and has its shape, ndim and mesh


class Axes(NamedTuple):
    inputs: Mapping[str, Labels]  # by argument; those that are left out must be whole
    results: Sequence[Labels]  # a single entry serves all the results in the schema
    merge: str = "sum"  # of partial results
    dtype: torch.dtype | None = None  # of those. Float16 has none, as a part can overflow alone.


def dtype_of(tensor: Spec) -> torch.dtype | None:
    return None if tensor is None else tensor.strategies[0].output_spec.tensor_meta.dtype


def wrapped(x: Spec, dims: Dims) -> list[int]:
    """`dims` counted from the front. None and [] stand for all of them."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    return [dim % max(x.ndim, 1) for dim in listed]


def whole_along(x: Spec, dims: Dims) -> Labels:
    """The labels of `x` if it may be sharded anywhere but along `dims`."""
    whole = wrapped(x, dims)
    return [None if dim in whole else dim for dim in range(x.ndim)]


def reduced(x: Spec, dims: Dims, keepdim: bool = False) -> Labels:
    """The labels of a reduction of `x` over `dims`."""
    return [label for label in whole_along(x, dims) if keepdim or label is not None]
