"""Finds the user's torch and drives CMake. setup.py uses it, and `make build` runs it."""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "python" / "cudacourse"
OLDEST_CMAKE = (3, 25)

_PROBE = """
import importlib.metadata, importlib.util
print(importlib.util.find_spec("torch").origin)
print(importlib.metadata.version("torch"))
"""


class Torch(NamedTuple):
    root: Path
    version: str
    is_installers: bool  # it belongs to the Python that the package is being installed into


def _unisolated() -> dict[str, str]:
    """The environment without the two variables by which pip hides the user's packages."""
    return {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}


def _output(command: list[str], env: dict[str, str] | None) -> str | None:
    try:
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout


def find_torch() -> Torch | None:
    """The user's torch, even from inside an isolated build; else the build environment's own."""
    prefixes = [os.environ[name] for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if name in os.environ]
    isolated = "pip-build-env" in os.environ.get("PYTHONPATH", "")
    candidates = [
        (sys.executable, _unisolated() if isolated else None, True),
        *((f"{prefix}/bin/python", _unisolated(), False) for prefix in prefixes),
        (sys.executable, None, False),
    ]
    for python, env, is_installers in candidates:
        if found := _output([python, "-c", _PROBE], env):
            origin, version = found.splitlines()[-2:]
            # `python -m build` runs in a venv of its own, whose torch is no one's but the build's.
            own_venv = Path(sys.prefix).name.startswith("build-env-")
            return Torch(Path(origin).parent, version, is_installers and not own_venv)
    return None


def find_cmake() -> str | None:
    """A CMake that is new enough, from its Python package or from PATH."""
    packaged = importlib.util.find_spec("cmake")
    if packaged and packaged.origin:
        return f"{importlib.import_module('cmake').CMAKE_BIN_DIR}/cmake"
    banner = _output(["cmake", "--version"], _unisolated())
    if banner and tuple(map(int, banner.split()[2].split(".")[:2])) >= OLDEST_CMAKE:
        return "cmake"
    return None


def jobs() -> str:
    return os.environ.get("MAX_JOBS") or str(len(os.sched_getaffinity(0)))


def build(prefix: Path, *, relocatable: bool) -> None:
    """Builds the library, and installs it with its headers and CMake files under `prefix`."""
    torch, cmake = find_torch(), find_cmake()
    if torch is None or cmake is None:
        sys.exit("cudacourse: building needs torch 2.11 or newer, and CMake 3.25 or newer")
    settings = {
        "Torch_DIR": f"{torch.root}/share/cmake/Torch",
        "CUDACOURSE_CUDA": os.environ.get("CUDACOURSE_CUDA", "AUTO"),
        "CUDACOURSE_WERROR": os.environ.get("CUDACOURSE_WERROR", "OFF"),
        "CMAKE_INSTALL_RPATH_USE_LINK_PATH": "OFF" if relocatable else "ON",
    }
    folder = build_folder(torch)
    configure = [cmake, "-S", str(ROOT), "-B", str(folder)]
    configure += [f"-D{name}={value}" for name, value in settings.items()]
    env = _unisolated()
    if not (folder / "CMakeCache.txt").exists() and _output(["ninja", "--version"], env):
        configure += ["-G", "Ninja"]
    for command in (configure, [cmake, "--build", str(folder), "--parallel", jobs()]):
        if subprocess.run(command, env=env, check=False).returncode != 0:
            sys.exit("cudacourse: the build failed; the messages above say why")
    # CMake goes by time stamps, and would keep a newer library that was built for another torch.
    shutil.rmtree(prefix / "lib", ignore_errors=True)
    install = [cmake, "--install", str(folder), "--prefix", str(prefix)]
    subprocess.run(install, env=env, check=True, stdout=subprocess.DEVNULL)


def build_folder(torch: Torch) -> Path:
    """Each installation of torch has its own, so that switching between them rebuilds nothing."""
    place = hashlib.sha256(f"{ROOT}:{torch.root}".encode()).hexdigest()[:8]
    return ROOT / "build" / f"torch-{torch.version.partition('+')[0]}-{place}"


if __name__ == "__main__":
    build(PACKAGE, relocatable=False)
