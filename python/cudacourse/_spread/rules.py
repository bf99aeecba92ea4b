"""Rules for the gradients that are spreads. Their dimensions count from the end."""

from typing import Any

from cudacourse._rules.axes import Axes, Spec, whole_along
from cudacourse._rules.batch import Batch, each_sample, map_batches
from cudacourse._rules.tables import sharding_rule, vmap_rule

OF_REDUCTIONS = ("_extremes_backward", "_var_mean_backward", "_logsumexp_backward")


@vmap_rule(*OF_REDUCTIONS)
def _batch_gradient(op: Any, *args: Any) -> Any:
    return op(*map_batches(Batch.full, args))


@sharding_rule(*OF_REDUCTIONS)
def _shard_gradient(x: Spec, **others: Any) -> Axes:
    """The forward pass has kept all that an element needs of its line."""
    return Axes(dict.fromkeys(["x", *others], range(x.ndim)), [range(x.ndim)])


@vmap_rule("_softmax_backward")
def _batch_softmax_gradient(
    op: Any, gradient: Batch, y: Batch, dim: int, offsets: Batch | None, *settings: Any
) -> Any:
    if offsets and offsets.batched:
        return each_sample(op, gradient, y, dim, offsets, *settings)
    cuts = offsets and offsets.tensor
    return op(gradient.lines(), y.lines(), dim, cuts, *settings).view(y.size, *y.shape)


@sharding_rule("_softmax_backward")
def _shard_softmax_gradient(y: Spec, dim: int, **_: Any) -> Axes:
    return Axes(dict.fromkeys(["gradient", "y"], whole_along(y, dim)), [whole_along(y, dim)])


@vmap_rule("_token_stats_backward")
def _batch_token_gradient(op: Any, *args: Any) -> Any:
    logits, targets, statistics, *gradients = map_batches(Batch.full, args)
    return op(logits, targets, statistics.transpose(0, 1), *gradients)
