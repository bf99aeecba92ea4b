"""Drives CMake, for setup.py and the `make` targets."""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from scripts import toolkit
from scripts.installed import Torch, find_torch, output, unisolated

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "python" / "cudacourse"
OLDEST_CMAKE = (3, 25)


def find_cmake() -> str | None:
    """A CMake that is new enough, from its Python package or from PATH."""
    packaged = importlib.util.find_spec("cmake")
    if packaged and packaged.origin:
        return f"{importlib.import_module('cmake').CMAKE_BIN_DIR}/cmake"
    banner = output(["cmake", "--version"], unisolated())
    if banner and tuple(map(int, banner.split()[2].split(".")[:2])) >= OLDEST_CMAKE:
        return "cmake"
    return None


def require_torch() -> Torch:
    return find_torch() or sys.exit("cudacourse: building needs torch 2.11 or newer")


def build_folder(torch: Torch) -> Path:
    """Each installation of torch has its own, so that switching between them rebuilds nothing."""
    place = hashlib.sha256(f"{ROOT}:{torch.root}".encode()).hexdigest()[:8]
    return ROOT / "build" / f"torch-{torch.version.partition('+')[0]}-{place}"


def _cmake(*arguments: str | Path, quiet: bool = False) -> None:
    cmake = find_cmake() or sys.exit("cudacourse: building needs CMake 3.25 or newer")
    stdout = subprocess.DEVNULL if quiet else None
    if subprocess.run([cmake, *arguments], env=unisolated(), stdout=stdout, check=False).returncode:
        sys.exit("cudacourse: the build failed; the messages above say why")


def configure(torch: Torch, *, cuda: bool, nvcc: str | None, relocatable: bool) -> None:
    """Without an `nvcc`, CMake says what to install, unless it needs none."""
    settings = {
        "Torch_DIR": f"{torch.root}/share/cmake/Torch",
        "CUDACOURSE_CUDA": (os.environ.get("CUDACOURSE_CUDA") or "AUTO") if cuda else "OFF",
        "CUDACOURSE_WERROR": os.environ.get("CUDACOURSE_WERROR", "OFF"),
        "CMAKE_INSTALL_RPATH_USE_LINK_PATH": "OFF" if relocatable else "ON",
        **({"CMAKE_CUDA_COMPILER": nvcc} if nvcc else {}),
    }
    folder = build_folder(torch)
    # CMake cannot change compilers, and one from an isolated build is gone by the next.
    record = folder / "nvcc.txt"
    if nvcc and not (record.exists() and record.read_text() == nvcc):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        record.write_text(nvcc)
    is_new = not (folder / "CMakeCache.txt").exists()
    ninja = is_new and output(["ninja", "--version"], unisolated())
    definitions = (f"-D{name}={value}" for name, value in settings.items())
    _cmake("-S", ROOT, "-B", folder, *definitions, *(["-G", "Ninja"] if ninja else []))


def build(torch: Torch, target: str = "all") -> Path:
    """Returns the folder of what it built."""
    jobs = os.environ.get("MAX_JOBS") or str(len(os.sched_getaffinity(0)))
    _cmake("--build", build_folder(torch), "--target", target, "--parallel", jobs)
    return build_folder(torch)


def install(torch: Torch, prefix: Path) -> None:
    """Builds the library, and puts it with its headers and CMake files under `prefix`."""
    folder = build(torch)
    # CMake goes by time stamps, and would keep a newer library that was built for another torch.
    shutil.rmtree(prefix / "lib", ignore_errors=True)
    _cmake("--install", folder, "--prefix", prefix, quiet=True)


def build_package(prefix: Path, *, relocatable: bool) -> None:
    """A package may be for another machine, so it has the kernels even where there is no GPU."""
    torch = require_torch()
    cuda = not toolkit.is_turned_off()
    needs_nvcc = cuda and torch.cuda
    nvcc = (toolkit.find_nvcc(torch) or toolkit.nvcc_of_wheels(torch)) if needs_nvcc else None
    configure(torch, cuda=cuda, nvcc=nvcc, relocatable=relocatable)
    install(torch, prefix)
