"""PyTorch operators at the memory-bandwidth limit: repeatable, and free of host syncs.

Importing the package registers ``torch.ops.cudacourse``. The functions here are typed wrappers.
"""

import importlib as _importlib
from typing import TYPE_CHECKING

from cudacourse import _rules
from cudacourse._compaction import (
    compact,
    group_by_key,
    masked_select,
    nonzero,
    select_if,
    uncompact,
)
from cudacourse._elementwise import add, axpby, gated, mul, muladd, transpose
from cudacourse._host import mapped, pipeline
from cudacourse._imaging import ssim, warp_affine
from cudacourse._library import build, cmake_prefix_path
from cudacourse._operators import (
    bincount,
    bincount2d,
    box_sum,
    histc,
    histogram,
    histogramdd,
    separable_stencil,
    stencil,
)
from cudacourse._reductions import (
    amax,
    amin,
    aminmax,
    argmax,
    argmin,
    cumsum,
    dot,
    linear_scan,
    logsumexp,
    mean,
    sum,
    var_mean,
)

__all__ = [
    "add",
    "amax",
    "amin",
    "aminmax",
    "argmax",
    "argmin",
    "axpby",
    "bincount",
    "bincount2d",
    "box_sum",
    "built_with_cuda",
    "cmake_prefix_path",
    "compact",
    "cumsum",
    "dot",
    "gated",
    "group_by_key",
    "histc",
    "histogram",
    "histogramdd",
    "linear_scan",
    "logsumexp",
    "mapped",
    "masked_select",
    "mean",
    "mul",
    "muladd",
    "nonzero",
    "pipeline",
    "select_if",
    "separable_stencil",
    "ssim",
    "stencil",
    "sum",
    "transpose",
    "uncompact",
    "var_mean",
    "warp_affine",
]
__version__: str = build["version"]

_rules.register("_vmap", "torch.vmap")
_rules.register("_tracing", "tracing CPU weights, CPU edges and sizes that depend on the data")
_rules.register("_cuda_graphs", 'operands on the CPU under torch.compile(mode="reduce-overhead")')
# DTensor is slow to import, and some builds of torch lack it. So what needs it waits until then.
_rules.register_after("torch.distributed.tensor", "_sharding", "DTensor")

if TYPE_CHECKING:
    from cudacourse import distributed as distributed
else:

    def __getattr__(name: str) -> object:
        if name != "distributed":
            raise AttributeError(f"module 'cudacourse' has no attribute {name!r}")
        return _importlib.import_module("cudacourse.distributed")


def built_with_cuda() -> bool:
    """Whether this build has the CUDA kernels."""
    return bool(build["cuda"])
