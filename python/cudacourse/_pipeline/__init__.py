"""Data that stays in host memory."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from cudacourse._library import ops
from cudacourse._pipeline import arguments
from cudacourse._pipeline.arguments import Array, Device, refusal

_Result = TypeVar("_Result", bound=Tensor | Sequence[Tensor])


def pipeline(
    fn: Callable[..., _Result],
    *inputs: Array,
    out: Array | Sequence[Array] | None = None,
    reduce: Callable[[_Result, _Result], _Result] | None = None,
    halo: int = 0,
    circular: bool = False,
    chunk_bytes: int = 32 << 20,
    streams: int = 3,
    devices: Iterable[Device] | Device | None = None,
    progress: bool = False,
) -> _Result:
    """Runs `fn` on a GPU over chunks of host data, overlapping upload, compute and download.

    Args:
        fn: Takes a chunk of each input, and returns a tensor or a tuple of them.
        inputs: CPU tensors or NumPy arrays, memory-mapped too, with the same number of rows.
        out: What to fill with the joined results. A pinned tensor saves a copy.
        reduce: Combines the results on the host, in chunk order, in place of joining them.
        halo: Extra rows that `fn` gets on each inner side, and that are cut from its result.
        circular: Whether the outer sides get a halo too, from the other end of the data.
        chunk_bytes: The size of a chunk of all inputs together. It has at least one row.
        streams: How many chunks are in flight on each device.
        devices: These take turns. By default the current GPU, or the CPU if there is none.
        progress: Whether to show a bar.

    Returns:
        The results joined along dimension 0, or reduced. They are on the CPU, without a gradient.
    """
    for argument, function in [("fn", fn), ("reduce", fn if reduce is None else reduce)]:
        if not callable(function):
            kind = type(function).__name__
            raise TypeError(refusal(f"{argument} must be callable, but is {kind}"))
    kind_returned: Any = None

    def compute(chunk: list[Tensor]) -> list[Tensor]:
        nonlocal kind_returned
        returned = fn(*chunk)
        kind_returned, results = type(returned), arguments.as_list(returned)
        for result in results:
            if not isinstance(result, Tensor):
                kind = type(result).__name__
                raise TypeError(refusal(f"fn must return tensors, but returned {kind}"))
        return results

    def as_returned(results: list[Any]) -> _Result:
        if issubclass(kind_returned, Tensor):
            return cast(_Result, results[0])
        make = tuple if kind_returned is list else getattr(kind_returned, "_make", kind_returned)
        return cast(_Result, make(results))

    outs = [] if out is None else arguments.as_list(out)
    described_outs = [arguments.describe("out", array) for array in outs]
    with ExitStack() as cleanup:
        run = torch.classes.cudacourse._Pipeline(
            [arguments.describe("inputs", array) for array in inputs],
            described_outs,
            reduce is not None,
            arguments.as_integer("halo", halo),
            bool(circular),
            arguments.as_integer("chunk_bytes", chunk_bytes),
            arguments.as_integer("streams", streams),
            arguments.as_devices(devices),
        )
        cleanup.callback(run.close)
        bar = cleanup.enter_context(_bar(run.chunks())) if progress else None
        reduced: list[_Result] = []
        for _ in range(run.chunks()):
            for arrived in run.submit(compute(run.next())):
                if reduce is not None:
                    results = as_returned(arrived)
                    reduced = [reduce(reduced[0], results) if reduced else results]
                if bar is not None:
                    bar.update()
        if reduced:
            return reduced[0]
        joined = run.joined()
    for k, (model, stored, _flipped) in enumerate(described_outs):
        if model is not stored:  # no tensor can stand for it
            joined[k] = outs[k]
    return as_returned(joined)


def _bar(chunks: int) -> Any:
    from tqdm.auto import tqdm  # slow to import

    return tqdm(total=chunks, unit="chunk")


def mapped(pinned_tensor: Tensor) -> Tensor:
    """A tensor on the current GPU whose elements are those of `pinned_tensor`, in host memory.

    Nothing is copied: kernels read and write across the bus. The view keeps that memory alive.
    """
    view: Tensor = ops._mapped(pinned_tensor)
    return view
