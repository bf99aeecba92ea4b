"""For each operator, how to draw a problem, and how eager torch solves it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import cudacourse
from benchmarks.cases import imaging, segments, selection
from benchmarks.cases.reductions import by_doubling
from benchmarks.cases.stencils import pool_each_axis
from benchmarks.survey.dice import Dice


@dataclass
class Problem:
    inputs: list[Tensor]  # both functions take these
    ours: Callable[..., Any]
    eager: Callable[..., Any]
    rereads: bool = False  # whether a gradient must read the inputs, or as much, again
    passes: int = 1  # over the inputs and results, going forward


Draw = Callable[[Dice], Problem]
DRAWS: dict[str, Draw] = {}
SCANS = ("cumsum", "cumprod", "logcumsumexp", "cummax", "cummin")


def draws(*names: str) -> Callable[[Callable[[str, Dice], Problem]], None]:
    return lambda draw: DRAWS.update({name: partial(draw, name) for name in names})


def _as_in_torch(name: str, x: Tensor, *args: Any, rereads: bool = True) -> Problem:
    ours, eager = getattr(cudacourse, name), getattr(torch, name)
    return Problem([x], lambda x: ours(x, *args), lambda x: eager(x, *args), rereads)


@draws("add", "mul", "axpby", "muladd", "gated")
def _elementwise(name: str, dice: Dice) -> Problem:
    a = dice.tensor()
    inputs = [a, dice.tensor(a.shape, a.dtype) if name == "gated" else dice.like(a)]
    if name == "axpby":
        return Problem(
            inputs, partial(cudacourse.axpby, a=2, b=3), lambda x, y: (2 * x).add(y, alpha=3)
        )
    if name == "muladd":
        return Problem(
            [*inputs, dice.like(a)], cudacourse.muladd, lambda a, b, c: c.addcmul(a, b), True
        )
    eager = (lambda gate, x: functional.silu(gate) * x) if name == "gated" else getattr(torch, name)
    return Problem(inputs, getattr(cudacourse, name), eager, name != "add")


@draws("transpose")
def _transpose(_: str, dice: Dice) -> Problem:
    x = dice.tensor(layout="contiguous")
    i, j = dice.pick("dims", [dice.sample(range(x.dim()), 2)])
    return Problem(
        [x], lambda x: cudacourse.transpose(x, i, j), lambda x: x.transpose(i, j).contiguous()
    )


@draws("sum", "mean", "amax", "amin", "var_mean", "logsumexp")
def _reduction(name: str, dice: Dice) -> Problem:
    x = dice.tensor()
    several = sorted(dice.sample(range(x.dim()), dice.randint(1, x.dim() - 1)))
    dims = dice.pick("dims", [several, [x.dim() - 1], [dice.randrange(x.dim())]])
    return _as_in_torch(name, x, dims, rereads=name not in ("sum", "mean"))


@draws("aminmax")
def _both_extremes(_: str, dice: Dice) -> Problem:
    dim = dice.dim(x := dice.tensor())

    def eager(x: Tensor) -> Any:  # torch's has no gradient
        return (x.amin(dim), x.amax(dim)) if x.requires_grad else x.aminmax(dim=dim)

    return Problem([x], partial(cudacourse.aminmax, dim=dim), eager, True)


@draws("argmax", "argmin", "softmax", "log_softmax", *SCANS, "median", "nanmedian")
def _along_a_dimension(name: str, dice: Dice) -> Problem:
    x = dice.tensor()
    if name == "cumprod":
        x.div_(1000).add_(1)
    return _as_in_torch(name, x, dice.dim(x), rereads=name != "cumsum" and "median" not in name)


@draws("dot")
def _dot(_: str, dice: Dice) -> Problem:
    dim = dice.dim(a := dice.tensor())
    inputs = [a, dice.tensor(a.shape, a.dtype)]
    return Problem(
        inputs, partial(cudacourse.dot, dim=dim), partial(torch.linalg.vecdot, dim=dim), True
    )


@draws("linear_scan")
def _linear_scan(_: str, dice: Dice) -> Problem:
    a = dice.tensor(dice.shape([2])).uniform_()
    inputs = [a, dice.tensor(a.shape, a.dtype)]
    return Problem(inputs, partial(cudacourse.linear_scan, dim=1), by_doubling, True)


def _logits(dice: Dice, dtype: torch.dtype | None = None) -> Tensor:
    elements = dice.elements()
    words = dice.choice([n for n in (100, 1000, 32000, 50257, 151936) if n <= elements])
    return dice.tensor([elements // words, words], dtype, "contiguous").mul_(3)


@draws("token_stats")
def _token_stats(_: str, dice: Dice) -> Problem:
    def eager(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        logs = logits.log_softmax(1, torch.promote_types(logits.dtype, torch.float32))
        return logs.gather(1, targets[:, None])[:, 0], -(logs.exp() * logs).sum(1)

    logits = _logits(dice)
    targets = torch.randint(logits.shape[1], logits.shape[:1])
    return Problem([logits, targets], lambda *args: cudacourse.token_stats(*args)[:2], eager, True)


@draws("sample")
def _sample(_: str, dice: Dice) -> Problem:
    logits, k = _logits(dice, torch.float32), dice.pick("top_k", [0, 50])
    uniform = torch.rand(len(logits))
    ours = partial(cudacourse.sample, top_k=k, top_p=selection.TOP_P, uniform=uniform)
    return Problem([logits], ours, lambda logits: selection.by_sorting(logits, k, uniform))


@draws("topk", "kthvalue")
def _ranks(name: str, dice: Dice) -> Problem:
    dim = dice.dim(x := dice.tensor())
    k = dice.pick("k", [k for k in (1, 2, 8, 50, 1000) if k <= x.shape[dim]])
    return _as_in_torch(name, x, k, dim, rereads=False)


@draws("quantile", "nanquantile")
def _quantile(name: str, dice: Dice) -> Problem:
    """Torch's takes no half types, and no more than 2^24 elements."""
    dice.bits = min(dice.bits[0], 24), min(dice.bits[1], 24)
    x = dice.tensor(dtype=torch.float32)
    return _as_in_torch(name, x, 0.9, dice.dim(x), rereads=False)


