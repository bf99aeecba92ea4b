"""Real equations, each written the way its field writes it.

An entry takes a `Grid` and returns a `Problem`. All are stable from random values, so rounding
errors stay small. Those with several ranks are in the table once for each, as NAME_1d and so on.
"""

import math

import torch
import torch.nn.functional as F
from problems import Equation, Problem
from torch import nn

EQUATIONS = {}


def equation(*ranks, least=1):
    def add(make):
        for rank in ranks:
            name = f"{make.__name__}_{rank}d"
            EQUATIONS[name] = Equation(name, make, rank, least)
        return make

    return add


def pad(u, rank, mode="constant", width=1):
    """F.pad wants a batch or channel dimension in all modes but the first."""
    if mode == "constant":
        return F.pad(u, [width] * 2 * rank)
    padded = F.pad(u.reshape(-1, 1, *u.shape[-rank:]), [width] * 2 * rank, mode)
    return padded.reshape(*u.shape[:-rank], *padded.shape[-rank:])


def laplacian(p, rank):
    """At the interior of p."""

    def at(axis, part):
        return p[(..., *(part if a == axis else slice(1, -1) for a in range(rank)))]

    around = sum(at(a, slice(2, None)) + at(a, slice(None, -2)) for a in range(rank))
    return around - 2 * rank * at(0, slice(1, -1))


def ring_laplacian(u, dims):
    return sum(u.roll(1, d) + u.roll(-1, d) - 2 * u for d in dims)


def images(g, channels, low=-1.0, high=1.0):
    """A field in the layout of torch.nn, with one batch dimension."""
    return g.uniform((math.prod(g.batch), channels, *g.shape), low, high)


# Waves


@equation(1, 2, 3)
def wave(g):
    def step(u, before, c2):
        return 2 * u - before + c2 * laplacian(pad(u, g.rank), g.rank), u

    u = g.field()
    return Problem(step, (u, u.clone()), (g.shared(0.1, 0.3),))


@equation(1, 2, 3)
def wave_of_order_8(g):
    weights = [-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560]

    def step(u, before, c2):
        total = g.rank * weights[0] * u
        for dim in g.dims:
            p, n = F.pad(u, [0, 0] * (-1 - dim) + [4, 4]), u.shape[dim]
            for k in range(1, 5):
                total += weights[k] * (p.narrow(dim, 4 + k, n) + p.narrow(dim, 4 - k, n))
        return 2 * u - before + c2 * total, u

    u = g.field()
    return Problem(step, (u, u.clone()), (g.shared(0.05, 0.15),))


@equation(1, 2, 3)
def wave_with_points(g):
    def step(u, before, c2, sources, receivers, kick):
        new = 2 * u - before + c2 * laplacian(pad(u, g.rank), g.rank)
        new = new.index_put(tuple(sources), kick, accumulate=True)
        return new, u, new[tuple(receivers)]

    u = g.field()
    constants = g.shared(0.1, 0.3), g.points(6), g.points(40)
    return Problem(step, (u, u.clone()), constants, (g.series(6),))


