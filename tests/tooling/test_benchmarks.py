import json

import pytest
import torch
from support import ROOT

import cudacourse
from benchmarks import __main__ as bench
from benchmarks import cpu, overview, report
from benchmarks.cases import cpu as cpu_cases
from benchmarks.cases import density, first_call, host, per_call, simulations, stencils, sweep
from benchmarks.cases.compaction import Keep
from benchmarks.cases.gpu import CASES
from benchmarks.harness import charts, cub
from benchmarks.harness.job import Job


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_case_agrees_with_torch_at_a_small_size(case):
    job = case.make(*(size % 20 + 16 for size in case.shape))
    job.check()
    assert job.bytes_moved > 0


@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        *((simulations.wave, (order, 3, 10, 11, 12)) for order in (2, 8)),
        (simulations.shots, (4, 3, 2, 20, 21)),
        (simulations.echoes, (3, 2, 20, 21)),
        (simulations.runge_kutta, (3, 10, 11, 12)),
        *(
            (make, (3, 20, 21))
            for make in (
                simulations.gray_scott,
                simulations.fdtd,
                simulations.life,
                simulations.walls,
                simulations.absorbing_layers,
                simulations.lattice_boltzmann,
                simulations.total_variation,
                simulations.level_set,
            )
        ),
    ],
)
def test_each_time_step_fuses_and_is_one_graph_for_its_compiled_peer(make, arguments):
    torch.compiler.reset()
    s = make(*arguments)
    assert cudacourse.explain(s.step, s.state, s.constants, per_step=s.per_step).fused
    compiled = torch.compile(s.step, backend="eager", fullgraph=True, dynamic=False)
    torch.testing.assert_close(s.loop(compiled), s.evolve())


def test_time_steps_and_first_calls_are_judged():
    case = {"name": "evolve", "target": None, "floor": 1, "cudacourse": 10}
    cases = [case | {"peers": {"torch.compile": time, "JAX": 50}} for time in (20, 80)]
    results = {"card": "card", "versions": {}, "copy_gb_per_s": 1, "per_call": [], "cases": cases}
    times = first_call.measure("cpu")
    assert min(times.values()) > 0
    results["budgets"] = [{"gigabytes": None, "megabytes": 4500.2, "milliseconds": 30}]
    page = report.tables(results | {"first_call": times | {"later_us": 250}})
    assert "| default | 4,500 | 30 |" in page
    assert "| time steps (peak MB) | cudacourse | torch.compile | JAX |" in page
    assert "4.0 x in the geometric mean: 6 x is missed" in page
    assert "| a later call, µs | **250** | 200, missed |" in page


@pytest.mark.parametrize(
    "wrong", [torch.ones(2), torch.zeros(1), torch.full((2,), torch.nan)], ids=str
)
def test_a_wrong_result_is_caught(wrong):
    with pytest.raises(AssertionError, match="cudacourse disagrees"):
        Job(1, lambda: wrong, {"eager": lambda: torch.zeros(2)}).check()


def test_a_case_must_meet_both_conditions():
    case = {"floor": 100, "target": 1.1, "peers": {"eager": 200, "CUB": 105}}
    verdicts = [report.verdict(case | {"cudacourse": time}) for time in (107, 108, 113)]
    assert verdicts == ["met", "missed: peer", "missed: peer, floor"]
    backward = case | {"target": None, "forward": 40, "cudacourse": 103}
    assert report.verdict(backward) == "missed: forward"
    skewed = case | {"uniform": 75, "default": 34, "cudacourse": 103}
    assert report.verdict(skewed) == "missed: uniform"


def test_a_selection_must_be_quick_on_hard_input_too():
    case = {"name": "topk", "floor": 5, "target": 3, "cudacourse": 10, "peers": {"eager": 120}}
    cases = [case | {"hard": {"constant": 20, "sorted": 21}}]
    results = {"card": "card", "versions": {}, "copy_gb_per_s": 1, "per_call": [], "cases": cases}
    assert "| topk | **10** | 20 | 21 | 120 | 5 | 2.00 | 3.00, missed: sorted |" in report.tables(
        results
    )
    assert "by 12.0 x" in report.tables(results)


