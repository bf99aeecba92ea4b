"""Registers the vmap rules."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from cudacourse._rules.batch import Batch
from cudacourse._rules.tables import Rule, vmap_rule


def _unwrap(result: Any) -> tuple[Any, Any]:
    """The tensors of a result, and the batch dimension of each."""
    if isinstance(result, Tensor):
        return result, 0
    if isinstance(result, Batch):
        return result.tensor, 0 if result.batched else None
    pairs = [_unwrap(part) for part in result]
    kind = list if isinstance(result, list) else tuple
    return kind(tensor for tensor, _ in pairs), kind(dim for _, dim in pairs)


def _register(op: Any, rule: Rule) -> None:
    name = op.overloadpacket.__name__

    def call(info: Any, in_dims: Sequence[Any], *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        def wrap(arg: Any, dim: int | None) -> Any:
            if not isinstance(arg, Tensor):
                return arg
            moved = arg if dim is None else arg.movedim(dim, 0)
            return Batch(moved, dim is not None, info.batch_size, name)

        return _unwrap(rule(op, *tree_map(wrap, args, in_dims), **kwargs))

    torch.library.register_vmap(op, call)


for _op, _rule in vmap_rule.items():
    _register(_op, _rule)