@equation(2)
def seismic_shots(g):
    """The shots share a medium, a sponge and a row of receivers. Each has its own source."""
    shots, (ny, nx) = math.prod(g.batch), g.shape
    shot, depth = g.tensor(torch.arange(shots)), min(4, ny - 1)
    sy, sx = (3 * shot + 1) % ny, (7 * shot + nx // 2) % nx
    receivers = g.tensor(torch.arange(0, nx, 3))

    def step(u, before, c2, sponge_y, sponge_x, wavelet):
        p = F.pad(u, (2, 2, 2, 2))
        near = p[:, 1:-3, 2:-2] + p[:, 3:-1, 2:-2] + p[:, 2:-2, 1:-3] + p[:, 2:-2, 3:-1]
        far = p[:, :-4, 2:-2] + p[:, 4:, 2:-2] + p[:, 2:-2, :-4] + p[:, 2:-2, 4:]
        damping = sponge_y[:, None] + sponge_x[None, :]
        new = 2 * u - (1 - damping) * before + c2 * (4 / 3 * near - far / 12 - 5 * u)
        new /= 1 + damping
        new[shot, sy, sx] += c2[sy, sx] * wavelet
        return new, u, new[:, depth, receivers], new

    u = g.uniform((shots, ny, nx))
    constants = g.shared(0.1, 0.2), g.uniform((ny,), 0, 0.1), g.uniform((nx,), 0, 0.1)
    return Problem(step, (u, u.clone()), constants, (g.series(),), every=(1, 5))


@equation(1, least=3)
def driven_string(g):
    """A clock in the state shakes one end. The other is free, and is recorded."""

    def step(u, v, t, dt):
        v[..., 1:-1] += dt * (u[..., 2:] - 2 * u[..., 1:-1] + u[..., :-2])
        u[..., 1:-1] += dt * v[..., 1:-1]
        u[..., 0] = torch.sin(0.7 * t) * torch.exp(-0.1 * t)
        u[..., -1] = u[..., -2]
        return u, v, t + dt, u[..., -1]

    return Problem(step, (g.field(), g.field(), g.tensor(0.0)), (g.tensor(0.5),))


@equation(1, 2, 3)
def pumped_sine_gordon(g):
    """The clock counts in integers, and the pump is a profile along the first axis."""

    def step(u, v, n, profile):
        pump = torch.cos(0.25 * n.to(u.dtype)) * profile.view(-1, *[1] * (g.rank - 1))
        v = 0.9 * v + 0.2 * (ring_laplacian(u, g.dims) - 0.1 * u.sin() + 0.1 * pump)
        return u + 0.2 * v, v, n + 1

    return Problem(step, (g.field(), g.field(), g.tensor(0)), (g.uniform(g.shape[:1]),))


@equation(2)
def schroedinger(g):
    def step(real, imaginary, potential):
        def hamiltonian(psi):
            return -0.5 * laplacian(pad(psi, 2, "circular"), 2) + potential * psi

        real = real + 0.1 * hamiltonian(imaginary)
        imaginary = imaginary - 0.1 * hamiltonian(real)
        return real, imaginary, real**2 + imaginary**2

    return Problem(step, (g.field(), g.field()), (g.shared(0, 1),), every=3)


# Staggered grids


@equation(1, least=3)
def maxwell_with_mur_ends(g):
    middle = g.shape[0] // 2

    def step(ez, hy, pulse):
        old = ez.clone()
        hy += 0.5 * (ez[..., 1:] - ez[..., :-1])
        ez[..., 1:-1] += 0.5 * (hy[..., 1:] - hy[..., :-1])
        ez[..., 0] = old[..., 1] - (ez[..., 1] - old[..., 0]) / 3
        ez[..., -1] = old[..., -2] - (ez[..., -2] - old[..., -1]) / 3
        ez[..., middle] += pulse
        return ez, hy

    return Problem(step, (g.field(), g.field(grow=[-1])), per_step=(g.series(),))


@equation(2, least=3)
def yee_with_pml(g):
    ny, nx = g.shape
    bx_h, by_h = g.uniform((nx - 1,), 0.8, 1), g.uniform((ny - 1, 1), 0.8, 1)
    bx_e, by_e = g.uniform((nx - 2,), 0.8, 1), g.uniform((ny - 2, 1), 0.8, 1)

    def step(ez, hx, hy, psi_hx, psi_hy, psi_ex, psi_ey, permittivity):
        dy, dx = ez[..., 1:, :] - ez[..., :-1, :], ez[..., :, 1:] - ez[..., :, :-1]
        psi_hx = by_h * psi_hx + (by_h - 1) * dy
        psi_hy = bx_h * psi_hy + (bx_h - 1) * dx
        hx -= 0.5 * (dy + psi_hx)
        hy += 0.5 * (dx + psi_hy)
        dx = hy[..., 1:-1, 1:] - hy[..., 1:-1, :-1]
        dy = hx[..., 1:, 1:-1] - hx[..., :-1, 1:-1]
        psi_ex = bx_e * psi_ex + (bx_e - 1) * dx
        psi_ey = by_e * psi_ey + (by_e - 1) * dy
        ez[..., 1:-1, 1:-1] += 0.5 / permittivity[1:-1, 1:-1] * (dx + psi_ex - dy - psi_ey)
        return ez, hx, hy, psi_hx, psi_hy, psi_ex, psi_ey

    grown = [(0, 0), (-1, 0), (0, -1), (-1, 0), (0, -1), (-2, -2), (-2, -2)]
    return Problem(step, tuple(g.field(grow=grow) for grow in grown), (g.shared(1, 4),))


@equation(3)
def yee(g):
    def step(ex, ey, ez, hx, hy, hz):
        x, y, z = g.dims
        hx = hx - 0.4 * (ez.diff(dim=y) - ey.diff(dim=z))
        hy = hy - 0.4 * (ex.diff(dim=z) - ez.diff(dim=x))
        hz = hz - 0.4 * (ey.diff(dim=x) - ex.diff(dim=y))
        ex[..., :, 1:-1, 1:-1] += 0.4 * (hz.diff(dim=y)[..., 1:-1] - hy.diff(dim=z)[..., 1:-1, :])
        ey[..., 1:-1, :, 1:-1] += 0.4 * (
            hx.diff(dim=z)[..., 1:-1, :, :] - hz.diff(dim=x)[..., 1:-1]
        )
        ez[..., 1:-1, 1:-1, :] += 0.4 * (
            hy.diff(dim=x)[..., 1:-1, :] - hx.diff(dim=y)[..., 1:-1, :, :]
        )
        return ex, ey, ez, hx, hy, hz

    grown = [(0, 1, 1), (1, 0, 1), (1, 1, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]
    return Problem(step, tuple(g.field(grow=grow) for grow in grown))


@equation(2)
def shallow_water(g):
    """An Arakawa C grid in a closed basin, with upwind depths and quadratic drag."""

    def step(eta, u, v, depth):
        u[..., :, 1:-1] -= 0.2 * torch.diff(eta, dim=-1)
        v[..., 1:-1, :] -= 0.2 * torch.diff(eta, dim=-2)
        u, v = u / (1 + 0.1 * u.abs()), v / (1 + 0.1 * v.abs())
        h = depth + eta
        flux_x, flux_y = torch.zeros_like(u), torch.zeros_like(v)
        ui, vi = u[..., :, 1:-1], v[..., 1:-1, :]
        flux_x[..., :, 1:-1] = ui * torch.where(ui > 0, h[..., :, :-1], h[..., :, 1:])
        flux_y[..., 1:-1, :] = vi * torch.where(vi > 0, h[..., :-1, :], h[..., 1:, :])
        return eta - 0.2 * (flux_x.diff(dim=-1) + flux_y.diff(dim=-2)), u, v

    state = tuple(g.field(-0.1, 0.1, grow) for grow in [(0, 0), (0, 1), (1, 0)])
    return Problem(step, state, (g.shared(1, 2),))


# Diffusion and reaction


@equation(1, 2, 3)
def heat_with_varying_conductivity(g):
    def step(u, k, forcing):
        change = 0.01 * forcing
        for d in g.dims:
            n = u.size(d)
            left, right = k.narrow(d, 0, n - 1), k.narrow(d, 1, n - 1)
            flux = 2 * left * right / (left + right) * torch.diff(u, dim=d)
            wall = torch.zeros_like(u.narrow(d, 0, 1))
            change = change + torch.diff(flux, dim=d, prepend=wall, append=wall)
        return u + change

    return Problem(step, (g.field(),), (g.shared(0.05, 0.15),), (g.series(*g.shape),))


@equation(1, 2, 3, least=3)
def heat_between_walls(g):
    """Each axis has a hot wall, and an insulated one that copies the row just written."""

    def step(u):
        new = u.clone()
        new[(..., *[slice(1, -1)] * g.rank)] += 0.15 * laplacian(u, g.rank)
        for d in g.dims:
            new.select(d, 0).fill_(1.0)
            new.select(d, -1).copy_(new.select(d, -2))
        return new

    return Problem(step, (g.field(),))


@equation(2, least=3)
def advection_with_ghost_cells(g):
    """The state carries its own border: periodic along x, and mirrored along y."""

    def step(q):
        q[..., :, 0] = q[..., :, -2]
        q[..., :, -1] = q[..., :, 1]
        q[..., 0, :] = q[..., 1, :]
        q[..., -1, :] = -q[..., -2, :]
        centre = q[..., 1:-1, 1:-1]
        q[..., 1:-1, 1:-1] = (
            centre - 0.3 * (centre - q[..., 1:-1, :-2]) - 0.2 * (centre - q[..., :-2, 1:-1])
        )
        return q

    return Problem(step, (g.field(),))


@equation(1, 2, 3)
def gray_scott(g):
    feed, kill = 0.04, 0.06

    def step(u, v):
        reaction = u * v**2
        return (
            u + 0.14 * ring_laplacian(u, g.dims) - reaction + feed * (1 - u),
            v + 0.07 * ring_laplacian(v, g.dims) + reaction - (feed + kill) * v,
        )

    return Problem(step, (g.field(0.5, 1), g.field(0, 0.25)))


def _fisher(g, mode):
    def step(u, rate):
        return u + 0.1 * laplacian(pad(u, g.rank, mode), g.rank) + rate * u * (1 - u)

    return Problem(step, (g.field(0, 1),), (g.tensor(0.05),))


@equation(1, 2, 3, least=2)
def fisher_reflect(g):
    return _fisher(g, "reflect")


@equation(1, 2, 3)
def fisher_replicate(g):
    return _fisher(g, "replicate")


@equation(1, 2, 3)
def fisher_circular(g):
    return _fisher(g, "circular")


@equation(1)
def hodgkin_huxley_cable(g):
    """Voltages are in units of 100 mV. The gates follow the Rush-Larsen scheme."""

    def gate(x, alpha, beta):
        return torch.lerp(alpha / (alpha + beta), x, torch.exp(-0.01 * (alpha + beta)))

    def step(v, m, h, n):
        m = gate(m, F.softplus(10 * v + 4), 4 * torch.exp(-(v + 0.65) / 0.18))
        h = gate(h, 0.07 * torch.exp(-(v + 0.65) / 0.2), torch.sigmoid(10 * v + 3.5))
        n = gate(n, 0.1 * torch.log1p(torch.exp(10 * v + 5.5)), 0.125 * torch.exp2(-2 * v - 1.3))
        current = 120 * m**3 * h * (v - 0.5) + 36 * n.pow(4) * (v + 0.77) + 0.3 * (v + 0.54)
        sealed = torch.cat([v[..., :1], v, v[..., -1:]], dim=-1)
        return v + 0.2 * torch.diff(sealed, n=2) - 0.01 * current, m, h, n

    return Problem(step, (g.field(-0.7, -0.6), *(g.field(0.1, 0.4) for _ in range(3))))


@equation(1, 2, 3)
def red_black_relaxation(g):
    """Poisson's equation, with electrodes that hold their voltage and cells that leak."""
    parity = sum(torch.meshgrid([torch.arange(n) for n in g.shape], indexing="ij")) % 2
    red = g.tensor(parity == 0)

    def step(phi, charge, electrodes, leaks):
        for colour in (red, ~red):
            residual = laplacian(pad(phi, g.rank), g.rank) + charge
            phi = torch.where(colour, phi + 1.2 * residual / (2 * g.rank), phi)
        phi[..., electrodes] = 1.0
        phi[..., leaks] *= 0.5
        return phi

    return Problem(step, (g.field(),), (g.shared(), g.mask(0.1), g.mask(0.2)))


# Fluids


@equation(1)
def burgers_upwind(g):
    def step(u):
        left, right = torch.roll(u, 1, -1), torch.roll(u, -1, -1)
        slope = torch.where(u > 0, u - left, right - u)
        return u - 0.3 * u * slope + 0.1 * (left - 2 * u + right)

    return Problem(step, (g.field(),))


@equation(1)
def euler_with_rusanov_fluxes(g):
    def step(q):
        p = torch.cat([q[..., :1], q, q[..., -1:]], -1)
        density, momentum, energy = p.unbind(-2)
        u = momentum / density
        pressure = 0.4 * (energy - 0.5 * momentum * u)
        flux = torch.stack([momentum, momentum * u + pressure, (energy + pressure) * u], -2)
        speed = u.abs() + torch.sqrt(1.4 * pressure / density)
        fastest = torch.maximum(speed[..., 1:], speed[..., :-1]).unsqueeze(-2)
        faces = 0.5 * (flux[..., 1:] + flux[..., :-1] - fastest * p.diff())
        return q - 0.2 * faces.diff()

    return Problem(step, (torch.stack([g.field(1, 2), g.field(-0.3, 0.3), g.field(2, 3)], -2),))


@equation(2, least=4)
def lid_driven_cavity(g):
    """Vorticity and stream function, with two Jacobi sweeps a step and Thom's walls."""

    def step(psi, w):
        for _ in range(2):
            psi[..., 1:-1, 1:-1] += 0.25 * (laplacian(psi, 2) + w[..., 1:-1, 1:-1])
        w[..., 0, :] = -2 * psi[..., 1, :]
        w[..., -1, :] = -2 * psi[..., -2, :] - 0.2
        w[..., 1:-1, 0] = -2 * psi[..., 1:-1, 1]
        w[..., 1:-1, -1] = -2 * psi[..., 1:-1, -2]
        u = (psi[..., 2:, 1:-1] - psi[..., :-2, 1:-1]) / 2
        v = (psi[..., 1:-1, :-2] - psi[..., 1:-1, 2:]) / 2
        wx = (w[..., 1:-1, 2:] - w[..., 1:-1, :-2]) / 2
        wy = (w[..., 2:, 1:-1] - w[..., :-2, 1:-1]) / 2
        w[..., 1:-1, 1:-1] += 0.1 * (laplacian(w, 2) - u * wx - v * wy)
        return psi, w

    return Problem(step, (g.field(-0.1, 0.1), g.field(-0.1, 0.1)))


D2Q9 = [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1)]
WEIGHTS = [4 / 9, *[1 / 9] * 4, *[1 / 36] * 4]
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]


