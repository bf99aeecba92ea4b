"""Keeps the calls that a replay would get wrong out of the CUDA graphs of torch.compile.

A tensor on the CPU is read at the call, and a texture cannot be captured. The compiler leaves out
an operator by its tag, which holds for every call. So each operator that may take such an operand
gets a twin with that tag, and a trace that is meant for a graph records the twin for those calls.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode
from torch.utils._pytree import tree_leaves

from cudacourse._library import python_operators
from cudacourse._rules.tables import overloads, with_cpu_constants, with_cpu_numbers


def _can_replay(arguments: Any) -> bool:
    leaves = tree_leaves(arguments)
    devices = {leaf.device.type for leaf in leaves if isinstance(leaf, Tensor)}
    by_texture = any(isinstance(leaf, str) and leaf == "texture" for leaf in leaves)
    return "cuda" not in devices or not ("cpu" in devices or by_texture)


def _give_twin(op: OpOverload) -> None:
    name, parenthesis, rest = str(op._schema).removeprefix("cudacourse::").partition("(")
    name = "uncaptured_" + name.strip("_").replace(".", "_")
    python_operators.define(name + parenthesis + rest, tags=(*op.tags, torch.Tag.cudagraph_unsafe))
    python_operators.impl(name, op, "CUDA")
    twin = getattr(torch.ops.cudacourse_python, name).default
    torch.library.register_fake(twin, op)

    def record(mode: Any, _: Any, types: Sequence[type], args: Any, kwargs: dict[str, Any]) -> Any:
        from torch._inductor import config  # slow to import

        stays_out = config.triton.cudagraphs and not _can_replay((args, kwargs))
        return mode.__torch_dispatch__(twin if stays_out else op, types, args, kwargs)

    torch.library.register_torch_dispatch(op, ProxyTorchDispatchMode, record)


for _op in overloads(*with_cpu_constants, *with_cpu_numbers):
    _give_twin(_op)
