"""The benchmark's programs and calls run, and its page gets their figures."""

import importlib.util
import json

import pytest
import torch
from support import ROOT

import cudacourse
from benchmarks import report
from benchmarks.accelerate import __main__ as benchmark
from benchmarks.accelerate import calls
from benchmarks.accelerate.programs import PROGRAMS
from benchmarks.survey.dice import Dice


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_the_same_results(name, device):
    project = name.partition(":")[0]
    if not importlib.util.find_spec(project):
        pytest.skip(f"needs {project}")
    with torch.device(device):
        program = PROGRAMS[name](1 / 32)
    expected = program()
    with cudacourse.accelerate(device, all_sizes=True) as handle:
        torch.testing.assert_close(program(), expected)
    assert any(calls.taken for calls in handle.counts.values())


def test_each_random_call_is_of_its_own_operator(monkeypatch):
    monkeypatch.setattr(calls, "BITS", (11, 13))
    with cudacourse.accelerate("cpu") as handle:
        for name in handle.counts:
            call, before = calls.draw(name, Dice(name)), sum(handle.counts[name])
            call()
            assert sum(handle.counts[name]) == before + 1


def test_the_page_has_the_stored_figures():
    paths = (report.RESULTS / "accelerate").iterdir()
    summaries = [benchmark.summary(json.loads(path.read_text())) for path in paths]
    page = (ROOT / "docs/accelerate.md").read_text(encoding="utf-8")
    assert any(summary in page for summary in summaries)
