"""Time steps in plain torch, with their inputs on the default device. None changes its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import cudacourse

Fields = tuple[Tensor, ...]
Step = Callable[..., Fields]
# Of a second derivative, from the centre outwards, for each order.
DIFFERENCES = {
    2: [-2.0, 1.0],
    4: [-5 / 2, 4 / 3, -1 / 12],
    8: [-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560],
}
AROUND = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]


@dataclass
class Simulation:
    step: Step
    state: Fields
    constants: Fields
    steps: int
    bytes_per_step: int  # that one pass over the grid reads and writes
    per_step: Fields = ()
    portable: Callable[..., Any] | None = None  # the step, with a keyword for its array library

    def evolve(self, memory: int | None = None) -> Any:
        options: dict[str, Any] = {"steps": self.steps, "per_step": self.per_step, "memory": memory}
        return cudacourse.evolve(self.step, self.state, self.constants, **options)

    def loop(self, step: Step | None = None) -> Fields:
        """With its own step, or a compiled form of that."""
        step, state, history = step or self.step, self.state, []
        for t in range(self.steps):
            results = step(*state, *self.constants, *(p[t] for p in self.per_step))
            state = results[: len(state)]
            history.append(results[len(state) :])
        return *state, *(torch.stack(frames) for frames in zip(*history, strict=True))


class Torch:
    """The three calls that torch and JAX spell differently."""

    roll = staticmethod(torch.roll)

    @staticmethod
    def pad(x: Tensor, widths: list[tuple[int, int]]) -> Tensor:
        return functional.pad(x, [width for pair in reversed(widths) for width in pair])

    @staticmethod
    def add_at(x: Tensor, index: Fields, values: Tensor) -> Tensor:
        return x.index_put(index, values, accumulate=True)


def _portable(
    step: Callable[..., Any], state: Fields, constants: Fields, steps: int, passes: int, **more: Any
) -> Simulation:
    """`passes` counts the fields that a step reads and those that it writes."""
    moved = passes * state[0].nbytes
    return Simulation(
        partial(step, xp=Torch), state, constants, steps, moved, portable=step, **more
    )


def _laplacian(u: Any, rank: int, order: int, xp: Any = Torch) -> Any:
    """Over the last `rank` dimensions, between walls of zeros."""
    centre, *weights = DIFFERENCES[order]
    radius, grid = len(weights), u.shape[-rank:]
    p = xp.pad(u, [(0, 0)] * (u.ndim - rank) + [(radius, radius)] * rank)

    def shifted(axis: int, by: int) -> Any:
        starts = [radius + by * (a == axis) for a in range(rank)]
        return p[(..., *(slice(s, s + n) for s, n in zip(starts, grid, strict=True)))]

    total = rank * centre * u
    for k, weight in enumerate(weights, 1):
        first, *rest = [shifted(axis, by) for axis in range(rank) for by in (-k, k)]
        ring = sum(rest, first)
        total = total + (ring if weight == 1 else weight * ring)
    return total


def _periodic_laplacian(u: Any, xp: Any = Torch) -> Any:
    rolled = [xp.roll(u, by, axis) for axis in range(u.ndim) for by in (-1, 1)]
    return sum(rolled, -2 * u.ndim * u)


def wave(order: int, steps: int, *shape: int) -> Simulation:
    def step(u: Any, before: Any, c2: Any, *, xp: Any) -> Any:
        return 2 * u - before + c2 * _laplacian(u, u.ndim, order, xp), u

    u = torch.randn(shape)
    return _portable(step, (u, u.clone()), (0.1 + 0.05 * torch.rand(shape),), steps, 4)


def gray_scott(steps: int, *shape: int) -> Simulation:
    def step(u: Any, v: Any, *, xp: Any) -> Any:
        reaction = u * v * v
        return (
            u + 0.16 * _periodic_laplacian(u, xp) - reaction + 0.04 * (1 - u),
            v + 0.08 * _periodic_laplacian(v, xp) + reaction - 0.1 * v,
        )

    return _portable(step, (1 - torch.rand(shape) / 2, torch.rand(shape) / 4), (), steps, 4)


def fdtd(steps: int, *shape: int) -> Simulation:
    def step(ez: Any, hx: Any, hy: Any, permittivity: Any, *, xp: Any) -> Any:
        hx = hx - 0.5 * (xp.pad(ez[1:], [(0, 1), (0, 0)]) - ez)
        hy = hy + 0.5 * (xp.pad(ez[:, 1:], [(0, 0), (0, 1)]) - ez)
        curl = hy - xp.pad(hy[:, :-1], [(0, 0), (1, 0)]) - hx + xp.pad(hx[:-1], [(1, 0), (0, 0)])
        return ez + 0.5 * curl / permittivity, hx, hy

    state = tuple(torch.randn(shape) for _ in range(3))
    return _portable(step, state, (1 + 3 * torch.rand(shape),), steps, 7)


def life(steps: int, *shape: int) -> Simulation:
    def step(cells: Any, *, xp: Any) -> Any:
        first, *rest = [xp.roll(cells, by, (0, 1)) for by in AROUND]
        neighbours = sum(rest, first)
        return ((neighbours == 3) | ((neighbours == 2) & cells),)

    return _portable(step, (torch.randint(2, shape, dtype=torch.uint8),), (), steps, 2)


def shots(order: int, steps: int, count: int, ny: int, nx: int) -> Simulation:
    """They share a medium, a sponge and a row of receivers. Each has one source."""

    def step(u: Any, before: Any, *constants: Any, xp: Any) -> Any:
        c2, sponge_y, sponge_x, source, receivers, kick = constants
        damping = sponge_y[:, None] + sponge_x
        new = (2 * u - (1 - damping) * before + c2 * _laplacian(u, 2, order, xp)) / (1 + damping)
        new = xp.add_at(new, (source[0], source[1], source[2]), kick)
        return new, u, new[:, 4, receivers]

    u, shot = torch.randn(count, ny, nx), torch.arange(count)
    sponges = [0.1 * torch.linspace(-1, 1, n) ** 16 for n in (ny, nx)]
    source = torch.stack([shot, torch.full_like(shot, 8), (2 * shot + 1) * nx // (2 * count)])
    constants = 0.1 + 0.05 * torch.rand(ny, nx), *sponges, source, torch.arange(0, nx, 2)
    per_step = (torch.randn(steps, count),)
    return _portable(step, (u, u.clone()), constants, steps, 3, per_step=per_step)


def echoes(steps: int, *shape: int) -> Simulation:
    """The shots without a sponge, as deepwave has them: a source is scaled by the medium, and a
    receiver hears the field before the step.
    """

    def step(
        u: Any, before: Any, c2: Any, source: Any, receivers: Any, kick: Any, *, xp: Any
    ) -> Any:
        new = 2 * u - before + c2 * _laplacian(u, 2, 4, xp)
        new = xp.add_at(new, (source[0], source[1], source[2]), -c2[source[1], source[2]] * kick)
        return new, u, u[:, 4, receivers]

    base = shots(4, steps, *shape)
    c2, _, _, *points = base.constants
    return _portable(step, base.state, (c2, *points), steps, 3, per_step=base.per_step)


def walls(steps: int, *shape: int) -> Simulation:
    """Heat, with a hot wall, a cold one and two that insulate."""

    def step(u: Tensor) -> Fields:
        new = u.clone()
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        new[1:-1, 1:-1] += 0.2 * (around - 4 * u[1:-1, 1:-1])
        new[0], new[-1] = 1, 0
        new[:, 0], new[:, -1] = new[:, 1], new[:, -2]
        return (new,)

    u = torch.rand(shape)
    return Simulation(step, (u,), (), steps, 2 * u.nbytes)


def absorbing_layers(steps: int, ny: int, nx: int) -> Simulation:
    """Sound on a staggered grid, with the pressure split in two for Berenger's layers."""

    def step(px: Tensor, py: Tensor, vx: Tensor, vy: Tensor, *constants: Tensor) -> Fields:
        stiffness, cells_x, cells_y, faces_x, faces_y = constants
        p = px + py
        vx = faces_x * (vx - 0.5 * p.diff(dim=1))
        vy = faces_y[:, None] * (vy - 0.5 * p.diff(dim=0))
        px = cells_x * (px - stiffness * functional.pad(vx, (1, 1)).diff(dim=1))
        py = cells_y[:, None] * (py - stiffness * functional.pad(vy, (0, 0, 1, 1)).diff(dim=0))
        return px, py, vx, vy

    state = (
        torch.randn(ny, nx),
        torch.randn(ny, nx),
        torch.zeros(ny, nx - 1),
        torch.zeros(ny - 1, nx),
    )
    layers = [1 - 0.2 * torch.linspace(-1, 1, n) ** 16 for n in (nx, ny, nx - 1, ny - 1)]
    stiffness = 0.3 + 0.2 * torch.rand(ny, nx)
    return Simulation(step, state, (stiffness, *layers), steps, 9 * stiffness.nbytes)


