"""The GPU's planners are plain C++, so the programs in tests/planners run them without a GPU."""

import os

import pytest
from support import ROOT, run

PROBLEMS = 10_000  # on each card
# One planner weighs hundreds of designs, and the test of the other follows every tile.
FEWER = {"evolve": 60, "segment": 500}

# The kinds of plan that the random problems must reach.
KINDS = {
    "evolve": ["marching planes", "marching rows", "pairs", "staying planes", "staying rows"],
    "histogram": [
        "a copy for each lane",
        "batches",
        "hash table",
        "interleaved members",
        "members",
        "merged channels",
        "no counters",
        "one window",
        "packs",
        "range pass",
        "repeatable sum",
        "several shares",
        "several windows",
        "slice beyond 2^32",
        "slices beyond 2^32",
        "staged tables",
    ],
    "reduce": [
        "aligned quads",
        "brief lines",
        "columns",
        "line beyond 2^32",
        "lines beyond 2^32",
        "merge",
        "misaligned quads",
        "overlapping quads",
        "rows, several warps each",
        "rows, within a warp",
        "three passes or more",
    ],
    "scan": [
        "chained columns",
        "chained rows",
        "columns without tiles",
        "relayed columns",
        "short columns",
        "short rows",
        "stretch",
    ],
    "segment": ["computed", "copied", "several tiles in a span", "spread", "wide"],
    "selection": [
        "long head",
        "long head in teams",
        "parts",
        "ranks",
        "ranks in teams",
        "short",
        "sort",
        "warp",
    ],
    "spread": ["columns", "rows", "rows in a cluster", "rows in parts", "too long"],
    "stencil": [
        "arms",
        "cascade",
        "march",
        "points",
        "repairs",
        "resident",
        "runs",
        "separable",
        "skipped middles",
        "sweep",
        "weight gradient",
    ],
}


@pytest.mark.parametrize("family", KINDS)
def test_plans_cover_their_problems_and_fit_each_card(family, tmp_path):
    sources = [ROOT / f"tests/planners/{family}.cpp", *(ROOT / "kernels" / family).rglob("*.cpp")]
    flags = ["-std=c++20", "-O1", "-fsanitize=undefined", "-fno-sanitize-recover", f"-I{ROOT}"]
    run(os.environ.get("CXX", "c++"), *flags, *sources, "-o", tmp_path / family)
    lines = run(tmp_path / family, "0", str(FEWER.get(family, PROBLEMS))).splitlines()
    assert [line.rpartition(": ")[0] for line in lines] == KINDS[family]
