"""What evolve costs the host: a process's first call, which traces and compiles, and a later one.

python -m benchmarks.cases.first_call DEVICE times them in this process.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

import cudacourse

NAME = "evolve first call"
STEPS, SIDE, LATER_CALLS = 16, 512, 101


def _wave(
    u: Tensor, before: Tensor, c2: Tensor, source: Tensor, receivers: Tensor, kick: Tensor
) -> tuple[Tensor, ...]:
    p = functional.pad(u, (1, 1, 1, 1))
    new = 2 * u - before + c2 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u)
    new = new.index_put((source[0], source[1]), kick, accumulate=True)
    return new, u, new[4, receivers]


def _time_here(device: str) -> list[float]:
    """The seconds until the first result is ready, and those in which a later call returns."""
    with torch.device(device):
        u, before, c2 = (
            torch.zeros(SIDE, SIDE),
            torch.zeros(SIDE, SIDE),
            torch.full((SIDE, SIDE), 0.1),
        )
        constants = c2, torch.full((2, 1), SIDE // 2), torch.arange(0, SIDE, 2)
        wavelet = torch.randn(STEPS, 1)
    wait = torch.get_device_module(device).synchronize

    def seconds(waits: bool) -> float:
        wait()
        start = time.perf_counter()
        cudacourse.evolve(_wave, (u, before), constants, steps=STEPS, per_step=wavelet)
        if waits:
            wait()
        return time.perf_counter() - start

    return [seconds(True), statistics.median(seconds(False) for _ in range(LATER_CALLS))]


def measure(device: str) -> dict[str, float]:
    """Two fresh processes share a cache that starts empty."""
    with tempfile.TemporaryDirectory() as cache:
        (empty, later), (filled, _) = (
            json.loads(
                subprocess.check_output(
                    [sys.executable, "-m", __name__, device],
                    cwd=Path(__file__).resolve().parents[2],
                    env=os.environ | {"CUDACOURSE_CACHE": cache},
                )
            )
            for _ in range(2)
        )
    return {
        "empty_cache_s": round(empty, 2),
        "filled_cache_s": round(filled, 2),
        "later_us": round(1e6 * later, 1),
    }


if __name__ == "__main__":
    print(json.dumps(_time_here(sys.argv[1])))
