"""Turns the numbers and dimensions that users pass into what the operators take."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

Number = Tensor | float  # a tensor is 0-dim
Dims = int | Sequence[int] | None


def plain(number: Any) -> Any:
    """A NumPy number as the Python number that the dispatcher takes."""
    if isinstance(number, (int, float)) or not isinstance(number, Real):
        return number
    return int(number) if isinstance(number, Integral) else float(number)


def is_variable(number: Any) -> bool:
    """Whether it is a tensor, or a number that torch.compile expects to change between calls."""
    if not is_dynamo_compiling() and type(number) in (int, float):  # the usual case, and quick
        return False
    if isinstance(number, Tensor):
        return True
    if not torch.compiler.is_compiling():
        return False
    from torch.fx.experimental.symbolic_shapes import has_static_value  # slow to import

    is_traced = isinstance(number, (int, float, torch.SymInt, torch.SymFloat))
    return is_traced and not isinstance(number, bool) and not has_static_value(number)


def as_tensor(number: Number, device: torch.device) -> Tensor:
    """A number as int64 or float64. An integer that the first cannot hold takes the second."""
    if isinstance(number, Tensor):
        return number
    number = plain(number)
    if isinstance(number, (int, torch.SymInt)):
        fits = -(2**63) <= number < 2**63
        return torch.full((), number, dtype=torch.int64 if fits else torch.float64, device=device)
    if is_variable(number):  # only arithmetic keeps a float out of the compiled code
        return torch.ones((), dtype=torch.float64, device=device).mul(number)
    return torch.full((), number, dtype=torch.float64, device=device)


def refuse_bool(name: str, dim: object) -> None:
    """The dispatcher would take False for dimension 0, where torch's functions raise."""
    if type(dim) is int:
        return
    if type(dim) is bool or (isinstance(dim, (list, tuple)) and bool in map(type, dim)):
        raise TypeError(f"cudacourse::{name}: dim must be an integer, but is {dim}")


def listed(name: str, dim: Dims) -> object:
    """The dispatcher takes a NumPy integer, or a symbolic one, only inside a list."""
    if dim is None or (type(dim) is int and not is_dynamo_compiling()):
        return dim
    refuse_bool(name, dim)
    return [dim] if isinstance(dim, Integral) else dim
