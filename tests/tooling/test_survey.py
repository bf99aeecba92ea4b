"""The survey draws problems for every operator, and compares like with like."""

import pytest
import torch
from torch.testing import assert_close

import cudacourse
from benchmarks import report
from benchmarks.survey import __main__ as survey
from benchmarks.survey.dice import Dice
from benchmarks.survey.problems import DRAWS

NOT_OPERATORS = {
    "accelerate",
    "built_with_cuda",
    "cmake_prefix_path",
    "explain",
    "mapped",
    "pipeline",
}


def small(name, seed):
    dice = Dice(f"{seed} {name}")
    dice.bits, dice.floats = (11, 13), [torch.float64]
    return DRAWS[name](dice), dice.notes


def test_every_operator_is_drawn():
    assert set(DRAWS) == set(cudacourse.__all__) - NOT_OPERATORS


@pytest.mark.parametrize("name", DRAWS)
def test_both_contenders_solve_the_same_problem(name):
    for seed in range(4):
        problem, notes = small(name, seed)
        assert notes == small(name, seed)[1]
        for _, moved, ours, eager in survey.passes(problem):
            assert moved > 0
            if name == "sample":  # each draws in its own order
                assert ours().shape == eager().shape
                continue
            found, expected = ([*r] if isinstance(r, tuple) else [r] for r in (ours(), eager()))
            assert_close(found, expected, rtol=1e-4, atol=1e-5, check_dtype=False)


def test_the_page_gets_a_summary_and_a_chart(tmp_path):
    times = [("forward", 10, 10), ("forward", 40, 19), ("training", 90, 85)]
    rows = [
        {"operator": "add", "pass": kind, "floor": 10, "cudacourse": ours, "eager": eager}
        for kind, ours, eager in times
    ]
    page = tmp_path / "benchmarks.md"
    page.write_text(f"{report.START}cases\n{report.END}{survey.START}old\n{report.END}rest")
    survey.publish({"card": "card", "torch": "2", "seed": 1, "rows": rows}, tmp_path)
    report.fill(page, "new cases\n")
    text = page.read_text(encoding="utf-8")
    assert "| forward | 2 | **2.00** | 1.38 | 1 |\n| training | 1 | **9.00** | 8.50 | 0 |" in text
    assert "new cases" in text and "old" not in text and text.endswith("rest")
    assert (tmp_path / "survey.png").stat().st_size > 0
