"""Compaction from an empty mask to a full one, at random and in runs."""

from collections.abc import Callable

import torch

from benchmarks.cases.compaction import Keep
from benchmarks.harness import timer
from benchmarks.harness.job import Job

DENSITIES = [0, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 0.97, 1]
JOBS: dict[str, tuple[Callable[..., Job], tuple[int, ...]]] = {
    "masked_select f32 2^28": (Keep.masked_select, (2**28,)),
    "nonzero bool 2^28": (Keep.nonzero, (2**28,)),
    "compact f32 16777216x3": (Keep.compact, (2**24, 3)),
    "select_if f32 2^28": (Keep.select_if, (2**28,)),
}
PANELS = {
    f"{name} {pattern}": (job, shape, pattern == "clustered")
    for name, (job, shape) in JOBS.items()
    for pattern in ("random", "clustered")
}


def measure(name: str) -> list[dict[str, float]]:
    """For each density, the microseconds that each contender takes."""
    make, shape, clustered = PANELS[name]
    points = []
    for density in DENSITIES:
        with torch.device("cuda"):
            job = make(Keep(density, clustered), *shape)
        job.check()
        times = {"cudacourse": timer.quick_microseconds(job.ours)}
        times |= job.time_peers(timer.quick_microseconds)
        points.append({"density": density} | {who: round(t, 1) for who, t in times.items()})
    return points
