"""cudacourse.distributed.stencil. The functions that take a mesh run on every rank."""

import itertools
import re
import sys

import pytest
import torch
from assertions import assert_same_bits
from ranks import Collectives, shard
from support import ROOT, random, run
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.testing import assert_close

import cudacourse
from cudacourse import distributed

MODES = ["constant", "replicate", "reflect", "symmetric", "circular", "valid"]


def whole(x):
    return x.full_tensor() if isinstance(x, DTensor) else x


def compare(mesh, placements, shape, window, mode, steps, fused, source=None, hold=None):
    """The result has the bits of one device's, and the gradients are close to its."""
    device = mesh.device_type
    x, weights = random(shape, torch.float64, device), random(window, torch.float64) / 3
    source = source and random(source, torch.float64, device)
    hold = hold and torch.rand(hold).to(device) < 0.3
    varying = [t.requires_grad_() for t in (x, weights, source) if t is not None]
    expected = cudacourse.stencil(x, weights, mode, 0.5, source, hold, steps=steps)
    seed = random(expected.shape, torch.float64, device)

    grid = shard(x, mesh, *placements).requires_grad_()
    for learns in (False, True):  # only the first fuses steps
        taps = weights if learns else weights.detach()
        found = distributed.stencil(
            grid, taps, mode, 0.5, source, hold, steps=steps, steps_per_exchange=fused
        )
        assert found.placements == grid.placements
        assert_same_bits(found.full_tensor(), expected)
        wanted = [t for t in varying if learns or t is not weights]
        gradients = torch.autograd.grad(found, [grid, *wanted[1:]], shard(seed, mesh, *placements))
        references = torch.autograd.grad(expected, wanted, seed, retain_graph=True)
        assert_close(list(map(whole, gradients)), list(references))


def sweep_lines(mesh, mode):
    """Four rows leave a third rank with none, and wide halos span several ranks."""
    for rows, window, (steps, fused) in itertools.product(
        [1, 4, 11, 38], [1, 2, 3, 6], [(0, None), (1, None), (5, 2), (4, 4), (7, None)]
    ):
        if mode != "valid" or rows > steps * (window - 1):
            compare(mesh, [Shard(0)], (rows,), (window,), mode, steps, fused)


@pytest.mark.parametrize("mode", MODES)
def test_lines_of_any_length_equal_one_devices(mode, ranks):
    ranks.run(sweep_lines, mode)


@pytest.mark.parametrize("mode", MODES)
def test_batched_grids_with_another_mode_across(mode, ranks):
    other = MODES[MODES.index(mode) - 1]
    ranks.run(compare, [Shard(1)], (2, 17, 12), (3, 4), f"{mode}, {other}", 3, 2)
    ranks.run(compare, [Shard(0)], (10, 8, 7), (4, 3, 3), mode, 3, 2)


@pytest.mark.parametrize("mode", ["constant", "reflect", "circular"])
@pytest.mark.parametrize("field", [(2, 13, 6), (13, 1), (6,), (2, 1, 6)], ids=str)
def test_source_and_hold_broadcast(mode, field, ranks):
    ranks.run(compare, [Shard(1)], (2, 13, 6), (3, 3), mode, 5, 2, field, field)


@pytest.mark.parametrize("placement", [Replicate(), Shard(0)], ids=str)
def test_a_grid_that_is_not_cut(placement, ranks):
    ranks.run(compare, [placement], (5, 7, 6), (3, 3), "reflect", 3, None, (7, 6), (5, 7, 6))


@pytest.mark.parametrize(
    "placements", [(Shard(0), Shard(1)), (Shard(1), Shard(0)), (Replicate(), Shard(1))], ids=str
)
def test_a_mesh_of_two_dimensions(placements, two_by_two):
    two_by_two.run(compare, placements, (3, 13, 6), (3, 3), "circular", 5, 2, (13, 1), (3, 13, 6))


def takes_dtensors(mesh):
    def gradients(stencil, x, weights, source):
        y = stencil(x, weights, "symmetric", 0, source, source > 1, steps=3)
        return torch.autograd.grad(y.square().sum(), [x, weights, source])

    plain = [random(s, torch.float64, mesh.device_type) for s in [(11, 6), (3, 3), (11, 6)]]
    sharded = [shard(t, mesh, Shard(d)) for t, d in zip(plain, [0, 0, 1], strict=True)]
    found = gradients(distributed.stencil, *(t.requires_grad_() for t in sharded))
    expected = gradients(cudacourse.stencil, *(t.requires_grad_() for t in plain))
    assert_close(list(map(whole, found)), list(expected))


def test_weights_and_fields_may_be_dtensors(ranks):
    ranks.run(takes_dtensors)


def exchanges(mesh):
    values, weights = random((64 * mesh.size(), 10), device=mesh.device_type), random((5, 3)) / 4
    x = shard(values, mesh, Shard(0))
    for fused, rounds, depth in [(6, 2, 12), (1, 12, 2), (50, 1, 24), (None, 3, 8)]:
        with Collectives() as seen:
            found = distributed.stencil(x, weights, "circular", steps=12, steps_per_exchange=fused)
        assert seen.calls == [("alltoall_base_", 2 * depth * 10 * (mesh.size() > 1))] * rounds
        assert_same_bits(whole(found), cudacourse.stencil(values, weights, "circular", steps=12))


def test_one_exchange_of_halos_serves_several_steps(ranks):
    ranks.run(exchanges)


def refuses(mesh):
    values, weights = random((6, 6), device=mesh.device_type), torch.ones(3, 3)
    x, parts = shard(values, mesh, Shard(0)), DTensor.from_local(values, mesh, [Partial()])
    for grid, options, message in [
        (values, {}, "x must be a DTensor, but is a Tensor"),
        (shard(values, mesh, Shard(1)), {}, "once along dimension 0, .* but has placements"),
        (parts, {}, "but has placements"),
        (x, {"steps_per_exchange": 0}, "steps_per_exchange must be at least 1, but is 0"),
        (x, {"mode": "wrap"}, "mode must be constant, .* but is 'wrap'"),
        (x, {"mode": "valid", "steps": 3}, "mode 'valid' needs weights that fit"),
        (x, {"source": values[:2]}, "source must broadcast"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            distributed.stencil(grid, weights, **options)
    with pytest.raises(RuntimeError, match="no second derivative"):
        y = distributed.stencil(x.requires_grad_(), weights)
        torch.autograd.grad(y.sum(), x, create_graph=True)
    assert_same_bits(whole(distributed.stencil(x, weights)), cudacourse.stencil(values, weights))


def test_bad_arguments_raise_on_every_rank(ranks):
    ranks.run(refuses)


def test_the_example_under_torchrun(device):
    count = 3 if device == "cpu" else torch.cuda.device_count()
    launcher = f"-m torch.distributed.run --nproc-per-node={count} --local-addr=127.0.0.1"
    rendezvous = "--rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
    printed = run(
        sys.executable,
        *f"{launcher} {rendezvous}".split(),
        ROOT / "examples/heat_distributed.py",
        *("--side=50", "--steps=30"),
        env={"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
        | ({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}),
    )
    assert re.search(f"{count} {'gloo' if device == 'cpu' else 'nccl'} rank", printed)
    assert "30 steps have the bits of one device's" in printed
