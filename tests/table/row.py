"""What a row of the table is, and the inputs that rows share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import references
import torch
from support import random
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

import cudacourse
from benchmarks.harness.job import stacked


@dataclass
class Call:
    """Tensors are positional, alone or in a list, as the operators have them."""

    args: tuple
    kwargs: dict
    host: tuple = ()  # positions of the tensors that stay on the CPU
    fixed: tuple = ()  # positions of the float tensors that have no gradient

    def map(self, function):
        return replace(self, args=tree_map_only(torch.Tensor, function, self.args))

    def to(self, device, move=torch.Tensor.to):
        args = (
            tree_map_only(
                torch.Tensor, lambda x, i=i: move(x, "cpu" if i in self.host else device), arg
            )
            for i, arg in enumerate(self.args)
        )
        return replace(self, args=tuple(args))

    def tensors(self):
        return self.partial(None)[1]

    def on(self, function):
        return function(*self.args, **self.kwargs)

    def partial(self, function, wanted=lambda tensor: True):
        """`function` of the wanted tensors alone, and those tensors."""
        leaves, shape = tree_flatten(self.args)
        slots = [i for i, v in enumerate(leaves) if isinstance(v, torch.Tensor) and wanted(v)]

        def partial(*tensors):
            args = list(leaves)
            for slot, tensor in zip(slots, tensors):  # noqa: B905, which export cannot trace
                args[slot] = tensor
            return function(*tree_unflatten(args, shape), **self.kwargs)

        return partial, tuple(leaves[slot] for slot in slots)

    def differentiable(self, function):
        fixed = {id(leaf) for i in self.fixed for leaf in tree_flatten(self.args[i])[0]}
        partial, tensors = self.partial(
            function, lambda tensor: tensor.is_floating_point() and id(tensor) not in fixed
        )
        return partial, tuple(tensor.detach().requires_grad_() for tensor in tensors)


def call(*args, host=(), fixed=(), **kwargs):
    return Call(args, kwargs, host, fixed)


def _stacking(function):
    return lambda *args, **kwargs: stacked(function(*args, **kwargs))


@dataclass
class Operator:
    name: str  # with its overload, if that is not the default
    dtypes: list
    # (dtype, n) to calls on CPU tensors; n is the length of the longest dimension.
    samples: Callable
    # dtype to calls on 0-dim, empty and expanded tensors.
    degenerate: Callable
    # (dtype of the sample) to dtype of the result.
    result_dtype: Callable
    # Calls that must raise, each with a pattern for the message.
    bad: list = field(default_factory=list)
    # (dtype, n, number) to calls that have the number in each place that takes a changing one.
    with_number: Callable | None = None
    # The torch function that it follows under autocast. It takes the arguments of the samples.
    counterpart: Callable | None = None
    waits_for_size: bool = False
    float_atomics: bool = False
    first_order_only: bool = False
    gives_indices: bool = False
    gives_index_too: bool = False  # in int64, beside results of `result_dtype`

    @property
    def base(self):
        return self.name.partition(".")[0]

    @property
    def has_gradient(self):
        return torch.float32 in self.dtypes and not self.gives_indices

    @property
    def function(self):
        return _stacking(getattr(cudacourse, self.base))

    @property
    def op(self):
        return _stacking(self.overload)

    @property
    def overload(self):
        return getattr(
            getattr(torch.ops.cudacourse, self.base), self.name.partition(".")[2] or "default"
        )

    @property
    def reference(self):
        return getattr(references, self.base)

    def calls(self, device, dtype=torch.float32, n=37):
        """An operator that takes no floats gets int64 in their place."""
        dtype = dtype if dtype in self.dtypes else torch.int64
        return [sample.to(device) for sample in self.samples(dtype, n)]

    def check(self, sample):
        return references.check(self.base, *sample.args, **sample.kwargs)


def number(dtype):
    """A 0-dim tensor for the place of a number."""
    return (torch.rand(()) + 1).to(dtype)


def mask(*shape):
    return random(shape, torch.bool)


def same(dtype):
    return dtype


def int64_unless_float(dtype):
    return dtype if dtype.is_floating_point else torch.int64


X = torch.ones(2, 3)
COMPLEX = X.to(torch.complex64)
LABELS = X.long()
W = torch.ones(3)
