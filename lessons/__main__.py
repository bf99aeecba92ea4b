"""Runs the lessons, stores their times in benchmarks/results, and draws them for the docs."""

import argparse
import json
import sys

import torch

import cudacourse
import lessons
from benchmarks import report
from benchmarks.harness import charts


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lessons", description=__doc__)
    parser.add_argument(
        "filter", nargs="?", default="", help="run only the names that contain this; store nothing"
    )
    args = parser.parse_args()
    names = [name for name in lessons.NAMES if args.filter in name]
    if not names:
        sys.exit(f"No lesson has '{args.filter}' in its name: {', '.join(lessons.NAMES)}.")
    if not cudacourse.built_with_cuda():
        sys.exit("The lessons need a GPU and a CUDA build of cudacourse.")
    folder = lessons.build()
    print(f"The programs are in {folder}")

    found = {}
    for name in names:
        found[name] = lessons.run(folder / name)
        print(f"\n{name}", *found[name]["notes"], sep="\n  ")
        for title, rungs in found[name]["ladders"].items():
            print(f"  {title}", *(f"{t:>12,.1f} µs  {rung}" for rung, t in rungs.items()), sep="\n")
    if args.filter:
        return
    card = torch.cuda.get_device_name()
    for place in (report.RESULTS, report.DOCS):
        (place / "lessons").mkdir(exist_ok=True)
    path = report.RESULTS / "lessons" / f"{report.slug(card)}.json"
    path.write_text(json.dumps({"card": card, "lessons": found}, indent=2) + "\n")
    for name, lesson in found.items():
        if lesson["ladders"]:  # a skipped lesson has only a note
            charts.draw_lesson(lesson["ladders"], card, report.DOCS / "lessons" / f"{name}.png")
    print(f"Wrote {path}, and the charts in {report.DOCS / 'lessons'}")


if __name__ == "__main__":
    main()
