"""PyTorch operators at the memory-bandwidth limit: repeatable, and free of host syncs.

Importing the package registers ``torch.ops.cudacourse``. The functions here are typed wrappers.
"""

import importlib as _importlib
from typing import TYPE_CHECKING

from cudacourse import _families, _rules
from cudacourse._library import build
from cudacourse._library import cmake_prefix_path as cmake_prefix_path

__version__: str = build["version"]

if TYPE_CHECKING:
    # Type checkers read these lines. At run time they would also copy what each family imports.
    from cudacourse import distributed as distributed
    from cudacourse._accelerate import *
    from cudacourse._compact import *
    from cudacourse._elementwise import *
    from cudacourse._evolve import *
    from cudacourse._histogram import *
    from cudacourse._image import *
    from cudacourse._pipeline import *
    from cudacourse._reduce import *
    from cudacourse._scan import *
    from cudacourse._segment import *
    from cudacourse._selection import *
    from cudacourse._spread import *
    from cudacourse._stencil import *
else:
    __all__ = sorted(["built_with_cuda", "cmake_prefix_path", *_families.export_to(globals())])

    def __getattr__(name: str) -> object:
        if name != "distributed":
            raise AttributeError(f"module 'cudacourse' has no attribute {name!r}")
        return _importlib.import_module("cudacourse.distributed")


_families.import_from_each("rules")
_rules.register("vmap", "torch.vmap")
_rules.register("tracing", "tracing CPU weights, CPU edges and sizes that depend on the data")
_rules.register("cuda_graphs", 'operands on the CPU under torch.compile(mode="reduce-overhead")')
# DTensor is slow to import, and some builds of torch lack it. So what needs it waits until then.
_rules.register_after("torch.distributed.tensor", "dtensor", "DTensor")


def built_with_cuda() -> bool:
    """Whether this build has the CUDA kernels."""
    return bool(build["cuda"])