@equation(2)
def lattice_boltzmann_channels_first(g):
    c, w = g.tensor(torch.tensor(D2Q9).double()), g.tensor(WEIGHTS)[:, None, None]

    def step(f, solid):
        rho = f.sum(-3, keepdim=True)
        u = torch.einsum("...qyx,qd->...dyx", f, c) / rho
        cu = torch.einsum("qd,...dyx->...qyx", c, u)
        equilibrium = w * rho * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * (u * u).sum(-3, keepdim=True))
        f = torch.where(solid, f[..., OPPOSITE, :, :], f - (f - equilibrium) / 0.8)
        streamed = [f[..., q, :, :].roll(D2Q9[q], (-2, -1)) for q in range(9)]
        return torch.stack(streamed, -3), u.norm(dim=-3)

    return Problem(step, (w * g.field(0.9, 1.1, channels=[9]),), (g.mask(0.1),), every=4)


@equation(2)
def lattice_boltzmann_channels_last(g):
    cy, cx = g.tensor(torch.tensor(D2Q9).double()).T

    def step(f, solid):
        for q, (y, x) in enumerate(D2Q9):
            f[..., q] = torch.roll(f[..., q], x, dims=-1)
            f[..., q] = torch.roll(f[..., q], y, dims=-2)
        bounced = f[..., solid, :][..., OPPOSITE]
        rho = torch.sum(f, -1)
        ux, uy = torch.sum(f * cx, -1) / rho, (f @ cy) / rho
        equilibrium = torch.zeros_like(f)
        for q, ((y, x), w) in enumerate(zip(D2Q9, WEIGHTS, strict=True)):
            cu = x * ux + y * uy
            equilibrium[..., q] = rho * w * (1 + 3 * cu + 9 * cu**2 / 2 - 3 * (ux**2 + uy**2) / 2)
        f += -(1 / 0.8) * (f - equilibrium)
        f[..., solid, :] = bounced
        return f

    f = g.uniform((*g.batch, *g.shape, 9), 0.1, 0.12)
    return Problem(step, (f,), (g.mask(0.1),))


