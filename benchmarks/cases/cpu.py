"""What the CPU benchmark times: for each case, statements of ours and of the peers."""

import math
from typing import Any

import numpy as np
import scipy.ndimage
import scipy.signal
import scipy.special
import skimage.metrics
import torch
from torch.nn import functional

import cudacourse
from benchmarks.cases import imaging, simulations

Inputs = list[tuple[str, int | None]]  # a tensor, and the dimension to reduce
COLUMNS = ["cudacourse", "torch", "NumPy/SciPy"]
WAVE = "evolve wave x, 24 steps"


def _reduction(name: str, x: str, dim: int | None) -> list[str]:
    along = "" if dim is None else f", {dim}"
    has_numpy = x not in ("bf16", "f16")  # it lacks the first, and has no fast loop for the second
    peer = f"{'special' if name == 'logsumexp' else 'np'}.{name}({x}{along})" if has_numpy else ""
    return [f"c.{name}({x}{along})", f"torch.{name}({x}{along})", peer]


def _named(x: str, dim: int | None) -> str:
    return x if dim is None else f"{x} dim {dim}"


REDUCED: Inputs = [("x", None), ("x", 0), ("x", 1), ("narrow", 0), ("narrow", 1)]
REDUCTIONS: dict[str, Inputs] = {
    "sum": [*REDUCED, ("short", 1), ("f16", None), ("bf16", 1)],
    "mean": [("x", 1)],
    "amax": [*REDUCED, ("short", 1)],
    "argmax": REDUCED,
    "logsumexp": REDUCED[1:],
    "cumsum": REDUCED[1:],
}

