"""The one GPU timer: the median of CUDA-event times, each call on a cold L2 cache."""

import functools
import statistics
from collections.abc import Callable

import torch

FLUSH_BYTES = 256 << 20
BUDGET_US = 100_000
FEWEST_CALLS, SOME_CALLS, MOST_CALLS = 5, 11, 51


@functools.cache
def _flush_buffer() -> torch.Tensor:
    return torch.ones(FLUSH_BYTES // 4, device="cuda")


def _time_calls(function: Callable[[], object], calls: int) -> list[float]:
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(calls)]
    for start, end in events:
        # A read leaves no dirty lines behind, and lets the host run ahead of the GPU.
        _flush_buffer().sum()
        start.record()
        function()
        end.record()
    torch.cuda.synchronize()
    return [1000 * start.elapsed_time(end) for start, end in events]


def microseconds(function: Callable[[], object]) -> float:
    """Warms `function` up, then times as many calls as fit the budget."""
    estimate = _time_calls(function, 2)[-1]
    calls = min(max(int(BUDGET_US / estimate), FEWEST_CALLS), MOST_CALLS)
    return statistics.median(_time_calls(function, calls))


def quick_microseconds(function: Callable[[], object]) -> float:
    """For a function that compiles nothing. A call that outlasts the budget is timed once."""
    first = _time_calls(function, 1)[0]
    return first if first > BUDGET_US else statistics.median(_time_calls(function, SOME_CALLS))


def brief_microseconds(function: Callable[[], object]) -> float:
    """For one of hundreds of problems. A slow call is timed once, after one to warm up."""
    estimate = _time_calls(function, 2)[-1]
    if estimate * SOME_CALLS > BUDGET_US / 4:
        return estimate
    return statistics.median(_time_calls(function, SOME_CALLS))


def peak_megabytes(function: Callable[[], object]) -> float:
    """The most that a call has allocated at one time, its results included."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    function()
    return round((torch.cuda.max_memory_allocated() - before) / 1e6, 1)


def copy_bytes_per_microsecond() -> float:
    """Bytes read plus bytes written by a 1 GiB device-to-device copy."""
    source = torch.randn(1 << 28, device="cuda")
    target = torch.empty_like(source)
    return 2 * source.nbytes / microseconds(lambda: target.copy_(source))
