"""cudacourse.distributed.evolve. The functions that take a mesh run on every rank."""

from functools import partial

import pytest
import torch
from assertions import assert_same_bits
from equations import EQUATIONS
from problems import as_tuple, fused
from random_steps import random_equation
from ranks import Collectives, shard
from test_adjoints import LEARNING
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.testing import assert_close

from cudacourse import distributed

SIZES = {1: (101,), 2: (41, 22), 3: (35, 18, 19)}


def on_ranks(mesh, rank, cuts, exchange, step, state, constants, **options):
    """`cuts` has "batch" or "grid" for each dimension of the mesh. Constants stay plain."""

    def spread(x):
        dims = [x.ndim - rank if cut == "grid" else 0 for cut in cuts]
        is_field = x.ndim >= rank + ("batch" in cuts) and x.shape[-rank] > 2
        placements = [Shard(d) if is_field else Replicate() for d in dims]
        return DTensor.from_local(x, mesh).redistribute(placements=placements)

    state = [spread(x) for x in state]
    results = distributed.evolve(step, state, constants, steps_per_exchange=exchange, **options)
    assert [x.placements for x in results[: len(state)]] == [x.placements for x in state]
    return tuple(
        x.to(torch.int32 if x.dtype == torch.int16 else x.dtype).full_tensor().to(x.dtype)
        for x in as_tuple(results)
    )


def compare(mesh, equation, shape, steps, exchange, cuts=("grid",), batch=(), learns=True):
    problem = equation.problem(shape, steps, batch, torch.float64, mesh.device_type)
    sharded = partial(on_ranks, mesh, equation.rank, cuts, exchange)
    for found, expected in zip(problem.run(sharded, steps), problem.run(fused, steps), strict=True):
        assert_same_bits(found, expected)
    if learns:
        assert_close(problem.gradients(sharded, steps), problem.gradients(fused, steps))


def an_equation(mesh, name):
    equation = EQUATIONS[name]
    compare(mesh, equation, SIZES[equation.rank], 7, 3, learns=name in LEARNING)


@pytest.mark.parametrize("name", [name for name in EQUATIONS if "channels_last" not in name])
def test_an_equation_has_the_bits_of_one_rank(name, ranks):
    ranks.run(an_equation, name)


def a_random_step(mesh, seed):
    equation = random_equation(seed)
    compare(mesh, equation, SIZES[equation.rank], 6, 1 + seed % 4)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_step(seed, ranks):
    ranks.run(a_random_step, seed)


def extremes(mesh):
    for name in ("wave_with_points_2d", "gray_scott_2d"):
        compare(mesh, EQUATIONS[name], (4, 30), 5, 4)  # a third rank has no rows
        compare(mesh, EQUATIONS[name], (20, 30), 40, 1)  # which takes checkpoints
        compare(mesh, EQUATIONS[name], (20, 30), 0, None)


def test_few_rows_many_exchanges_and_no_steps(ranks):
    ranks.run(extremes)


def shots(mesh, cuts):
    compare(mesh, EQUATIONS["seismic_shots_2d"], (41, 22), 9, None, cuts, (5,))


def test_a_sharded_batch(ranks):
    ranks.run(shots, ["batch"])


def test_batch_and_grid_at_once(two_by_two):
    two_by_two.run(shots, ["batch", "grid"])


def traffic(mesh):
    def step(u, rate):
        return u + rate * (u.roll(1, 0) - u)

    u, rate = (shard(torch.rand(600, 10), mesh, Shard(0)) for _ in range(2))
    with Collectives() as seen:
        distributed.evolve(step, u, rate, steps=12, steps_per_exchange=4)
    assert len(seen.calls) == 1 + 3 and max(size for _, size in seen.calls) <= 2 * 4 * 10


def test_only_halos_travel(ranks):
    ranks.run(traffic)


def refusals(mesh):
    u = torch.rand(40, 40, device=mesh.device_type)
    rows, columns = (shard(u, mesh, Shard(d)) for d in (0, 1))
    for step, state, message in [
        (lambda u: u.roll(1, 0) + u.roll(1, 1), columns, "the first dimension of its grid"),
        (lambda u: u - u.mean(), rows, "must fuse, but .* reduces over the grid"),
        (lambda u: u + 1, u, "must be a DTensor"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            distributed.evolve(step, state, steps=2)


def test_refusals(ranks):
    ranks.run(refusals)