@equation(1, 2, 3)
def runge_kutta(g):
    """Advection and diffusion with a cubic loss, by the classical four stages."""

    def rate(u, wind):
        carried = wind * (u.roll(-1, -1) - u.roll(1, -1)) / 2
        return 0.2 * ring_laplacian(u, g.dims) - carried - 0.1 * u**3

    def step(u, wind, dt=0.5):
        k1 = rate(u, wind)
        k2 = rate(u + dt / 2 * k1, wind)
        k3 = rate(u + dt / 2 * k2, wind)
        k4 = rate(u + dt * k3, wind)
        return u + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    return Problem(step, (g.field(),), (g.shared(-0.3, 0.3),))


@equation(1, 2, 3)
def spins(g):
    """Landau-Lifshitz: unit vectors precess about their neighbours, and relax towards them."""
    axis = -1 - g.rank

    def step(m, applied):
        h = 0.1 * ring_laplacian(m, g.dims) + applied.view(3, *[1] * g.rank)
        torque = torch.linalg.cross(m, h, dim=axis)
        m = m - 0.2 * torque - 0.2 * torch.linalg.cross(m, torque, dim=axis)
        return m / torch.linalg.vector_norm(m, dim=axis, keepdim=True)

    return Problem(step, (g.field(0.3, 0.8, channels=[3]),), (g.tensor([0.1, 0.2, 0.9]),))


