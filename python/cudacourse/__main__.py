"""Runs a script or a module under cudacourse.accelerate(), and prints the counts at the end."""

import argparse
import atexit
import runpy
import sys
from pathlib import Path

from cudacourse._accelerate import Acceleration, accelerate


def report(handle: Acceleration) -> None:
    called = {name: calls for name, calls in handle.counts.items() if any(calls)}
    lines = [f"{name:<16}{taken:>10}{declined:>10}" for name, (taken, declined) in called.items()]
    title = f"{'cudacourse':<16}{'taken':>10}{'declined':>10}"
    nothing = "cudacourse: the program called no operator that is overridden"
    print(*([title, *lines] if lines else [nothing]), sep="\n", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cudacourse", description=__doc__)
    parser.add_argument(
        "--device", action="append", choices=["cuda", "cpu"], help="may repeat; by default cuda"
    )
    parser.add_argument("-m", action="store_true", help="run a module, as python -m does")
    parser.add_argument("program", nargs=argparse.PARSER, help="the script, and its arguments")
    asked = parser.parse_args()
    name = asked.program[0]
    if not (asked.m or Path(name).exists()):
        parser.error(f"there is no file {name}")

    # Threads that outlive the script are counted too.
    atexit.register(report, accelerate(asked.device or ["cuda"]))
    sys.argv = asked.program
    if asked.m:
        runpy.run_module(name, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = str(Path(name).resolve().parent)
        runpy.run_path(name, run_name="__main__")


if __name__ == "__main__":
    main()
