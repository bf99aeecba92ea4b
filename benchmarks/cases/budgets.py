"""The time of a long gradient of evolve, against the memory that it may take."""

from functools import partial
from typing import Any

import torch

from benchmarks.cases import simulations
from benchmarks.cases.time_steps import gradient
from benchmarks.harness import timer

NAME = "evolve memory budgets"
GIGABYTES = (1, 2, 3.8, None, 16, 48)  # None is the default


def measure(steps: int = 10_000, side: int = 2048) -> list[dict[str, Any]]:
    with torch.device("cuda"):
        wave = simulations.wave(2, steps, side, side)
    rows, expected = [], None
    for gigabytes in GIGABYTES:
        if gigabytes and gigabytes * 1e9 > 0.8 * torch.cuda.mem_get_info()[1]:
            continue
        memory = int(gigabytes * 1e9) if gigabytes else None
        run = partial(gradient, wave, partial(wave.evolve, memory=memory))
        (found,) = run()
        if not torch.equal(found, expected := found if expected is None else expected):
            raise AssertionError(f"the gradient has other bits at {gigabytes} GB")
        rows.append(
            {
                "gigabytes": gigabytes,
                "megabytes": timer.peak_megabytes(run),
                "milliseconds": round(timer.quick_microseconds(run) / 1000, 1),
            }
        )
    return rows