# Images and interfaces


@equation(2, least=2)
def total_variation(g):
    """Denoising by the primal-dual method of Chambolle and Pock."""

    def step(u, bar, p, noisy):
        dy = F.pad(bar[..., 1:, :] - bar[..., :-1, :], (0, 0, 0, 1))
        dx = F.pad(bar[..., :, 1:] - bar[..., :, :-1], (0, 1))
        p = p + 0.35 * torch.stack([dy, dx])
        p = p / p.square().sum(0).sqrt().clamp(min=1)
        divergence = F.pad(p[0, ..., :-1, :], (0, 0, 1, 1)).diff(dim=-2)
        divergence += F.pad(p[1, ..., :, :-1], (1, 1)).diff(dim=-1)
        new = (u + 0.35 * (divergence + 2 * noisy)) / 1.7
        return new, 2 * new - u, p

    noisy = g.field(0, 3)
    return Problem(step, (noisy, noisy, torch.stack([g.field(), g.field()])), (noisy,))


@equation(1, 2, 3, least=2)
def mean_curvature_flow(g):
    def step(phi):
        slopes = torch.gradient(phi, dim=g.dims)
        norm = torch.sqrt(sum(s**2 for s in slopes) + 1)
        pairs = zip(slopes, g.dims, strict=True)
        return phi + 0.1 * norm * sum(torch.gradient(s / norm, dim=d)[0] for s, d in pairs)

    return Problem(step, (g.field(),))


