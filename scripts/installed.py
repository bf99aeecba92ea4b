"""Finds the torch that the user has, even from inside an installer's isolated build."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

_PROBE = """
import importlib.metadata, importlib.util, pathlib, runpy
root = pathlib.Path(importlib.util.find_spec("torch").origin).parent
print(root, importlib.metadata.version("torch"), sep="\\n")
print(runpy.run_path(root / "version.py")["cuda"] or "")
"""


class Torch(NamedTuple):
    root: Path
    version: str
    cuda: str  # such as 13.0; empty for a CPU build
    is_installers: bool  # it belongs to the Python that the package is being installed into


def unisolated() -> dict[str, str]:
    """The environment without the two variables by which pip hides the user's packages."""
    return {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}


def output(command: list[str], env: dict[str, str] | None = None, cwd: Path | None = None) -> str:
    """What a program prints, or nothing if it is absent or fails."""
    try:
        done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return done.stdout


def _target_of_uv() -> list[tuple[str, bool]]:
    """The Python that uv works on if uv runs this build, and whether it installs there.

    uv builds in a new venv, and tells the build nothing of the user's. So this asks uv again, with
    the folder, the environment and the choice of Python that the running one has.
    """
    parent = Path(f"/proc/{os.getppid()}")
    try:
        if "setuptools.build_meta" not in sys.modules or (parent / "exe").readlink().name != "uv":
            return []
    except OSError:
        return []
    arguments, variables = (
        os.fsdecode((parent / name).read_bytes()).split("\0")[:-1]
        for name in ("cmdline", "environ")
    )
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-p", "--python")
    parser.add_argument("--system", action="store_true")
    given, others = parser.parse_known_args(arguments[1:])
    env = dict(variable.partition("=")[::2] for variable in variables)
    command = [str(parent / "exe"), "python", "find", *([given.python] if given.python else [])]
    command += ["--system"] * given.system + ["--no-project"] * ("pip" in others)
    python = output(command, env, parent / "cwd").strip()
    return [(python, "build" not in others)] if python else []


def find_torch() -> Torch | None:
    """The user's torch; else the build environment's own."""
    if by_uv := _target_of_uv():
        candidates = [(python, unisolated(), installs) for python, installs in by_uv]
    else:
        isolated = "pip-build-env" in os.environ.get("PYTHONPATH", "")
        # `python -m build` runs in a venv of its own, whose torch is no one's but the build's.
        installs = not Path(sys.prefix).name.startswith("build-env-")
        prefixes = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
        candidates = [
            (sys.executable, unisolated() if isolated else dict(os.environ), installs),
            *((f"{prefix}/bin/python", unisolated(), False) for prefix in prefixes),
        ]
    for python, env, installs in [*candidates, (sys.executable, dict(os.environ), False)]:
        if found := output([python, "-c", _PROBE], env):
            root, version, cuda = found.splitlines()[-3:]
            return Torch(Path(root), version, cuda, installs)
    return None
