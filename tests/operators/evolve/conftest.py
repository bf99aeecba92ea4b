"""Fixtures that run the GPU's side of evolve without a GPU. They build tests/simulated_gpu."""

import contextlib
import os
import shlex

import pytest
import torch
from support import ROOT, run

import cudacourse
from scripts.native import find_cmake

COMPILER = [
    *(os.environ.get("CXX", "c++"), "-std=c++20", "-shared", "-fPIC", "-fno-gnu-unique", "-w"),
    *("-ffp-contract=off", "-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"),
    *(f"-I{ROOT}/tests/simulated_gpu", f"-I{ROOT}"),
]


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Builds a target, and returns the folder that it is in."""
    folder = tmp_path_factory.mktemp("simulated_gpu")
    prefix = f"-DCMAKE_PREFIX_PATH={cudacourse.cmake_prefix_path}"
    run(find_cmake(), "-S", ROOT / "tests/simulated_gpu", "-B", folder, prefix)

    def target(name):
        run(find_cmake(), "--build", folder, "--target", name, "--parallel", "2")
        return folder

    return target


@pytest.fixture(scope="session")
def stand_in(build):
    torch.ops.load_library(build("simulated_gpu") / "libsimulated_gpu.so")
    return torch.ops.simulated_gpu


@pytest.fixture
def simulated_gpu(stand_in, tmp_path):
    """Within it, generated kernels compute evolve of CPU tensors, and leave their sources in
    `tmp_path`. The seed picks among the designs, and an even one prefers those that march."""

    def evolve(*arguments, steps, every=(), memory=None):
        return stand_in.evolve(*arguments, steps, every, memory)

    @contextlib.contextmanager
    def using(seed):
        stand_in.configure(seed, shlex.join(COMPILER), str(tmp_path))
        with torch.library._scoped_library("cudacourse", "IMPL") as library:
            library.impl("evolve", evolve, "BackendSelect")
            for name in ("_evolve_keeping", "_evolve_backward"):
                library.impl(name, getattr(stand_in, name), "BackendSelect")
            yield
        assert list(tmp_path.glob("*.cu"))

    return using


@pytest.fixture(scope="session")
def nvrtc(build):
    """The program of tests/simulated_gpu/cuda_compile.cpp."""
    if not cudacourse.built_with_cuda():
        pytest.skip("needs the CUDA toolkit")
    return build("compile") / "compile"
