"""What one call on 1,024 elements costs from Python, by torch.utils.benchmark."""

import statistics
from typing import Any

import torch
from torch.utils.benchmark import Compare, Measurement, Timer

import cudacourse
from benchmarks.cases import imaging

COLUMNS = ["torch", "cudacourse", "torch.ops"]
ROUNDS = 5
SECONDS_PER_ROUND = 0.06

# For each operator: the torch call that it replaces, and our arguments.
CALLS = {
    "add": ("torch.add(x, x)", "x, x"),
    "mul": ("torch.mul(x, x)", "x, x"),
    "axpby": ("torch.add(2 * x, x, alpha=3)", "x, x, 2, 3"),
    "muladd": ("torch.addcmul(x, x, x)", "x, x, x"),
    "gated": ("torch.nn.functional.silu(x) * x", "x, x"),
    "transpose": ("image.transpose(2, 3).contiguous()", "image, 2, 3"),
    "sum": ("torch.sum(x)", "x"),
    **{
        name: (f"torch.{name}(x)", "x")
        for name in ("mean", "amax", "amin", "aminmax", "argmax", "argmin", "var_mean")
    },
    "logsumexp": ("torch.logsumexp(x, 0)", "x, 0"),
    "dot": ("torch.linalg.vecdot(x, x)", "x, x"),
    **{name: (f"torch.{name}(x, 0)", "x, 0") for name in ("softmax", "cummax", "logcumsumexp")},
    "cumsum": ("torch.cumsum(x, 0)", "x, 0"),
    "bincount": ("torch.bincount(labels, minlength=256)", "labels, 256"),
    "bincount2d": (
        "torch.bincount(labels * 256 + labels, minlength=65536)",
        "labels, labels, 256, 256",
    ),
    "histc": ("torch.histc(x, 256, -4, 4)", "x, 256, -4, 4"),
    "histogram": ("torch.bincount(torch.bucketize(x, edges), minlength=258)", "x, edges"),
    "masked_select": ("torch.masked_select(x, mask)", "x, mask"),
    "select_if": ("x[x > 0]", "x, 'gt', 0"),
    "nonzero": ("torch.nonzero(mask)", "mask"),
    "compact": ("x[mask]", "[x], mask"),
    "uncompact": ("torch.zeros_like(x).index_copy_(0, order, x)", "x, order, 1024"),
    "group_by_key": ("torch.sort(labels, stable=True)", "labels, 256"),
    "stencil": ("torch.conv1d(signal, kernel, padding=1)", "x, weights"),
    "separable_stencil": ("torch.conv1d(signal, kernel, padding=1)", "x, [weights]"),
    "box_sum": ("torch.conv1d(signal, kernel, padding=1)", "x, [1]"),
    "maximum_filter": ("torch.max_pool1d(signal, 3, 1, 1)", "x, [3]"),
    "ssim": ("ssim_in_torch(image, image, window)", "image, image"),
    "warp_affine": ("resample_in_torch(image, matrix)", "image, matrix"),
}


def measure(names: list[str], device: str) -> list[dict[str, Any]]:
    """Prints a comparison, and returns each operator's median times in microseconds."""
    x, weights = torch.randn(1024, device=device), torch.randn(3)
    scope = {
        "torch": torch,
        "cudacourse": cudacourse,
        "x": x,
        "mask": x > 0,
        "labels": torch.randint(256, x.shape, device=device),
        "order": x.argsort(),
        "image": x.view(1, 1, 32, 32),
        "matrix": torch.eye(2, 3, device=device)[None],
        "window": imaging.gaussian().to(device),
        "ssim_in_torch": imaging.ssim_in_torch,
        "resample_in_torch": imaging.resample_in_torch,
        "edges": torch.linspace(-4, 4, 257, device=device),
        "weights": weights,
        "signal": x[None, None],
        "kernel": weights.to(device)[None, None],
    }
    rows: list[dict[str, Any]] = []
    measurements: list[Measurement] = []
    for name in names:
        theirs, arguments = CALLS[name]
        ours = f"cudacourse.{name}({arguments})"
        statements = dict(zip(COLUMNS, [theirs, ours, f"torch.ops.{ours}"], strict=True))
        medians: dict[str, list[float]] = {column: [] for column in COLUMNS}
        # Taking turns spreads any drift of the host over all three.
        for _ in range(ROUNDS):
            for column, statement in statements.items():
                timer = Timer(
                    statement, globals=scope, label="one call", sub_label=name, description=column
                )
                measurements.append(timer.blocked_autorange(min_run_time=SECONDS_PER_ROUND))
                medians[column].append(1e6 * measurements[-1].median)
        rows.append(
            {"name": name} | {c: round(statistics.median(t), 2) for c, t in medians.items()}
        )
    if measurements:
        Compare(measurements).print()
    return rows
