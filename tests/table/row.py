"""What a row of the table is.

A row's reference and tolerance take the operator's arguments, with tensors on the CPU in float64 or
int64. The reference is differentiable, and says in plain torch what the operator means.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from assertions import assert_accurate
from support import poison, remade, wide
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

import cudacourse
from benchmarks.harness.job import stacked
from table.tolerance import EXACT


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


def same(value):
    return value


def _stacking(function):
    return lambda *args, **kwargs: stacked(function(*args, **kwargs))


@dataclass
class Operator:
    name: str  # with its overload, if that is not the default
    dtypes: list
    reference: Callable
    tolerance: Callable | None
    # (dtype, n) to calls on CPU tensors; n is the length of the longest dimension.
    samples: Callable
    # dtype to calls on 0-dim, empty and expanded tensors.
    degenerate: Callable
    # (dtype of the sample) to dtype of the result.
    result_dtype: Callable = same
    # Calls that must raise, each with a pattern for the message.
    bad: list = field(default_factory=list)
    # Calls in float32 whose result and gradient are in range, though a step on the way may not be.
    hard: list = field(default_factory=list)
    # (dtype, n, number) to calls that have the number in each place that takes a changing one.
    with_number: Callable | None = None
    # The torch function that it follows under autocast. It takes the arguments of the samples.
    counterpart: Callable | None = None
    # Of a reduction or scan: (x, dim) to the calls that its family's sweeps make on x.
    sweep: Callable | None = None
    # Of a reduction or scan: turns a tensor from `random` into one like it with values that suit.
    values: Callable = same
    # Turns the public function into one that takes the arguments of this overload.
    adapt: Callable = same
    waits_for_size: bool = False
    x_sets_size: bool = False  # the values of x decide the size, as do those of the last tensor
    float_atomics: bool = False
    first_order_only: bool = False
    gives_indices: bool = False
    promotes_integers: bool = False  # so int16 alone wraps where int16 beside uint16 does not
    integers_must_match: bool = False  # in dtype
    dim_may_be_bool: bool = False
    number_must_be_float: bool = False  # if it is given as a tensor
    refuses_gradient_of: str = ""  # the argument in `fixed` that raises if it requires one
    # (dtype, n) to the relative error in the norm of a gradient, in units of the dtype's epsilon.
    gradient_error: Callable = lambda dtype, n: 8
    # (dtype) to the relative error of the gradient of a tensor in the place of a number.
    number_gradient_error: Callable = lambda dtype: 1e-5
    data_inputs: int = 1  # how many float inputs, from the first, are tried with NaN and infinity
    infinities_as_in_torch: bool = True  # of a reduction
    autocast_widens: bool = False  # to float32 on the CPU too, unlike its counterpart
    tested_on_2d_mesh: bool = False

    @property
    def base(self):
        return self.name.partition(".")[0]

    @property
    def has_gradient(self):
        return torch.float32 in self.dtypes and not self.gives_indices

    @property
    def public(self):
        return self.adapt(getattr(cudacourse, self.base))

    @property
    def function(self):
        return _stacking(self.public)

    @property
    def op(self):
        return _stacking(self.overload)

    @property
    def overload(self):
        return getattr(
            getattr(torch.ops.cudacourse, self.base), self.name.partition(".")[2] or "default"
        )

    def takes(self, parameter):
        return parameter in inspect.signature(self.public).parameters

    def with_overload(self, name, **changes):
        """The row of another overload, which shares what `changes` leaves out."""
        return replace(self, name=name, with_number=None, tested_on_2d_mesh=False, **changes)

    def calls(self, device, dtype=torch.float32, n=37):
        """An operator that takes no floats gets int64 in their place."""
        dtype = dtype if dtype in self.dtypes else torch.int64
        return [sample.to(device) for sample in self.samples(dtype, n)]

    def check(self, sample):
        """Makes the call on poisoned memory, and returns its result if the reference agrees."""
        poison(sample.tensors()[0].device)
        actual = sample.on(self.function)
        exact = Call(*tree_map_only(torch.Tensor, wide, (sample.args, sample.kwargs)))
        rounds = self.tolerance is not EXACT and actual.is_floating_point()
        tolerance = exact.on(self.tolerance) if rounds else EXACT
        assert_accurate(actual, exact.on(self.reference), tolerance)
        return actual

    def check_sweep(self, x, dim, **options):
        """On a tensor with the dtype and layout of x, if the operator takes that dtype."""
        if x.dtype in self.dtypes:
            for sample in self.sweep(remade(x, self.values), dim, **options):
                self.check(sample)
