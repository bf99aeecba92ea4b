"""Streams, graphs, threads and running out of memory."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import run
from table import for_each_operator
from torch.testing import assert_close

import cudacourse

pytestmark = pytest.mark.gpu
without_sync = for_each_operator(lambda operator: not operator.waits_for_size)


def refill(sample, fresh):
    for old, new in zip(sample.tensors(), fresh.tensors(), strict=True):
        if old.is_cuda:
            old.copy_(new)


@for_each_operator()
def test_runs_on_the_current_stream(operator):
    draws = [operator.calls("cuda", torch.float64, 5000) for _ in range(2)]
    for sample, fresh in zip(*draws, strict=True):
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(20_000_000)  # a kernel on any other stream would see the old values
            refill(sample, fresh)
            result = sample.on(operator.op)
        torch.cuda.synchronize()
        assert_close(result, sample.on(operator.op))


@without_sync
@pytest.mark.parametrize("n", [37, 70_001])
def test_graph_replays_on_new_values(operator, n):
    draws = [operator.calls("cuda", torch.float64, n) for _ in range(2)]
    for sample, fresh in zip(*draws, strict=True):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = sample.on(operator.op)
        graph.replay()
        refill(sample, fresh)
        graph.replay()
        assert_close(result, sample.on(operator.op))


def test_the_first_call_of_a_process_is_capturable():
    program = """
import torch, table
rows = [row for row in table.OPERATORS if not row.waits_for_size]
calls = [(row, call) for row in rows for call in row.calls("cuda", torch.float64, 70_001)]
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    results = [call.on(row.op) for row, call in calls]
graph.replay()
torch.testing.assert_close(results, [call.on(row.op) for row, call in calls])
"""
    run(sys.executable, "-c", program, env={"PYTHONPATH": os.pathsep.join(sys.path)})


@for_each_operator()
def test_threads_and_streams_share_nothing(operator):
    jobs = [operator.calls("cuda", torch.float64, 30_000 + i)[0] for i in range(8)]
    expected = [sample.on(operator.op) for sample in jobs]
    torch.cuda.synchronize()

    def work(sample):
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            results = [sample.on(operator.op) for _ in range(25)]
        stream.synchronize()
        return results

    with ThreadPoolExecutor(len(jobs)) as pool:
        for results, wanted in zip(pool.map(work, jobs), expected, strict=True):
            assert_close(results, [wanted] * len(results))


@for_each_operator()
def test_ten_thousand_calls_keep_memory_flat(operator):
    def memory_after(calls):
        for _ in range(calls):
            sample.on(operator.overload)
        torch.cuda.synchronize()
        pinned = torch.cuda.host_memory_stats()["allocated_bytes.current"]
        return torch.cuda.memory_allocated(), torch.cuda.memory_reserved(), pinned

    sample = operator.calls("cuda", n=1000)[0]
    gc.collect()
    assert memory_after(100) == memory_after(10_000)


def test_the_next_call_works_after_running_out_of_memory():
    x = torch.ones(1, device="cuda")
    huge = x.expand(1 << 20, 1 << 20)
    for too_much in (
        lambda: cudacourse.add(huge, huge),
        lambda: cudacourse.sum(huge.expand(2, -1, -1), 0),
        lambda: cudacourse.cumsum(huge, 0),
        lambda: cudacourse.bincount(x.long(), 1 << 40),
        lambda: cudacourse.histc(x.expand(1 << 20, 1), 1 << 20, dim=1),
        lambda: cudacourse.masked_select(x, x.bool().expand(1 << 22, 1 << 22)),
        lambda: cudacourse.nonzero(huge.expand(16, -1, -1)),
        lambda: cudacourse.compact([x], x.bool(), 1 << 40),
        lambda: cudacourse.uncompact(x, x.long(), 1 << 40),
        lambda: cudacourse.group_by_key(x.long().expand(1 << 40), 3),
        lambda: cudacourse.stencil(huge, torch.ones(3)),
        lambda: cudacourse.transpose(huge, 0, 1),
        lambda: cudacourse.warp_affine(x.expand(1 << 20, 1, 1024, 1024), x.expand(2, 3)),
    ):
        with pytest.raises(torch.OutOfMemoryError):
            too_much()
        assert cudacourse.add(x, x).item() == 2
