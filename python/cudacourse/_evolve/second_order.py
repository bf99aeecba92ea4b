"""Gives a fused run higher derivatives: under `create_graph`, its gradient is that of the loop."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from cudacourse._evolve.call import Call
from cudacourse._evolve.loop import Loop, Replay
from cudacourse._evolve.surroundings import Surroundings

Gradients = Sequence[Tensor | None]


class _Replacing(TorchFunctionMode):
    """It reaches the tensors that a step closes over, too."""

    def __init__(self, by_id: dict[int, Tensor]) -> None:
        super().__init__()
        self.by_id = by_id

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        given = args, kwargs or {}
        args, kwargs = tree_map_only(Tensor, lambda x: self.by_id.get(id(x), x), given)
        return function(*args, **kwargs)


class _Fork(torch.autograd.Function):
    """Takes the results and then the inputs, and sends the gradient to one or the other."""

    @staticmethod
    def forward(
        ctx: Any, by_loop: Callable[[Gradients], Gradients], count: int, *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.set_materialize_grads(False)
        ctx.by_loop, ctx.inputs = by_loop, len(tensors) - count
        return tuple(x.detach() for x in tensors[:count])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            return None, None, *[None] * len(gradients), *ctx.by_loop(gradients)
        return None, None, *gradients, *[None] * ctx.inputs


_fork: Callable[..., tuple[Tensor, ...]] = _Fork.apply


def with_second_order(results: list[Tensor], call: Call, around: Surroundings) -> list[Tensor]:
    given = {id(x): x for x in (*call.state, *call.per_step, *around.tensors)}
    inputs = [x for x in given.values() if x.requires_grad]
    places = [k for k, x in enumerate(results) if x.requires_grad]
    replay = Replay(around, [*call.state, *call.per_step, *around.tensors])

    def by_loop(gradients: Gradients) -> Gradients:
        # One input may follow from another. Views of them do not, so no path counts twice.
        views = {id(x): x.view_as(x) for x in inputs}
        with replay, _Replacing(views):
            again = Loop(call).run(lambda _: None)
        pairs = zip((again[k] for k in places), gradients, strict=True)
        used = {x: g for x, g in pairs if g is not None and x.requires_grad}
        if not used:
            return [None] * len(inputs)
        return torch.autograd.grad(
            [*used], [*views.values()], [*used.values()], create_graph=True, allow_unused=True
        )

    forked = _fork(by_loop, len(places), *(results[k] for k in places), *inputs) if places else ()
    new = dict(zip(places, forked, strict=True))
    return [new.get(k, x) for k, x in enumerate(results)]
