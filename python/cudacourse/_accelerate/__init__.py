"""Lets torch's own operators run our kernels, where those are faster."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

_guards: set["Acceleration"] = set()  # keeps each one on, though its caller may drop it


class Calls(NamedTuple):
    taken: int
    declined: int


class Acceleration:
    """What `accelerate` returns. As a context manager, it undoes itself at the end."""

    def __init__(self, guard: Any) -> None:
        self._guard = guard
        _guards.add(self)

    @property
    def counts(self) -> dict[str, Calls]:
        """The calls of each overridden operator, from all threads, while this was on."""
        return {name: Calls(*calls) for name, *calls in self._guard.counts()}

    def undo(self) -> None:
        """Restores torch's kernels, once no other `accelerate` is on for that device."""
        self._guard.undo()
        _guards.discard(self)

    def __enter__(self) -> "Acceleration":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def accelerate(
    devices: Iterable[str | torch.device] | str | torch.device = ("cuda",),
    *,
    all_sizes: bool = False,
) -> Acceleration:
    """From now on, `torch.topk` and others run our kernels wherever those are faster.

    That holds in all threads, and for all devices of each type in `devices`. `all_sizes` also takes
    the calls that gain nothing, for tests.
    """
    listed = [devices] if isinstance(devices, str | torch.device) else devices
    parsed = [torch.device(device) for device in listed]
    if numbered := [str(device) for device in parsed if device.index is not None]:
        raise ValueError(f"cudacourse.accelerate: devices must be types, but has {numbered[0]}")
    return Acceleration(torch.classes.cudacourse._Accelerate(parsed, all_sizes))
