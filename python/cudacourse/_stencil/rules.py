"""Rules for the stencils. The dimensions before the grid are a batch already."""

from collections.abc import Sequence
from typing import Any

from cudacourse._rules.axes import Axes, Labels, Spec, whole_along
from cudacourse._rules.batch import Batch, each_sample, map_batches
from cudacourse._rules.tables import sharding_rule, vmap_rule, with_cpu_constants, with_cpu_numbers

# These take x, then weights, then settings and fields that broadcast to x.
DENSE = ("stencil", "_stencil_adjoint", "_stencil_transposed_hold")
SEPARABLE = ("separable_stencil", "_separable_adjoint")
# These take x, then a radius or a size, then settings.
SLIDING = ("box_sum", "_box_sum_adjoint", "maximum_filter", "minimum_filter")

with_cpu_constants.extend([*DENSE, *SEPARABLE])
with_cpu_numbers.extend(["box_sum.tensor", "maximum_filter.tensor", "minimum_filter.tensor"])
with_cpu_numbers.append("_take_at_extremes")
vmap_rule("_stencil_weight_gradient")(each_sample)


@vmap_rule(*DENSE, *SEPARABLE)
def _batch_stencil(op: Any, x: Batch, weights: Any, *rest: Any, **kwargs: Any) -> Any:
    windows = [weights] if isinstance(weights, Batch) else weights
    fill = rest[1:2] if op.__name__.endswith(".tensor") else ()
    rank = len(x.shape)
    ranks = [len(v.shape) for v in (*windows, *rest) if isinstance(v, Batch)]
    # More dimensions than a sample has would reach into the batch. Alone, they raise.
    if any(v.batched for v in (*windows, *fill)) or max([len(windows), *ranks]) > rank:
        return each_sample(op, x, weights, *rest, **kwargs)
    return op(x.full(), *map_batches(lambda v: v.aligned(rank), (weights, *rest)), **kwargs)


@vmap_rule(*SLIDING)
def _batch_sliding(op: Any, x: Batch, window: list[int], *rest: Any) -> Any:
    if any(isinstance(v, Batch) and v.batched for v in rest) or len(window) > len(x.shape):
        return each_sample(op, x, window, *rest)
    return op(x.tensor, window, *map_batches(lambda v: v.tensor, rest))


@vmap_rule("_take_at_extremes")
def _batch_take(op: Any, values: Batch, x: Batch, *rest: Any) -> Any:
    if any(isinstance(v, Batch) and v.batched for v in rest):
        return each_sample(op, values, x, *rest)
    return op(values.full(), x.full(), *map_batches(lambda v: v.tensor, rest))


def _whole_grid(x: Spec, axes: int) -> Labels:
    return whole_along(x, range(-axes, 0))


@sharding_rule(*DENSE, *SEPARABLE)
def _shard_stencil(weights: Spec, x: Spec = None, gradient: Spec = None, **_: Any) -> Axes:
    # DTensor describes a list of tensors, as separable weights are, by its children.
    axes = len(weights.children) if hasattr(weights, "children") else weights.ndim
    labels = _whole_grid(x or gradient, axes)
    return Axes(dict.fromkeys(["x", "gradient", "source", "hold"], labels), [labels])


@sharding_rule(*SLIDING, "_take_at_extremes")
def _shard_sliding(x: Spec, radius: Sequence[int] = (), size: Sequence[int] = (), **_: Any) -> Axes:
    labels = _whole_grid(x, len(radius or size))
    return Axes({"x": labels, "values": labels}, [labels])


@sharding_rule("_stencil_weight_gradient")
def _shard_weight_gradient(x: Spec, window: list[int], **_: Any) -> Axes:
    labels = _whole_grid(x, len(window))
    return Axes({"x": labels, "gradient": labels}, [[None] * len(window)])