def lattice_boltzmann(steps: int, *shape: int) -> Simulation:
    """D2Q9, periodic, with bounce-back from solid cells."""
    directions = [(0, 0), *AROUND]
    weights = [4 / 9 / 4 ** (y * y + x * x) for y, x in directions]
    opposite = [directions.index((-y, -x)) for y, x in directions]

    def step(f: Tensor, solid: Tensor, cy: Tensor, cx: Tensor, w: Tensor) -> Fields:
        density = f.sum(0)
        uy, ux = (f * cy).sum(0) / density, (f * cx).sum(0) / density
        along = cy * uy + cx * ux
        equilibrium = w * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (uy**2 + ux**2))
        f = torch.where(solid, f[opposite], f + 1.25 * (equilibrium - f))
        return (torch.stack([f[q].roll(by, (0, 1)) for q, by in enumerate(directions)]),)

    cy, cx, w = torch.tensor([*zip(*directions, strict=True), weights])[..., None, None]
    f, solid = w * (0.9 + 0.2 * torch.rand(9, *shape)), torch.rand(shape) < 0.05
    return Simulation(step, (f,), (solid, cy, cx, w), steps, 2 * f.nbytes + solid.nbytes)


def total_variation(steps: int, *shape: int) -> Simulation:
    """Denoising by the primal-dual method of Chambolle and Pock."""

    def step(u: Tensor, ahead: Tensor, py: Tensor, px: Tensor, noisy: Tensor) -> Fields:
        py = py + 0.35 * functional.pad(ahead.diff(dim=0), (0, 0, 0, 1))
        px = px + 0.35 * functional.pad(ahead.diff(dim=1), (0, 1))
        length = torch.sqrt(py**2 + px**2).clamp(min=1)
        py, px = py / length, px / length
        divergence = functional.pad(py[:-1], (0, 0, 1, 1)).diff(dim=0)
        divergence = divergence + functional.pad(px[:, :-1], (1, 1)).diff(dim=1)
        new = (u + 0.35 * (divergence + 2 * noisy)) / 1.7
        return new, 2 * new - u, py, px

    noisy = torch.randn(shape)
    state = noisy.clone(), noisy.clone(), torch.zeros(shape), torch.zeros(shape)
    return Simulation(step, state, (noisy,), steps, 9 * noisy.nbytes)


