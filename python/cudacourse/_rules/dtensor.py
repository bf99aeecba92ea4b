"""Registers the sharding rules and the handlers with DTensor, turning labels into placements."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._op_schema import OpSchema, OpStrategy, RuntimeSchemaInfo
from torch.distributed.tensor._ops.utils import expand_to_full_mesh_op_strategy
from torch.utils._pytree import tree_leaves, tree_map_only

from cudacourse._families import import_from_each
from cudacourse._rules.axes import Axes, Labels, Spec
from cudacourse._rules.tables import dtensor_handler, sharding_rule


def _by_name(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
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


def _strategy(schema: OpSchema) -> OpStrategy:
    arguments = _by_name(schema.op, schema.args_schema, schema.kwargs_schema)
    axes = sharding_rule[schema.op](**arguments)
    if len(axes.results) == 1:
        axes = axes._replace(results=axes.results * len(schema.op._schema.returns))
    choices = list(_choices(axes, arguments))
    mesh, count = schema.get_mesh_from_args(), len(axes.results)
    found = expand_to_full_mesh_op_strategy(mesh, schema, choices, input_index=count)
    if count == 1 and schema.return_type_list_tensor_like():
        for each in found.strategies:
            each.output_specs = (each.output_spec,)
    return found


def _handle(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    mesh = next(x for x in tree_leaves(args) if isinstance(x, DTensor)).device_mesh

    def distributed(x: Tensor) -> Tensor:
        if isinstance(x, DTensor):
            return x.detach()  # autograd has had its turn
        # This refuses a plain tensor wherever torch's own operators do.
        DTensor._op_dispatcher._try_replicate_spec_for_scalar_tensor(op, x, mesh)
        return DTensor.from_local(x, mesh)

    return dtensor_handler[op](op, **tree_map_only(Tensor, distributed, _by_name(op, args, kwargs)))


import_from_each("dtensor")
DTensor._op_dispatcher._custom_op_handlers.update(dict.fromkeys(dtensor_handler, _handle))
for _op in sharding_rule.keys() - dtensor_handler.keys():
    # register_sharding would key its cache on ints alone, and so give a call that differs only in
    # a list, a string or a dtype the previous call's result.
    _keywords = [argument.name for argument in _op._schema.arguments if argument.kwarg_only]
    _key = RuntimeSchemaInfo(0, _keywords or None, needs_pytree=True)
    DTensor._op_dispatcher.sharding_propagator.register_op_strategy(_op, _strategy, _key)
