"""Watches a recorded step for what never becomes an operator, or should stay in one piece."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from cudacourse._evolve.graph import Varies
from cudacourse._evolve.record import Recorder, stop, tensors_in

# Torch would break these into operators that no longer show the grid.
_WHOLE = {"pad", "einsum", "tensordot", "matmul", "__matmul__", "linear"}
# These reach a tensor's elements with no operator.
_SHARING = {"numpy", "__array__", "__dlpack__", "data_ptr", "untyped_storage", "storage", "__set__"}
_SHARING |= {"__repr__", "__format__", "__reduce_ex__", "__deepcopy__", "apply_", "map_"}
_SHARING |= {"backward", "share_memory_", "__cuda_array_interface__"}
# These read the elements of tensors that they find in lists, or of their own.
_BUILDING = {"tensor", "as_tensor", "asarray", "new_tensor", "new", "__getitem__", "__setitem__"}
_READING = {"tolist", "item", "__float__", "__int__", "__index__", "__bool__", "tensor_split"}
# These show Python a size.
_MEASURING = {"shape", "size", "numel", "nelement", "__len__", "unbind", "split", "chunk"}
# These stop a gradient, or let Python decide about it.
_STEERING = {"detach", "detach_", "data", "requires_grad", "requires_grad_", "_set_grad_enabled"}
_STEERING |= {"grad", "grad_fn", "register_hook", "retain_grad"}
_PARAMETERS: dict[str, dict[str, Any]] = {
    "pad": {"input": None, "pad": None, "mode": "constant", "value": None},
    "linear": {"input": None, "weight": None, "bias": None},
    "tensordot": {"a": None, "b": None, "dims": 2},
    "matmul": {"input": None, "other": None},
}


class FunctionWatch(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder
        self.has_tangents = torch._C._is_fwd_grad_enabled()

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, recorder = kwargs or {}, self.recorder
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        if name in _SHARING:
            stop("uses a tensor outside torch's operators", name)
        # These two detach what they copy.
        copies = name in ("tensor", "new_tensor") and tensors_in(args[name == "new_tensor" :])
        # Forward mode is off within an autograd.Function, which has a gradient of its own.
        if name in _STEERING or copies or torch._C._is_fwd_grad_enabled() != self.has_tangents:
            recorder.steer(name)
        if name in _MEASURING and recorder.is_ragged(args[0]):
            stop("reads a size that depends on the data", name)
        if name in _READING:
            recorder.inspect(tensors_in(args[name == "tensor_split" :]), name)
        if name == "__getitem__" and self._looks_up_by_step(*args):
            row = torch.ops.aten.index(args[0], [args[1]])
            recorder.alias(row).memory.borrowed = True  # The loop would have a view.
            return row
        if name in _BUILDING:
            recorder.inspect(_listed(name, [*args, *kwargs.values()]), name)
        if name not in _WHOLE or kwargs.get("out") is not None:
            return function(*args, **kwargs)
        recorder.paused = True
        try:
            result = function(*args, **kwargs)
            arguments = _by_position(name, args, kwargs)
            recorder.note(name, arguments, result, lambda **given: function(*given.values()))
        finally:
            recorder.paused = False
        return result

    def _looks_up_by_step(self, table: Tensor, key: object) -> bool:
        """As in ``wavelet[n]``, for which torch would read `n` as a number."""
        if not isinstance(key, Tensor) or key.dim() or key.dtype not in (torch.int32, torch.int64):
            return False
        memories = [self.recorder.alias(x, "__getitem__").memory for x in (table, key)]
        return memories[0].borrowed and memories[1].node.varies >= Varies.STEP


def _by_position(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    rest = list(_PARAMETERS.get(name, {}).items())[len(args) :]
    return {f"_{k}": x for k, x in enumerate([*args, *(kwargs.get(*item) for item in rest)])}


def _listed(name: str, arguments: Sequence[Any]) -> list[Tensor]:
    """The tensors that torch reads as numbers, when it builds a tensor or an index from lists."""
    if not name.endswith("item__"):
        return tensors_in([x for x in arguments if not isinstance(x, Tensor)])
    key = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
    return tensors_in([x for x in key if not (isinstance(x, Tensor) and x.dim())])
