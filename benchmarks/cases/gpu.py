"""The case table. A case builds its inputs, and says how we and each peer compute the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch

from benchmarks.cases import segments, selection, simulations, stencils, training
from benchmarks.cases.compaction import Keep, group, normal_above_one
from benchmarks.cases.elementwise import (
    add_dense,
    add_misaligned,
    add_row,
    axpby,
    gated,
    muladd_mixed,
    transpose,
)
from benchmarks.cases.histograms import (
    Bincount,
    Histc,
    automatic_range,
    bytes_along,
    confusion,
    points,
    uneven_bins,
)
from benchmarks.cases.imaging import Rotation, ssim_loss
from benchmarks.cases.reductions import Reduce, dot, linear_scan
from benchmarks.cases.stencils import Separable, Stencil, box, star
from benchmarks.cases.time_steps import echoes_job, evolving
from benchmarks.cases.training import Train, forward
from benchmarks.harness.job import Job


@dataclass
class Case:
    name: str
    target: float | None  # the most time allowed, as a multiple of the floor
    make: Callable[..., Job]  # on the default device
    shape: tuple[int, ...]


def _spell(shape: tuple[int, ...]) -> str:
    if len(shape) == 1 and shape[0].bit_count() == 1:
        return f"2^{shape[0].bit_length() - 1}"
    return "x".join(map(str, shape))


def _pair(
    name: str, target: float, make: Callable[..., Job], even: tuple[int, ...], odd: tuple[int, ...]
) -> list[Case]:
    """A power of two, and a size whose rows are not aligned, with a target 10% looser."""
    return [
        Case(name.format(_spell(even)), target, make, even),
        Case(name.format(_spell(odd)), round(1.1 * target, 3), make, odd),
    ]


def _extra(name: str, make: Callable[..., Job], shape: tuple[int, ...]) -> Case:
    """A case with no target against the floor."""
    return Case(name.format(_spell(shape)), None, make, shape)


LINE = torch.tensor([0.03, 0.1, 0.22, 0.3, 0.22, 0.1, 0.03])
HEAT = torch.tensor([[0, 0.1, 0], [0.1, 0.6, 0.1], [0, 0.1, 0]])
PLANE, PICTURES, FRAMES = (16384, 16384), (192, 1024, 1024), (24, 1080, 1920)
SQUARES = (8192, 8192), (8001, 8191)
VALUES, ODD_VALUES = (2**28,), (250_000_003,)
WEIGHTED = Bincount(1024, weighted=True)
MATRIX, ODD_MATRIX = (32768, 8192), (32001, 8191)
BF16 = torch.bfloat16
HALF_OF_BF16, TOKENS = Keep(0.5, dtype=BF16), (65536, 4096)
IMAGES = (32, 3, 1024, 1024)
CUBE, ODD_CUBE = (512, 512, 512), (501, 509, 511)
LOGITS, ODD_LOGITS = (4096, 2**17), (4001, 131071)
VOCABULARY, F32 = (8192, 151936), torch.float32
EDGES, ODD_EDGES = (2**22, 64), (4_000_003, 63)
SQUARE = (8192, 8192)
SQUARES, CUBES = (SQUARE, (8001, 8191)), (CUBE, ODD_CUBE)
WAVE = partial(evolving, simulations.wave)

CASES = [
    *_pair("add f32 {}", 1.00, add_dense, VALUES, ODD_VALUES),
    *_pair("add bf16 {} + row", 1.02, add_row, (16384, 8192), (16001, 8191)),
    *_pair("add bf16 {} misaligned", 1.03, add_misaligned, (2**27,), (125_000_003,)),
    *_pair("sum f32 {}", 1.00, Reduce("sum"), VALUES, ODD_VALUES),
    *_pair("bincount u8 {} uniform", 1.03, Bincount(256, torch.uint8), (2**30,), (1_000_000_007,)),
    *_pair(
        "bincount u8 {} one value",
        1.03,
        Bincount(256, torch.uint8, "one value"),
        (2**30,),
        (1_000_000_007,),
    ),
    *_pair("masked_select f32 {} 50%", 1.20, Keep(0.5).masked_select, VALUES, ODD_VALUES),
    *_pair("stencil 1D r3 f32 {}", 1.05, Stencil(LINE), VALUES, ODD_VALUES),
    *_pair("stencil 2D 5pt f32 {}", 1.05, Stencil(HEAT), PLANE, (16001, 16383)),
    *_pair("stencil 2D 5x5 f32 {}", 1.15, Stencil(box(2, 2)), PICTURES, (191, 1001, 1023)),
    *_pair("stencil 3D 7pt f32 {}", 1.06, Stencil(star(3, 1)), CUBE, ODD_CUBE),
    *_pair("stencil 3D 27pt f32 {}", 1.25, Stencil(box(3, 1)), CUBE, ODD_CUBE),
    *_pair("stencil 3D 25pt r4 f32 {}", 1.35, Stencil(star(3, 4)), CUBE, ODD_CUBE),
    *_pair("stencil 2D 5pt f32 {}, 64 steps", 0.17, Stencil(HEAT, 64), (8192, 8192), (8001, 8191)),
    *_pair("stencil 2D 5pt f32 {}, 1024 steps", 0.70, Stencil(HEAT, 1024), (512, 512), (509, 511)),
    *_pair("stencil 3D 7pt f32 {}, 16 steps", 0.50, Stencil(star(3, 1), 16), CUBE, ODD_CUBE),
    *_pair("separable 11x11 f32 {}", 1.25, Separable(11), FRAMES, (24, 1081, 1919)),
    *_pair("maximum_filter 3x3 f32 {}", 1.1, partial(stencils.maximum_filter, 3), *SQUARES),
    *_pair("maximum_filter 31x31 f32 {}", 1.8, partial(stencils.maximum_filter, 31), *SQUARES),
    *_pair("box_sum radius 50 f32 {}", 2.3, partial(stencils.box_sum, 50), *SQUARES),
    _extra("stencil 2D 5pt f64 {}", Stencil(HEAT, dtype=torch.float64), (8192, 16384)),
    _extra("stencil 2D 5pt bf16 {}", Stencil(HEAT.bfloat16().float(), dtype=torch.bfloat16), PLANE),
    _extra("stencil 2D 5pt f32 {} circular", Stencil(HEAT, mode="circular"), PLANE),
    _extra("stencil 2D 5pt f32 {} GPU weights", Stencil(HEAT, weights_on_gpu=True), PLANE),
    _extra("stencil 2D 3x3 f32 {}", Stencil(box(2, 1)), (200_000, 28, 28)),
    _extra("stencil 2D 15x15 f32 {}", Stencil(box(2, 7), only_eager=True), (48, 1024, 1024)),
    _extra(
        "stencil 1D r3 f32 {} source and hold, 32 steps",
        Stencil(LINE, 32, source=True, hold=True),
        (2**26,),
    ),
    _extra("backward 2D 5pt f32 {}", Stencil(HEAT).backward, PLANE),
    _extra("backward 2D 5x5 f32 {} reflect", Stencil(box(2, 2), mode="reflect").backward, PICTURES),
    _extra(
        "backward 3D 7pt f32 {} replicate", Stencil(star(3, 1), mode="replicate").backward, CUBE
    ),
    _extra(
        "backward 2D 5pt f32 {} reflect, 32 steps",
        Stencil(HEAT, 32, "reflect").backward,
        (4096, 4096),
    ),
    _extra(
        "backward separable 11x11 f32 {} reflect", Separable(11, mode="reflect").backward, FRAMES
    ),
    _extra(
        "backward 2D 3x3 f32 {} reflect",
        Stencil(box(2, 1), mode="reflect").backward,
        (200_000, 28, 28),
    ),
    _extra(
        "backward 3D 25pt r4 f32 {} reflect", Stencil(star(3, 4), mode="reflect").backward, CUBE
    ),
    _extra(
        "backward 3D 7pt f32 {} reflect, 16 steps",
        Stencil(star(3, 1), 16, "reflect").backward,
        CUBE,
    ),
    _extra(
        "backward 2D 5pt f32 {} hold, 32 steps", Stencil(HEAT, 32, hold=True).backward, (8192, 8192)
    ),
    _extra(
        "backward 3D 7pt f32 {} hold, 8 steps", Stencil(star(3, 1), 8, hold=True).backward, CUBE
    ),
    _extra(
        "backward 3D 7pt f32 {} reflect",
        Stencil(star(3, 1), mode="reflect").backward,
        (4096, 32, 32, 32),
    ),
    *_pair("histc f32 {}, 256 bins", 1.02, Histc(256), VALUES, ODD_VALUES),
    *_pair("histc f32 {}, 2048 bins", 1.10, Histc(2048), VALUES, ODD_VALUES),
    *_pair("histc f32 {}, 65536 bins", 2.00, Histc(65536), VALUES, ODD_VALUES),
    *_pair("histogram f32 {}, 256 bins", 1.50, uneven_bins, VALUES, ODD_VALUES),
    *_pair("bincount i64 {}, 361 bins", 1.03, Bincount(361), (2**27,), (125_000_003,)),
    *_pair("bincount weighted {}, 1024 bins", 1.50, WEIGHTED, (2**26,), (62_500_003,)),
    *_pair("bincount u8 {} per row", 1.30, partial(bytes_along, 1), (768, 262144), (767, 262143)),
    _extra("bincount i64 {}, 256 bins", Bincount(256), (2**16,)),
    _extra("bincount u8 {} per row", partial(bytes_along, 1), (6144, 4096)),
    _extra("bincount u8 {} per column", partial(bytes_along, 0), (2**25, 3)),
    _extra("histc f32 {}, 256 bins, automatic range", automatic_range, VALUES),
    _extra("histc bf16 {}, 2048 bins", Histc(2048, torch.bfloat16), VALUES),
    _extra("bincount2d i64 {}, 19 classes", confusion, (2**26,)),
    _extra("histogramdd f32 {} points, 128x128 bins", points, (2**26,)),
    _extra("bincount i64 {}, 1000000 bins", Bincount(10**6), (2**26,)),
    _extra("histc f32 {}, 2048 bins, half zeros", Histc(2048, half_zeros=True), VALUES),
    *(
        _extra(f"bincount {kind} {{}}, {job.bins} bins, {skew}", replace(job, skew=skew), (2**26,))
        for kind, job in [("weighted", WEIGHTED), ("i64", Bincount(10**6))]
        for skew in ("half zeros", "long runs")
    ),
    _extra("bincount weighted {}, 1024 bins, repeatable", WEIGHTED.repeatable, (2**26,)),
    _extra(
        "bincount weighted {}, 20000 bins, one value, repeatable",
        Bincount(20_000, torch.int32, "one value", weighted=True).repeatable,
        (2**25,),
    ),
    _extra("sum f32 {}", Reduce("sum"), (2**22,)),
    *_pair("sum bf16 {} dim 1", 1.00, Reduce("sum", 1, BF16), MATRIX, ODD_MATRIX),
    *_pair("sum f32 {} dim 0", 1.01, Reduce("sum", 0), MATRIX, ODD_MATRIX),
    *_pair("sum f32 {} dim 1", 1.02, Reduce("sum", 1), (2**24, 12), (15_000_001, 13)),
    *_pair("sum f32 {} dim 0", 1.08, Reduce("sum", 0), (2**25, 3), (33_000_001, 3)),
    *_pair("argmax f32 {}", 1.00, Reduce("argmax"), VALUES, ODD_VALUES),
    *_pair("argmax bf16 {} dim 1", 1.40, Reduce("argmax", 1, BF16), (256, 151936), (255, 151937)),
    *_pair("dot f32 {}", 1.00, dot, (2**27,), (125_000_003,)),
    *_pair(
        "var_mean bf16 {} dims 0, 2, 3",
        1.20,
        Reduce("var_mean", (0, 2, 3), BF16),
        (128, 256, 56, 56),
        (127, 255, 55, 57),
    ),
    *_pair("logsumexp bf16 {} dim 1", 1.10, Reduce("logsumexp", 1, BF16), LOGITS, ODD_LOGITS),
    *_pair("cumsum f32 {}", 1.15, Reduce("cumsum", 0), VALUES, ODD_VALUES),
    *_pair("cumsum i64 {}", 1.12, Reduce("cumsum", 0, torch.int64), (2**27,), (125_000_003,)),
    *_pair("cumsum f32 {} dim 1", 1.08, Reduce("cumsum", 1), (32768, 4096), (32001, 4095)),
    *_pair("cumsum f32 {} dim 1", 1.15, Reduce("cumsum", 1), (32, 2**22), (31, 4_000_037)),
    *_pair("cumsum f32 {} dim 0", 1.35, Reduce("cumsum", 0), (2**20, 64), (1_000_003, 63)),
    *_pair("cumprod f32 {} dim 1", 1.15, Reduce("cumprod", 1), (32768, 4096), (32001, 4095)),
    *_pair("cumprod f32 {} dim 1", 1.35, Reduce("cumprod", 1), (32, 2**22), (31, 4_000_037)),
    *_pair("linear_scan f32 {} dim 1", 1.15, linear_scan, (256, 2**17), (255, 131071)),
    *_pair("masked_select f32 {} 1%", 2.00, Keep(0.01).masked_select, VALUES, ODD_VALUES),
    *_pair("select_if f32 {} > 1", 1.33, normal_above_one, VALUES, ODD_VALUES),
    *_pair("nonzero bool {} 10%", 1.70, Keep(0.1).nonzero, VALUES, ODD_VALUES),
    *_pair("nonzero bool {} 10%", 1.50, Keep(0.1).nonzero, CUBE, ODD_CUBE),
    *_pair("compact f32 {} 50%", 1.30, Keep(0.5).compact, (2**24, 3), (16_000_003, 3)),
    *_pair("compact bf16 {} 50%", 1.12, HALF_OF_BF16.compact, TOKENS, (64001, 4095)),
    *_pair("group_by_key i64 {}, 256 keys", 6.00, partial(group, 256), (2**20,), (1_000_003,)),
    _extra("group_by_key i64 {}, 65536 keys", partial(group, 65536), (2**24,)),
    _extra("uncompact f32 {} 50%", Keep(0.5).uncompact, (2**24, 3)),
    _extra("uncompact bf16 {} 50%", HALF_OF_BF16.uncompact, TOKENS),
    *_pair("axpby f32 {}", 1.00, axpby, (2**27,), (125_000_003,)),
    *_pair("gated silu bf16 halves {}", 1.00, gated, (16384, 8192), (16001, 8191)),
    _extra("muladd bf16 {} with f32 row and column", muladd_mixed, (16384, 8192)),
    *_pair("transpose f32 {}", 1.06, partial(transpose, torch.float32), PLANE, (16001, 16383)),
    *_pair("transpose u8 {}", 1.10, partial(transpose, torch.uint8), PLANE, (16001, 16383)),
    _extra("transpose f32 {}", partial(transpose, torch.float32), (32, 3, 2**20)),
    _extra("transpose u8 {}", partial(transpose, torch.uint8), (64, 2**20, 3)),
    *_pair("ssim and gradient f32 {}", 5.50, ssim_loss, (4, 3, 1080, 1920), (4, 3, 1081, 1919)),
    *_pair("warp_affine f32 {}", 1.50, Rotation(), IMAGES, (31, 3, 1001, 1023)),
    _extra("warp_affine f32 {} texture", Rotation("texture"), IMAGES),
    *_pair("training logsumexp bf16 {}", 1.12, Train("logsumexp", 1, BF16), LOGITS, ODD_LOGITS),
    *_pair("training amax bf16 {}", 1.15, Train("amax", 1, BF16), LOGITS, ODD_LOGITS),
    *_pair(
        "training var_mean bf16 {} dims 0, 2, 3",
        1.30,
        Train("var_mean", (0, 2, 3), BF16),
        (128, 256, 56, 56),
        (127, 255, 55, 57),
    ),
    *_pair(
        "training log-prob and entropy bf16 {}",
        1.15,
        training.logprob_and_entropy,
        VOCABULARY,
        (8191, 151937),
    ),
    _extra("training cross-entropy bf16 {}", training.cross_entropy, VOCABULARY),
    *_pair("softmax bf16 {}", 1.15, partial(forward, "softmax", BF16), LOGITS, ODD_LOGITS),
    *_pair("softmax f32 {}", 1.02, partial(forward, "softmax", F32), (65536, 2048), (64001, 2047)),
    _extra("training softmax bf16 {}", Train("softmax", 1, BF16, passes=5), LOGITS),
    _extra("training softmax f32 {} dim 1", Train("softmax", 1, passes=5), (16, 19, 512, 512)),
    _extra("training mul bf16 {} by a row", training.scale_columns, (16384, 8192)),
    *_pair(
        "training linear_scan f32 {} dim 1",
        1.25,
        training.linear_scan,
        (16, 4096, 2048),
        (15, 4095, 2047),
    ),
    *_pair("cumprod f32 {}", 1.15, partial(forward, "cumprod", F32), (2**20, 64), (1_000_003, 63)),
    # Torch.compile unrolls this gradient along the row, and takes minutes over it.
    _extra("training cumprod f32 {}", Train("cumprod", 1, passes=5, compiles=False), (8192, 4096)),
    *_pair("cummax f32 {}", 1.30, partial(forward, "cummax", F32), (32, 2**21), (31, 2_000_003)),
    *_pair(
        "logcumsumexp f32 {}",
        1.70,
        partial(forward, "logcumsumexp", F32),
        (4096, 16384),
        (4001, 16383),
    ),
    *_pair("topk f32 {} k=50", 3.2, partial(selection.topk, 50, F32), (64, 2**17), (63, 131071)),
    _extra("topk f32 {} k=50", partial(selection.topk, 50, F32), (1, 151936)),
    *_pair(
        "topk bf16 {} k=2048",
        4.0,
        partial(selection.topk, 2048, BF16),
        (4096, 32768),
        (4001, 32767),
    ),
    *_pair("topk f32 {} k=8", 2.0, partial(selection.topk, 8, F32), (2**18, 256), (250_003, 255)),
    *_pair("topk f32 {} k=1000", 2.3, partial(selection.topk, 1000, F32), (2**27,), (125_000_003,)),
    *_pair(
        "quantile f32 {}, 3 levels", 4.0, partial(selection.quantile, 0), (2**24,), (16_000_003,)
    ),
    *_pair(
        "quantile f32 {} dim1, 3 levels",
        5.0,
        partial(selection.quantile, 1),
        (4096, 4096),
        (4001, 4095),
    ),
    *_pair(
        "quantile f32 {} dim0, 3 levels",
        8.0,
        partial(selection.quantile, 0),
        (16384, 1024),
        (16001, 1023),
    ),
    *_pair("median f32 {}", 2.4, partial(selection.median, None), (2**27,), (125_000_003,)),
    *_pair("median f32 {} dim1", 2.5, partial(selection.median, 1), (32, 2**22), (31, 4_000_003)),
    *_pair("median f32 {} dim0", 1.4, partial(selection.median, 0), (15, 2**23), (15, 8_000_003)),
    *_pair(
        "sample top-k top-p f32 {}", 3.8, partial(selection.sample, 50), (64, 2**17), (63, 131071)
    ),
    *_pair("sample top-p f32 {}", 5.0, partial(selection.sample, 0), (128, 2**17), (127, 131071)),
    *_pair("segment sum f32 {}", 1.15, segments.segment_sum, EDGES, ODD_EDGES),
    *_pair("segment sum f32 {}", 1.5, segments.segment_sum, (2**27,), (125_000_003,)),
    *_pair("scatter sum f32 {}", 1.8, segments.scatter_sum, EDGES, ODD_EDGES),
    *_pair("segment softmax f32 {}", 1.8, segments.segment_softmax, (2**24, 8), (16_000_003, 7)),
    *_pair(
        "segment combine bf16 {}, 8 rows each", 1.1, segments.combine, (16384, 4096), (16001, 4095)
    ),
    _extra("training graph attention f32 {}", segments.graph_attention, (2**20, 64)),
    *_pair("evolve wave 2D order 2 f32 {}, 48 steps", 0.18, WAVE(2, 48), *SQUARES),
    *_pair("evolve wave 2D order 8 f32 {}, 48 steps", 0.52, WAVE(8, 48), *SQUARES),
    *_pair(
        "evolve wave 2D order 2 f32 {}, 1000 steps", 0.60, WAVE(2, 1000), (512, 512), (509, 511)
    ),
    *_pair("evolve wave 3D order 2 f32 {}, 12 steps", 0.65, WAVE(2, 12), *CUBES),
    *_pair("evolve wave 3D order 8 f32 {}, 12 steps", 1.25, WAVE(8, 12), *CUBES),
    *_pair(
        "evolve gray-scott f32 {}, 48 steps", 0.24, evolving(simulations.gray_scott, 48), *SQUARES
    ),
    *_pair("evolve fdtd 2D f32 {}, 48 steps", 0.18, evolving(simulations.fdtd, 48), *SQUARES),
    *_pair(
        "evolve life u8 {}, 48 steps", 0.70, evolving(simulations.life, 48), PLANE, (16001, 16383)
    ),
    *_pair(
        "evolve shots order 4 f32 {}, 200 steps",
        0.55,
        evolving(simulations.shots, 4, 200),
        (16, 1024, 1024),
        (15, 1001, 1023),
    ),
    _extra("evolve walls by assignment f32 {}, 48 steps", evolving(simulations.walls, 48), SQUARE),
    _extra(
        "evolve staggered absorbing layers f32 {}, 48 steps",
        evolving(simulations.absorbing_layers, 48),
        SQUARE,
    ),
    _extra(
        "evolve lattice Boltzmann f32 {}, 24 steps",
        evolving(simulations.lattice_boltzmann, 24),
        (4096, 4096),
    ),
    _extra(
        "evolve total variation f32 {}, 48 steps", evolving(simulations.total_variation, 48), SQUARE
    ),
    _extra("evolve level set f32 {}, 24 steps", evolving(simulations.level_set, 24), SQUARE),
    _extra("evolve Runge-Kutta 3D f32 {}, 6 steps", evolving(simulations.runge_kutta, 6), CUBE),
    *_pair(
        "evolve gradient of wave 2D order 2 f32 {}, 200 steps",
        0.50,
        WAVE(2, 200, learns=True),
        (4096, 4096),
        (4001, 4095),
    ),
    *_pair(
        "evolve gradient of shots order 4 f32 {}, 200 steps",
        1.00,
        evolving(simulations.shots, 4, 200, learns=True),
        (16, 1024, 1024),
        (15, 1001, 1023),
    ),
    _extra(
        "evolve gradient of shots without a sponge f32 {}, 200 steps",
        partial(echoes_job, 200),
        (16, 1024, 1024),
    ),
]
