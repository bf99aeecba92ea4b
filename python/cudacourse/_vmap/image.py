"""Rules for imaging. The images of all samples make one batch."""

from functools import partial
from typing import Any

from torch.utils._pytree import tree_map

from cudacourse._library import ops
from cudacourse._vmap.batch import Batch, each_sample, rule


def _as_one_batch(op: Any, *args: Any, **kwargs: Any) -> Any:
    op(*(arg.like_a_sample() if isinstance(arg, Batch) else arg for arg in args), **kwargs)
    tensors = [arg for arg in args if isinstance(arg, Batch)]
    if any(each.batched and not each.shape for each in tensors):
        return each_sample(op, *args, **kwargs)
    counts = (tensors[0].size, tensors[0].shape[0])

    def joined(each: Any) -> Any:
        if not isinstance(each, Batch):
            return each
        if not each.shape:  # a number
            return each.tensor
        is_one_matrix = len(each.shape) == 2
        full = each.full()[:, None].expand(*counts, 2, 3) if is_one_matrix else each.full()
        return full.flatten(0, 1)

    results = op(*map(joined, args), **kwargs)
    return tree_map(lambda result: result.unflatten(0, counts), results)


for _op in (
    ops.ssim,
    ops._ssim_gradients,
    ops.warp_affine,
    ops._warp_adjoint,
    ops._warp_matrix_gradient,
    ops._warp_tangent,
):
    rule(_op.default)(partial(_as_one_batch, _op.default))
for _op in (ops.ssim, ops.warp_affine):
    rule(_op.tensor)(partial(_as_one_batch, _op.tensor))
