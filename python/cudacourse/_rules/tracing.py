"""Registers what fake tensors need beyond the library's meta kernels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode

from cudacourse._rules.tables import fake_rule, overloads, with_cpu_constants


def _with_constants_beside_input(
    mode: FakeTensorMode, op: Any, types: Sequence[type], args: Any, kwargs: dict[str, Any]
) -> Any:
    """Fake tensors refuse mixed devices, but stencil weights and edges may be on the CPU."""
    x, given, *rest = args

    def beside(constant: Tensor) -> Tensor:
        if constant.device.type != "cpu" or x.device.type == "cpu":
            return constant
        with mode:
            moved: Tensor = x.new_empty(constant.shape, dtype=constant.dtype)
        return moved

    given = beside(given) if isinstance(given, Tensor) else [beside(each) for each in given]
    return mode.__torch_dispatch__(op, types, (x, given, *rest), kwargs)


for _op, _rule in fake_rule.items():
    torch.library.register_fake(_op, _rule)
for _op in overloads(*with_cpu_constants):
    torch.library.register_torch_dispatch(_op, FakeTensorMode, _with_constants_beside_input)
