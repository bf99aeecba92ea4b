"""Each way to install gives a package that works outside the checkout, on the user's torch.

Whole builds leave out CUDA and optimisation, which saves time and tests the CPU-only build. The
choice of torch, compiler and cards is tested on sources that are cut down to one kernel.
"""

import json
import os
import re
import shlex
import shutil
import site
import sys
from pathlib import Path

import pytest
import torch
from support import ROOT, build_and_run, run

import cudacourse
from cudacourse._families import FAMILIES
from scripts.environment import make_venv
from scripts.native import find_cmake

ENV = {"PYTHONPATH": None, "CUDACOURSE_CUDA": "OFF", "CMAKE_BUILD_TYPE": "None"}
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


def as_git_url(source):
    user = "-c user.name=test -c user.email=test@localhost"
    for command in ("init", "add .", f"{user} commit -m all"):
        run("git", *command.split(), cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.packaging
def test_pip_install_from_git(source, python, tmp_path):
    assert install_and_use(python, as_git_url(source), tmp_path)


@pytest.fixture
def few_sources(source):
    for path in [
        *source.glob("ops/**/*.cpp"),
        *source.glob("kernels/**/*.cu"),
        *source.glob("kernels/**/*.cpp"),
    ]:
        if path.name not in ("library.cpp", "upload.cu", "card.cu"):
            path.unlink()
    lists = source / "CMakeLists.txt"  # For one file, precompiling costs more than it saves.
    lists.write_text(f"set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)\n{lists.read_text()}")
    return source.rename(source.with_name("few sources"))


@pytest.fixture
def machine(tmp_path):
    """Makes the environment of one with these cards, whose only nvcc is too old."""

    def with_cards(*cards):
        (tools := tmp_path / "tools/bin").mkdir(parents=True)
        listing = "; ".join(f"echo {card}" for card in cards) or "exit 9"
        for name, script in (("nvcc", "echo release 11.8,"), ("nvidia-smi", listing)):
            (tools / name).write_text(f"#!/bin/sh\n{script}\n")
            (tools / name).chmod(0o755)
        unset = ["PYTHONPATH", "CUDACOURSE_CUDA", "TORCH_CUDA_ARCH_LIST", "CUDACXX", "VIRTUAL_ENV"]
        path = f"{tools}:{os.environ['PATH']}"
        return dict.fromkeys(unset) | {"CUDA_HOME": str(tools.parent), "PATH": path}

    return with_cards


def what_was_built(folder):
    """Checks that the package under `folder` is for this torch, and returns its record."""
    (lib,) = folder.glob("**/cudacourse/lib")
    config = (lib / "cmake/cudacourse/cudacourseConfig.cmake").read_text()
    assert f'"{Path(torch.__file__).parent}"' in config
    load = "import sys, torch; torch.ops.load_library(sys.argv[1])"
    run(sys.executable, "-c", load, lib / "libcudacourse.so")
    return json.loads((lib / "cudacourse/build.json").read_text())


with_compiler_wheels = pytest.mark.skipif(
    float(torch.version.cuda or 0) < 13, reason="needs a torch for CUDA 13 or newer"
)


@pytest.mark.packaging
@with_compiler_wheels
def test_pip_fetches_a_compiler_at_each_install(few_sources, python, machine):
    env = machine()
    for chosen, built in [(None, "7.5 8.0 9.0+PTX"), ("9.0a 6.1 8.6", "8.6 9.0a 9.0+PTX")]:
        env["TORCH_CUDA_ARCH_LIST"] = chosen
        run(python, "-m", "pip", "install", "--no-deps", few_sources, env=env)
        record = what_was_built(python.parents[1])
        assert (record["cuda"], record["architectures"]) == (torch.version.cuda, built)


@pytest.mark.packaging
@with_compiler_wheels
@pytest.mark.parametrize("way", ["active venv", "git URL and --python", "venv in the folder"])
def test_uv_builds_against_the_users_torch(way, few_sources, python, machine, tmp_path):
    venv, env = python.parents[1], machine("8.9")
    arguments = [few_sources]
    if way == "active venv":
        env["VIRTUAL_ENV"] = str(venv)
    elif way == "venv in the folder":
        (tmp_path / ".venv").symlink_to(venv)
    else:
        arguments = [as_git_url(few_sources), "--python", python]
    env |= {"UV_CACHE_DIR": str(tmp_path / "cache"), "CONDA_PREFIX": None}
    run(python, "-m", "pip", "install", "--ignore-installed", "uv", env=env)
    run(python.with_name("uv"), "pip", "install", "--no-deps", *arguments, env=env, cwd=tmp_path)
    assert what_was_built(venv)["architectures"] == "8.9+PTX"
    (metadata,) = venv.glob("**/cudacourse-*/METADATA")
    assert "Requires-Dist: torch>=" in metadata.read_text()


@pytest.mark.packaging
@with_compiler_wheels
@pytest.mark.parametrize(
    ("cards", "setting", "built"),
    [
        ([], {}, ""),
        (["6.1"], {}, ""),
        (["12.0", "8.6", "8.6"], {}, "8.6 12.0+PTX"),
        ([], {"TORCH_CUDA_ARCH_LIST": "8.0+PTX"}, "8.0+PTX"),
    ],
    ids=["no GPU", "an old GPU", "GPUs", "asked for"],
)
def test_make_builds_for_its_machine(cards, setting, built, few_sources, machine):
    env = machine(*cards) | setting
    printed = run("make", "build", f"PYTHON={sys.executable}", env=env, cwd=few_sources)
    assert what_was_built(few_sources / "python")["architectures"] == built
    assert ("skipping the CUDA kernels" in printed) == (not built)


@pytest.mark.packaging
def test_a_torch_without_compiler_wheels_fails_and_says_what_to_install(source, machine, tmp_path):
    python = make_venv(tmp_path / "venv", [str(tmp_path / "site")])
    for name, text in {
        "torch-2.11.0.dist-info/METADATA": "Name: torch\nVersion: 2.11.0\n",
        "torch/__init__.py": "",
        "torch/version.py": "debug = False\ncuda = '12.8'\n",
        "torch/lib/libc10_cuda.so": "",
        "torch/share/cmake/Torch/TorchConfig.cmake": "",
        "torch/share/cmake/Torch/TorchConfigVersion.cmake": 'set(PACKAGE_VERSION "2.11.0")',
    }.items():
        (path := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    with pytest.raises(AssertionError) as failure:
        run(python, "-m", "pip", "install", "--no-deps", source, env=machine("9.0"))
    message = " ".join(str(failure.value).split())
    assert "Install the CUDA 12 toolkit" in message and "CUDACOURSE_CUDA=OFF" in message


@pytest.mark.gpu
def test_a_card_without_code_gets_its_name_and_the_rebuild():
    """With these settings, the driver takes no machine code and compiles no PTX."""
    program = """
import cudacourse, torch
x = torch.empty(64, 64, device="cuda")
for call in (
    lambda: cudacourse.sum(x),
    lambda: cudacourse.add(x, x),
    lambda: cudacourse.cumsum(x, 0),
    lambda: cudacourse.histc(x, 9, 0, 1),
    lambda: cudacourse.nonzero(x),
    lambda: cudacourse.stencil(x, torch.ones(3, 3), steps=9),
    lambda: cudacourse.ssim(x[None, None], x[None, None]),
):
    try:
        call()
    except RuntimeError as error:
        print(error)
"""
    env = {"CUDA_FORCE_PTX_JIT": "1", "CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"}
    printed = run(sys.executable, "-c", program, env=env)
    capability = "{}.{}".format(*torch.cuda.get_device_capability())
    assert printed.count(f"cannot run on this {torch.cuda.get_device_name()}") == 7, printed
    assert f"TORCH_CUDA_ARCH_LIST={capability} pip install" in printed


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


def test_type_checkers_are_shown_every_family():
    package = Path(cudacourse.__file__).parent
    starred = re.findall(
        r"from cudacourse\._(\w+) import \*", (package / "__init__.py").read_text()
    )
    folders = {path.parent.name for path in package.glob("*/__init__.py")} - {"_rules"}
    assert set(starred) == set(FAMILIES) == {name.removeprefix("_") for name in folders}


def test_what_the_families_import_is_not_exported():
    assert {"cumsum", "pipeline", "built_with_cuda", "cmake_prefix_path"} <= set(cudacourse.__all__)
    assert all(hasattr(cudacourse, name) for name in cudacourse.__all__)
    assert not {"Tensor", "torch", "ops", "plain", "scan", "rules"} & set(dir(cudacourse))
