"""What cannot be fused still gives the loop's result, with one warning."""

import inspect
import itertools
import random
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from problems import as_tuple, loop
from torch.testing import assert_close

import cudacourse

quietly = pytest.mark.filterwarnings("ignore:.*evolve")


@pytest.fixture
def u(device):
    return torch.randn(8, 12, dtype=torch.float64, device=device)


def smooth(u):
    return (u.roll(1, -1) + u.roll(-1, -2)) / 2


def evolve_and_warning(*arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = as_tuple(cudacourse.evolve(*arguments, **options))
    (warning,) = [w for w in caught if not issubclass(w.category, DeprecationWarning)]
    return results, str(warning.message)


def sorts(u):
    u = smooth(u)
    return u.sort(dim=1).values  # here


def draws(u):
    u = smooth(u)
    return u + torch.randn_like(u)  # here


def branches(u):
    u = smooth(u)
    if u[0, 0] > 0:  # here
        return -u
    return u + 0.5


@pytest.mark.parametrize(
    ("step", "operation"), [(sorts, "sort"), (draws, "randn"), (branches, "branch|data|bool")]
)
def test_one_warning_names_the_line_and_the_operation(step, operation, u):
    lines, first = inspect.getsourcelines(step)
    line = first + next(i for i, text in enumerate(lines) if "# here" in text)
    torch.manual_seed(1)
    found, warning = evolve_and_warning(step, u, steps=6)
    torch.manual_seed(1)
    assert_close(found, loop(step, u, steps=6), rtol=0, atol=0)
    plan = cudacourse.explain(step, u)
    assert plan.fused is False
    for text in (warning, str(plan)):
        assert "test_unfused.py" in text and str(line) in text
        assert any(word in text for word in operation.split("|"))


BEYOND_THE_IDIOMS = {
    "mean": lambda u: smooth(u) - u.mean(),
    "energy": lambda u: (smooth(u), u.square().sum()),
    "item": lambda u: smooth(u) / max(u.abs().max().item(), 1),
    "strided": lambda u: u + u[::2].repeat_interleave(2, 0) / 4,
    "interpolate": lambda u: F.interpolate(F.avg_pool2d(u[None, None], 2), u.shape)[0, 0] + u / 2,
    "fft": lambda u: torch.fft.ifft2(torch.fft.fft2(u) * 0.5j).imag,
    "flip": lambda u: u.flip(0) + smooth(u),
    "transpose": lambda u: u.T.reshape(u.shape),
    "cumsum": lambda u: u.cumsum(1) / 4,
    "matmul": lambda u: u @ u.T @ u / 100,
    "far": lambda u: F.pad(u, (0, 50))[:, 40:52] + u.roll(1000, 1),
    "flat roll": lambda u: u.roll(1),
    "numpy": lambda u: torch.from_numpy(np.roll(u.cpu().numpy(), 1, 0)).to(u.device),
    "stencil": lambda u: cudacourse.stencil(u, torch.ones(3, 3, dtype=u.dtype) / 9),
    "evolve": lambda u: cudacourse.evolve(smooth, u, steps=2),
}


@quietly
@pytest.mark.parametrize("step", BEYOND_THE_IDIOMS.values(), ids=BEYOND_THE_IDIOMS)
def test_any_step_runs(step, u):
    assert_close(as_tuple(cudacourse.evolve(step, u, steps=4)), loop(step, u, steps=4))


@quietly
def test_complex_fields_and_four_axes_run(u):
    for step, x in [
        (lambda z: 1j * smooth(z), torch.complex(u, u)),
        (lambda x: x.roll((1, 1, 1, 1), (0, 1, 2, 3)), u.view(2, 4, 3, 4)),
    ]:
        assert_close(cudacourse.evolve(step, x, steps=3), loop(step, x, steps=3)[0])


def counts_in_a_closure(u):
    n = 0

    def step(u):
        nonlocal n
        n += 1
        return smooth(u) + n

    return step


def counts_in_a_dict(u):
    clock = {"t": 0.0}

    def step(u):
        clock["t"] += 0.5
        return smooth(u) + clock["t"]

    return step


def counts_in_a_module(u):
    class Clocked(torch.nn.Module):
        n = 0

        def forward(self, u):
            self.n += 1
            return smooth(u) if self.n % 3 else -u

    return Clocked()


def counts_in_a_tensor(u):
    t = u.new_zeros(())
    return lambda u: smooth(u) + t.add_(1)


def counts_by_an_iterator(u):
    ticks = itertools.count()
    return lambda u: smooth(u) + next(ticks)


def remembers_in_a_list(u):
    past = []

    def step(u):
        past.append(u)
        return smooth(u) + past[len(past) // 2]

    return step


def draws_in_python(u):
    random.seed(0)
    return lambda u: smooth(u) + random.random()


def draws_in_numpy(u):
    generator = np.random.default_rng(0)
    return lambda u: smooth(u) + generator.normal()


def draws_from_a_generator(u):
    generator = torch.Generator(u.device).manual_seed(0)
    return lambda u: smooth(u) + torch.rand(u.shape, generator=generator, device=u.device)


def drops_out(u):
    torch.manual_seed(0)
    return torch.nn.Dropout(0.1)


@quietly
@pytest.mark.parametrize(
    "make",
    [
        *(counts_in_a_closure, counts_in_a_dict, counts_in_a_module, counts_in_a_tensor),
        *(counts_by_an_iterator, remembers_in_a_list),
        *(draws_in_python, draws_in_numpy, draws_from_a_generator, drops_out),
    ],
)
def test_a_step_with_a_memory_sees_each_step_once(make, u):
    """The second run starts from what the first has left in that memory."""
    step = make(u)
    found = [cudacourse.evolve(step, u, steps=4) for _ in range(2)]
    step = make(u)
    assert_close(found, [loop(step, u, steps=4)[0] for _ in range(2)])


@quietly
def test_the_loop_never_writes_the_callers_tensors(u):
    def step(u, v, total, kick):
        total += u.mean()
        u[0] += total + kick.mul_(2)
        return u, v.sub_(u), u[0]

    inputs = (u, u), (u.new_zeros(()),)
    options = {"steps": 7, "per_step": (u[:, 0],), "every": 2}
    before, expected = u.clone(), loop(step, *inputs, **options)
    assert_close(cudacourse.evolve(step, *inputs, **options), expected)
    assert torch.equal(u, before) and inputs[1][0] == 0


@quietly
def test_gradients_reach_every_input_and_closed_over_parameter(u):
    gain = torch.nn.Parameter(u.new_tensor(0.9))

    def step(u, rate, kick):
        new = gain * u + rate * smooth(u).tanh()
        new[2, 3] += kick
        return new - new.mean(), new[4]

    for wanted in ([0, 1, 2], []):
        inputs = [x.clone().requires_grad_(i in wanted) for i, x in enumerate([u, u / 4, u[:, 0]])]
        gradients = []
        for run in (cudacourse.evolve, loop):
            last, rows = run(step, inputs[0], inputs[1], per_step=inputs[2], steps=7, every=2)
            loss = last.square().sum() + rows.sin().sum()
            gradients.append(torch.autograd.grad(loss, [gain, *(inputs[i] for i in wanted)]))
        assert_close(*gradients)


@quietly
def test_forward_mode_second_derivatives_and_vmap(u):
    def run(u):
        return cudacourse.evolve(lambda u: smooth(u).sin(), u, steps=3)

    x = u[:3, :4].clone().requires_grad_()
    assert torch.autograd.gradcheck(run, x, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(run, x, fast_mode=True)
    assert_close(torch.func.grad(lambda x: run(x).sum())(x), *torch.autograd.grad(run(x).sum(), x))
    assert_close(torch.vmap(run)(u.view(2, 4, 12)), run(u.view(2, 4, 12)))


@quietly
def test_the_loop_has_a_progress_bar_too(u, capsys):
    cudacourse.evolve(sorts, u, steps=9, progress=True)
    assert "9/9" in capsys.readouterr().err
