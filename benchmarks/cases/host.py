"""A round trip of host data through `pipeline`, by the wall clock."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

import cudacourse

NAME = "pipeline round trip"
ELEMENTS = 1 << 28
TIMELINE_ELEMENTS = 1 << 26
CALLS = 5

Row = dict[str, Any]


def _milliseconds(run: Callable[[], object]) -> float:
    times = []
    for _ in range(1 + CALLS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = run()
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
        del result  # freeing it is not timed
    return round(statistics.median(times[1:]), 2)


def _doubled(x: Tensor, out: Tensor | None = None) -> Tensor:
    result: Tensor = cudacourse.pipeline(lambda chunk: chunk * 2, x, out=out)
    return result


def _both_at_once(source: Tensor, target: Tensor) -> Callable[[], None]:
    arriving, leaving = torch.empty(2, len(source), device="cuda")
    up, down = torch.cuda.Stream(), torch.cuda.Stream()

    def run() -> None:
        with torch.cuda.stream(up):
            arriving.copy_(source, non_blocking=True)
        with torch.cuda.stream(down):
            target.copy_(leaving, non_blocking=True)

    return run


def _timeline(source: Tensor, target: Tensor) -> dict[str, list[list[float]]]:
    """When each stage ran on the GPU: starts and lengths in milliseconds."""
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        _doubled(source, target)
    events = [event for event in trace.events() if event.device_type.name == "CUDA"]
    origin = min(event.time_range.start for event in events)
    stages: dict[str, list[list[float]]] = {"upload": [], "compute": [], "download": []}
    for event in events:
        stage = "upload" if "HtoD" in event.name else "compute"
        span = event.time_range.start - origin, event.time_range.elapsed_us()
        stages["download" if "DtoH" in event.name else stage].append(
            [round(microseconds / 1000, 3) for microseconds in span]
        )
    return stages


def _measure() -> Row:
    """`target` is the most time that we may take, as a multiple of the peer's."""
    pageable = torch.randn(ELEMENTS)
    source, target = pageable.pin_memory(), torch.empty(ELEMENTS, pin_memory=True)
    for result in (_doubled(pageable), _doubled(source, target)):
        torch.testing.assert_close(result, pageable * 2, rtol=0, atol=0)
    jobs = [
        ("pinned", lambda: _doubled(source, target), _both_at_once(source, target), 1.1),
        ("pageable", lambda: _doubled(pageable), lambda: (pageable.cuda() * 2).cpu(), 0.25),
    ]
    return {
        "trips": [
            {"name": name, "cudacourse": _milliseconds(ours), "peer": _milliseconds(peer)}
            | {"target": most}
            for name, ours, peer, most in jobs
        ],
        "timeline": _timeline(source[:TIMELINE_ELEMENTS], target[:TIMELINE_ELEMENTS]),
    }


def measure() -> Row:
    """In a process of its own, since the profiler leaves every later launch slower."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        return apart.submit(_measure).result()
