"""Checks the arguments of `pipeline`, and turns them into what its C++ class takes."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any, Protocol

import torch
from torch import Tensor

Device = torch.device | str | int


class Array(Protocol):
    """A tensor, or a NumPy array such as a memory map."""

    def __array__(self) -> Any: ...


def refusal(message: str) -> str:
    return f"cudacourse::pipeline: {message}"


def describe(argument: str, array: Any) -> tuple[Tensor, Tensor, list[int]]:
    """The members of a HostArray in C++. Never a copy, since the array may outsize memory."""
    if isinstance(array, torch.masked.MaskedTensor):
        raise TypeError(refusal(f"{argument} must have no mask. Fill it, with to_tensor(value)"))
    if isinstance(array, Tensor):
        return array, array, []
    if not hasattr(array, "flags"):
        kind = type(array).__name__
        raise TypeError(refusal(f"{argument} must be tensors or NumPy arrays, but one is {kind}"))
    import numpy as np  # not a dependency: whoever passes an array has it

    try:
        dtype = torch.from_numpy(np.empty(0, array.dtype.newbyteorder("="))).dtype
    except TypeError:
        message = f"{argument} must have a dtype that torch has, but one is {array.dtype}"
        raise TypeError(refusal(message)) from None
    if np.ma.is_masked(array):
        message = f"{argument} must have nothing masked. Fill the array, with filled(value)"
        raise TypeError(refusal(message))
    if argument == "out" and not array.flags.writeable:
        raise RuntimeError(refusal("out must be writable, but is read-only"))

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


def as_integer(argument: str, value: Any) -> int:
    if not isinstance(value, Integral):
        raise TypeError(refusal(f"{argument} must be an integer, but is {value!r}"))
    return int(value)


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (tuple, list)) else [value]


def as_devices(devices: Iterable[Device] | Device | None) -> list[torch.device]:
    if devices is None:
        return []
    named = [devices] if isinstance(devices, (torch.device, str, int)) else list(devices)
    if not named:
        raise RuntimeError(refusal("devices must name at least one device, but is empty"))
    return [torch.device(device) for device in named]
