"""What the tracer makes of a step: the program's text, and what it takes to trace again."""

import dataclasses
import functools
import itertools
import random
import sys
import warnings
from collections import namedtuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from problems import as_tuple, fused, loop
from support import run
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close

import cudacourse

quietly = pytest.mark.filterwarnings("ignore:.*evolve")


def lines(step, *arguments, **options):
    plan = cudacourse.explain(step, *arguments, **options)
    assert plan.fused, plan
    return [line.split() for line in plan.program.splitlines()]


def definitions(operation, program):
    return [line[3:] for line in program if line[1:3] == ["=", operation]]


def reach(program):
    """How far the results look along any axis, through every chain of shifts."""
    looks = {}
    for name, _, operation, *words in (line for line in program if line[1] == "="):
        by = [int(word) for word in words[1:]] if operation == "shift" else [0] * 3
        operands = words[:1] if operation == "shift" else words
        found = set().union(*(looks.get(word, {(0, 0, 0)}) for word in operands))
        looks[name] = {tuple(map(sum, itertools.zip_longest(at, by, fillvalue=0))) for at in found}
    return max(abs(by) for found in looks.values() for at in found for by in at)


def laplacian(u, mode="constant", r=1):
    p = F.pad(u[None], [r] * 4, mode)[0]
    return p[2 * r :, r:-r] + p[: -2 * r, r:-r] + p[r:-r, 2 * r :] + p[r:-r, : -2 * r] - 4 * u


def assert_means_the_loop(step, *arguments, evolve=fused, steps=4, **options):
    found = as_tuple(evolve(step, *arguments, steps=steps, **options))
    assert_close(found, loop(step, *arguments, steps=steps, **options))


def field(*shape):
    return torch.rand(*shape, dtype=torch.float64)


@pytest.mark.parametrize("mode", ["constant", "replicate", "reflect", "circular"])
@pytest.mark.parametrize("r", [1, 4])
def test_padding_adds_no_reach(mode, r):
    program = lines(lambda u: u + 0.1 * laplacian(u, mode, r), field(50, 60))
    assert reach(program) == r
    assert {shifted for shifted, *_ in definitions("shift", program)} == {"state0"}
    assert bool(definitions("where", program)) == (mode in ("replicate", "reflect"))
    assert (["periodic", "y", "x"] in program) == (mode == "circular")


def test_stages_are_computed_once():
    def midpoint(u):
        return u + 0.1 * laplacian(u + 0.05 * laplacian(u, "circular"), "circular")

    program = lines(midpoint, field(50, 60))
    assert reach(program) == 2 and len(definitions("shift", program)) == 8


def test_staggered_fields_reach_one_cell():
    def yee(e, h):
        h += 0.5 * (e[1:] - e[:-1])
        e[1:-1] += 0.5 * (h[1:] - h[:-1])
        return e, h

    program = lines(yee, (field(100), field(99)))
    assert reach(program) == 1 and len(definitions("where", program)) == 1


