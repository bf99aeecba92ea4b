"""Turns a rule in the manner of einsum into DTensor's placements.

A rule labels the dimensions of each tensor. Ranks may split the work along any one label: tensors
that have the label are sharded there, inputs without it are replicated, and results without it are
partial sums. A dimension labelled None must be whole. Labels align at the last dimension.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._op_schema import OpSchema, OpStrategy, RuntimeSchemaInfo
from torch.distributed.tensor._ops.utils import expand_to_full_mesh_op_strategy
from torch.utils._pytree import tree_leaves, tree_map_only

from cudacourse._library import ops

Labels = Sequence[int | None]
Spec = Any  # stands for a tensor argument, and has its shape, ndim and mesh


class Axes(NamedTuple):
    inputs: dict[str, Labels]  # by argument; those that are left out must be whole
    results: Sequence[Labels]
    merge: str = "sum"  # of partial results
    dtype: torch.dtype | None = None  # of those. Float16 has none, as a part can overflow alone.


def dtype_of(tensor: Spec) -> torch.dtype | None:
    return None if tensor is None else tensor.strategies[0].output_spec.tensor_meta.dtype


def overload(name: str) -> OpOverload:
    base, _, variant = name.partition(".")
    found: OpOverload = getattr(getattr(ops, base), variant or "default")
    return found


def by_name(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Every argument, with the defaults that the dispatcher drops."""
    defaults = {argument.name: argument.default_value for argument in op._schema.arguments}
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs


def _of_input(tensor: Spec, labels: Labels, label: int) -> Placement:
    for dim, own in zip(reversed(range(tensor.ndim)), reversed(labels), strict=False):
        if own == label and tensor.shape[dim] != 1:
            return Shard(dim)
    return Replicate()


def _choices(axes: Axes, arguments: dict[str, Any]) -> Iterator[list[Placement | None]]:
    """For one dimension of a mesh: the placements of the results, then those of the inputs."""
    tensors = [
        (leaf, axes.inputs.get(name, ()))
        for name, value in arguments.items()
        for leaf in tree_leaves(value)
        if isinstance(leaf, OpStrategy)
    ]
    yield [Replicate()] * (len(axes.results) + len(tensors))
    for label in sorted({own for _, labels in tensors for own in labels if own is not None}):
        inputs = [_of_input(tensor, labels, label) for tensor, labels in tensors]
        if any(isinstance(placement, Shard) for placement in inputs):
            results = [
                Shard(labels.index(label)) if label in labels else Partial(axes.merge)
                for labels in axes.results
            ]
            if axes.dtype != torch.float16 or not any(p.is_partial() for p in results):
                yield [*results, *inputs]


def rule(*names: str) -> Callable[[Callable[..., Axes]], Callable[..., Axes]]:
    """Registers a function that takes the operators' arguments by name."""

    def register(label: Callable[..., Axes]) -> Callable[..., Axes]:
        def strategy(schema: OpSchema) -> OpStrategy:
            arguments = by_name(schema.op, schema.args_schema, schema.kwargs_schema)
            axes = label(**arguments)
            choices = list(_choices(axes, arguments))
            mesh, count = schema.get_mesh_from_args(), len(axes.results)
            found = expand_to_full_mesh_op_strategy(mesh, schema, choices, input_index=count)
            if count == 1 and schema.return_type_list_tensor_like():
                for each in found.strategies:
                    each.output_specs = (each.output_spec,)
            return found

        for op in map(overload, names):
            # register_sharding would key its cache on ints alone, and so give a call that differs
            # only in a list, a string or a dtype the previous call's result.
            keywords = [argument.name for argument in op._schema.arguments if argument.kwarg_only]
            key = RuntimeSchemaInfo(0, keywords or None, needs_pytree=True)
            DTensor._op_dispatcher.sharding_propagator.register_op_strategy(op, strategy, key)
        return label

    return register


def handler(*names: str) -> Callable[[Callable[..., Any]], None]:
    """For what placements cannot say. It takes the operator, then the arguments by name."""

    def register(handle: Callable[..., Any]) -> None:
        def call(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
            mesh = next(x for x in tree_leaves(args) if isinstance(x, DTensor)).device_mesh

            def distributed(x: Tensor) -> Tensor:
                if isinstance(x, DTensor):
                    return x
                # This refuses a plain tensor wherever torch's own operators do.
                DTensor._op_dispatcher._try_replicate_spec_for_scalar_tensor(op, x, mesh)
                return DTensor.from_local(x, mesh)

            return handle(op, **tree_map_only(Tensor, distributed, by_name(op, args, kwargs)))

        handlers: dict[OpOverload, Any] = DTensor._op_dispatcher._custom_op_handlers
        handlers.update(dict.fromkeys(map(overload, names), call))

    return register
