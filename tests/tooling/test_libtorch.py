"""C++ programs find the library with CMake, and run without Python."""

import shutil
from pathlib import Path

import pytest
import torch
from support import ROOT, build_and_run, run
from table import OPERATORS
from torch.utils._pytree import tree_leaves

import cudacourse
from scripts.native import find_cmake


def test_example(tmp_path):
    output = build_and_run(
        ROOT / "examples/libtorch", "example", cudacourse.cmake_prefix_path, tmp_path
    )
    assert "the gradient matches" in output
    assert ("side stream" in output) == (torch.cuda.is_available() and cudacourse.built_with_cuda())
    libraries = [line.split()[0] for line in run("ldd", tmp_path / "example").splitlines()]
    assert not [name for name in libraries if "python" in name]


def test_evolve_runs_a_program_from_its_text(tmp_path):
    output = build_and_run(
        ROOT / "examples/libtorch", "wave", cudacourse.cmake_prefix_path, tmp_path
    )
    assert "match the loop" in output


def test_a_guard_speeds_up_atens_operators_while_it_lives(tmp_path):
    output = build_and_run(
        ROOT / "examples/libtorch", "accelerate", cudacourse.cmake_prefix_path, tmp_path
    )
    assert "quantile: 1 taken, 0 declined" in output


def test_the_linker_keeps_a_library_that_is_only_used_by_name(tmp_path):
    build_and_run(ROOT / "tests/by_name", "by_name", cudacourse.cmake_prefix_path, tmp_path)
    assert "libcudacourse.so" in run("ldd", tmp_path / "by_name")


def test_a_program_can_ask_whether_a_call_is_accepted(tmp_path):
    output = build_and_run(
        ROOT / "tests/accepts", "accepts", cudacourse.cmake_prefix_path, tmp_path
    )
    assert "every answer is right" in output


@pytest.mark.parametrize(
    ("project", "program"), [("examples/libtorch", "example"), ("tests/by_name", "by_name")]
)
def test_a_package_that_is_not_beside_torch(project, program, tmp_path):
    """As after `pip install --user`, where the library's own search path leads nowhere."""
    package = shutil.copytree(Path(cudacourse.__file__).parent, tmp_path / "cudacourse")
    script = tmp_path / "forget.cmake"
    script.write_text(f'file(RPATH_REMOVE FILE "{package}/lib/libcudacourse.so")')
    run(find_cmake(), "-P", script)
    build_and_run(ROOT / project, program, package / "lib/cmake", tmp_path / "build")
    libraries = run("ldd", tmp_path / "build" / program)
    assert str(package) in libraries
    assert "not found" not in libraries
    # A machine may have no NVRTC but that of torch's wheels, and evolve needs both its parts.
    site = Path(torch.__file__).parents[1]
    if cudacourse.built_with_cuda() and (site / "nvidia").exists():
        found = [line for line in libraries.splitlines() if "libnvrtc" in line]
        assert [f"=> {site}/" in line for line in found] == [True, True], found


def test_an_exported_program_runs_through_aotinductor(device, tmp_path, monkeypatch):
    """It has a call of each operator."""
    calls = [operator.calls(device)[0].partial(operator.overload) for operator in OPERATORS]

    class Model(torch.nn.Module):
        def forward(self, *tensors):
            left = iter(tensors)
            return tuple(tree_leaves([f(*(next(left) for _ in own)) for f, own in calls]))

    inputs = tuple(tensor.clone() for _, tensors in calls for tensor in tensors)
    results = Model()(*inputs)
    monkeypatch.chdir(tmp_path)
    torch.save(inputs, "inputs.pt")
    torch.save(results, "results.pt")
    program = torch.export.export(Model(), inputs)
    torch._inductor.aoti_compile_and_package(program, package_path="model.pt2")
    prefix = cudacourse.cmake_prefix_path
    output = build_and_run(ROOT / "tests/exported", "exported", prefix, tmp_path / "build")
    assert f"{len(results)} results are equal" in output