def test_new_numbers_and_sizes_leave_the_structure():
    def structure(a, b, height, width):
        def step(u):
            new = a * u + b * laplacian(u, "replicate") + a * u
            new[height // 2, width // 2] += b
            new[-1] = a
            return new

        program = lines(step, field(height, width))
        bare = (line[:4] if "inside" in line else line for line in program)
        return [[word for word in line if "." not in word] for line in bare]

    first = structure(0.5, 0.1, 50, 60)
    assert first == structure(1.0, 1.0, 51, 1000) == structure(0.0, 4.0, 300, 41)


def test_channels_may_come_last_and_directions_from_a_tensor():
    directions = torch.tensor([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
    opposite, solid = torch.tensor([0, 3, 4, 1, 2]), field(30, 40) < 0.2

    def step(f):
        for i in range(5):
            f[:, :, i] = f[:, :, i].roll((directions[i, 0].item(), int(directions[i, 1])), (0, 1))
        bounced = f[solid, :][:, opposite]
        f += 0.5 * (f.mean(2, keepdim=True) - f)
        f[solid, :] = bounced
        return f

    assert ["state", "state0[5]", "float64", "y", "x"] in lines(step, field(30, 40, 5))
    assert_means_the_loop(step, field(30, 40, 5))
    directions.neg_()
    assert_means_the_loop(step, field(30, 40, 5))


def test_index_arrays_may_stand_for_shifts():
    east = torch.arange(100).roll(-1)

    def step(u):
        return 0.5 * (u + u[east])

    assert_means_the_loop(step, field(100))
    east.copy_(torch.arange(100).roll(2))
    assert_means_the_loop(step, field(100))


def test_index_arrays_may_be_made_in_the_step():
    def step(u):
        east = torch.arange(100) + 1
        east[east == 100] = 0
        return 0.5 * (u + u[east])

    assert_means_the_loop(step, field(100))


def test_strips_of_state_lie_along_either_edge():
    def step(e, h, top, bottom):
        slope = e.diff(dim=0)
        top, bottom = 0.9 * top + 0.1 * slope[:10], 0.9 * bottom + 0.1 * slope[-10:]
        h += 0.5 * slope
        h[:10] += top
        h[-10:] += bottom
        e[1:-1] += 0.5 * h.diff(dim=0)
        return e, h, top, bottom

    assert_means_the_loop(step, tuple(field(rows, 20) for rows in (90, 89, 10, 10)))


def test_shots_scatter_into_a_flattened_grid_from_a_table_of_kicks():
    at, kicks = torch.randint(0, 600, (4, 3)), field(50, 4, 3)

    def step(u, n):
        u = 0.5 * u.roll(1, 1)
        u.view(4, -1).scatter_add_(1, at, kicks[n])
        return u, u.flatten(1).gather(1, at)

    assert_means_the_loop(step, field(4, 20, 30), per_step=torch.arange(4) * 7)


@pytest.mark.parametrize(
    "output",
    [
        lambda f: f[:, 20:-20, 20:-20],
        lambda f: f[0, ::8, ::8],
        lambda f: f[:, [3, 50, -1], [4, 4, 70]],
        lambda f: f[1, 40].square().sum(),
        lambda f: f.flatten()[torch.tensor([5, 9000])],
        lambda f: F.pad(f, (2, 2))[0, 3, [0, 5, -1]],
        lambda f: f.norm(dim=0),
    ],
)
def test_outputs_that_sample_a_field(output):
    def step(f):
        f = torch.stack([laplacian(f[1]) / 8, f[0]])
        return f, output(f)

    assert_means_the_loop(step, field(2, 90, 80), steps=7, every=3)


DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int64, torch.float32, torch.float64]
BINARY = [torch.add, torch.mul, torch.div, torch.maximum, torch.lt, torch.eq, torch.logical_xor]
BINARY += [torch.atan2, torch.remainder, torch.bitwise_or, lambda a, b: a.clone().mul_(b)]
BINARY += [lambda a, b: torch.where(a > 3, a, b), lambda a, b: a.clamp(min=b), torch.pow]


@quietly
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_types_are_promoted_as_in_torch(dtype):
    a = torch.arange(-100, 120, 5).to(dtype)
    others = [torch.arange(1, 45).to(each) for each in DTYPES]
    others += [*(x[2] for x in others), True, 3, -2, 300, 2.5]
    for function, b in itertools.product(BINARY, others):

        def step(a, b, function=function):
            return a, function(a, b)

        try:
            expected = loop(step, a, (b,), steps=1)
        except (RuntimeError, TypeError):
            continue
        assert_close(cudacourse.evolve(step, a, (b,), steps=1), expected, equal_nan=True)


@dataclasses.dataclass(slots=True)
class Slotted:
    rate: float = 0.1


class Model:
    rate = 0.1

    def __init__(self):
        self.log = sys.stdout  # which the step never names
        self.history = []

    @property
    def half(self):
        return self.rate / 2

    @torch.no_grad()
    def step(self, u):
        return u + self.half * laplacian(u)


def test_changes_are_seen_wherever_a_number_is_kept(monkeypatch):
    model, slotted, array = Model(), Slotted(), np.array([0.1, 0.2])
    pair = namedtuple("Pair", "rates")([0.1])

    def step(u):
        return model.step(u) * slotted.rate + array[1] + pair.rates[0]

    for change in (
        lambda: model.history.append(1),
        lambda: monkeypatch.setattr(Model, "rate", 0.2),
        lambda: setattr(model, "rate", 0.15),
        lambda: setattr(slotted, "rate", 0.3),
        lambda: array.fill(0.5),
        lambda: pair.rates.insert(0, -0.5),
    ):
        change()
        assert_means_the_loop(step, field(9, 12))


def test_a_cached_function_and_a_compiled_step_fuse():
    @functools.cache
    def ramp(n):
        return torch.linspace(0, 1, n, dtype=torch.float64)

    for rate in (0.1, 0.2):
        assert_means_the_loop(lambda u, rate: rate * ramp(12) * u, field(9, 12), (rate,))
    assert cudacourse.explain(torch.compile(laplacian, backend="eager"), field(9, 12)).fused


def test_explaining_leaves_no_trace():
    calls, slotted, total, array = [], Slotted(), torch.zeros(()), np.zeros(1)
    generator = torch.get_rng_state()

    def counts(u):
        calls.append(1)
        slotted.rate += 1
        array[0] += 1
        return u

    for step in (counts, lambda u: u + total.add_(1), lambda u: u + torch.rand(())):
        assert not cudacourse.explain(step, torch.ones(4)).fused
    assert (calls, slotted.rate, total, array[0]) == ([], 0.1, 0, 0)
    assert torch.equal(generator, torch.get_rng_state())


@quietly
@pytest.mark.parametrize(
    "step",
    [
        lambda u: u + torch.tensor([u[0], u[1]]).sum(),
        lambda u: u + u.tolist()[2],
        lambda u: u + u[(u[0] > 1).long()],
        lambda u: u + len(u[u > 1]),
        lambda u: u + u[u > 0][:1],
        lambda u: u + float(f"{u[0]:.2f}"),
    ],
)
def test_no_value_of_the_state_is_taken_for_a_constant(step):
    assert_means_the_loop(step, field(50), evolve=cudacourse.evolve)


@quietly
def test_fields_that_come_to_share_memory():
    def step(u, v):
        u += 1
        v *= 2
        return u, u

    assert_means_the_loop(step, (field(5), field(5)), evolve=cudacourse.evolve)


@quietly
def test_the_loop_keeps_few_states_and_the_closure_of_its_forward_pass():
    def step(u):
        return (rate * u.roll(1)).sin() + u.mean()

    u, kept, rate = field(1000).requires_grad_(), [], 0.9
    (expected,) = torch.autograd.grad(loop(step, u, steps=100)[0].sum(), u)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
        last = cudacourse.evolve(step, u, steps=100)
    rate = 0.5
    assert_close(torch.autograd.grad(last.sum(), u)[0], expected)
    assert rate == 0.5 and sum(x.numel() for x in kept) <= 11 * u.numel()


def test_numbers_and_indices_on_the_cpu_join_a_field_on_another_device():
    def step(u, rate, at, kick):
        u = rate * u.roll(1)
        u[at] += kick
        return u, u[at]

    u, kicks = torch.ones(50, device="meta"), torch.ones(3, device="meta")
    found = fused(step, u, (torch.tensor(0.5), torch.tensor([3, 4])), per_step=kicks, steps=3)
    assert [(x.device.type, x.shape) for x in found] == [("meta", (50,)), ("meta", (3, 2))]


def test_fake_tensors():
    with FakeTensorMode():
        last, row = fused(lambda u: (laplacian(u), u[3]), torch.ones(40, 50), steps=5)
    assert (last.shape, row.shape) == ((40, 50), (5, 50))


def counting():
    calls = []
    return lambda u: calls.append(1) or u + len(calls)


def drawing():
    random.seed(0)
    return lambda u: u.roll(1) + random.random()


@quietly
@pytest.mark.parametrize("make", [counting, drawing, lambda: lambda u: u - u.mean() / 2])
def test_a_compiled_caller_leaves_its_graph_for_the_loop(make):
    def backend(module, inputs):
        graphs.append(module)
        return module

    torch.compiler.reset()
    step, u, graphs = make(), field(50), []
    found = torch.compile(lambda u: cudacourse.evolve(step, 2 * u, steps=5) + 1, backend=backend)(u)
    assert_close(found, loop(make(), 2 * u, steps=5)[0] + 1)
    assert not any("wrapper" in graph.code for graph in graphs)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_compiled_caller_may_define_the_step(backend):
    def simulate(u, speed, rate):
        c2 = speed.square()

        def step(u):
            u[1:-1] += rate * c2[1:-1] * (u[2:] - u[:-2])
            u[[2, 5]] = 0
            return u, u[[3, 9]]

        return cudacourse.evolve(step, u, steps=6, every=2)

    torch.compiler.reset()
    compiled = torch.compile(simulate, backend=backend, fullgraph=True)
    for rate in (0.1, 0.2, 0.3):
        inputs = field(50), field(50), rate
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "evolve")
            assert_close(compiled(*inputs), simulate(*inputs), rtol=0, atol=0)


def test_a_first_call_imports_no_compiler():
    program = """
import sys, torch, cudacourse
assert "cudacourse._evolve.trace" not in sys.modules
def step(u, at, kick):
    u = torch.nn.functional.pad(u, (1, 1))[2:].index_put((at,), 2 * kick, accumulate=True)
    return u, u[at]
cudacourse.evolve(step, torch.ones(50), torch.tensor([3]), per_step=torch.ones(2, 1), steps=2)
print({"torch._dynamo", "sympy"} & set(sys.modules))
"""
    assert run(sys.executable, "-c", program).split()[-1] == "set()"


@pytest.mark.parametrize("renamed", ["_disable_current_modes", "dynamo_bypassing_wrapper"])
def test_a_renamed_private_name_costs_only_fusion(renamed):
    program = f"""
import builtins, torch

def renaming_import(name, globals=None, locals=None, fromlist=(), level=0):
    if {renamed!r} in (fromlist or ()) and globals["__name__"].startswith("cudacourse"):
        raise ImportError("cannot import name {renamed}")
    return real(name, globals, locals, fromlist, level)

real, builtins.__import__ = builtins.__import__, renaming_import
import cudacourse
doubled = lambda u: cudacourse.evolve(lambda u: 2 * u, u, steps=3)
print(doubled(torch.ones(1)).item(), torch.compile(doubled, backend="eager")(torch.ones(1)).item())
"""
    assert run(sys.executable, "-W", "ignore", "-c", program).split()[-2:] == ["8.0", "8.0"]
