"""Rules for the stencils."""

from typing import Any

from cudacourse._library import STENCILS, ops
from cudacourse._vmap.batch import Batch, each_sample, rule


def _stencil_rule(op: Any) -> None:
    """For the operators that take x, then weights, then settings and fields that broadcast to x."""

    @rule(op)
    def batched(x: Batch, weights: Batch | list[Batch], *rest: Any, **kwargs: Any) -> Any:
        single = isinstance(weights, Batch)
        windows = [weights] if isinstance(weights, Batch) else weights
        rank = len(x.shape)
        depths = [len(v.shape) for v in (*windows, *rest) if isinstance(v, Batch)]
        # More dimensions than a sample has would reach into the batch. Alone, they raise.
        values = rest[1:2] if op._overloadname == "tensor" else ()
        if any(v.batched for v in (*windows, *values)) or max([len(windows), *depths]) > rank:
            return each_sample(op, x, weights, *rest, **kwargs)
        tensors = [w.tensor for w in windows]
        others = (v.aligned(rank) if isinstance(v, Batch) else v for v in rest)
        return op(x.full(), tensors[0] if single else tensors, *others, **kwargs)


for _op in STENCILS:
    _stencil_rule(_op)


@rule(ops.box_sum.default)
def _box_sum(x: Batch, radius: list[int], *rest: Any) -> Any:
    if len(radius) > len(x.shape):
        return each_sample(ops.box_sum, x, radius, *rest)
    return ops.box_sum(x.tensor, radius, *rest)


@rule(ops.box_sum.tensor)
def _box_sum_of_tensor(x: Batch, radius: list[int], mode: str, value: Batch) -> Any:
    if value.batched or len(radius) > len(x.shape):
        return each_sample(ops.box_sum.tensor, x, radius, mode, value)
    return ops.box_sum.tensor(x.tensor, radius, mode, value.tensor)


@rule(ops._stencil_weight_gradient.default)
def _stencil_weight_gradient(*args: Any) -> Any:
    return each_sample(ops._stencil_weight_gradient, *args)