@equation(2)
def level_set_reinitialisation(g):
    """Godunov's scheme, which turns a level set into a distance."""

    def step(phi, start):
        p = pad(phi, 2, "replicate")
        a, b = phi - p[..., 1:-1, :-2], p[..., 1:-1, 2:] - phi
        c, d = phi - p[..., :-2, 1:-1], p[..., 2:, 1:-1] - phi
        outside = torch.hypot(torch.max(a.relu(), (-b).relu()), torch.max(c.relu(), (-d).relu()))
        inside = torch.hypot(
            torch.minimum(a.clamp_max(0), -b.clamp_min(0)),
            torch.minimum(c.clamp_max(0), -d.clamp_min(0)),
        )
        slope = torch.where(start.sign() > 0, outside, inside)
        return phi - 0.3 * start * torch.rsqrt(start**2 + 1) * (slope - 1)

    start = g.field()
    return Problem(step, (start,), (start,))


# Windows


@equation(1, 2, 3)
def cahn_hilliard(g):
    convolve = getattr(F, f"conv{g.rank}d")
    spike = F.pad(torch.ones([1] * g.rank), [2, 2] * g.rank)
    kernel = g.tensor(laplacian(spike, g.rank))[None, None]

    def step(c):
        def del2(x):
            return convolve(F.pad(x, [1, 1] * g.rank, mode="circular"), kernel)

        return c + 0.01 * del2(c**3 - c - 0.5 * del2(c))

    return Problem(step, (images(g, 1),))


