"""The labels of the elementwise operators, reductions, scans, stencils and imaging."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.distributed.tensor._op_schema import TupleStrategy

from cudacourse._elementwise import axpby_of_tensors
from cudacourse._sharding.axes import Axes, Labels, Spec, dtype_of, handler, rule


def _wrapped(x: Spec, dims: int | Sequence[int] | None) -> list[int]:
    listed = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    return [dim % max(x.ndim, 1) for dim in listed]


def whole_along(x: Spec, dims: int | Sequence[int] | None) -> Labels:
    whole = _wrapped(x, dims)
    return [None if dim in whole else dim for dim in range(x.ndim)]


def reduced(x: Spec, dims: int | Sequence[int] | None, keepdim: bool = False) -> Labels:
    return [label for label in whole_along(x, dims) if keepdim or label is not None]


@handler("axpby")
def _axpby(_: OpOverload, x: Tensor, y: Tensor, a: float, b: float) -> Tensor:
    """DTensor's cache takes 2 and 2.0 for the same, but they give integers other dtypes."""
    return axpby_of_tensors(x, y, a, b)


@rule("add", "mul", "axpby.tensor", "muladd", "gated", "_chain_rule")
def _elementwise(**arguments: Any) -> Axes:
    labels = range(max(getattr(value, "ndim", 0) for value in arguments.values()))
    return Axes(dict.fromkeys(arguments, labels), [labels])


@rule("_gated_backward")
def _gated_backward(**arguments: Any) -> Axes:
    inputs, (labels,), *_ = _elementwise(**arguments)
    return Axes(inputs, [labels, labels])


@rule("transpose")
def _transpose(x: Spec, dim0: int, dim1: int) -> Axes:
    swapped = list(range(x.ndim))
    if swapped:
        swapped[dim0], swapped[dim1] = swapped[dim1], swapped[dim0]
    return Axes({"x": range(x.ndim)}, [swapped])


@rule("amax", "amin", "argmax", "argmin", "logsumexp")
def _reduction(x: Spec, dim: int | list[int] | None, keepdim: bool, **_: Any) -> Axes:
    return Axes({"x": whole_along(x, dim)}, [reduced(x, dim, keepdim)])


@rule("aminmax", "var_mean")
def _two_reductions(**arguments: Any) -> Axes:
    inputs, (labels,), *_ = _reduction(**arguments)
    return Axes(inputs, [labels, labels])


@rule("sum")
def _sum(x: Spec, dim: list[int] | None, keepdim: bool, dtype: torch.dtype | None) -> Axes:
    if dtype == torch.bool:  # a collective would add these as bytes
        return _reduction(x, dim, keepdim)
    return Axes({"x": range(x.ndim)}, [reduced(x, dim, keepdim)], dtype=dtype or dtype_of(x))


@rule("mean")
def _mean(x: Spec, dim: list[int] | None, keepdim: bool, dtype: torch.dtype | None) -> Axes:
    """The mean of the shards' means is right only if the shards are equal."""
    uneven = [d for d in _wrapped(x, dim) if x.ndim and x.shape[d] % math.prod(x.mesh.shape)]
    labels = [None if d in uneven else d for d in range(x.ndim)]
    return Axes({"x": labels}, [reduced(x, dim, keepdim)], "avg", dtype or dtype_of(x))


@rule("dot")
def _dot(a: Spec, b: Spec, dim: int) -> Axes:
    longer = a if a.ndim >= b.ndim else b
    return Axes(dict.fromkeys("ab", range(longer.ndim)), [reduced(longer, dim)], dtype=dtype_of(a))


@rule("cumsum")
def _cumsum(x: Spec, dim: int, **_: Any) -> Axes:
    return Axes({"x": whole_along(x, dim)}, [whole_along(x, dim)])


@rule("linear_scan", "_chain_scan")
def _linear_scan(b: Spec, dim: int, **_: Any) -> Axes:
    labels = whole_along(b, dim)
    return Axes({"a": labels, "b": labels, "initial": reduced(b, dim)}, [labels])


def _batch(x: Spec, axes: int) -> Labels:
    return whole_along(x, range(-axes, 0))


@rule("stencil", "stencil.tensor", "_stencil_adjoint", "_stencil_transposed_hold")
@rule("separable_stencil", "separable_stencil.tensor", "_separable_adjoint")
def _stencil(weights: Spec, x: Spec = None, gradient: Spec = None, **_: Any) -> Axes:
    axes = len(weights.children) if isinstance(weights, TupleStrategy) else weights.ndim
    labels = _batch(x or gradient, axes)
    return Axes(dict.fromkeys(["x", "gradient", "source", "hold"], labels), [labels])


@rule("box_sum", "box_sum.tensor")
def _box_sum(x: Spec, radius: list[int], **_: Any) -> Axes:
    return Axes({"x": _batch(x, len(radius))}, [_batch(x, len(radius))])


@rule("_stencil_weight_gradient")
def _stencil_weight_gradient(x: Spec, window: list[int], **_: Any) -> Axes:
    return Axes(dict.fromkeys(["x", "gradient"], _batch(x, len(window))), [[None] * len(window)])


IMAGES, PLANES, MATRICES = [0, None, None, None], [0, 1, None, None], [0, None, None]


@rule("ssim", "ssim.tensor")
def _ssim(**_: Any) -> Axes:
    return Axes({"x": IMAGES, "y": IMAGES}, [[0]])


@rule("_ssim_gradients")
def _ssim_gradients(needs: list[bool], **_: Any) -> Axes:
    return Axes({"x": IMAGES, "y": IMAGES, "gradient": [0]}, [IMAGES] * sum(needs))


WARP: dict[str, Labels] = {
    **dict.fromkeys(["x", "gradient"], PLANES),
    **dict.fromkeys(["matrix", "direction"], MATRICES),
}


@rule("warp_affine", "warp_affine.tensor", "_warp_adjoint", "_warp_tangent")
def _warp(**_: Any) -> Axes:
    return Axes(WARP, [PLANES])


@rule("_warp_matrix_gradient")
def _warp_matrix_gradient(**_: Any) -> Axes:
    return Axes(WARP, [MATRICES])
