"""The jobs of evolve's cases. Every contender runs the same step, from simulations.py."""

import importlib
import importlib.util
import os
import warnings
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from benchmarks.cases.simulations import Simulation, echoes
from benchmarks.harness.job import Job, Run, launch_bound_as_graph

ERROR_PER_STEP = 1e-5  # some twenty roundings of the largest values, which are about 5
UNROLLS = (1, 2)  # two steps to a turn spare XLA the copy of a field that changes places


def _with_jax(simulation: Simulation, learns: bool = False) -> dict[str, Run]:
    """The whole loop as one `lax.scan`, if JAX is installed for this device."""
    if not (simulation.portable and importlib.util.find_spec("jax")):
        return {}
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = importlib.import_module("jax")
    if (jax.default_backend() == "gpu") != simulation.state[0].is_cuda:
        return {}
    xp = SimpleNamespace(
        roll=jax.numpy.roll,
        pad=jax.numpy.pad,
        add_at=lambda x, index, values: x.at[index].add(values),
    )
    step = partial(simulation.portable, xp=xp)

    def scan(unroll: int, state: Any, constants: Any, per_step: Any) -> Any:
        def turn(state: Any, now: Any) -> Any:
            results = step(*state, *constants, *now)
            return results[: len(state)], results[len(state) :]

        last, outputs = jax.lax.scan(turn, state, per_step, simulation.steps, unroll=unroll)
        return *last, *outputs

    def slope(unroll: int, state: Any, constants: Any, per_step: Any) -> Any:
        def loss(first: Any) -> Any:
            return (scan(unroll, state, (first, *constants[1:]), per_step)[-1] ** 2).sum() / 2

        return (jax.grad(loss)(constants[0]),)

    tensors = simulation.state, simulation.constants, simulation.per_step
    arrays = jax.tree.map(jax.numpy.from_dlpack, tensors)
    compiled = jax.jit(slope if learns else scan, static_argnums=0)

    def run(unroll: int) -> Any:
        # JAX has its own stream, which the timer's events do not wait for.
        return jax.block_until_ready(compiled(unroll, *arrays))

    return {f"JAX/{unroll}": partial(run, unroll) for unroll in UNROLLS}


def job(simulation: Simulation) -> Job:
    peers: dict[str, Run] = {"eager": simulation.loop}
    if (field := simulation.state[0]).is_cuda:
        compiled = torch.compile(simulation.step, dynamic=False, fullgraph=True)
        peers["torch.compile"] = launch_bound_as_graph(partial(simulation.loop, compiled), field)
    return Job(
        simulation.bytes_per_step * simulation.steps,
        simulation.evolve,
        peers | _with_jax(simulation),
        ERROR_PER_STEP * simulation.steps,
    )


def gradient(simulation: Simulation, run: Callable[[], Any]) -> tuple[Tensor, ...]:
    """Of half the last result's sum of squares, for the first constant."""
    learned = simulation.constants[0].requires_grad_()
    with torch.autograd.set_multithreading_enabled(False):
        last = run()[-1]
        return torch.autograd.grad(last, learned, last.detach())


def gradient_job(simulation: Simulation) -> Job:
    """Its floor is three times the forward one: a step, its recomputation and its adjoint."""
    with_jax = _with_jax(simulation, learns=True)
    loops = {"eager": simulation.loop}
    if simulation.state[0].is_cuda:
        compiled = torch.compile(simulation.step, dynamic=False, fullgraph=True)
        loops["torch.compile"] = partial(simulation.loop, compiled)
    ours = partial(gradient, simulation, simulation.evolve)
    return Job(
        3 * simulation.bytes_per_step * simulation.steps,
        ours,
        {name: partial(gradient, simulation, run) for name, run in loops.items()} | with_jax,
        ERROR_PER_STEP / 5 * simulation.steps * ours()[0].abs().max().item(),
        shows_memory=True,
    )


def echoes_job(steps: int, *shape: int) -> Job:
    """With deepwave as a further peer, if it is installed."""
    simulation = echoes(steps, *shape)
    found = gradient_job(simulation)
    if not importlib.util.find_spec("deepwave"):
        return found
    (u, before), (c2, source, columns) = simulation.state, simulation.constants
    receivers = torch.stack([torch.full_like(columns, 4), columns], 1).repeat(len(u), 1, 1)
    warnings.filterwarnings("ignore", "deepwave: zero-width")  # the walls are meant to reflect
    scalar = partial(
        importlib.import_module("deepwave").scalar,
        grid_spacing=1,
        dt=1,
        source_amplitudes=simulation.per_step[0].T[:, None].contiguous(),
        source_locations=source[1:].T[:, None].contiguous(),
        receiver_locations=receivers,
        accuracy=4,
        pml_width=0,
        pml_freq=0.01,
        origin=[0, 0],
        max_vel=c2.max().sqrt().item(),
        wavefield_0=u,
        wavefield_m1=before,
    )
    found.peers["deepwave"] = partial(gradient, simulation, lambda: scalar(c2.sqrt()))
    return found


def evolving(
    make: Callable[..., Simulation], *arguments: int, learns: bool = False
) -> Callable[..., Job]:
    """`make` takes these arguments, and then the shape."""
    return lambda *shape: (gradient_job if learns else job)(make(*arguments, *shape))
