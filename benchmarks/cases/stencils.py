"""The jobs of the stencil cases, and their peers."""

import functools
import importlib.util
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import cudacourse
from benchmarks.harness.job import Job, Run, launch_bound_as_graph, with_torch

Step = Callable[[Tensor], Tensor]
SCIPY_MODES = {"constant": "constant", "circular": "wrap"}
HELD = 0.1  # of the points, at random


def box(rank: int, radius: int) -> Tensor:
    """Distinct weights that add up to 1."""
    side = 2 * radius + 1
    weights = torch.linspace(1, 2, side**rank, device="cpu").view([side] * rank)
    return weights / weights.sum()


def star(rank: int, radius: int) -> Tensor:
    offsets = torch.meshgrid(
        [torch.arange(-radius, radius + 1, device="cpu")] * rank, indexing="ij"
    )
    weights = box(rank, radius) * (torch.stack(offsets).count_nonzero(0) <= 1)
    return weights / weights.sum()


def _pad(x: Tensor, window: torch.Size, mode: str) -> Tensor:
    widths = [size // 2 for size in reversed(window) for _ in range(2)]
    return (
        functional.pad(x, widths, mode) if x.dim() > len(window) else _pad(x[None], window, mode)[0]
    )


def _convolution(weights: Tensor, mode: str) -> Step:
    """Eager torch. The grids of a batch are its samples."""
    convolve = getattr(functional, f"conv{weights.dim()}d")
    padding = [size // 2 if mode == "constant" else 0 for size in weights.shape]

    def step(x: Tensor) -> Tensor:
        padded = x if mode == "constant" else _pad(x, weights.shape, mode)
        grids = padded.view(-1, 1, *padded.shape[-weights.dim() :])
        result: Tensor = convolve(grids, weights[None, None], padding=padding)
        return result.view(x.shape)

    return step


def shifted_slices(weights: Tensor, mode: str) -> Step:
    """Compiled, with its weights as constants, this is one pass and far beats a convolution."""
    window = weights.shape
    terms = [(float(weights[tuple(at)]), at) for at in weights.nonzero().tolist()]

    def step(x: Tensor) -> Any:
        padded = x if mode == "valid" else _pad(x, window, mode)
        grid = [padded.shape[a] - window[a] + 1 for a in range(-len(window), 0)]

        def shifted(at: list[int]) -> Tensor:
            index: Any = (..., *(slice(at[a], at[a] + n) for a, n in enumerate(grid)))
            return padded[index]

        return sum(weight * shifted(at) for weight, at in terms)

    return step


def separable_slices(axis: Tensor, mode: str) -> list[Step]:
    """Ways to write the two passes. Each compiles to other kernels, so all are tried."""

    def passes(first: Tensor, second: Tensor, pad_once: bool) -> Step:
        one, two = (shifted_slices(w, "valid" if pad_once else mode) for w in (first, second))
        window = axis.shape + axis.shape
        return lambda x: two(one(_pad(x, window, mode) if pad_once else x))

    orders = itertools.permutations([axis[None], axis[:, None]])
    return [passes(a, b, pad_once) for a, b in orders for pad_once in (False, True)]


def _with_fields(step: Step, source: Tensor | None, hold: Tensor | None) -> Step:
    def whole_step(x: Tensor) -> Tensor:
        moved = step(x) if source is None else step(x) + source
        return moved if hold is None else torch.where(hold, x, moved)

    return whole_step


def _repeat(step: Step, steps: int, x: Tensor) -> Tensor:
    for _ in range(steps):
        x = step(x)
    return x


def _with_cupy(x: Tensor, weights: Tensor, mode: str) -> Run:
    import cupy
    from cupyx.scipy import ndimage

    out = torch.empty_like(x)
    window = weights.view(*[1] * (x.dim() - weights.dim()), *weights.shape)
    arrays = [cupy.asarray(tensor) for tensor in (x, window, out)]

    def run() -> Tensor:
        ndimage.correlate(*arrays, mode=SCIPY_MODES[mode])
        return out

    return run


class _Maker:
    """Calling it with a shape makes the forward job."""

    def job(self, x: Tensor) -> Job:
        raise NotImplementedError

    def __call__(self, *shape: int) -> Job:
        return self.job(torch.randn(shape))

    def backward(self, *shape: int) -> Job:
        """Forward, then the gradient of the input."""
        x, seed = torch.randn(shape, requires_grad=True), torch.randn(shape)
        job = self.job(x)

        def and_back(run: Run) -> Run:
            # To wake autograd's own thread can take longer than a short case's kernels.
            def both() -> Tensor:
                with torch.autograd.set_multithreading_enabled(False):
                    return torch.autograd.grad(run(), x, seed)[0]

            return both

        peers = {name: and_back(run) for name, run in job.peers.items()}
        return replace(
            job,
            bytes_moved=2 * job.bytes_moved,
            ours=and_back(job.ours),
            peers=peers,
            baselines={"forward": job.ours},
        )


@dataclass
class Stencil(_Maker):
    weights: Tensor
    steps: int = 1
    mode: str = "constant"
    dtype: torch.dtype = torch.float32
    weights_on_gpu: bool = False
    source: bool = False
    hold: bool = False
    only_eager: bool = False  # for windows whose slices would take minutes to compile

    def job(self, x: Tensor) -> Job:
        x, steps, mode = x.to(self.dtype), self.steps, self.mode
        on_device = self.weights.to(x)
        source = torch.randn_like(x) / steps if self.source else None
        hold = torch.rand(x.shape) < HELD if self.hold else None
        fields = [field for field in (source, hold) if field is not None]
        eager = _with_fields(_convolution(on_device, mode), source, hold)
        peers: dict[str, Run] = {"eager": functools.partial(_repeat, eager, steps, x)}
        if x.is_cuda and not self.only_eager:
            step = _with_fields(shifted_slices(self.weights, mode), source, hold)
            compiled = torch.compile(step, dynamic=False)
            run = functools.partial(_repeat, compiled, steps, x)
            peers["torch.compile"] = launch_bound_as_graph(run, x)
        fits_cupy = steps == 1 and not (x.requires_grad or fields) and x.dtype != torch.bfloat16
        if x.is_cuda and fits_cupy and importlib.util.find_spec("cupy"):
            peers["CuPy"] = _with_cupy(x, on_device, mode)

        weights = on_device if self.weights_on_gpu else self.weights
        tolerance = max(1e-5, 4 * torch.finfo(x.dtype).eps)
        return Job(
            (2 * x.nbytes + sum(field.nbytes for field in fields)) * steps,
            lambda: cudacourse.stencil(x, weights, mode, 0, source, hold, steps=steps),
            peers,
            tolerance,
        )


@dataclass
class Separable(_Maker):
    taps: int
    mode: str = "constant"

    def job(self, x: Tensor) -> Job:
        axis, mode = box(1, self.taps // 2), self.mode
        halves = [axis[None], axis[:, None]]
        kernels = [half.to(x).expand(len(x), 1, -1, -1).contiguous() for half in halves]

        def depthwise() -> Tensor:
            planes = x[None]
            for kernel in kernels:
                if mode != "constant":
                    planes = _pad(planes, kernel.shape[2:], mode)
                padding = "same" if mode == "constant" else "valid"
                planes = functional.conv2d(planes, kernel, padding=padding, groups=len(x))
            return planes[0]

        peers: dict[str, Run] = {"eager": depthwise}
        if x.is_cuda:
            for i, form in enumerate(separable_slices(axis, mode)):
                compiled = torch.compile(form, dynamic=False)
                peers[f"torch.compile/{i}"] = functools.partial(compiled, x)
        return Job(
            2 * x.nbytes, lambda: cudacourse.separable_stencil(x, [axis, axis], mode), peers, 1e-5
        )


def pool_each_axis(pool: Callable[..., Tensor], x: Tensor, side: int, **options: int) -> Tensor:
    """A window with an odd side, as a row and then a column."""
    rows = pool(x, (1, side), 1, (0, side // 2), **options)
    return pool(rows, (side, 1), 1, (side // 2, 0), **options)


def _with_cupy_filter(name: str, x: Tensor, side: int) -> dict[str, Run]:
    if not (x.is_cuda and importlib.util.find_spec("cupy")):
        return {}
    import cupy
    from cupyx.scipy import ndimage

    out = torch.empty_like(x)
    source, target = cupy.asarray(x[0]), cupy.asarray(out[0])

    def run() -> Tensor:
        if name == "sum":
            ones = cupy.ones(side, source.dtype)
            ndimage.correlate1d(
                ndimage.correlate1d(source, ones, 1, mode="constant"), ones, 0, target, "constant"
            )
        else:
            ndimage.maximum_filter(source, side, output=target, mode="constant", cval=-math.inf)
        return out

    return {"CuPy": run}


def maximum_filter(side: int, *shape: int) -> Job:
    x = torch.randn(1, *shape)
    peers = with_torch(lambda x: pool_each_axis(functional.max_pool2d, x, side), x)
    whole = functools.partial(functional.max_pool2d, kernel_size=side, stride=1, padding=side // 2)
    if side <= 5:
        peers |= {f"{name}/whole": run for name, run in with_torch(whole, x).items()}
    peers |= _with_cupy_filter("max", x, side)
    ours = functools.partial(cudacourse.maximum_filter, x, [side, side], value=-math.inf)
    return Job(2 * x.nbytes, ours, peers)


def box_sum(radius: int, *shape: int) -> Job:
    x, side = torch.randn(1, *shape), 2 * radius + 1
    peers = with_torch(
        lambda x: pool_each_axis(functional.avg_pool2d, x, side, divisor_override=1), x
    )
    peers |= _with_cupy_filter("sum", x, side)
    return Job(2 * x.nbytes, lambda: cudacourse.box_sum(x, [radius, radius]), peers, 1e-5 * side)
