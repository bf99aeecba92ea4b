"""Computes nodes with ordinary torch operations, before and after a fused run."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from cudacourse._evolve.graph import Node, Origin, Unfusable, Varies, ancestors
from cudacourse._evolve.views import Reshape


class Recipe:
    """Whatever varies from step to step is computed for all the steps at once, along a first
    dimension. The nodes in `instead` are replaced by others that hold the same.
    """

    def __init__(
        self,
        inputs: Sequence[Node],
        results: Sequence[Node],
        instead: Mapping[Node, Node] | None = None,
    ) -> None:
        instead = instead or {}

        def operands(node: Node) -> Sequence[Node]:
            return [instead.get(x, x) for x in node.operands]

        results = [instead.get(x, x) for x in results]
        slots = {node: k for k, node in enumerate(inputs)}
        self.steps: list[tuple[Callable[..., Tensor], list[int], Origin | None]] = []
        for node in ancestors(results, operands):
            if node not in slots:
                self.steps.append(
                    (_function(node), [slots[x] for x in operands(node)], node.origin)
                )
                slots[node] = len(slots)
        self.results = [slots[node] for node in results]

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        values = list(inputs)
        for function, operands, origin in self.steps:
            try:
                values.append(function(*[values[k] for k in operands]))
            except (RuntimeError, IndexError) as error:
                # If the step would fail too, its loop will say so.
                raise Unfusable(f"failed outside the step: {error}", origin) from error
        return [values[k] for k in self.results]


def _function(node: Node) -> Callable[..., Tensor]:
    assert node.run is not None
    # These take any leading dimensions as they are.
    plain = node.kind in ("view", "move") or isinstance(node.signature, Reshape)
    run = node.run if node.varies < Varies.STEP or plain else partial(_for_all_steps, node)
    return run if plain else lambda *operands: run(*map(whole, operands))


def whole(x: Tensor) -> Tensor:
    """A DTensor stays sharded only through views. Anything else gathers it."""
    return x if type(x) is Tensor else getattr(x, "full_tensor", lambda: x)()


def _for_all_steps(node: Node, *operands: Tensor) -> Tensor:
    assert node.run is not None
    stacked = [x.varies >= Varies.STEP for x in node.operands]
    steps = operands[stacked.index(True)].shape[0]
    if not steps:
        return torch.empty((0, *node.shape), dtype=node.dtype, device=node.device)
    # A number on the CPU is no longer one, once it has a value for each step.
    operands = tuple(x.to(node.device) if s else x for x, s in zip(operands, stacked, strict=True))
    if node.kind == "map" and all(x.dtype == node.operands[0].dtype for x in node.operands):
        # Broadcasting does what vmap would, in a tenth of the time.
        pairs = zip(operands, stacked, strict=True)
        gaps = [(x, s * (node.rank + 1 - x.dim())) for x, s in pairs]
        return node.run(*(x[(slice(None), *[None] * gap)] if gap else x for x, gap in gaps))
    mapped: Tensor = torch.vmap(node.run, tuple(0 if s else None for s in stacked))(*operands)
    return mapped.to(node.dtype)
