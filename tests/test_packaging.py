"""Each way to install gives a package that works outside the checkout, on the user's torch.

These builds leave out CUDA, which saves time and tests the CPU-only build.
"""

import os
import shlex
import shutil
import site
import sys
from pathlib import Path

import pytest
import torch
from support import ROOT, build_and_run, run

import cudacourse
from scripts.environment import make_venv
from scripts.native import find_cmake

ENV = {"PYTHONPATH": None, "CUDACOURSE_CUDA": "OFF"}
# Each build has its own copy of the sources, so paths count from that copy.
LAUNCHER = """#!/bin/sh
export CCACHE_DIR={folder} CCACHE_BASEDIR="${{PWD%/build/*}}"
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
exec ccache "$@"
"""
USE_IT = """
import cudacourse, torch
assert cudacourse.sum(torch.arange(5)).item() == 10
assert not cudacourse.built_with_cuda()
cuda = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
try:
    torch.ops.cudacourse.sum.default.redispatch(cuda, torch.ones(1))
except RuntimeError as error:
    assert "this build has only the CPU kernels" in str(error), error
else:
    raise AssertionError("the CUDA kernel of a CPU-only build did not raise")
print(torch.__file__, cudacourse.__file__, cudacourse.cmake_prefix_path, sep="\\n")
"""


@pytest.fixture(scope="module")
def compiler_cache(tmp_path_factory):
    """With ccache, a later build reuses each object whose sources and flags are the same."""
    folder = tmp_path_factory.mktemp("ccache")
    launcher = folder / "launch"
    launcher.write_text(LAUNCHER.format(folder=shlex.quote(str(folder))))
    launcher.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        if shutil.which("ccache"):
            patch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", str(launcher))
        yield


@pytest.fixture
def source(tmp_path, compiler_cache):
    ignored = shutil.ignore_patterns(".*", "build", "dist", "lib", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)


@pytest.fixture
def python(tmp_path):
    """A fresh environment that has this torch."""
    return make_venv(
        tmp_path / "venv", [str(Path(torch.__file__).parents[1]), *site.getsitepackages()]
    )


def install_and_use(python, requirement, cwd):
    run(
        python,
        "-m",
        "pip",
        "install",
        "--ignore-installed",
        "--no-deps",
        requirement,
        env=ENV,
        cwd=cwd,
    )
    its_torch, package, prefix = run(python, "-c", USE_IT, env=ENV, cwd=python.parent).splitlines()[
        -3:
    ]
    assert its_torch == torch.__file__
    assert Path(package).is_relative_to(python.parents[1])
    return prefix


@pytest.mark.packaging
def test_pip_install_of_the_folder_and_a_cmake_install(source, python, tmp_path):
    install_and_use(python, ".", source)
    (folder,) = source.glob("build/torch-*")
    run(find_cmake(), "--install", folder, "--prefix", tmp_path / "prefix")
    output = build_and_run(
        source / "examples/libtorch", "example", tmp_path / "prefix", tmp_path / "example"
    )
    assert "the gradient matches" in output


@pytest.mark.packaging
def test_a_wheel_built_from_the_sdist(source, python, tmp_path):
    run(python, "-m", "build", env={**ENV, "VIRTUAL_ENV": str(python.parents[1])}, cwd=source)
    (wheel,) = source.glob("dist/cudacourse-*-py3-none-*.whl")
    prefix = install_and_use(python, wheel, tmp_path)
    output = build_and_run(source / "examples/libtorch", "example", prefix, tmp_path / "example")
    assert "the gradient matches" in output


@pytest.mark.packaging
def test_pip_install_from_git(source, python, tmp_path):
    for command in (
        "init",
        "add .",
        "-c user.name=test -c user.email=test@localhost commit -m all",
    ):
        run("git", *command.split(), cwd=source)
    assert install_and_use(python, f"git+{source.as_uri()}", tmp_path)


def test_import_on_another_torch_says_how_to_rebuild():
    program = """
import torch
torch.__version__ = "2.0.1"
try:
    import cudacourse
except ImportError as error:
    print(error)
"""
    path = os.pathsep.join([str(Path(cudacourse.__file__).parents[1]), *sys.path])
    message = run(sys.executable, "-c", program, env={"PYTHONPATH": path})
    assert "but this is torch 2.0.1. Rebuild it" in message
