"""Reductions and scans along each dimension of a matrix, from two columns to two rows."""

import torch

from benchmarks.cases.reductions import Reduce
from benchmarks.harness import timer

ELEMENTS = 1 << 26
# Powers of two alternate with odd lengths.
COLUMNS = [2, 5, 16, 33, 128, 381, 1024, 3001, 8192, 24001, 1 << 16, 190_001, 1 << 19, 1_500_001]
COLUMNS += [1 << 22, 13_000_001, 1 << 25]
PANELS = {
    f"{name} {label} dim {dim}": Reduce(name, dim, dtype)
    for name, label, dtype in [
        ("sum", "f32", torch.float32),
        ("sum", "bf16", torch.bfloat16),
        ("argmax", "f32", torch.float32),
        ("var_mean", "f32", torch.float32),
        ("logsumexp", "f32", torch.float32),
        ("cumsum", "f32", torch.float32),
    ]
    for dim in (1, 0)
}


def measure(name: str) -> list[dict[str, float]]:
    """For each shape, the megabytes that must move and the microseconds taken."""
    panel = PANELS[name]
    with torch.device("cuda"):
        values = panel.draw(ELEMENTS)
    shapes = []
    for columns in COLUMNS:
        job = panel.beside_eager(values[: ELEMENTS - ELEMENTS % columns].view(-1, columns))
        runs = {"cudacourse": job.ours, **job.peers}
        times = {label: round(timer.quick_microseconds(run), 1) for label, run in runs.items()}
        shapes.append({"columns": columns, "megabytes": round(job.bytes_moved / 1e6, 1)} | times)
    return shapes
