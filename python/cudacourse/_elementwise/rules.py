"""Rules for the elementwise operators and `transpose`."""

from typing import Any

import torch
from torch import Tensor

from cudacourse._elementwise.operands import axpby_of_tensors
from cudacourse._rules.axes import Axes, Spec
from cudacourse._rules.batch import Batch, dry_run, map_batches, map_results
from cudacourse._rules.tables import dtensor_handler, sharding_rule, vmap_rule, with_cpu_numbers

ELEMENTWISE = ("add", "mul", "axpby.tensor", "muladd", "gated", "_gated_backward", "_chain_rule")

with_cpu_numbers.extend([*ELEMENTWISE, "axpby.default"])


@vmap_rule(*ELEMENTWISE, "axpby.default")
def _batch_elementwise(op: Any, *args: Any, **kwargs: Any) -> Any:
    operands = [arg for arg in args if isinstance(arg, Batch)]
    # A 0-dim sample has less say in the result's dtype than the 1-D batch of them would have.
    sample = dry_run(op, *args, **kwargs)
    dtype = (sample if isinstance(sample, Tensor) else operands[0].tensor).dtype
    rank = max(len(v.shape) for v in operands)
    # It takes the type that the call computes in, so that it is not rounded before its use.
    wide = torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else dtype
    device = next((v.tensor.device for v in operands if v.shape or not v.tensor.is_cpu), "cpu")

    def as_operand(v: Batch) -> Tensor:
        """Only a single number can stay on the CPU, not a batch of them."""
        if not v.shape:
            v = v._replace(tensor=v.tensor.to(device if v.batched else v.tensor.device, wide))
        return v.aligned(rank)

    results = op(*map_batches(as_operand, args), **kwargs)
    return map_results(lambda result, like: result.to(like.dtype), results, sample)


@vmap_rule("transpose")
def _batch_transpose(op: Any, x: Batch, dim0: int, dim1: int) -> Any:
    dims = x.wrap(dim0), x.wrap(dim1)
    return op(x.tensor, *(dims if x.shape else (0, 0)))


@sharding_rule(*ELEMENTWISE)
def _shard_elementwise(**arguments: Any) -> Axes:
    labels = range(max(getattr(value, "ndim", 0) for value in arguments.values()))
    return Axes(dict.fromkeys(arguments, labels), [labels])


@sharding_rule("transpose")
def _shard_transpose(x: Spec, dim0: int, dim1: int) -> Axes:
    swapped = list(range(x.ndim))
    if swapped:
        swapped[dim0], swapped[dim1] = swapped[dim1], swapped[dim0]
    return Axes({"x": range(x.ndim)}, [swapped])


@dtensor_handler("axpby.default")
def _handle_axpby(_: Any, x: Tensor, y: Tensor, a: float, b: float) -> Tensor:
    """DTensor's cache takes 2 and 2.0 for the same, but they give integers other dtypes."""
    return axpby_of_tensors(x, y, a, b)
