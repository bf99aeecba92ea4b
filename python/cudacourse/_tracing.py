"""What tracing needs beyond the library's meta kernels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode

from cudacourse._library import HISTOGRAMS_OF_EDGES, STENCILS, ops


def _masked_select(x: Tensor, mask: Tensor) -> Tensor:
    name = "cudacourse::masked_select"
    torch._check(
        mask.dtype == torch.bool, lambda: f"{name}: mask must be bool, but is {mask.dtype}"
    )
    torch._check(
        mask.device == x.device,
        lambda: f"{name}: mask must be on the device of x, {x.device}, but is on {mask.device}",
    )
    torch.broadcast_shapes(x.shape, mask.shape)
    return x.new_empty(torch.library.get_ctx().new_dynamic_size())


def _select_if(x: Tensor, cmp: str, value: Tensor | float) -> Tensor:
    return x.new_empty(torch.library.get_ctx().new_dynamic_size())


def _nonzero(x: Tensor) -> Tensor:
    count = torch.library.get_ctx().new_dynamic_size()
    return x.new_empty_strided((count, x.dim()), (1, count), dtype=torch.int64)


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


torch.library.register_fake(ops.masked_select.default, _masked_select)
torch.library.register_fake(ops.select_if.default, _select_if)
torch.library.register_fake(ops.select_if.tensor, _select_if)
torch.library.register_fake(ops.nonzero.default, _nonzero)
for _op in (*STENCILS, *HISTOGRAMS_OF_EDGES):
    torch.library.register_torch_dispatch(_op, FakeTensorMode, _with_constants_beside_input)
