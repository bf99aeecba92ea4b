"""Whatever a step reads and however it is called, `evolve` means the loop."""

import functools
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from assertions import assert_same_bits
from equations import EQUATIONS
from problems import as_tuple, fused, loop
from support import TORCH_REALS, name_of, random
from torch.testing import assert_close

import cudacourse

RATE = 0.1
ERRORS = (TypeError, ValueError, RuntimeError)


def heat(u, rate=0.2):
    return u + rate * (u.roll(1, -1) + u.roll(-1, -1) + u.roll(1, -2) + u.roll(-1, -2) - 4 * u)


def wave(u, before):
    return heat(u) + u - before, u


def watched(u):
    new = heat(u)
    return new, new[2], new


def assert_means_the_loop(step, *arguments, steps=5, **options):
    found = as_tuple(fused(step, *arguments, steps=steps, **options))
    assert_close(found, loop(step, *arguments, steps=steps, **options))


@pytest.fixture
def u(device):
    return random((9, 12), torch.float64, device)


def test_a_changed_closure_is_never_stale(u):
    def step(u):
        return heat(u, rate) + source

    for rate in (0.1, 0.2, 0, 1, 0.1):  # noqa: B007
        source = torch.randn_like(u)
        assert_means_the_loop(step, u)
        source.mul_(2)
        assert_means_the_loop(step, u)


def test_closures_of_one_function_are_told_apart(u):
    def moving(by):
        return lambda u: 0.5 * u.roll(by, -1)

    for by in (1, -2, 1):
        assert_means_the_loop(moving(by), u)


def test_a_changed_global_is_never_stale(u, monkeypatch):
    def inner(u):
        return heat(u, RATE)

    def step(u):
        return inner(u)

    assert_means_the_loop(step, u)
    for name, value in [("RATE", 0.15), ("heat", lambda u, rate: rate * u.roll(1, 0))]:
        monkeypatch.setattr(sys.modules[__name__], name, value)
        assert_means_the_loop(step, u)


def test_changed_settings_are_never_stale(u):
    settings = SimpleNamespace(rates={"heat": [0.1]}, clamps=False)

    def step(u):
        new = heat(u, settings.rates["heat"][0])
        return new.clamp(min=0) if settings.clamps else new

    assert_means_the_loop(step, u)
    settings.rates["heat"][0] = 0.2
    assert_means_the_loop(step, u)
    settings.clamps = True
    assert_means_the_loop(step, u)


def test_values_that_python_reads_are_never_stale(u):
    """Neither a write through `data` nor one to an array counts as a change to torch."""
    rates, by = np.array([0.1]), torch.tensor([1, 0])

    def step(u):
        return heat(u, rates[0]).roll(by.tolist(), (0, 1))

    for change in (lambda: None, lambda: rates.fill(0.2), lambda: by.data.add_(1)):
        change()
        assert_means_the_loop(step, u)


class Plate(torch.nn.Module):
    def __init__(self, u):
        super().__init__()
        self.rate = 0.1
        self.gain = torch.nn.Parameter(u.new_tensor(0.9))
        self.register_buffer("source", torch.randn_like(u))

    def forward(self, u):
        return self.gain * heat(u, self.rate) + (self.source if self.training else 0)


@torch.no_grad()
def test_a_changed_module_is_never_stale(u):
    plate = Plate(u)
    for change in (
        lambda: None,
        lambda: setattr(plate, "rate", 0.2),
        lambda: plate.gain.mul_(0.5),
        lambda: setattr(plate, "source", torch.randn_like(u)),
        plate.eval,
        lambda: plate.register_forward_hook(lambda module, inputs, result: -result),
    ):
        change()
        assert_means_the_loop(plate, u)


@torch.no_grad()
def test_any_callable_is_a_step(u):
    for step in (functools.partial(heat, rate=0.1), Plate(u).forward, lambda *fields: -fields[0]):
        assert_means_the_loop(step, u)
    assert_means_the_loop(torch.sin, u)


def test_a_number_may_be_among_the_constants(u):
    for rate in (0.1, 0.2):
        assert_means_the_loop(heat, u, (rate,))


def test_the_same_tensor_may_be_passed_twice(u):
    other = torch.randn_like(u)
    for state in [(u, u), (u, other), (other, other)]:
        assert_means_the_loop(wave, state)
        assert_means_the_loop(lambda a, b, c: (heat(a) + c * u, b - a), state, (u,))


