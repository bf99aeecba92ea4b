"""Rules for the operators on images."""

from typing import Any

from torch import Tensor

from cudacourse._rules.axes import Axes, Labels
from cudacourse._rules.batch import Batch, dry_run, each_sample, map_batches, map_results
from cudacourse._rules.tables import sharding_rule, vmap_rule, with_cpu_numbers

WARPS = ("warp_affine", "_warp_adjoint", "_warp_tangent")  # these give images

# Labels: 0 is the batch of images, and 1 their channels.
IMAGES, PLANES, MATRICES = [0, None, None, None], [0, 1, None, None], [0, None, None]
WARP_INPUTS: dict[str, Labels] = dict(
    x=PLANES, gradient=PLANES, matrix=MATRICES, direction=MATRICES
)

# warp_affine.default has no such number, but a CUDA graph cannot capture its texture either.
with_cpu_numbers.extend(["ssim.tensor", "_ssim_gradients", "warp_affine"])


@vmap_rule("ssim", "_ssim_gradients", *WARPS, "_warp_matrix_gradient")
def _batch_images(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The images of all samples make one batch."""
    dry_run(op, *args, **kwargs)
    if any(isinstance(v, Batch) and v.batched and not v.shape for v in args):
        return each_sample(op, *args, **kwargs)
    counts = (args[0].size, args[0].shape[0])

    def joined(v: Batch) -> Tensor:
        if not v.shape:  # a number
            return v.tensor
        is_one_matrix = len(v.shape) == 2
        full = v.full()[:, None].expand(*counts, 2, 3) if is_one_matrix else v.full()
        return full.flatten(0, 1)

    results = op(*map_batches(joined, args), **kwargs)
    return map_results(lambda result: result.unflatten(0, counts), results)


@sharding_rule("ssim")
def _shard_ssim(**_: Any) -> Axes:
    return Axes({"x": IMAGES, "y": IMAGES}, [[0]])


@sharding_rule("_ssim_gradients")
def _shard_ssim_gradients(needs: list[bool], **_: Any) -> Axes:
    return Axes({"x": IMAGES, "y": IMAGES, "gradient": [0]}, [IMAGES] * sum(needs))


@sharding_rule(*WARPS)
def _shard_warp(**_: Any) -> Axes:
    return Axes(WARP_INPUTS, [PLANES])


@sharding_rule("_warp_matrix_gradient")
def _shard_warp_matrix_gradient(**_: Any) -> Axes:
    return Axes(WARP_INPUTS, [MATRICES])