@draws("bincount", "bincount2d")
def _bincount(name: str, dice: Dice) -> Problem:
    side = dice.choice([3, 16, 100, 300])
    if name == "bincount":
        labels, bins = dice.labels(dice.elements(), side**2), side**2
        return Problem(
            [labels],
            partial(cudacourse.bincount, bins=bins),
            partial(torch.bincount, minlength=bins),
        )
    count = dice.elements()
    return Problem(
        [dice.labels(count, side), dice.labels(count, side)],
        partial(cudacourse.bincount2d, rows=side, cols=side),
        lambda row, col: (row * side + col).bincount(minlength=side**2).view(side, side),
    )


@draws("histc")
def _histc(_: str, dice: Dice) -> Problem:
    x, bins = dice.tensor(dice.shape([1, 2, 3])), dice.pick("bins", [10, 256, 2048, 100_000])
    wide = torch.promote_types(x.dtype, torch.float32)
    return Problem(
        [x], lambda x: cudacourse.histc(x, bins, -4, 4), lambda x: x.to(wide).histc(bins, -4, 4)
    )


@draws("histogram", "histogramdd")
def _uneven_bins(name: str, dice: Dice) -> Problem:
    axes = 1 if name == "histogram" else dice.choice([2, 3])
    bins = dice.pick("bins", [10, 40, 1000 // axes**2])
    points = dice.tensor([dice.elements() // axes, axes], torch.float32, "contiguous")
    edges = torch.linspace(-3, 3, bins + 1).sinh()

    def eager(points: Tensor) -> Tensor:
        cells = torch.bucketize(points, edges[1:-1], right=True)
        flat = sum((cells[:, a] * bins ** (axes - 1 - a) for a in range(axes - 1)), cells[:, -1])
        return flat.bincount(minlength=bins**axes).view([bins] * axes)

    if name == "histogram":
        return Problem([points], partial(cudacourse.histogram, edges=edges), eager)
    return Problem([points], partial(cudacourse.histogramdd, edges=[edges] * axes), eager)


@draws("masked_select", "select_if", "nonzero")
def _select(name: str, dice: Dice) -> Problem:
    x, kept = dice.tensor(dice.shape([1, 2, 3])), dice.pick("kept", [0.01, 0.3, 0.9])
    if name == "select_if":
        return Problem(
            [x.uniform_()], lambda x: cudacourse.select_if(x, "lt", kept), lambda x: x[x < kept]
        )
    if name == "nonzero":
        return Problem([x.uniform_() < kept], cudacourse.nonzero, torch.nonzero)
    shape = dice.pick("mask", [list(x.shape), [*x.shape[:-1], 1 if x.dim() > 1 else len(x)]])
    return Problem([x, torch.rand(shape) < kept], cudacourse.masked_select, torch.masked_select)


@draws("compact", "uncompact", "gather_rows")
def _rows(name: str, dice: Dice) -> Problem:
    x = dice.tensor(dice.shape([2]), layout="contiguous")
    if name == "gather_rows":
        return Problem(
            [x, dice.labels(len(x), len(x))],
            cudacourse.gather_rows,
            lambda x, i: x.index_select(0, i),
        )
    mask = torch.rand(len(x)) < dice.pick("kept", [0.05, 0.5, 0.9])
    mask[0] = True
    index = mask.nonzero()[:, 0]
    if name == "compact":
        return Problem(
            [x, mask],
            lambda x, mask: cudacourse.compact([x], mask, len(index))[0][0],
            lambda x, mask: x[mask],
        )
    return Problem(
        [x[mask], index],
        partial(cudacourse.uncompact, size=len(x)),
        lambda rows, index: torch.zeros_like(x).index_copy_(0, index, rows),
    )


@draws("group_by_key")
def _group(_: str, dice: Dice) -> Problem:
    kinds = dice.choice([8, 256, 50_000, 1 << 20])

    def eager(keys: Tensor) -> tuple[Tensor, Tensor]:
        ordered, order = keys.sort(stable=True)
        return order, torch.searchsorted(ordered, torch.arange(kinds + 1, device=keys.device))

    return Problem(
        [dice.labels(dice.elements() // 4, kinds)],
        partial(cudacourse.group_by_key, num_keys=kinds),
        eager,
    )


@draws("segment_reduce", "scatter_reduce")
def _segments(name: str, dice: Dice) -> Problem:
    width = dice.choice([1, 3, 8, 21, 64, 128, 300])
    x = dice.tensor([dice.elements() // width, width], layout="contiguous")
    size = len(x) // dice.choice([4, 16, 1000]) + 1
    index = dice.labels(len(x), size)
    if name == "scatter_reduce":
        ours = partial(cudacourse.scatter_reduce, size=size, reduce="sum")
        return Problem([x, index], ours, partial(segments.by_atomics, size=size))
    ids = index.sort().values
    return Problem(
        [x, segments.offsets_of(index, size)],
        partial(cudacourse.segment_reduce, reduce="sum"),
        lambda x, _: segments.by_atomics(x, ids, size),
    )


def _depthwise(x: Tensor, weights: Tensor, mode: str) -> Tensor:
    rows, columns = weights.shape
    each = weights.to(x.dtype).expand(x.shape[1], 1, rows, columns).contiguous()
    if mode == "constant" and rows * columns % 2 == 1:
        return functional.conv2d(x, each, padding="same", groups=len(each))
    widths = [columns // 2, (columns - 1) // 2, rows // 2, (rows - 1) // 2]
    return functional.conv2d(functional.pad(x, widths, mode), each, groups=len(each))


@draws("stencil", "separable_stencil")
def _stencil(name: str, dice: Dice) -> Problem:
    x, mode = dice.images(), dice.pick("mode", ["constant", "reflect", "replicate"])
    if name == "stencil":
        windows = [(3, 3), (3, 3), (5, 5), (7, 7), (2, 2), (4, 4), (1, 7), (7, 1), (3, 5), (15, 15)]
        w = torch.rand(dice.pick("window", windows))
        return Problem(
            [x], lambda x: cudacourse.stencil(x, w, mode), lambda x: _depthwise(x, w, mode)
        )
    lengths = [n for n in (3, 4, 5, 9, 17, 33, 65) if n < x.shape[-1]]
    down, across = (torch.rand(dice.pick("taps", lengths)) for _ in range(2))
    return Problem(
        [x],
        lambda x: cudacourse.separable_stencil(x, [down, across], mode),
        lambda x: _depthwise(_depthwise(x, across[None], mode), down[:, None], mode),
    )


@draws("box_sum", "maximum_filter", "minimum_filter")
def _sliding(name: str, dice: Dice) -> Problem:
    x = dice.images()
    side = dice.pick("side", [n for n in (3, 7, 15, 31, 101) if n < x.shape[-1]])
    if name == "box_sum":
        eager = partial(pool_each_axis, functional.avg_pool2d, side=side, divisor_override=1)
        return Problem([x], partial(cudacourse.box_sum, radius=[side // 2] * 2), eager)
    ours = partial(getattr(cudacourse, name), size=[side, side], mode="replicate")
    pool = partial(pool_each_axis, functional.max_pool2d, side=side)
    return Problem([x], ours, pool if name == "maximum_filter" else lambda x: -pool(-x), True)


@draws("ssim")
def _ssim(_: str, dice: Dice) -> Problem:
    x = dice.images().uniform_()
    eager = partial(imaging.ssim_in_torch, weights=imaging.gaussian().to(x.dtype))
    return Problem([x, torch.rand_like(x)], cudacourse.ssim, eager, True)


@draws("warp_affine")
def _warp(_: str, dice: Dice) -> Problem:
    x, zoom, angle = dice.images(), dice.pick("zoom", [0.5, 1, 1, 2]), dice.uniform(-1, 1)
    cos, sin = zoom * math.cos(angle), zoom * math.sin(angle)
    turn = torch.tensor([[cos, -sin, 0], [sin, cos, 0]], dtype=torch.float64)
    in_pixels = turn.clone()
    in_pixels[:, 2] = (1 - turn.sum(1)) * (x.shape[-1] - 1) / 2
    theta = turn.to(x.dtype).expand(len(x), 2, 3)

    def eager(x: Tensor) -> Tensor:
        grid = functional.affine_grid(theta, list(x.shape), align_corners=False)
        return functional.grid_sample(x, grid, align_corners=False)

    return Problem([x], partial(cudacourse.warp_affine, matrix=in_pixels), eager)


def _diffuse(u: Tensor) -> Tensor:
    return u + 0.1 * (u.roll(1, -1) + u.roll(-1, -1) + u.roll(1, -2) + u.roll(-1, -2) - 4 * u)


@draws("evolve")
def _evolve(_: str, dice: Dice) -> Problem:
    steps, elements = dice.pick("steps", [4, 12]), dice.elements() // 4
    width = dice.choice([n for n in (16, 257, 1000, 4096) if n * n <= 4 * elements])
    u = dice.tensor([elements // width, width], torch.float32, "contiguous")

    def eager(u: Tensor) -> Tensor:
        for _ in range(steps):
            u = _diffuse(u)
        return u

    return Problem([u], partial(cudacourse.evolve, _diffuse, steps=steps), eager, passes=steps)
