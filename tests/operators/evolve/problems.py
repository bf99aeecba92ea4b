"""A step with its inputs, the loop that defines its result, and the comparison with that loop."""

import math
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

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


def assert_gradients_within_rounding(found, exact, steps, dtype):
    """A step back has the roundings of the step, of its slopes and of their sum."""
    eps = torch.finfo(dtype).eps
    for i, (actual, expected) in enumerate(zip(found, exact, strict=True)):
        assert actual.shape == expected.shape
        if expected.numel():
            allowed = 4 * ROUNDINGS * steps * eps * max(1.0, expected.abs().max().item())
            error = (wide(actual) - wide(expected)).abs().max().item()
            assert error <= allowed, f"gradient {i} of shape {list(actual.shape)} is off by {error}"


class HypotWithoutNan(torch.overrides.TorchFunctionMode):
    """At the origin, torch's gradient of hypot is NaN. That of its norm is 0, and so is ours."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.hypot:
            return torch.stack(torch.broadcast_tensors(*args)).norm(dim=0)
        return function(*args, **(kwargs or {}))


@dataclass
class Problem:
    step: Callable
    state: tuple
    constants: tuple = ()
    per_step: tuple = ()
    every: int | tuple = 1
    modules: tuple = ()  # that the step closes over

    def run(self, evolve, steps):
        """`evolve` is `loop`, `fused` or another function with their arguments."""
        options = {"steps": steps, "per_step": self.per_step, "every": self.every}
        return as_tuple(evolve(self.step, self.state, self.constants, **options))

    def gradients(self, evolve, steps, wanted=lambda i: True):
        """Of a seeded weighting of all results, for the `wanted` among the float inputs."""
        inputs = [*self.state, *self.constants, *self.per_step]
        inputs = [
            x
            for x in {id(x): x for x in inputs}.values()
            if torch.is_tensor(x) and x.is_floating_point()
        ]
        inputs += [x for module in self.modules for x in module.parameters()]
        inputs = [x for i, x in enumerate(inputs) if x.requires_grad_(wanted(i)).requires_grad]
        generator, loss = torch.Generator().manual_seed(0), 0 * sum(x.sum() for x in inputs)
        # Autograd could not go back through a loop that changes in place what it has saved.
        with (
            torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: x)
            if evolve is loop
            else nullcontext()
        ):
            results = self.run(evolve, steps)
        for result in results:
            weights = torch.randint(-4, 5, result.shape, generator=generator).to(result) / 4
            loss = loss + (result * weights).sum()
        return torch.autograd.grad(loss, inputs)


class Grid:
    """Makes a problem's inputs. An `exact` one makes the same values in float64 on the CPU."""

    def __init__(self, shape, batch, steps, dtype, device="cpu", exact=False):
        self.shape, self.batch, self.steps = tuple(shape), tuple(batch), steps
        self.rank, self.dims = len(shape), tuple(range(-len(shape), 0))
        self.dtype, self.device, self.exact = dtype, device, exact
        self.generator, self.modules = torch.Generator().manual_seed(0), []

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
        self.modules.append(module)
        return module


@dataclass(frozen=True)
class Equation:
    name: str
    make: Callable[[Grid], Problem]
    rank: int
    least: int = 1  # side that torch can run it on

    def problem(self, shape, steps, batch=(), dtype=torch.float32, device="cpu", exact=False):
        grid = Grid(shape, batch, steps, dtype, device, exact)
        return replace(self.make(grid), modules=grid.modules)

    def check(self, shape, steps, batch=(), dtype=torch.float32, device="cpu", evolve=fused):
        problem = self.problem(shape, steps, batch, dtype, device)
        found = problem.run(evolve, steps)
        for new, old in zip(found, problem.state, strict=False):
            assert (new.dtype, new.device) == (old.dtype, old.device)
        exact = self.problem(shape, steps, batch, dtype, exact=True).run(loop, steps)
        assert_within_rounding(found, exact, steps, dtype)

    def check_gradients(self, shape, steps, batch=(), dtype=torch.float64, device="cpu", **options):
        found = self.problem(shape, steps, batch, dtype, device).gradients(fused, steps, **options)
        with HypotWithoutNan():
            exact = self.problem(shape, steps, batch, dtype, exact=True).gradients(
                loop, steps, **options
            )
        assert_gradients_within_rounding(found, exact, steps, dtype)
