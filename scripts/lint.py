"""Runs ruff, mypy, clang-format and clang-tidy. It needs a finished `make build`."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.native import ROOT, build_folder, require_torch

SOURCE_FOLDERS = ["kernels", "ops", "examples", "benchmarks", "lessons", "tests"]


def sources(*suffixes: str) -> list[str]:
    found = (path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*"))
    return sorted(
        str(p) for p in found if p.suffix in suffixes and "build" not in p.relative_to(ROOT).parts
    )


def passes(*command: str) -> bool:
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(f"{command[0]} failed:\n{done.stdout}{done.stderr}", flush=True)
    return done.returncode == 0


def tidy_passes() -> bool:
    """Checks all host code with the library's own include paths and definitions."""
    database = json.loads((build_folder(require_torch()) / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in database if entry["file"].endswith("library.cpp"))
    flags = ["-std=c++20", *" ".join(re.findall(r" (-[DI]\S+|-isystem \S+)", command)).split()]
    files = [
        f
        for f in sources(".cpp")
        if "-DCUDACOURSE_WITH_CUDA" in flags or not Path(f).name.startswith("cuda")
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(
            list(pool.map(lambda f: passes("clang-tidy", "--quiet", f, "--", *flags), files))
        )


def main() -> int:
    results = [
        passes("ruff", "check"),
        passes("ruff", "format", "--check"),
        passes(sys.executable, "-m", "mypy"),
        passes("clang-format", "--dry-run", "--Werror", *sources(".h", ".cpp", ".cuh", ".cu")),
        tidy_passes(),
    ]
    print(f"lint: {sum(results)} of {len(results)} checks are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
