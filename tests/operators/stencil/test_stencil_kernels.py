"""Each stencil kernel, on a problem that picks it and is small enough for compute-sanitizer."""

import pytest
import torch
from support import name_of, random, star
from table.stencil import MODES
from torch.testing import assert_close

import cudacourse

pytestmark = pytest.mark.gpu

# The kernel, then the grid, the window's radius, steps, mode, and whether it has fields.
PROBLEMS = [
    ("sweep_tiles", (40, 28, 28), (2, 2), 1, "reflect", False),
    ("sweep_tiles", (200, 261), (2, 2), 6, "symmetric,circular", False),
    ("sweep_tiles", (200, 260), (2, 2), 6, "replicate", True),
    ("sweep_tiles", (50_001,), (1, 3), 9, "reflect", True),
    ("step_in_registers", (200, 301), (2, 1), 9, "reflect,constant", False),
    ("step_in_registers", (200, 300), (2, 1), 9, "constant,symmetric", True),
    ("filter_runs", (9, 300, 261), (2, 6), 1, "reflect,replicate", False),
    ("filter_runs", (300_001,), (1, 40), 1, "circular", False),
    ("march", (30, 100, 250), (3, 4), 1, "constant,circular,constant", True),
    ("fold_arms", (30, 100, 252), (3, 4), 1, "reflect", False),
    ("cascade", (60, 112, 240), (3, 1), 4, "circular,constant,constant", True),
    ("cascade", (60, 112, 239), (3, 1), 4, "constant,reflect,constant", False),
]


def forward_and_back(device, shape, window, steps, mode, fields, zeros=False):
    torch.manual_seed(0)
    x, source, seed = (random(shape).to(device) for _ in range(3))
    hold = (torch.rand(shape) < 0.1).to(device)
    weights = star(*window)
    if zeros:
        weights[weights.abs() < weights[weights != 0].abs().median()] = 0
        for values in (x, seed):
            values.view(-1)[torch.randint(values.numel(), (20,))] = torch.nan
    out = cudacourse.stencil(
        x.requires_grad_(), weights, mode, 0.5, *((source, hold) if fields else ()), steps=steps
    )
    return out.cpu(), torch.autograd.grad(out, x, seed)[0].cpu()


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
@pytest.mark.parametrize("zeros", [False, True], ids=["dense", "NaN under zero weights"])
def test_it_agrees_with_the_cpu(problem, zeros):
    both = (forward_and_back(device, *problem[1:], zeros) for device in ("cuda", "cpu"))
    assert_close(*both, equal_nan=zeros)


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_the_profiler_sees_that_kernel(problem):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("other cards may pick other kernels")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        forward_and_back("cuda", *problem[1:])
    names = [event.name for event in profile.events() if "cudacourse::kernels" in event.name]
    assert any(problem[0] in name for name in names), names


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=name_of)
def test_channels_last_images_with_uneven_windows(mode, dtype):
    """These take the kernel of runs, whose tiles hold several planes."""
    x = random((6, 20, 67, 75), dtype).contiguous(memory_format=torch.channels_last)
    for window in ([random((4, 4))], [random((9, 1))], [random(34), random(7)]):
        function = cudacourse.separable_stencil if len(window) > 1 else cudacourse.stencil
        weights, found = window if len(window) > 1 else window[0], []
        for leaf in (x.double().requires_grad_(), x.cuda().requires_grad_()):
            out = function(leaf, weights, mode, 0.5)
            seed = (torch.arange(out.numel()) % 7 - 3).view(out.shape).to(out)
            found.append(
                [out.cpu().double(), torch.autograd.grad(out, leaf, seed)[0].cpu().double()]
            )
        for exact, actual in zip(*found, strict=True):
            rounding = torch.finfo(dtype).eps * (1 if dtype == torch.bfloat16 else 16)
            assert_close(actual, exact, rtol=0, atol=rounding * exact.abs().max().item())
