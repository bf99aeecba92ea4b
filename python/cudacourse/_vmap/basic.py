"""Rules for the elementwise operators and transpose."""

from functools import partial
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_leaves

from cudacourse._library import ops
from cudacourse._vmap.batch import Batch, rule


def _elementwise(op: Any, *args: Any, **kwargs: Any) -> Any:
    operands = [arg for arg in args if isinstance(arg, Batch)]
    rest = args[len(operands) :]
    # A 0-dim sample has less say in the result's dtype than the 1-D batch of them would have.
    dtype = tree_leaves(op(*(v.like_a_sample() for v in operands), *rest, **kwargs))[0].dtype
    rank = max(len(v.shape) for v in operands)
    operands = [v if v.shape else v._replace(tensor=v.tensor.to(dtype)) for v in operands]
    return op(*(v.aligned(rank) for v in operands), *rest, **kwargs)


for _op in (ops.add, ops.mul, ops.axpby, ops.muladd, ops.gated, ops._gated_backward):
    rule(_op.default)(partial(_elementwise, _op.default))


@rule(ops.transpose.default)
def _transpose(x: Batch, dim0: int, dim1: int) -> Tensor:
    dims = [
        x.wrap("transpose", dim) if x.shape else x.wrap("transpose", dim) - 1
        for dim in (dim0, dim1)
    ]
    swapped: Tensor = ops.transpose(x.tensor, *dims)
    return swapped
