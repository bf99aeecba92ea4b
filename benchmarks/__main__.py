"""Checks and times each case, and writes the figures to benchmarks/results."""

import argparse
import gc
import importlib.metadata
import importlib.util
import json
import sys
import traceback
from datetime import date
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

import cudacourse
from benchmarks import report
from benchmarks.cases import budgets, density, first_call, host, per_call, sweep
from benchmarks.cases.gpu import CASES, Case
from benchmarks.harness import cub, timer
from benchmarks.harness.job import Run
from benchmarks.report import RESULTS, slug


def _time(run: Run) -> float:
    return round(timer.microseconds(run), 1)


def measure(case: Case, bytes_per_microsecond: float) -> dict[str, Any]:
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()  # JAX and CuPy cannot use the memory that torch keeps
    torch.manual_seed(0)
    with torch.device("cuda"):
        job = case.make(*case.shape)
    job.check()
    peak = timer.peak_megabytes
    return {
        "name": case.name,
        "floor": round(job.bytes_moved / bytes_per_microsecond, 1),
        "target": case.target,
        "cudacourse": _time(job.ours),
        "peers": job.time_peers(_time),
        **{name: _time(run) for name, run in job.baselines.items()},
        **({"hard": hard} if (hard := {n: _time(r) for n, r in job.hard_inputs.items()}) else {}),
        **(
            {"megabytes": {"cudacourse": peak(job.ours), **job.time_peers(peak, but="JAX")}}
            if job.shows_memory
            else {}
        ),
    }


def record(cases: list[Case], results: dict[str, Any], path: Path) -> None:
    """Saves the figures after each case. They replace `path` only if every case gives some."""
    partial = path.with_suffix(".partial.json")

    def save() -> None:
        partial.write_text(json.dumps(results, indent=2) + "\n")

    path.parent.mkdir(exist_ok=True)
    save()
    failed = []
    for case in (progress := tqdm(cases, unit="case")):
        progress.set_description(case.name)
        try:
            results["cases"].append(measure(case, 1000 * results["copy_gb_per_s"]))
        except Exception:
            progress.write(f"{case.name}: {traceback.format_exc()}", file=sys.stderr)
            failed.append(case.name)
        save()
    print(report.tables(results))
    if failed:
        sys.exit(f"These cases failed: {'; '.join(failed)}. The other figures are in {partial}.")
    partial.replace(path)
    print(f"Wrote {path}")


def versions() -> dict[str, str]:
    found = {"cudacourse": cudacourse.__version__, "torch": str(torch.__version__)}
    found["CUB"] = cub.version()
    if importlib.util.find_spec("cupy"):
        found["CuPy"] = importlib.import_module("cupy").__version__
    if importlib.util.find_spec("liger_kernel"):
        found["Liger"] = importlib.metadata.version("liger_kernel")
    if importlib.util.find_spec("deepwave"):
        found["deepwave"] = importlib.metadata.version("deepwave")
    if importlib.util.find_spec("jax"):
        found["JAX"] = importlib.metadata.version("jax")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "filter", nargs="?", default="", help="run only the names that contain this; skip the docs"
    )
    wanted = parser.parse_args().filter
    cases = [case for case in CASES if wanted in case.name]
    calls = [name for name in per_call.CALLS if wanted in f"{name} per call"]
    panels = [name for name in sweep.PANELS if wanted in f"{name} sweep"]
    curves = [name for name in density.PANELS if wanted in f"{name} density"]
    others = [part for part in (host, first_call, budgets) if wanted in part.NAME]
    if not (cases or calls or panels or curves or others):
        sys.exit(f"No case has '{wanted}' in its name. Try one of: {', '.join(per_call.CALLS)}.")
    if not (torch.cuda.is_available() and cudacourse.built_with_cuda()):
        sys.exit("The benchmark needs a GPU and a CUDA build of cudacourse.")

    torch.backends.cudnn.allow_tf32 = False
    results: dict[str, Any] = {
        "card": torch.cuda.get_device_name(),
        "date": date.today().isoformat(),
        "versions": versions(),
        "copy_gb_per_s": round(timer.copy_bytes_per_microsecond() / 1000, 1),
        "per_call": per_call.measure(calls, "cuda"),
        "sweep": {name: sweep.measure(name) for name in tqdm(panels, unit="sweep")},
        "density": {name: density.measure(name) for name in tqdm(curves, unit="curve")},
        "host": host.measure() if host in others else None,
        "first_call": first_call.measure("cuda") if first_call in others else None,
        "budgets": budgets.measure() if budgets in others else None,
        "cases": [],
    }
    suffix = f".only-{slug(wanted)}" if wanted else ""
    record(cases, results, RESULTS / f"{slug(results['card'])}{suffix}.json")
    if not wanted:
        report.publish(results)


if __name__ == "__main__":
    main()
