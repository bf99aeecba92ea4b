"""Rules for the elementwise operators and transpose."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from cudacourse._library import ops
from cudacourse._vmap.batch import Batch, rule


def _elementwise(op: Any, *args: Any, **kwargs: Any) -> Any:
    operands = [arg for arg in args if isinstance(arg, Batch)]
    rest = args[len(operands) :]
    # A 0-dim sample has less say in the result's dtype than the 1-D batch of them would have.
    dtype = tree_leaves(op(*(v.like_a_sample() for v in operands), *rest, **kwargs))[0].dtype
    rank = max(len(v.shape) for v in operands)
    # It takes the type that the call computes in, so that it is not rounded before its use.
    wide = torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else dtype
    device = next((v.tensor.device for v in operands if v.shape or not v.tensor.is_cpu), "cpu")

    def as_operand(v: Batch) -> Tensor:
        """Only a single number can stay on the CPU, not a batch of them."""
        if not v.shape:
            v = v._replace(tensor=v.tensor.to(device if v.batched else v.tensor.device, wide))
        return v.aligned(rank)

    results = op(*map(as_operand, operands), *rest, **kwargs)
    return tree_map(lambda result: result.to(dtype), results)


for _op in (
    ops.add,
    ops.mul,
    ops.axpby,
    ops.muladd,
    ops.gated,
    ops._gated_backward,
    ops._chain_rule,
):
    rule(_op.default)(partial(_elementwise, _op.default))
rule(ops.axpby.tensor)(partial(_elementwise, ops.axpby.tensor))


@rule(ops.transpose.default)
def _transpose(x: Batch, dim0: int, dim1: int) -> Tensor:
    dims = [
        x.wrap("transpose", dim) if x.shape else x.wrap("transpose", dim) - 1
        for dim in (dim0, dim1)
    ]
    swapped: Tensor = ops.transpose(x.tensor, *dims)
    return swapped
