"""Fused gradients agree with autograd through the loop in float64."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from equations import EQUATIONS
from problems import Problem, assert_gradients_within_rounding, fused, loop
from random_programs import SmoothProgram
from random_steps import random_equation
from test_random import random_run
from torch.testing import assert_close

import cudacourse

SIZES = {1: (300,), 2: (19, 150), 3: (11, 13, 38)}
TOO_MANY_WEIGHTS = "neural_automaton_3d"
LEARNING = [
    name
    for name, equation in EQUATIONS.items()
    if equation.problem((12,) * equation.rank, 1).state[0].is_floating_point()
    and name != TOO_MANY_WEIGHTS
]


@pytest.mark.parametrize("name", LEARNING)
def test_an_equation(name, device):
    equation = EQUATIONS[name]
    equation.check_gradients(SIZES[equation.rank], 7, (2,), device=device)


@pytest.mark.parametrize("name", LEARNING)
def test_each_input_alone_on_a_grid_smaller_than_the_halo(name):
    equation = EQUATIONS[name]
    shape = [max(n, equation.least) for n in (2, 3, 4)[-equation.rank :]]
    for k in range(len(equation.problem(shape, 5).gradients(loop, 5))):
        equation.check_gradients(shape, 5, wanted=k.__eq__)


@pytest.mark.parametrize("name", ["wave_2d", "seismic_shots_2d", "gray_scott_3d"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_narrower_types(name, dtype, device):
    equation = EQUATIONS[name]
    equation.check_gradients(SIZES[equation.rank], 30, (2,), dtype, device)


@pytest.mark.parametrize("seed", range(60))
def test_a_random_step(seed, device):
    equation = random_equation(seed)
    shape, steps, batch, _ = random_run(seed, equation.rank)
    equation.check_gradients([min(n, 150) for n in shape], min(steps, 12), batch[:1], device=device)


@pytest.mark.parametrize("seed", range(60))
def test_a_random_program_against_differences(seed):
    program = SmoothProgram(seed)
    for x, gradient in zip(program.inputs, program.gradients(), strict=True):
        start, change, losses = x.detach().clone(), 1e-6 * torch.randn_like(x), []
        for sign in (1, -1):
            with torch.no_grad():
                x.copy_(start + sign * change)
                losses.append(program.loss())
                x.copy_(start)
        expected = (gradient * change).sum()
        assert_close(
            (losses[0] - losses[1]) / 2, expected, rtol=1e-5, atol=1e-14 * (1 + losses[0].abs())
        )


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(24))
def test_a_random_program(seed):
    assert_close(SmoothProgram(seed).gradients("cuda"), SmoothProgram(seed).gradients())


@pytest.mark.parametrize("seed", range(9))
def test_a_random_program_on_the_stand_in(seed, simulated_gpu):
    with simulated_gpu(seed // 3):
        found = SmoothProgram(seed).gradients()
    assert_close(found, SmoothProgram(seed).gradients())


def compare(step, *state):
    found, exact = (Problem(step, state).gradients(run, 1) for run in (fused, loop))
    assert_gradients_within_rounding(found, exact, 1, torch.float64)


SMOOTH = """sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
asinh atanh erf erfc reciprocal sigmoid sinc frac floor round deg2rad nan_to_num"""
BINARY = ["pow", "hypot", "copysign", "atan2", "fmod", "remainder", "div", "logaddexp", "xlogy"]


@pytest.mark.parametrize(
    "name", [*SMOOTH.split(), *BINARY, "acosh", "silu", "softplus", "gelu", "elu"]
)
def test_the_slope_of_a_function(name):
    function = getattr(torch, name, None) or getattr(F, name)
    a, b = 0.1 + 0.8 * torch.rand(2, 50, dtype=torch.float64) + (name == "acosh")
    compare(lambda a, b: (function(a, b) if name in BINARY else function(a), b), a, b)


CORNERS = {
    "maximum": lambda a, b, c: torch.maximum(a, b) + torch.minimum(b, c),
    "fmax": lambda a, b, c: torch.fmax(a, b) + torch.fmin(b, c),
    "clamp by numbers": lambda a, b, c: a.clamp(0, 1) + b.clamp_min(0) + c.clamp_max(0),
    "clamp by tensors": lambda a, b, c: a.clamp(b, b + c * c + 1) + c.clamp_max(a),
    "activations": lambda a, b, c: a.relu() + F.hardtanh(b) + F.leaky_relu(c) + F.elu(a) + b.abs(),
    "amax": lambda *xs: torch.stack(xs).amax(0) + torch.stack(xs).amin(0) / 2,
    "max": lambda *xs: torch.stack(xs).max(0)[0] + torch.stack(xs).min(0)[0] / 2,
    "norms": lambda *xs: sum(torch.stack(xs).norm(p, dim=0) for p in (1, 2, 3, math.inf)),
    "max_pool": lambda a, b, c: F.max_pool1d(b[None], 3, 1, 1)[0],
    "zeros": lambda a, b, c: (
        torch.xlogy(a, b + 2) + a.abs().pow(b + 2) + a.copysign(c) + a.atan2(b)
    ),
    "saturated": lambda a, b, c: (900 * a).sigmoid() + F.softplus(900 * b) + F.silu(900 * c),
}


@pytest.mark.parametrize("name", CORNERS)
def test_ties_and_corners_are_torchs(name, device):
    triples = list(itertools.product([-1.0, 0.0, 1.0], repeat=3)) * 2
    fields = torch.tensor(triples, dtype=torch.float64, device=device).T.unbind()
    compare(lambda a, b, c: (CORNERS[name](a, b, c), b, c), *(x.clone() for x in fields))


def test_what_a_step_does_not_use_may_be_infinite(device):
    """As is one over the radius, on the axis of a cylinder."""

    def step(u, inverse_radius):
        new = u.clone()
        new[1:-1] += 0.1 * inverse_radius[1:-1] * (u[2:] - u[:-2]) / u[1:-1]
        return new

    u, radius = 1 + torch.rand(40, device=device), torch.arange(40, device=device)
    problem = Problem(step, (u,), (1 / radius,))
    assert_close(problem.gradients(fused, 3), problem.gradients(loop, 3))


def test_only_what_depends_on_a_learned_input_needs_a_gradient(device):
    def step(u, v, clock, gain):
        return u * gain + v * clock, v.roll(1), clock + 1, u, v

    u, gain = torch.rand(40, device=device), torch.tensor(0.5, requires_grad=True)  # on the CPU
    results = fused(step, (u, u, u[0]), gain, steps=3)
    expected = loop(step, (u, u, u[0]), gain, steps=3)
    assert [x.requires_grad for x in results] == [x.requires_grad for x in expected]
    assert_close(*(torch.autograd.grad(r[0].mul_(2).sum(), gain) for r in (results, expected)))


def test_more_rows_than_steps_and_no_steps():
    text = "evolve 1\ngrid x\nstate u float32 x\nper_step f float32\nv = mul u f\nset u v"
    u, f = torch.ones(3, requires_grad=True), torch.tensor([2.0, 3, 4], requires_grad=True)
    for steps, of_u, of_f in [(2, 6, [9, 6, 0]), (0, 1, [0, 0, 0])]:
        (last,) = torch.ops.cudacourse.evolve(text, [u], [], [f], steps=steps)
        found = torch.autograd.grad(last.sum(), [u, f])
        assert [x.tolist() for x in found] == [[of_u] * 3, of_f]


def test_second_derivatives_with_inputs_that_follow_from_each_other():
    def run(u, speed):
        squared = speed * speed
        return fused(lambda u: (squared * u.roll(1)).sin() + speed, u + speed, steps=3)

    inputs = [torch.rand(40, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    first = [torch.autograd.grad(run(*inputs).sum(), inputs, create_graph=b) for b in (False, True)]
    assert_close(*first)
    assert torch.autograd.gradgradcheck(run, inputs, fast_mode=True)


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, gradient: -gradient)


def without_gradient(u):
    with torch.no_grad():
        return u * 1


def hooked_module():
    module = torch.nn.Tanh()
    module.register_full_backward_hook(lambda _, inputs, outputs: (-inputs[0],))
    return module


STEERING = {
    "detach": lambda u: u.detach(),
    "data": lambda u: u.data,
    "no_grad": without_gradient,
    "a function of its own": lambda u: Reversed.apply(u),
    "a hook": lambda u: (u.requires_grad and u.register_hook(torch.neg), u)[1],
    "a module's hook": hooked_module(),
}


@pytest.mark.parametrize("name", STEERING)
def test_a_step_that_steers_its_gradient_takes_the_loop(name):
    steer = STEERING[name]
    problem = Problem(lambda u: u.sin() + steer(u.roll(1)), (torch.rand(40),))
    plan = cudacourse.explain(problem.step, problem.state)
    with pytest.warns(UserWarning, match="as a Python loop"):
        assert_close(problem.gradients(cudacourse.evolve, 3), problem.gradients(loop, 3))
    if plan.fused:
        (last,) = torch.ops.cudacourse.evolve(plan.program, problem.state, [], [], steps=1)
        with pytest.raises(NotImplementedError, match="no gradient"):
            last.sum().backward()


def test_too_many_weights_take_the_loop():
    with pytest.warns(UserWarning, match="more than 128 coefficients"):
        problem = EQUATIONS[TOO_MANY_WEIGHTS].problem((5, 5, 5), 2)
        assert_close(problem.gradients(cudacourse.evolve, 2), problem.gradients(loop, 2))


def test_inside_torch_compile_and_after_export(device):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rate = torch.nn.Parameter(torch.rand(20, 40, device=device))

        def forward(self, u):
            def step(u):
                return (self.rate * u.roll(1, 0)).relu() + 0.1, u[3]

            return cudacourse.evolve(step, u, steps=30, memory=10**6)[1].square().sum()

    torch.compiler.reset()
    model, u = Model(), torch.randn(20, 40, device=device)
    expected = torch.autograd.grad(model(u), model.rate)
    compiled = torch.compile(model, fullgraph=True)
    assert_close(torch.autograd.grad(compiled(u), model.rate), expected)
    exported = torch.export.export(model, (u,)).module()
    assert_close(torch.autograd.grad(exported(u), exported.rate), expected, rtol=0, atol=0)
