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

from benchmarks.cases import simulations

NAME = "evolve first call"
STEPS, SIDE, LATER_CALLS = 16, 512, 101


def _time_here(device: str) -> list[float]:
    """The seconds until the first result is ready, and those in which a later call returns."""
    with torch.device(device):
        wave = simulations.shots(2, STEPS, 1, SIDE, SIDE)
    wait = torch.get_device_module(device).synchronize

    def seconds(waits: bool) -> float:
        wait()
        start = time.perf_counter()
        wave.evolve()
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
