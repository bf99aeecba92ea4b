"""A step with its inputs, the loop that defines its result, and the comparison with that loop."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
from support import wide

import cudacourse

ROUNDINGS = 8  # that a step may add to a value, in epsilons of the largest one


def as_tuple(x):
    return (x,) if isinstance(x, torch.Tensor) else tuple(x)


def loop(step, state, constants=(), *, steps, per_step=(), every=1):
    """What `evolve` means, as a tuple. There must be at least one step."""
    state, constants, per_step = (
        [x.clone() if isinstance(x, torch.Tensor) else x for x in as_tuple(group)]
        for group in (state, constants, per_step)
    )
    history = []
    for t in range(steps):
        results = as_tuple(step(*state, *constants, *(p[t] for p in per_step)))
        state = results[: len(state)]
        history.append([output.clone() for output in results[len(state) :]])
    outputs = [torch.stack(frames) for frames in zip(*history, strict=True)]
    periods = [every] * len(outputs) if isinstance(every, int) else every
    return *state, *(frames[n - 1 :: n] for frames, n in zip(outputs, periods, strict=True))


def fused(step, state, constants=(), *, per_step=(), **options):
    """`evolve`, which must neither take the loop nor warn."""
    plan = cudacourse.explain(step, state, constants, per_step=per_step)
    assert plan.fused, str(plan)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        return cudacourse.evolve(step, state, constants, per_step=per_step, **options)


def assert_within_rounding(found, exact, steps, dtype):
    """Each step may add `ROUNDINGS` in the type that computes, and two in the one that stores.

    The equations are stable, so those errors add up and do not multiply. They pass from field to
    field, so they are measured against the largest value of any. Integers must be exact.
    """
    assert [x.shape for x in found] == [x.shape for x in exact]
    floats = [x for x in exact if x.is_floating_point() and x.numel()]
    largest = max([1.0, *(x.abs().max().item() for x in floats)])
    assert all(x.isfinite().all() for x in floats) and largest < 1000, "the loop blew up"
    for i, (actual, expected) in enumerate(zip(found, exact, strict=True)):
        allowed = 0
        if expected.is_floating_point():
            stores = max(torch.finfo(dtype).eps, torch.finfo(actual.dtype).eps)
            computes = min(stores, torch.finfo(torch.float32).eps)
            allowed = steps * largest * (ROUNDINGS * computes + 2 * stores)
        wrong = ~((wide(actual) - wide(expected)).abs() <= allowed)
        assert not wrong.any(), (
            f"result {i} of shape {list(actual.shape)} is off by up to "
            f"{(wide(actual) - wide(expected)).abs().max()} after {steps} steps, "
            f"at {int(wrong.sum())} places from {wrong.nonzero()[0].tolist()}"
        )


@dataclass
class Problem:
    step: Callable
    state: tuple
    constants: tuple = ()
    per_step: tuple = ()
    every: int | tuple = 1

    def run(self, evolve, steps):
        """`evolve` is `loop`, `fused` or another function with their arguments."""
        options = {"steps": steps, "per_step": self.per_step, "every": self.every}
        return as_tuple(evolve(self.step, self.state, self.constants, **options))


class Grid:
    """Makes a problem's inputs. An `exact` one makes the same values in float64 on the CPU."""

    def __init__(self, shape, batch, steps, dtype, device="cpu", exact=False):
        self.shape, self.batch, self.steps = tuple(shape), tuple(batch), steps
        self.rank, self.dims = len(shape), tuple(range(-len(shape), 0))
        self.dtype, self.device, self.exact = dtype, device, exact
        self.generator = torch.Generator().manual_seed(0)

    def tensor(self, values):
        """Floats get the grid's dtype."""
        x = values if isinstance(values, torch.Tensor) else torch.tensor(values)
        if x.is_floating_point():
            x = x.to(self.dtype).to(torch.float64 if self.exact else self.dtype)
        return x.to(self.device)

    def _rand(self, shape):
        return torch.rand(shape, dtype=torch.float64, generator=self.generator)

    def uniform(self, shape, low=-1.0, high=1.0):
        return self.tensor(low + (high - low) * self._rand(shape))

    def field(self, low=-1.0, high=1.0, grow=None, channels=()):
        """It has the batch, and is longer than the grid by `grow` along each axis."""
        shape = [n + more for n, more in zip(self.shape, grow or [0] * self.rank, strict=True)]
        return self.uniform((*self.batch, *channels, *shape), low, high)

    def shared(self, low=-1.0, high=1.0):
        """A field without the batch."""
        return self.uniform(self.shape, low, high)

    def mask(self, share):
        return self.tensor(self._rand(self.shape) < share)

    def integers(self, end, dtype):
        return self.tensor((end * self._rand(self.batch + self.shape)).floor().long().to(dtype))

    def points(self, count, batched=True):
        """`[coordinates, count]`. Two lie in opposite corners, and the last repeats the first."""
        sizes = torch.tensor(self.batch * batched + self.shape)
        points = (self._rand((len(sizes), count)) * sizes[:, None]).long()
        points[:, 1], points[:, 2], points[:, -1] = 0, sizes - 1, points[:, 0]
        return self.tensor(points)

    def series(self, *shape):
        """A value for each step."""
        return self.uniform((self.steps, *shape))

    def module(self, module):
        """With seeded parameters that need no gradient."""
        for parameter in module.requires_grad_(False).parameters():
            bound = 1 / math.sqrt(parameter[0].numel() + 1)
            parameter.data = self.uniform(parameter.shape, -bound, bound)
        return module


@dataclass(frozen=True)
class Equation:
    name: str
    make: Callable[[Grid], Problem]
    rank: int
    least: int = 1  # side that torch can run it on

    def problem(self, shape, steps, batch=(), dtype=torch.float32, device="cpu"):
        return self.make(Grid(shape, batch, steps, dtype, device))

    def check(self, shape, steps, batch=(), dtype=torch.float32, device="cpu", evolve=fused):
        problem = self.problem(shape, steps, batch, dtype, device)
        found = problem.run(evolve, steps)
        for new, old in zip(found, problem.state, strict=False):
            assert (new.dtype, new.device) == (old.dtype, old.device)
        exact = self.make(Grid(shape, batch, steps, dtype, exact=True)).run(loop, steps)
        assert_within_rounding(found, exact, steps, dtype)
