"""The jobs of the training cases, and their peers. "Training" is forward plus backward."""

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops.associative_scan import associative_scan
from torch.nn import functional

import cudacourse
from benchmarks.cases.reductions import Reduce, by_doubling, then
from benchmarks.harness.job import Job, Run


def _with_gradients(function: Callable[..., Any], inputs: Sequence[Tensor], seeds: Any) -> Run:
    """On this thread, since the wait for autograd's own to wake up is longer than some cases."""

    def run() -> tuple[Tensor, ...]:
        with torch.autograd.set_multithreading_enabled(False):
            return torch.autograd.grad(function(*inputs), inputs, seeds)

    return run


def with_training(
    ours: Callable[..., Any],
    theirs: Callable[..., Any],
    inputs: Sequence[Tensor],
    passes: int,
    compiles: bool = True,
) -> Job:
    """`passes` is how often the two directions must read or write as much as the first input."""
    inputs = [x.requires_grad_() for x in inputs]
    results = ours(*inputs)
    # A loss gets the gradient that `backward()` gives it.
    listed = [results] if isinstance(results, Tensor) else results
    seeds = [torch.rand_like(y) if y.dim() else None for y in listed]
    peers = {"eager": _with_gradients(theirs, inputs, seeds)}
    if inputs[0].is_cuda and compiles:
        peers["torch.compile"] = _with_gradients(
            torch.compile(theirs, dynamic=False), inputs, seeds
        )
    job = Job(
        passes * inputs[0].nbytes, _with_gradients(ours, inputs, seeds), peers, shows_memory=True
    )
    # Torch's gradient of logsumexp starts from a result that is rounded to the dtype.
    share = max(8 * torch.finfo(inputs[0].dtype).eps, 1e-4)
    job.tolerance = share * max(float(gradient.abs().max()) for gradient in job.ours())
    return job


def _liger(module: str, name: str, x: Tensor) -> Any:
    """One of Liger's autograd functions, if that is installed and `x` is on a GPU."""
    if not (x.is_cuda and importlib.util.find_spec("liger_kernel")):
        return None
    return getattr(importlib.import_module(f"liger_kernel.ops.{module}"), name).apply


@dataclass
class Train(Reduce):
    """An operator that torch has under the same name, with its gradient."""

    passes: int = 3
    compiles: bool = True

    def __call__(self, *shape: int) -> Job:
        def of(library: Any) -> Callable[[Tensor], Any]:
            function = getattr(library, self.name)
            return lambda x: function(x, self.dim)

        return with_training(
            of(cudacourse), of(torch), [self.draw(*shape)], self.passes, self.compiles
        )


def forward(name: str, dtype: torch.dtype, *shape: int) -> Job:
    """An operator along the last dimension, without its gradient."""
    reduce = Reduce(name, -1, dtype)
    x = reduce.draw(*shape)
    job = replace(reduce.of(x), shows_memory=True)
    softmax = _liger("softmax", "LigerSoftmaxFunction", x)
    if name == "softmax" and softmax and shape[-1] <= 65536:  # it refuses longer rows
        job.peers["Liger"] = lambda: softmax(x)
    return job


def _logits_and_targets(tokens: int, vocabulary: int) -> tuple[Tensor, Tensor]:
    logits = torch.randn(tokens, vocabulary, dtype=torch.bfloat16).mul_(3)
    return logits, torch.randint(vocabulary, (tokens,))


def logprob_and_entropy(*shape: int) -> Job:
    logits, targets = _logits_and_targets(*shape)

    def ours(x: Tensor) -> Tensor:
        logprob, entropy = cudacourse.token_stats(x, targets)
        return logprob + 0.01 * entropy

    def theirs(x: Tensor) -> Tensor:
        log_p = x.float().log_softmax(-1)
        return log_p.gather(-1, targets[:, None])[:, 0] - 0.01 * (log_p.exp() * log_p).sum(-1)

    return with_training(ours, theirs, [logits], 3)


def cross_entropy(*shape: int) -> Job:
    """Liger has no entropy, so this is the job on which it can be compared."""
    logits, targets = _logits_and_targets(*shape)
    job = with_training(
        lambda x: -cudacourse.token_stats(x, targets).logprob.mean(),
        lambda x: functional.cross_entropy(x.float(), targets),
        [logits],
        3,
    )
    if loss := _liger("cross_entropy", "LigerCrossEntropyFunction", logits):
        own = logits.detach().clone().requires_grad_()  # it overwrites them with the gradient
        job.peers["Liger"] = _with_gradients(lambda x: loss(x, targets, None)[0], [own], None)
    return job


def scale_columns(*shape: int) -> Job:
    inputs = [torch.randn(shape).bfloat16(), torch.randn(shape[-1]).bfloat16()]
    return with_training(cudacourse.mul, torch.mul, inputs, 5)


def linear_scan(*shape: int) -> Job:
    """Along dimension 1 of three. The peers scan the adjoint, as no autograd of theirs would."""
    a, b, seed = torch.rand(shape), torch.randn(shape), torch.randn(shape)

    def by_hand(scan: Callable[[Tensor, Tensor], Tensor]) -> Run:
        def gradients() -> tuple[Tensor, Tensor]:
            of_b = scan(functional.pad(a, (0, 0, -1, 1)).flip(1), seed.flip(1)).flip(1)
            return of_b * functional.pad(scan(a, b), (0, 0, 1, -1)), of_b

        return gradients

    peers = {"eager": by_hand(lambda a, b: by_doubling(a.mT, b.mT).mT)}
    if b.is_cuda:
        scanned = by_hand(lambda a, b: associative_scan(then, (a, b), 1)[1])
        peers["torch.compile"] = torch.compile(scanned, dynamic=False)
    inputs = [x.detach().requires_grad_() for x in (a, b)]
    ours = _with_gradients(lambda a, b: cudacourse.linear_scan(a, b, 1), inputs, seed)
    return Job(8 * b.nbytes, ours, peers, 1e-4, shows_memory=True)