def test_a_peer_takes_the_time_of_its_fastest_form():
    peers = {"eager": lambda: 9, "compiled/a": lambda: 5, "compiled/b": lambda: 3}
    job = Job(1, None, peers | {"compiled/c": lambda: 4})
    assert job.time_peers(lambda run: run()) == {"eager": 9, "compiled": 3}


@pytest.mark.parametrize(
    ("fault", "raised", "kept"),
    [(RuntimeError, SystemExit, [0, 2]), (KeyboardInterrupt, KeyboardInterrupt, [0])],
)
def test_a_run_that_goes_wrong_loses_no_figures(fault, raised, kept, monkeypatch, tmp_path):
    def measure(case, _):
        if case is CASES[1]:
            raise fault
        times = {"floor": 1, "cudacourse": 1, "peers": {"eager": 2}}
        return {"name": case.name, "target": None} | times

    def record(cases):
        header = {"card": "card", "versions": {}, "copy_gb_per_s": 1, "per_call": []}
        bench.record(cases, header | {"cases": []}, tmp_path / "card.json")

    def names(file):
        return [case["name"] for case in json.loads((tmp_path / file).read_text())["cases"]]

    monkeypatch.setattr(bench, "measure", measure)
    record(CASES[5:6])
    assert [path.name for path in tmp_path.iterdir()] == ["card.json"]
    with pytest.raises(raised):
        record(CASES[:3])
    assert names("card.partial.json") == [CASES[i].name for i in kept]
    assert names("card.json") == [CASES[5].name]


def test_a_sweep_is_judged_by_its_closest_shape():
    shape = {"megabytes": 300, "cudacourse": 100}
    shapes = [shape | {"columns": 2, "eager": 900}, shape | {"columns": 64, "eager": 90}]
    results = {"card": "card", "versions": {}, "copy_gb_per_s": 1, "per_call": [], "cases": []}
    page = report.tables(results | {"sweep": {"sum": shapes}})
    assert "| sum | 3,000 | 3,000 | 0.90 x, at 64 columns | missed |" in page


def test_a_density_curve_is_judged_against_the_fastest_peer_at_each_point():
    point = {"cudacourse": 100, "eager": 300}
    points = [point | {"density": 0.1, "CUB": 400}, point | {"density": 1, "CUB": 90}]
    results = {"card": "card", "versions": {}, "copy_gb_per_s": 1, "per_call": [], "cases": []}
    page = report.tables(results | {"density": {"select": points}})
    assert "| select | 3.00 x | 0.90 x, at 100% | missed at 100% |" in page