# A peer that has no such operator is "". NumPy's statements see the tensors as arrays.
CASES: dict[str, list[str]] = {
    "add x": ["c.add(x, y)", "x + y", "x + y"],
    "add x + row": ["c.add(x, x[0])", "x + x[0]", "x + x[0]"],
    "add narrow + row": ["c.add(narrow, narrow[0])", *["narrow + narrow[0]"] * 2],
    "add f16": ["c.add(f16, other_f16)", *["f16 + other_f16"] * 2],
    "add bf16": ["c.add(bf16, other_bf16)", "bf16 + other_bf16", ""],
    "mul x": ["c.mul(x, y)", "x * y", "x * y"],
    "axpby x": ["c.axpby(x, y, 2, 3)", "torch.add(2 * x, y, alpha=3)", "2 * x + 3 * y"],
    "muladd x": ["c.muladd(x, y, x)", "torch.addcmul(x, x, y)", "x * y + x"],
    "gated silu x": ["c.gated(x, y)", "F.silu(x) * y", "special.expit(x) * x * y"],
    "gated gelu x": ["c.gated(x, y, 'gelu')", "F.gelu(x) * y", "special.ndtr(x) * x * y"],
    "gated gelu_tanh x": ["c.gated(x, y, 'gelu_tanh')", "F.gelu(x, approximate='tanh') * y", ""],
    "transpose x": ["c.transpose(x, 0, 1)", "x.T.contiguous()", "x.T.copy()"],
    "transpose narrow": ["c.transpose(narrow, 0, 1)", "narrow.T.contiguous()", "narrow.T.copy()"],
    **{
        f"{name} {_named(x, dim)}": _reduction(name, x, dim)
        for name, inputs in REDUCTIONS.items()
        for x, dim in inputs
    },
    **{
        f"var_mean {_named(x, dim)}": [
            *_reduction("var_mean", x, dim)[:2],
            f"{x}.var({dim}, ddof=1), {x}.mean({dim})",
        ]
        for x, dim in REDUCED[:3]
    },
    "aminmax x": ["c.aminmax(x)", "torch.aminmax(x)", "x.min(), x.max()"],
    "dot x dim 1": ["c.dot(x, y)", "torch.linalg.vecdot(x, y)", "np.einsum('ij,ij->i', x, y)"],
    **{
        f"softmax x dim {dim}": [*_reduction("softmax", "x", dim)[:2], f"special.softmax(x, {dim})"]
        for dim in (0, 1)
    },
    "logcumsumexp x dim 1": [
        *_reduction("logcumsumexp", "x", 1)[:2],
        "np.logaddexp.accumulate(x, 1)",
    ],
    "linear_scan x dim 1": ["c.linear_scan(0.5, x, 1)", "", "signal.lfilter([1], [1, -0.5], x)"],
    **{
        f"topk {x} k={k}": [f"{f}({x}, {k})[0]" for f in ("c.topk", "torch.topk", "greatest")]
        for x, k in (("x", 8), ("x", 256), ("flat", 1000), ("narrow", 2))
    },
    **{
        f"median {_named(x, dim)}": [
            *(f"{module}.median({x}, {dim})[0]" for module in ("c", "torch")),
            f"np.quantile({x}, 0.5, {dim}, method='lower')",
        ]
        for x, dim in (("flat", 0), ("x", 0), ("x", 1), ("narrow", 1))
    },
    **{
        f"quantile {_named(x, dim)}, 3 levels": [
            f"{module}.quantile({x}, levels, {dim})" for module in ("c", "torch", "np")
        ]
        for x, dim in (("flat", 0), ("x", 1))
    },
    "bincount labels": ["c.bincount(labels, 256)", "torch.bincount(labels)", "np.bincount(labels)"],
    "bincount u8": ["c.bincount(u8, 256)", "torch.bincount(u8)", "np.bincount(u8)"],
    "bincount labels weighted": [
        "c.bincount(labels, 256, flat)",
        "torch.bincount(labels, flat)",
        "np.bincount(labels, flat)",
    ],
    "bincount2d labels": [
        "c.bincount2d(labels, u8, 256, 256).flatten()",
        "torch.bincount(labels * 256 + u8, minlength=65536)",
        "np.bincount(labels * 256 + u8, minlength=65536)",
    ],
    "histc x": [
        "c.histc(x, 256, -4, 4)",
        "torch.histc(x, 256, -4, 4)",
        "np.histogram(x, 256, (-4, 4))[0]",
    ],
    "histogram x": [
        "c.histogram(x, edges)",
        "torch.histogram(x, edges)[0]",
        "np.histogram(x, edges)[0]",
    ],
    "histogramdd narrow": [
        "c.histogramdd(narrow, [edges[::16]] * 3)",
        "torch.histogramdd(narrow, [edges[::16].clone()] * 3)[0]",
        "np.histogramdd(narrow, [edges[::16]] * 3)[0]",
    ],
    "masked_select x 50%": ["c.masked_select(x, half)", "torch.masked_select(x, half)", "x[half]"],
    "masked_select x 1%": ["c.masked_select(x, few)", "torch.masked_select(x, few)", "x[few]"],
    "select_if x": ["c.select_if(x, 'gt', 1)", "x[x > 1]", "x[x > 1]"],
    "nonzero 50%": ["c.nonzero(half)", "torch.nonzero(half)", "np.argwhere(half)"],
    "nonzero flat 1%": [
        "c.nonzero(few.flatten())",
        "torch.nonzero(few.flatten())",
        "np.flatnonzero(few)[:, None]",
    ],
    "compact narrow 50%": [
        "c.compact([narrow], rows, len(kept))[0][0]",
        "narrow[rows]",
        "narrow.compress(rows, 0)",
    ],
    "uncompact narrow 50%": [
        "c.uncompact(narrow[: len(kept)], kept, len(rows))",
        "torch.zeros_like(narrow).index_copy_(0, kept, narrow[: len(kept)])",
        "placed(narrow, kept)",
    ],
    "group_by_key u8": [
        "c.group_by_key(u8, 256)[0]",
        "torch.sort(u8, stable=True)[1]",
        "np.argsort(u8, kind='stable')",
    ],
    "stencil flat 7": [
        "c.stencil(flat, taps[:7])",
        "F.conv1d(flat[None], taps[None, None, :7], padding=3)[0]",
        "ndimage.correlate1d(flat, taps[:7], mode='constant')",
    ],
    "stencil x 3x3": [
        "c.stencil(x, cube[0])",
        "F.conv2d(x[None], cube[None, :1], padding=1)[0]",
        "ndimage.correlate(x, cube[0], mode='constant')",
    ],
    "stencil volume 3x3x3": [
        "c.stencil(volume, cube)",
        "F.conv3d(volume[None], cube[None, None], padding=1)[0]",
        "ndimage.correlate(volume, cube, mode='constant')",
    ],
    "separable x 11x11": [
        "c.separable_stencil(x, [taps, taps])",
        "blurred(x, taps)",
        "ndimage.gaussian_filter(x, 1.5, mode='constant', radius=5)",
    ],
    "box_sum x 11x11": [
        "c.box_sum(x, [5, 5])",
        "F.avg_pool2d(x[None], 11, 1, 5, divisor_override=1)[0]",
        "ndimage.uniform_filter(x, 11, mode='constant') * 121",
    ],
    "maximum_filter x 31x31": [
        "c.maximum_filter(x, [31, 31], 'replicate')",
        "F.max_pool2d(F.max_pool2d(x[None], (1, 31), 1, (0, 15)), (31, 1), 1, (15, 0))[0]",
        "ndimage.maximum_filter(x, 31)",
    ],
    WAVE: ["wave.evolve()", "wave.loop()", ""],
    "ssim image": [
        "c.ssim(image, other)[0]",
        "imaging.ssim_in_torch(image, other, taps)[0]",
        "similarity(image[0], other[0])",
    ],
    "warp_affine image": [
        "c.warp_affine(image, matrix)",
        "imaging.resample_in_torch(image, theta)",
        "resampled(image, matrix)",
    ],
}


