"""Builds and runs the lessons, which are the CUDA programs in this folder."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from scripts import native

NAMES = sorted(path.stem for path in Path(__file__).parent.glob("*.cu"))

Ladders = dict[str, dict[str, float]]  # the microseconds of each rung


def build() -> Path:
    """Returns the folder of the programs. The library must have been built, with CUDA."""
    return native.build(native.require_torch(), "lessons") / "lessons"


def parse(printed: str) -> dict[str, Any]:
    """A rung is a line of three fields. Other lines are notes."""
    ladders: Ladders = {}
    notes = []
    for line in printed.splitlines():
        if len(fields := line.split("\t")) == 3:
            ladders.setdefault(fields[0], {})[fields[1]] = float(fields[2])
        else:
            notes.append(line)
    return {"ladders": ladders, "notes": notes}


def run(program: Path, *arguments: str) -> dict[str, Any]:
    done = subprocess.run(
        [program, *arguments], cwd=program.parent, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{program.name}: {done.stderr.strip()}")
    return parse(done.stdout)