def test_round_trips_are_judged_and_their_timeline_is_drawn(tmp_path):
    trips = [{"name": "pinned", "cudacourse": time, "peer": 40, "target": 1.1} for time in (44, 45)]
    timeline = {"upload": [[0, 1], [1, 1]], "compute": [[1, 0.1]], "download": [[1.1, 1]]}
    results = {"card": "card", "versions": {}, "copy_gb_per_s": 1, "per_call": [], "cases": []}
    results["host"] = {"trips": trips, "timeline": timeline}
    assert "1.10, met |\n| pinned | **45.0** | 40.0 | 1.12 | 1.10, missed" in report.tables(results)
    charts.draw_timeline(results, tmp_path / "timeline.png")
    assert (tmp_path / "timeline.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.gpu
def test_the_measured_timeline_shows_copies_both_ways_at_once():
    timeline = host.measure()["timeline"]
    assert len(timeline["upload"]) == len(timeline["download"]) == 8
    assert timeline["download"][0][0] < timeline["upload"][-1][0]


@pytest.mark.parametrize("name", density.PANELS)
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_each_density_job_agrees_with_torch_at_a_small_size(name, share):
    make, shape, clustered = density.PANELS[name]
    job = make(Keep(share, clustered), 200_000, *shape[1:])
    job.check()
    assert len(job.ours()) == pytest.approx(200_000 * share, rel=0.3)


def test_each_cpu_case_agrees_with_its_peers_at_a_small_size():
    names = cpu_cases.scopes(256)
    for name in cpu_cases.CASES:
        assert len(cpu.checked(name, names)) > 1


def test_a_wrong_cpu_result_is_caught(monkeypatch):
    monkeypatch.setitem(cpu_cases.CASES, "wrong", ["c.add(x, y)", "x + y", "x - y"])
    with pytest.raises(AssertionError, match="NumPy/SciPy disagrees"):
        cpu.measure("wrong", cpu_cases.scopes(16))


def test_the_docs_show_a_stored_cpu_run():
    page = (ROOT / "docs" / cpu.PAGE).read_text(encoding="utf-8")
    runs = [json.loads(path.read_text()) for path in (report.RESULTS / "cpu").glob("*.json")]
    shown = next(run for run in runs if cpu.table(run) in page)
    assert {case["name"] for case in shown["cases"]} <= set(cpu_cases.CASES)
    case = {"cudacourse": 160, "torch": 100, "NumPy/SciPy": 160}
    assert cpu.verdict(case) == "missed: torch"
    assert cpu.verdict(case | {"torch": 110}) == "met"
    assert cpu.verdict(case | {"name": cpu_cases.WAVE, "torch": 300}) == "missed: torch"


def test_per_call_times_every_column(monkeypatch):
    monkeypatch.setattr(per_call, "SECONDS_PER_ROUND", 0.001)
    rows = per_call.measure(list(per_call.CALLS), "cpu")
    assert all(row[column] > 0 for row in rows for column in per_call.COLUMNS)


def test_the_docs_show_a_stored_run(tmp_path):
    """A case may be newer than that run, but the run has none that is gone."""
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    runs = [json.loads(path.read_text()) for path in (ROOT / "benchmarks/results").glob("*.json")]
    shown = next(run for run in runs if report.tables(run) in page)
    assert {case["name"] for case in shown["cases"]} <= {case.name for case in CASES}
    assert {call["name"] for call in shown["per_call"]} <= set(per_call.CALLS)
    assert set(shown["sweep"]) <= set(sweep.PANELS)
    assert set(shown["density"]) <= set(density.PANELS)

    (tmp_path / "benchmarks.md").write_text(f"before\n{report.START}old\n{report.END}after\n")
    (tmp_path / "README.md").write_text(report.START + report.END)
    report.publish(shown, tmp_path, tmp_path / "README.md")
    headlines = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert headlines in (ROOT / "README.md").read_text(encoding="utf-8")
    assert all(label in headlines for label in overview.HEADLINES)
    assert {overview.family_of(case.name) for case in CASES} == set(overview.FAMILIES)
    assert "old\n" not in (tmp_path / "benchmarks.md").read_text(encoding="utf-8")
    for chart in ("benchmarks.png", "sweep.png", "density.png"):
        assert (tmp_path / chart).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("mode", ["constant", "reflect", "circular"])
def test_the_compiled_stencil_peer_is_one_graph_and_right(mode):
    x, weights = torch.randn(2, 9, 10), stencils.box(2, 1)
    peer = torch.compile(stencils.shifted_slices(weights, mode), backend="eager", fullgraph=True)
    torch.testing.assert_close(peer(x), cudacourse.stencil(x, weights, mode))


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_each_compiled_separable_peer_is_one_graph_and_right(mode):
    torch.compiler.reset()
    x, axis = torch.randn(2, 9, 10), stencils.box(1, 2)
    for form in stencils.separable_slices(axis, mode):
        peer = torch.compile(form, backend="eager", fullgraph=True, dynamic=False)
        torch.testing.assert_close(peer(x), cudacourse.separable_stencil(x, [axis, axis], mode))


@pytest.mark.skipif(not cudacourse.built_with_cuda(), reason="needs a CUDA build")
def test_the_cub_peers_compile():
    assert int(cub.version().partition(".")[0]) >= 2