class NeuralAutomaton(nn.Module):
    def __init__(self, rank):
        super().__init__()
        convolution = getattr(nn, f"Conv{rank}d")
        self.perceive = convolution(3, 6, 3, padding=1, groups=3, bias=False)
        self.update = nn.Sequential(convolution(6, 4, 1), nn.ReLU(), convolution(4, 3, 1))

    def forward(self, x):
        return 0.9 * x + 0.1 * torch.tanh(self.update(self.perceive(x)))


@equation(1, 2, 3)
def neural_automaton(g):
    return Problem(g.module(NeuralAutomaton(g.rank)), (images(g, 3),))


@equation(1, 2, 3, least=3)
def fire_and_smoke(g):
    """Fire jumps to the neighbours that have fuel, and its smoke spreads by averaging."""
    largest, average = getattr(F, f"max_pool{g.rank}d"), getattr(F, f"avg_pool{g.rank}d")

    def step(fire, smoke, fuel):
        fire = torch.minimum(0.95 * largest(fire, 3, stride=1, padding=1), fuel)
        return fire, average(smoke, 3, 1, 1, count_include_pad=False) + 0.05 * fire

    return Problem(step, (images(g, 1, 0, 1), images(g, 1, 0, 1)), (g.shared(0, 1),))


# Integers and bool


@equation(1)
def rule_30(g):
    def step(cells):
        return cells.roll(1, -1) ^ (cells | cells.roll(-1, -1)), cells

    return Problem(step, (g.integers(2, torch.bool),))


@equation(2)
def life_in_bytes(g):
    def step(cells):
        around = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]
        n = sum(torch.roll(cells, shift, (-2, -1)) for shift in around)
        return ((n == 3) | ((cells == 1) & (n == 2))).to(torch.uint8)

    return Problem(step, (g.integers(2, torch.uint8),))


@equation(2, 3)
def life_in_bool(g):
    convolve, window = getattr(F, f"conv{g.rank}d"), [3] * g.rank
    born = {2: 3, 3: 6}[g.rank]

    def step(alive):
        cells = alive.float().view(-1, 1, *g.shape)
        ones = torch.ones(1, 1, *window, device=alive.device)
        n = (convolve(cells, ones, padding="same") - cells).round().view_as(alive)
        return torch.logical_or(n == born, torch.logical_and(alive, n == born - 1))

    return Problem(step, (g.integers(3, torch.int8) == 0,))


@equation(1, 2, 3)
def sandpile(g):
    def step(grains, topplings, spouts):
        falls = grains // (2 * g.rank)
        grains = grains + laplacian(pad(falls, g.rank), g.rank)
        one = torch.ones(spouts.shape[1], dtype=grains.dtype, device=grains.device)
        return grains.index_put_(tuple(spouts), one, accumulate=True), topplings + (falls > 0)

    state = g.integers(20, torch.int32), g.integers(1, torch.int64)
    return Problem(step, state, (g.points(5),))


@equation(2)
def excitable_medium(g):
    """Greenberg-Hastings: 0 rests, 1 is excited, and 2 to 4 recover."""

    def step(phase):
        excited = F.pad(phase == 1, (1, 1, 1, 1))
        near = excited[..., 2:, 1:-1] | excited[..., :-2, 1:-1]
        near |= excited[..., 1:-1, 2:] | excited[..., 1:-1, :-2]
        new = (phase + 1) % 5
        new[(phase == 0) & ~near] = 0
        return new

    return Problem(step, (g.integers(5, torch.int16),))
