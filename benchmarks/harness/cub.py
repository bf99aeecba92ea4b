"""Builds and calls the CUB peers of cub_peers.cu."""

import ctypes
import functools
from collections.abc import Callable

import torch
from torch import Tensor

from scripts import native


@functools.cache
def _library() -> ctypes.CDLL:
    folder = native.build(native.require_torch(), "cub_peers")
    return ctypes.CDLL(str(folder / "benchmarks/cub_peers.so"))


def version() -> str:
    number = _library().cub_version()
    return f"{number // 100_000}.{number // 100 % 1000}.{number % 100}"


def has(name: str) -> bool:
    """Older releases of CUB lack some algorithms."""
    return hasattr(_library(), name)


def prepare(name: str, result: Tensor, x: Tensor, *others: Tensor | int) -> Callable[[], Tensor]:
    """A call of CUB with its scratch and outputs ready. `result` is what the call returns."""
    function = getattr(_library(), name)
    size = ctypes.c_size_t()

    def call(scratch: int | None) -> None:
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        arguments = (
            v if isinstance(v, int) else ctypes.c_void_p(v.data_ptr()) for v in (x, *others)
        )
        error = function(
            ctypes.c_void_p(scratch), ctypes.byref(size), stream, x.numel(), *arguments
        )
        if error:
            raise RuntimeError(f"{name} failed with CUDA error {error}")

    call(None)
    scratch = torch.empty(max(size.value, 1), dtype=torch.uint8, device="cuda")

    def run() -> Tensor:
        call(scratch.data_ptr())
        return result

    return run
