"""Rules for the scans: those of their kind, and then those of the linear recurrences."""

from typing import Any

from cudacourse._rules.axes import Axes, Spec, reduced, whole_along
from cudacourse._rules.batch import Batch, dry_run, each_sample, map_results
from cudacourse._rules.tables import kind, sharding_rule, vmap_rule, with_cpu_numbers


def _batch_scan(op: Any, x: Batch, dim: int, offsets: Batch | None = None, **kwargs: Any) -> Any:
    if offsets and offsets.batched:
        return each_sample(op, x, dim, offsets, **kwargs)
    results = op(x.lines(), x.wrap(dim), *([offsets.tensor] if offsets else []), **kwargs)
    return map_results(lambda result: result.view(x.size, *x.shape), results)


def _shard_scan(x: Spec, dim: int, **_: Any) -> Axes:
    return Axes({"x": whole_along(x, dim)}, [whole_along(x, dim)])


# For the schema (Tensor x, int dim, Tensor? offsets, *, settings), with results shaped like x.
# The offsets may be missing.
scan = kind(vmap=_batch_scan, sharding=_shard_scan)


with_cpu_numbers.extend(["linear_scan", "_chain_scan", "_linear_scan_backward"])


@vmap_rule("_scan_backward")
def _batch_scan_gradient(
    op: Any, gradient: Batch, x: Batch, y: Batch, dim: int, offsets: Batch | None, *settings: Any
) -> Any:
    if offsets and offsets.batched:
        return each_sample(op, gradient, x, y, dim, offsets, *settings)
    cuts = offsets and offsets.tensor
    return op(gradient.lines(), x.lines(), y.lines(), dim, cuts, *settings).view(x.size, *x.shape)


@sharding_rule("_scan_backward")
def _shard_scan_gradient(x: Spec, dim: int, **_: Any) -> Axes:
    return Axes(dict.fromkeys(["gradient", "x", "y"], whole_along(x, dim)), [whole_along(x, dim)])


def _beside(b: Batch, a: Batch, initial: Batch | None) -> tuple[Any, Any]:
    """`a` and `initial`, ready for the lines of `b`. Only a single number can stay on the CPU."""
    rank = max(len(b.shape), 1)
    factors = a.aligned(rank).to(b.tensor.device) if a.batched and not a.shape else a.aligned(rank)
    return factors, initial and initial.aligned(rank - 1)


@vmap_rule("linear_scan", "_chain_scan")
def _batch_linear_scan(
    op: Any,
    a: Batch,
    b: Batch,
    dim: int,
    initial: Batch | None = None,
    offsets: Batch | None = None,
    **kwargs: Any,
) -> Any:
    # A 0-dim sample of `a` does not widen `b`, though the batch of them would.
    kwargs["dtype"] = dry_run(op, a, b, dim, initial, offsets, **kwargs).dtype
    if offsets and offsets.batched:
        return each_sample(op, a, b, dim, initial, offsets, **kwargs)
    factors, start = _beside(b, a, initial)
    y = op(factors, b.lines(), b.wrap(dim), start, offsets and offsets.tensor, **kwargs)
    return y.view(b.size, *b.shape)


@vmap_rule("_linear_scan_backward")
def _batch_linear_scan_gradients(
    op: Any,
    gradient: Batch,
    a: Batch,
    y: Batch | None,
    dim: int,
    initial: Batch | None,
    offsets: Batch | None,
    *settings: Any,
) -> Any:
    if offsets and offsets.batched:
        return each_sample(op, gradient, a, y, dim, initial, offsets, *settings)
    factors, start = _beside(gradient, a, initial)
    cuts = offsets and offsets.tensor
    results = op(gradient.lines(), factors, y and y.lines(), dim, start, cuts, *settings)
    return results if gradient.shape else map_results(lambda each: each[:, 0], results)


@sharding_rule("linear_scan", "_chain_scan")
def _shard_linear_scan(b: Spec, dim: int, **_: Any) -> Axes:
    labels = whole_along(b, dim)
    return Axes({"a": labels, "b": labels, "initial": reduced(b, dim)}, [labels])


@sharding_rule("_linear_scan_backward")
def _shard_linear_scan_gradients(gradient: Spec, dim: int, **_: Any) -> Axes:
    labels = whole_along(gradient, dim)
    inputs = {"gradient": labels, "a": labels, "y": labels, "initial": reduced(gradient, dim)}
    return Axes(inputs, [labels])