def _greatest(x: Any, k: int) -> tuple[Any, Any]:
    """The values and the indices of the first k along the last axis, in order."""
    indices = np.argpartition(x, -k)[..., -k:]
    indices = np.take_along_axis(indices, np.argsort(-np.take_along_axis(x, indices, -1)), -1)
    return np.take_along_axis(x, indices, -1), indices


def _placed(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    result = np.zeros_like(values)
    result[index] = values[: len(index)]
    return result


def _blurred(x: torch.Tensor, taps: torch.Tensor) -> torch.Tensor:
    across = functional.conv2d(x[None], taps.view(1, 1, 1, -1), padding="same")
    return functional.conv2d(across, taps.view(1, 1, -1, 1), padding="same")[0]


def _similarity(x: np.ndarray, y: np.ndarray) -> Any:
    return skimage.metrics.structural_similarity(
        x, y, data_range=1, channel_axis=0, gaussian_weights=True, use_sample_covariance=False
    )


def _resampled(images: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    by_rows = matrix[::-1, [1, 0, 2]]
    options = {"order": 1, "mode": "grid-constant"}
    return np.stack([scipy.ndimage.affine_transform(p, by_rows, **options) for p in images[0]])[
        None
    ]


def scopes(side: int) -> list[dict[str, Any]]:
    """The names that the statements of each column see. `side` is a multiple of 16."""
    torch.manual_seed(0)
    x, y = torch.randn(2, side, side)
    image, other = torch.rand(2, 1, 3, side // 2, side // 2)
    matrix, theta = imaging.turn_about_centre(*image.shape[2:])
    rows = torch.rand(side * side // 3) < 0.5
    tensors = {
        "x": x,
        "y": y,
        "f16": x.half(),
        "other_f16": y.half(),
        "flat": x.flatten(),
        "narrow": x.flatten()[: 3 * len(rows)].view(-1, 3),
        "short": x.view(-1, 32),
        "volume": x.view(-1, *[2 ** int(math.log2(side) * 2 / 3)] * 2),
        "labels": torch.randint(256, (side * side,)),
        "u8": torch.randint(256, (side * side,), dtype=torch.uint8),
        "half": y > 0,
        "few": torch.rand(side, side) < 0.01,
        "rows": rows,
        "kept": rows.nonzero()[:, 0],
        "edges": torch.linspace(-2, 2, 257).sinh(),
        "levels": torch.tensor([0.01, 0.5, 0.999]),
        "taps": imaging.gaussian(),
        "cube": torch.randn(3, 3, 3),
        "image": image,
        "other": other,
        "matrix": matrix,
    }
    in_torch = tensors | {"c": cudacourse, "torch": torch, "F": functional, "imaging": imaging}
    in_torch |= {"bf16": x.bfloat16(), "other_bf16": y.bfloat16()}
    in_torch |= {
        "theta": theta[None],
        "blurred": _blurred,
        "wave": simulations.wave(2, 24, side, side),
    }
    in_numpy: dict[str, Any] = {name: tensor.numpy() for name, tensor in tensors.items()}
    in_numpy |= {"np": np, "ndimage": scipy.ndimage, "signal": scipy.signal}
    in_numpy |= {"special": scipy.special, "placed": _placed, "greatest": _greatest}
    return [in_torch, in_torch, in_numpy | {"similarity": _similarity, "resampled": _resampled}]
