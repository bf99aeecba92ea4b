"""Data that stays in host memory."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from numbers import Integral
from typing import Any, Protocol, TypeVar, cast

import torch
from torch import Tensor

from cudacourse._library import ops

CHUNK_BYTES = 32 << 20

Result = TypeVar("Result", bound=Tensor | Sequence[Tensor])
Device = torch.device | str | int


class Array(Protocol):
    """A tensor, or a NumPy array such as a memory map."""

    def __array__(self) -> Any: ...


def _refusal(message: str) -> str:
    return f"cudacourse::pipeline: {message}"


def _as_tensor(argument: str, array: Any) -> Tensor:
    """Never a copy, since the array may be larger than memory."""
    if isinstance(array, Tensor):
        return array
    if not hasattr(array, "flags"):
        kind = type(array).__name__
        raise TypeError(_refusal(f"{argument} must be tensors or NumPy arrays, but one is {kind}"))
    if argument == "out" and not array.flags.writeable:
        raise RuntimeError(_refusal("out must be writable, but is read-only"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        try:
            return torch.from_numpy(array)
        except (TypeError, ValueError) as error:
            raise TypeError(_refusal(f"torch cannot view {argument}: {error}")) from None


def _integer(argument: str, value: Any) -> int:
    if not isinstance(value, Integral):
        raise TypeError(_refusal(f"{argument} must be an integer, but is {value!r}"))
    return int(value)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (tuple, list)) else [value]


def _devices(devices: Iterable[Device] | Device | None) -> list[torch.device]:
    if devices is None:
        return []
    named = [devices] if isinstance(devices, (torch.device, str, int)) else list(devices)
    if not named:
        raise RuntimeError(_refusal("devices must name at least one device, but is empty"))
    return [torch.device(device) for device in named]


def pipeline(
    fn: Callable[..., Result],
    *inputs: Array,
    out: Array | Sequence[Array] | None = None,
    reduce: Callable[[Result, Result], Result] | None = None,
    halo: int = 0,
    chunk_bytes: int = CHUNK_BYTES,
    streams: int = 3,
    devices: Iterable[Device] | Device | None = None,
    progress: bool = False,
) -> Result:
    """Runs `fn` on a GPU over chunks of host data, overlapping upload, compute and download.

    Args:
        fn: Takes a chunk of each input, and returns a tensor or a tuple of them.
        inputs: CPU tensors or NumPy arrays, memory-mapped too, with the same number of rows.
        out: What to fill with the joined results. A pinned tensor saves a copy.
        reduce: Folds the results on the host, in chunk order, in place of joining them.
        halo: Extra rows that `fn` gets on each inner side, and that are cut from its result.
        chunk_bytes: The size of a chunk of all inputs together. It has at least one row.
        streams: How many chunks are in flight on each device.
        devices: These take turns. By default the current GPU, or the CPU if there is none.
        progress: Whether to show a bar.

    Returns:
        The results joined along dimension 0, or folded. They are on the CPU, without a gradient.
    """
    for argument, function in [("fn", fn), ("reduce", fn if reduce is None else reduce)]:
        if not callable(function):
            kind = type(function).__name__
            raise TypeError(_refusal(f"{argument} must be callable, but is {kind}"))
    several = False

    def compute(chunk: list[Tensor]) -> list[Tensor]:
        nonlocal several
        returned = fn(*chunk)
        several, results = not isinstance(returned, Tensor), _listed(returned)
        for result in results:
            if not isinstance(result, Tensor):
                kind = type(result).__name__
                raise TypeError(_refusal(f"fn must return tensors, but returned {kind}"))
        return results

    def as_returned(results: list[Tensor]) -> Result:
        return cast(Result, tuple(results) if several else results[0])

    with ExitStack() as cleanup:
        run = torch.classes.cudacourse._Pipeline(
            [_as_tensor("inputs", array) for array in inputs],
            [] if out is None else [_as_tensor("out", array) for array in _listed(out)],
            reduce is not None,
            _integer("halo", halo),
            _integer("chunk_bytes", chunk_bytes),
            _integer("streams", streams),
            _devices(devices),
        )
        cleanup.callback(run.close)
        bar = cleanup.enter_context(_bar(run.chunks())) if progress else None
        folded: list[Result] = []
        for _ in range(run.chunks()):
            for results in map(as_returned, run.submit(compute(run.next()))):
                if reduce is not None:
                    folded = [reduce(folded[0], results) if folded else results]
                if bar is not None:
                    bar.update()
        return folded[0] if folded else as_returned(run.joined())


def _bar(chunks: int) -> Any:
    from tqdm.auto import tqdm  # slow to import

    return tqdm(total=chunks, unit="chunk")


def mapped(pinned_tensor: Tensor) -> Tensor:
    """A tensor on the current GPU whose elements are those of `pinned_tensor`, in host memory.

    Nothing is copied: kernels read and write across the bus. The view keeps that memory alive.
    """
    view: Tensor = ops._mapped(pinned_tensor)
    return view