def test_a_step_may_change_its_state_in_place(u):
    def step(u, v):
        v[1:-1] += 0.1 * (u[2:] - u[:-2])
        u.add_(v, alpha=0.1)
        return u, v, u[0]

    before = u.clone()
    assert_means_the_loop(step, (u, u))
    assert_same_bits(u, before)


def test_a_step_may_swap_its_buffers(u):
    def step(u, spare):
        spare[1:-1] = 0.5 * (u[2:] + u[:-2])
        return spare, u

    assert_means_the_loop(step, (u, torch.randn_like(u)))


@pytest.mark.parametrize("steps", [0, 1, 2])
def test_results_share_no_memory(u, steps):
    constant = torch.randn_like(u)
    results = fused(lambda a, b, c, d: (a, d, d), (u, u, u), (constant,), steps=steps)
    assert len({x.untyped_storage().data_ptr() for x in (u, constant, *results)}) == 5


def test_a_lone_tensor_stands_for_a_tuple_of_one(u):
    expected = loop(heat, u, steps=5)
    assert_close(fused(heat, u, steps=5), expected[0])
    assert_close(fused(lambda u: (heat(u),), (u,), steps=5), expected)
    assert_close(fused(lambda u: [heat(u)], [u], steps=5), expected)
    rates = u.new_full([5], 0.2)
    assert_close(fused(heat, u, rates[0], steps=5), expected[0])
    assert_close(fused(heat, u, per_step=rates, steps=5), expected[0])


@pytest.mark.parametrize("every", [1, 3, (1, 4), (7, 2), [11, 12]], ids=str)
def test_every_keeps_the_frames_after_its_multiples(u, every):
    assert_means_the_loop(watched, u, steps=11, every=every)


def test_per_step_may_be_longer_than_the_run(u):
    def step(u, rate, row, field):
        return heat(u, rate) + row * field

    per_step = [torch.rand(8, *shape).to(u) / 4 for shape in [(), u.shape[1:], u.shape]]
    assert_means_the_loop(step, u, per_step=per_step)


def test_no_steps_give_the_state_and_no_frames(u):
    last, rows, frames = fused(watched, u, steps=0)
    assert_same_bits(last, u)
    assert (rows.shape, frames.shape, frames.dtype) == ((0, 12), (0, 9, 12), u.dtype)


@pytest.mark.filterwarnings("ignore:.*evolve")
@pytest.mark.parametrize("shape", [(0, 9, 12), (4, 0), (0, 0, 0)], ids=str)
def test_an_empty_grid(shape, device):
    u = torch.ones(shape, device=device)
    last, frames = cudacourse.evolve(lambda u: (heat(u), u), u, steps=3)
    assert (last.shape, frames.shape) == (shape, (3, *shape))


@pytest.mark.parametrize("dtype", TORCH_REALS, ids=name_of)
def test_every_dtype_moves_exactly(dtype, device):
    x = random((9, 13), dtype, device)
    assert_same_bits(fused(lambda x: x.roll((1, -1), (0, 1)), x, steps=4), x.roll((4, -4), (0, 1)))


def test_half_fields_compute_in_float32(device):
    x = torch.full((40,), 1000, dtype=torch.float16, device=device)
    assert_same_bits(fused(lambda x: x * x.roll(1) / 1000, x, steps=3), x)


def test_nan_and_infinity_spread_as_in_the_loop(u):
    def step(u):
        u[1:-1] = torch.maximum(u[2:], 0 * u[:-2]).clamp(max=5)
        return u

    u[0, 0], u[4, 5], u[8, 11] = torch.inf, torch.nan, -torch.inf
    assert_close(fused(step, u, steps=3), loop(step, u, steps=3)[0], equal_nan=True)


def test_repeated_points_add_in_their_order(device):
    def step(u, at, kick):
        return u.index_put((at,), kick, accumulate=True)

    at, kicks = torch.full([50], 3), random((1, 50)) * 10 ** random((1, 50))
    found = fused(
        step, torch.zeros(8).to(device), at.to(device), per_step=kicks.to(device), steps=1
    )
    assert_same_bits(found[3], functools.reduce(torch.add, kicks[0]))


