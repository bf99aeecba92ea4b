"""Checks and times the CPU kernels, beside torch's and those of NumPy or SciPy."""

import argparse
import importlib.metadata
import json
import platform
import re
import statistics
import sys
from pathlib import Path
from typing import Any

import torch
from torch.utils.benchmark import Timer
from tqdm import tqdm

from benchmarks import report
from benchmarks.cases.cpu import CASES, COLUMNS, WAVE, scopes

SIDE = 2048
ROUNDS = 9
SECONDS_PER_ROUND = 0.05
MOST = {"torch": 1.5, "NumPy/SciPy": 1.0}  # of our time, as a multiple of the peer's
TIGHTER = {WAVE: {"torch": 0.5}}
PAGE = "cpu.md"

Row = dict[str, Any]


def _agrees(result: Any, expected: Any) -> bool:
    if isinstance(expected, tuple):
        return all(map(_agrees, result, expected))
    theirs = torch.as_tensor(result)
    # Float sums round differently, and torch's bins, which it counts in floats, are not exact.
    allowed = max(1e-3, 2 * torch.finfo(theirs.dtype).eps) if theirs.is_floating_point() else 0
    if theirs.shape != expected.shape:
        return False
    return bool((expected.double() - theirs).abs().max() <= allowed * expected.abs().max())


def checked(name: str, names: list[dict[str, Any]]) -> dict[str, tuple[str, dict[str, Any]]]:
    """The statement and the scope of each contender, once all have agreed."""
    contenders = {
        column: (statement, scope)
        for column, statement, scope in zip(COLUMNS, CASES[name], names, strict=True)
        if statement
    }
    expected = eval(*contenders["cudacourse"])
    for column, call in contenders.items():
        if not _agrees(eval(*call), expected):
            raise AssertionError(f"{name}: {column} disagrees with cudacourse")
    return contenders


def measure(name: str, names: list[dict[str, Any]]) -> Row:
    """Median times in milliseconds."""
    contenders = checked(name, names)
    times: dict[str, list[float]] = {}
    # Taking turns spreads any drift of the host over all.
    for _ in range(ROUNDS):
        for column, (statement, scope) in contenders.items():
            timer = Timer(statement, globals=scope, num_threads=torch.get_num_threads())
            measurement = timer.blocked_autorange(min_run_time=SECONDS_PER_ROUND)
            times.setdefault(column, []).append(1000 * measurement.median)
    return {"name": name} | {c: round(statistics.median(t), 3) for c, t in times.items()}


def verdict(case: Row) -> str:
    missed = [
        peer
        for peer, most in TIGHTER.get(case.get("name", ""), MOST).items()
        if peer in case and case["cudacourse"] > report.NOISE * most * case[peer]
    ]
    return "missed: " + ", ".join(missed) if missed else "met"


def table(results: Row) -> str:
    rows = [
        [case["name"], *(f"{case[c]:,.2f}" if c in case else "-" for c in COLUMNS), verdict(case)]
        for case in results["cases"]
    ]
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    return (
        f"Milliseconds on {results['threads']} threads of an {results['processor']}, with "
        f"{versions}.\n\n{report.table(['case', *COLUMNS, 'target'], rows)}"
    )


def processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cpu", description=__doc__)
    parser.add_argument(
        "filter", nargs="?", default="", help="run only the names that contain this; store nothing"
    )
    wanted = parser.parse_args().filter
    chosen = [name for name in CASES if wanted in name]
    if not chosen:
        sys.exit(f"No case has '{wanted}' in its name. They are: {'; '.join(CASES)}.")
    names = scopes(SIDE)
    results = {
        "processor": processor(),
        "threads": torch.get_num_threads(),
        "versions": {
            name: importlib.metadata.version(name)
            for name in ("torch", "numpy", "scipy", "scikit-image")
        },
        "cases": [measure(name, names) for name in tqdm(chosen, unit="case")],
    }
    print(table(results))
    if not wanted:
        path = report.RESULTS / "cpu" / f"{report.slug(processor())}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(results, indent=2) + "\n")
        report.fill(report.DOCS / PAGE, table(results))
        print(f"Wrote {path}")


if __name__ == "__main__":
    main()
