"""What contract/ checks for the operators of the table: layouts, tracing, streams and graphs."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from equations import EQUATIONS
from problems import Problem, fused, loop
from support import LAYOUTS, poison, run
from torch.testing import assert_close

import cudacourse

STEPS = 13


def waves(device, shape=(70, 540)):
    return EQUATIONS["wave_with_points_2d"].problem(shape, STEPS, device=device)


def mapped(function, problem):
    groups = ("state", "constants", "per_step")
    return replace(problem, **{g: tuple(map(function, getattr(problem, g))) for g in groups})


def assert_equal(found, expected):
    assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides_give_the_same_bits(layout, device):
    problem = waves(device)
    assert_equal(mapped(layout, problem).run(fused, STEPS), problem.run(fused, STEPS))


def test_expanded_inputs(device):
    problem = mapped(lambda x: x[:1].expand_as(x) if x.is_floating_point() else x, waves(device))
    assert_equal(problem.run(fused, STEPS), mapped(torch.clone, problem).run(fused, STEPS))


def test_the_bits_repeat_whatever_freed_memory_holds(device):
    problem = waves(device)
    expected = problem.run(fused, STEPS)
    for _ in range(5):
        poison(torch.device(device))
        assert_equal(problem.run(fused, STEPS), expected)


def test_inference_mode(device):
    expected = waves(device).run(fused, STEPS)
    with torch.inference_mode():
        assert_equal(waves(device).run(fused, STEPS), expected)


def test_threads_share_nothing(device):
    problems = [waves(device, (20 + i, 40)) for i in range(4)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda problem: problem.run(cudacourse.evolve, STEPS), problems * 3))
    assert_equal(found, [problem.run(fused, STEPS) for problem in problems] * 3)


class Survey(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step = step

    def forward(self, state, constants, per_step):
        results = Problem(self.step, state, constants, per_step, 2).run(cudacourse.evolve, STEPS)
        return 2 * results[0], results[-1]


@pytest.mark.parametrize("dynamic", [False, True])
def test_inside_torch_compile(dynamic, device):
    torch.compiler.reset()
    survey = Survey(waves(device).step)
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(survey, fullgraph=True, dynamic=dynamic, backend=backend)
    for shape in [(20, 40), (23, 44)]:
        problem = waves(device, shape)
        inputs = problem.state, problem.constants, problem.per_step
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
            found = compiled(*inputs)
        assert "cudacourse::evolve" in [event.name for event in profiler.events()]
        assert_equal(found, survey(*inputs))


@pytest.mark.filterwarnings("ignore:.*evolve")
def test_a_compiled_caller_follows_a_changed_closure_and_takes_the_loop_when_it_must(device):
    def local(u):
        return rate * u.roll(1)

    torch.compiler.reset()
    u = torch.randn(40, device=device)
    for step in (local, lambda u: local(u) - u.mean()):
        compiled = torch.compile(cudacourse.evolve, backend="aot_eager")
        for rate in (0.5, 0.25):  # noqa: B007
            assert_close(compiled(step, u, steps=3), loop(step, u, steps=3)[0])


def test_an_exported_module_runs_in_a_fresh_process(device, tmp_path):
    problem = waves(device, (20, 40))
    survey = Survey(problem.step)
    exported = torch.export.export(survey, (problem.state, problem.constants, problem.per_step))
    (call,) = (n for n in exported.graph.nodes if n.target == torch.ops.cudacourse.evolve.default)
    assert "\n" not in call.args[0]  # which would break Inductor's code for a GPU
    torch.export.save(exported, tmp_path / "survey.pt2")
    other = mapped(lambda x: x.flip(-1), problem)
    inputs = other.state, other.constants, other.per_step
    torch.save(inputs, tmp_path / "inputs.pt")
    program = """
import torch, cudacourse
torch.save(torch.export.load("survey.pt2").module()(*torch.load("inputs.pt")), "results.pt")
"""
    run(sys.executable, "-c", program, cwd=tmp_path)
    assert_equal(torch.load(tmp_path / "results.pt"), survey(*inputs))


def test_ctrl_c_stops_a_long_run_within_a_second(device):
    """On the CPU, time that other processes take does not count."""
    program = f"""
import os, signal, threading, time, torch, cudacourse
clock = time.process_time if {device == "cpu"} else time.perf_counter
step = lambda u: (u.roll(1, 0) + u.roll(1, 1)) / 2
u = torch.ones(2048, 2048, device="{device}")
cudacourse.evolve(step, u, steps=64)

def interrupt():
    global sent
    sent = clock()
    os.kill(os.getpid(), signal.SIGINT)

signal.alarm(60)  # ends a run that ignores Ctrl-C
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(1 if u.is_cpu else 4, interrupt).start()
try:
    cudacourse.evolve(step, u, steps=64 * 10**6)
except KeyboardInterrupt:
    assert cudacourse.evolve(step, u, steps=64)[0, 0] == 1
    print(clock() - sent)
"""
    assert float(run(sys.executable, "-c", program, env={"OMP_NUM_THREADS": "1"}).split()[-1]) < 1


@pytest.mark.gpu
def test_a_new_number_compiles_no_new_kernel(tmp_path):
    program = """
import os, pathlib, torch, cudacourse
u = torch.ones(64, 64, device="cuda")
for rate in (0.3, 0.7, 0.123):
    cudacourse.evolve(lambda u: rate * u.roll(1, 0), u, steps=5)
    print(len(list(pathlib.Path(os.environ["CUDACOURSE_CACHE"]).rglob("*"))))
"""
    printed = run(sys.executable, "-c", program, env={"CUDACOURSE_CACHE": str(tmp_path)})
    first, *later = map(int, printed.split()[-3:])
    assert first > 0 and later == [first, first]


@pytest.mark.gpu
def test_runs_on_the_current_stream():
    problem = waves("cuda")
    problem.run(fused, STEPS)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # a kernel on any other stream would see the old values
        mapped(lambda x: x.copy_(x.flip(-1)), problem)
        found = problem.run(cudacourse.evolve, STEPS)
    torch.cuda.synchronize()
    assert_equal(found, problem.run(fused, STEPS))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["seismic_shots_2d", "red_black_relaxation_2d"])
def test_a_warm_call_never_waits_and_replays_as_a_graph(name):
    problem = EQUATIONS[name].problem((70, 540), STEPS, device="cuda")
    problem.run(fused, STEPS)
    torch.cuda._sleep(1_000_000_000)
    (asleep := torch.cuda.Event()).record()
    problem.run(cudacourse.evolve, STEPS)
    assert not asleep.query()

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = problem.run(cudacourse.evolve, STEPS)
    graph.replay()
    mapped(lambda x: x.copy_(x.flip(-1)), problem)
    graph.replay()
    assert_equal(found, problem.run(fused, STEPS))