@pytest.mark.parametrize("name", ["seismic_shots_2d", "lid_driven_cavity_2d", "sandpile_3d"])
def test_the_callers_tensors_are_never_written(name, device):
    problem = EQUATIONS[name].problem([9] * EQUATIONS[name].rank, 7, device=device)
    inputs = [*problem.state, *problem.constants, *problem.per_step]
    before = [x.clone() for x in inputs]
    problem.run(fused, 7)
    assert_close(inputs, before, rtol=0, atol=0)


@pytest.mark.parametrize(
    "change",
    [lambda v: v[1:], lambda v: v[None], lambda v: v.float()],
    ids=["cut", "rank", "dtype"],
)
@pytest.mark.parametrize("gradient", [False, True])
@pytest.mark.filterwarnings("ignore:.*evolve")
def test_the_error_names_the_field_that_changed(u, change, gradient):
    def step(height, velocity):
        return height, change(velocity)

    with pytest.raises(ERRORS, match="velocity"):
        cudacourse.evolve(step, (u, u.clone().requires_grad_(gradient)), steps=2)


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        (heat, {"steps": -1}, "steps"),
        (heat, {"steps": 2.5}, "steps"),
        (heat, {"steps": 3, "per_step": torch.ones(2)}, "per_step"),
        (heat, {"steps": 3, "per_step": torch.ones(())}, "per_step"),
        (watched, {"steps": 3, "every": 0}, "every"),
        (watched, {"steps": 3, "every": (1, 2, 3)}, "every"),
        (lambda u: None, {"steps": 3}, "step"),
        (lambda u: (), {"steps": 3}, "step"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*evolve")
def test_a_bad_argument_is_named(step, options, message):
    with pytest.raises(ERRORS, match=message):
        cudacourse.evolve(step, torch.ones(4, 4), **options)


@pytest.mark.filterwarnings("ignore:.*evolve")
def test_the_steps_own_error_reaches_the_caller(u):
    with pytest.raises(ZeroDivisionError):
        cudacourse.evolve(lambda u: u * (1 / 0), u, steps=2)
    with pytest.raises(RuntimeError, match="must match the size"):
        cudacourse.evolve(lambda u: u + u[1:], u, steps=2)


@pytest.mark.filterwarnings("ignore:.*evolve")
def test_a_point_outside_the_grid_raises_on_the_cpu():
    def step(u, at):
        return heat(u), u[at, at]

    u = torch.randn(9, 12)
    assert_means_the_loop(step, u, torch.tensor([-9, 8]))
    for outside in (9, -10):
        with pytest.raises((IndexError, RuntimeError)):
            cudacourse.evolve(step, u, torch.tensor([0, outside]), steps=2)


def test_the_progress_bar_counts_the_steps_and_changes_nothing(u, capsys):
    def step(u, rate):
        return heat(u, rate), u[2], u

    options = {"steps": 101, "per_step": torch.rand(101).to(u) / 4, "every": (3, 7)}
    expected = fused(step, u, **options)
    assert capsys.readouterr().err == ""
    assert_close(fused(step, u, progress=True, **options), expected, rtol=0, atol=0)
    assert "101/101" in capsys.readouterr().err


@pytest.mark.parametrize("mode", ["constant", "circular"])
def test_an_index_into_a_table_is_checked_at_every_step(mode):
    def step(cells, rule):
        p = torch.nn.functional.pad(cells, (1, 1), mode)
        return rule[p[..., :-2] + p[..., 2:] - 5]  # which is out of range beyond the grid

    cells, rule = torch.ones(2, 3, 40, dtype=torch.long), torch.tensor([1, 1, 2, 1])
    assert torch.equal(fused(step, cells, rule, steps=9), loop(step, cells, rule, steps=9)[0])
    rule[1] = 7
    fused(step, cells, rule, steps=1)
    with pytest.raises(RuntimeError, match="an index is out of range"):
        fused(step, cells, rule, steps=2)


@pytest.mark.parametrize("writes", [False, True])
def test_an_index_among_the_channels_is_checked_at_every_call(writes):
    def step(f, order):
        return f.sum(0) + (f.index_put((order,), f) if writes else f[order])

    f, order = torch.rand(3, 20, 20), torch.tensor([2, 0, -2])
    torch.testing.assert_close(fused(step, f, order, steps=2), loop(step, f, order, steps=2)[0])
    order[0] = 3
    with pytest.raises(RuntimeError, match="an index is out of range"):
        cudacourse.evolve(step, f, order, steps=2)
