"""What the examples share: where they run, and how they measure a call."""

import itertools
import logging
from collections.abc import Callable
from typing import TypeVar

import torch
from torch.autograd.profiler import profile

import cudacourse

Result = TypeVar("Result")


def choose_device() -> tuple[str, str]:
    """The device, and words for it."""
    if not torch.cuda.is_available():
        return "cpu", "the CPU: there is no GPU"
    if not cudacourse.built_with_cuda():
        return "cpu", "the CPU: cudacourse was built without CUDA"
    return "cuda", torch.cuda.get_device_name()


def as_graph(run: Callable[[], Result]) -> Callable[[], Result]:
    """Calls `run` once to warm it up, and returns a replay of it as one CUDA graph."""
    run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = run()

    def replay() -> Result:
        graph.replay()
        return result

    return replay


def microseconds(run: Callable[[], object]) -> float:
    # Importing the timer warns about the lack of a GPU, which the example has already reported.
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    from torch.utils.benchmark import Timer

    timer = Timer("run()", globals={"run": run}, num_threads=torch.get_num_threads())
    return float(1e6 * timer.blocked_autorange(min_run_time=0.05).median)


def peak_bytes(run: Callable[[], object], device: str) -> int:
    """The most that a call has asked for at one time, its results included."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_stats()["requested_bytes.all.current"]
        run()
        return int(torch.cuda.memory_stats()["requested_bytes.all.peak"] - before)
    with profile(profile_memory=True) as watched:
        run()
    assert watched.kineto_results
    events = sorted(watched.kineto_results.events(), key=lambda event: event.start_ns())
    return int(max(itertools.accumulate(event.nbytes() for event in events)))