def level_set(steps: int, *shape: int) -> Simulation:
    """A front moves by its curvature, and by a speed of its own."""

    def step(phi: Tensor, speed: Tensor) -> Fields:
        dy, dx = torch.gradient(phi)
        slope = torch.sqrt(dy**2 + dx**2 + 1)
        curvature = torch.gradient(dy / slope, dim=0)[0] + torch.gradient(dx / slope, dim=1)[0]
        return (phi + 0.1 * slope * (curvature - speed),)

    phi = torch.randn(shape)
    return Simulation(step, (phi,), (0.1 * torch.rand(shape),), steps, 3 * phi.nbytes)


def runge_kutta(steps: int, *shape: int) -> Simulation:
    """The Allen-Cahn equation, periodic, by the classical four stages."""

    def rate(u: Tensor) -> Any:
        return _periodic_laplacian(u) + u - u**3

    def step(u: Tensor) -> Fields:
        k1 = rate(u)
        k2 = rate(u + 0.05 * k1)
        k3 = rate(u + 0.05 * k2)
        k4 = rate(u + 0.1 * k3)
        return (u + 0.1 / 6 * (k1 + 2 * k2 + 2 * k3 + k4),)

    u = 2 * torch.rand(shape) - 1
    return Simulation(step, (u,), (), steps, 2 * u.nbytes)
