"""Inputs and layouts that the tests share, and ways to run things."""

import contextlib
import math
import os
import subprocess
from pathlib import Path

import torch
from hypothesis import strategies as st

from scripts.native import find_cmake

ROOT = Path(__file__).resolve().parents[1]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.uint16,
    torch.int16,
    torch.int32,
    torch.int64,
]
REALS = FLOATS + INTEGERS
TORCH_REALS = [dtype for dtype in REALS if dtype != torch.uint16]  # that torch computes with


def name_of(value):
    return str(value).removeprefix("torch.")


def random(shape, dtype=torch.float32, device="cpu"):
    """Standard normal floats, or integers from their whole range."""
    shape = (shape,) if isinstance(shape, int) else tuple(shape)
    if dtype == torch.bool:
        return (torch.rand(shape) < 0.5).to(device)
    if dtype in INTEGERS:
        info = torch.iinfo(dtype)
        return torch.randint(info.min, info.max, shape, dtype=dtype).to(device)
    return torch.randn(shape, dtype=torch.float64).to(dtype).to(device)


def star(rank, radius):
    """Random weights on the axes of a window, whose magnitudes add up to 1."""
    offsets = torch.meshgrid([torch.arange(-radius, radius + 1)] * rank, indexing="ij")
    weights = random(offsets[0].shape) * (torch.stack(offsets).count_nonzero(0) <= 1)
    return weights / weights.abs().sum()


def around(*sizes):
    return sorted({size + step for size in sizes for step in (-1, 0, 1)})


def beside(edges, dtype):
    """The values of `dtype` that are nearest to each float64 edge, and two more on either side."""
    edges = torch.as_tensor(edges, dtype=torch.float64)
    if dtype == torch.bool:
        return torch.tensor([False, True]).repeat(40)
    if dtype in INTEGERS:
        info = torch.iinfo(dtype)
        nearest = [round(edge) for edge in edges.clamp(info.min, info.max).tolist()]
        steps = (-1024, -2, -1, 0, 1, 2, 1024)  # large int64 round to the same double
        every = [min(max(n + step, info.min), info.max) for n in nearest for step in steps]
        return torch.tensor(every, dtype=dtype)
    found = [edges.to(dtype)]
    for end in torch.tensor([-torch.inf, torch.inf], dtype=dtype):
        found += [found[0].nextafter(end), found[0].nextafter(end).nextafter(end)]
    return torch.cat([*found, torch.tensor([torch.nan, torch.inf, -torch.inf, -0.0], dtype=dtype)])


def _filler(x, *shape):
    """What lies around a view. A kernel may load it, but must not let it reach a result."""
    return x.new_full(shape, torch.nan if x.is_floating_point() else 77)


def misaligned(x, elements=1):
    """The same values, that many elements into an allocation that ends where they do."""
    return _filler(x, x.numel() + elements)[elements:].view(x.shape).copy_(x)


def reversed_dims(x):
    order = list(reversed(range(x.dim())))
    return x.permute(order).contiguous().permute(order)


def with_gaps(x):
    return _filler(x, *(2 * size for size in x.shape))[(slice(None, None, 2),) * x.dim()].copy_(x)


def with_padded_rows(x):
    return x if x.dim() == 0 else _filler(x, *x.shape[:-1], x.shape[-1] + 3)[..., 3:].copy_(x)


LAYOUTS = [misaligned, reversed_dims, with_gaps, with_padded_rows]


def remade(x, function):
    """The same view of what `function` makes of all the memory that x lies in."""
    memory = x.new_empty(0).set_(x.untyped_storage())
    return function(memory).as_strided(x.shape, x.stride(), x.storage_offset())


def shapes(min_rank=0, max_rank=4):
    sizes = st.sampled_from([0, 1, 1, 2, 2, 3, 3, 4, 5, 8, 17, 33, 70])
    shape = st.lists(sizes, min_size=min_rank, max_size=max_rank)
    return shape.filter(lambda s: math.prod(max(size, 1) for size in s) < 20_000)


@st.composite
def views(draw, shape, make):
    """A tensor from `make(count)`, with any order of dimensions, gaps, repeats and offset."""
    strides, span = [0] * len(shape), 1
    for d in draw(st.permutations(range(len(shape)))):
        strides[d] = span * draw(st.sampled_from([1, 1, 1, 1, 2, 0]))
        span += strides[d] * max(shape[d] - 1, 0) + draw(st.sampled_from([0, 0, 0, 1]))
    offset = draw(st.integers(0, 3))
    return make(offset + span).as_strided(shape, strides, offset)


@st.composite
def windows_and_grids(draw, choices):
    """The sizes of a window of 1 to 3 axes, a mode for each, and a grid that they accept."""
    rank = draw(st.integers(1, 3))
    window = [draw(st.integers(1, 10 - 2 * rank)) for _ in range(rank)]
    modes = [draw(st.sampled_from(choices)) for _ in range(rank)]
    grid = [
        draw(st.integers(k if m == "valid" else 1, 40 // rank))
        for k, m in zip(window, modes, strict=True)
    ]
    return window, modes, grid


def wide(x):
    """On the CPU, in the type that references compute in."""
    return x.detach().cpu().to(torch.float64 if x.is_floating_point() else torch.int64)


def poison(device):
    """Leaves all-ones bytes, which are NaN or -1, in the memory that the allocator reuses next."""
    if device.type == "cuda" and os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING"):
        return
    sizes = [512] * 8 + [1 << k for k in range(10, 24)]
    blocks = [torch.full((size,), 255, dtype=torch.uint8, device=device) for size in sizes]
    blocks.clear()


@contextlib.contextmanager
def deterministic(enabled=True):
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(enabled)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before)


def run(*command, env=None, cwd=None):
    """Runs a program that must succeed, and returns what it printed. None removes a variable."""
    merged = {
        key: value for key, value in {**os.environ, **(env or {})}.items() if value is not None
    }
    done = subprocess.run(
        command, env=merged, cwd=cwd, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert done.returncode == 0, done.stdout[-4000:]
    return done.stdout


def build_and_run(project, program, prefix, folder):
    """Builds a CMake project against the cudacourse under `prefix`, and runs its program."""
    run(find_cmake(), "-S", project, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run(find_cmake(), "--build", folder, "--target", program)
    return run(folder / program)
