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


def _describe(argument: str, array: Any) -> tuple[Tensor, Tensor, list[int]]:
    """The members of a HostArray in C++. Never a copy, since the array may outsize memory."""
    if isinstance(array, torch.masked.MaskedTensor):
        raise TypeError(_refusal(f"{argument} must have no mask. Fill it, with to_tensor(value)"))
    if isinstance(array, Tensor):
        return array, array, []
    if not hasattr(array, "flags"):
        kind = type(array).__name__
        raise TypeError(_refusal(f"{argument} must be tensors or NumPy arrays, but one is {kind}"))
    import numpy as np  # not a dependency: whoever passes an array has it

    try:
        dtype = torch.from_numpy(np.empty(0, array.dtype.newbyteorder("="))).dtype
    except TypeError:
        message = f"{argument} must have a dtype that torch has, but one is {array.dtype}"
        raise TypeError(_refusal(message)) from None
    if np.ma.is_masked(array):
        message = f"{argument} must have nothing masked. Fill the array, with filled(value)"
        raise TypeError(_refusal(message))
    if argument == "out" and not array.flags.writeable:
        raise RuntimeError(_refusal("out must be writable, but is read-only"))

    array = np.asarray(array) if array.size else np.empty(array.shape, array.dtype)
    flipped = [dim for dim, stride in enumerate(array.strides) if stride < 0]
    whole_elements = all(stride % array.itemsize == 0 for stride in array.strides)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        if array.dtype.isnative and array.flags.aligned and whole_elements and not flipped:
            tensor = torch.from_numpy(array)
            return tensor, tensor, []
        parts = 2 if dtype.is_complex else 1
        element = np.dtype((np.uint8, (parts, array.itemsize // parts)))
        stored = torch.from_numpy(np.flip(array, tuple(flipped)).view(element))
    model = torch.empty(array.shape, dtype=dtype, device="meta")
    return model, stored, flipped if array.dtype.isnative else [*flipped, array.ndim + 1]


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
    circular: bool = False,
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
        circular: Whether the outer sides get a halo too, from the other end of the data.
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
    kind_returned: Any = None

    def compute(chunk: list[Tensor]) -> list[Tensor]:
        nonlocal kind_returned
        returned = fn(*chunk)
        kind_returned, results = type(returned), _listed(returned)
        for result in results:
            if not isinstance(result, Tensor):
                kind = type(result).__name__
                raise TypeError(_refusal(f"fn must return tensors, but returned {kind}"))
        return results

    def as_returned(results: list[Any]) -> Result:
        if issubclass(kind_returned, Tensor):
            return cast(Result, results[0])
        make = tuple if kind_returned is list else getattr(kind_returned, "_make", kind_returned)
        return cast(Result, make(results))

    outs = [] if out is None else _listed(out)
    described_outs = [_describe("out", array) for array in outs]
    with ExitStack() as cleanup:
        run = torch.classes.cudacourse._Pipeline(
            [_describe("inputs", array) for array in inputs],
            described_outs,
            reduce is not None,
            _integer("halo", halo),
            bool(circular),
            _integer("chunk_bytes", chunk_bytes),
            _integer("streams", streams),
            _devices(devices),
        )
        cleanup.callback(run.close)
        bar = cleanup.enter_context(_bar(run.chunks())) if progress else None
        folded: list[Result] = []
        for _ in range(run.chunks()):
            for arrived in run.submit(compute(run.next())):
                if reduce is not None:
                    results = as_returned(arrived)
                    folded = [reduce(folded[0], results) if folded else results]
                if bar is not None:
                    bar.update()
        if folded:
            return folded[0]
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
