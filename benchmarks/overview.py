"""Sums up a run: by family for docs/benchmarks.md, and in a few cases for the README."""

from statistics import geometric_mean
from typing import Any

Row = dict[str, Any]

# A case belongs to the first family that has a word of its name.
FAMILIES = {
    "time steps": ["evolve"],
    "segments": ["segment", "scatter", "attention"],
    "selection": ["topk", "quantile", "median", "sample"],
    "probabilities": ["softmax", "log-prob", "cross-entropy"],
    "scans": ["cumsum", "cumprod", "cummax", "logcumsumexp", "linear_scan"],
    "histograms": ["bincount", "bincount2d", "histc", "histogram", "histogramdd"],
    "compaction": ["masked_select", "select_if", "nonzero", "compact", "uncompact", "group_by_key"],
    "stencils": ["stencil", "separable", "backward", "box_sum", "maximum_filter"],
    "imaging": ["ssim", "warp_affine"],
    "reductions": ["sum", "amax", "argmax", "dot", "var_mean", "logsumexp"],
    "elementwise": ["add", "mul", "axpby", "muladd", "gated", "transpose"],
}
HEADLINES = {
    "`evolve`, a 2D wave": "evolve wave 2D order 2 f32 8192x8192, 48 steps",
    "its gradient": "evolve gradient of wave 2D order 2 f32 4096x4096, 200 steps",
    "`topk` of logits": "topk f32 64x131072 k=50",
    "`quantile`": "quantile f32 2^24, 3 levels",
    "`token_stats` and its gradient": "training log-prob and entropy bf16 8192x151936",
    "`segment_reduce`": "segment sum f32 4194304x64",
    "`bincount` of bytes": "bincount u8 2^30 uniform",
    "`logsumexp`": "logsumexp bf16 4096x131072 dim 1",
    "`transpose`": "transpose f32 16384x16384",
}


def family_of(name: str) -> str:
    return next(family for family, words in FAMILIES.items() if set(words) & set(name.split()))


def by_family(cases: list[Row]) -> dict[str, list[Row]]:
    groups = {name: [c for c in cases if family_of(c["name"]) == name] for name in FAMILIES}
    return {name: group for name, group in groups.items() if group}


def lead(case: Row, peer: str = "") -> float:
    """Over that peer, or the fastest."""
    return float(case["peers"].get(peer, min(case["peers"].values())) / case["cudacourse"])


def families(cases: list[Row]) -> tuple[list[str], list[list[str]]]:
    header = ["family", "cases", "lead over the fastest peer", "least", "most", "over eager"]
    return header, [
        [
            name,
            str(len(group)),
            f"**{geometric_mean(map(lead, group)):.2f}**",
            *(f"{end(map(lead, group)):.2f}" for end in (min, max)),
            f"{geometric_mean(lead(case, 'eager') for case in group):.1f}",
        ]
        for name, group in by_family(cases).items()
    ]


def headlines(cases: list[Row]) -> tuple[list[str], list[list[str]]]:
    named = {case["name"]: case for case in cases}
    shown = {label: named[name] for label, name in HEADLINES.items() if name in named}
    return ["job", "fastest peer", "lead over that", "over eager torch"], [
        [
            label,
            min(case["peers"], key=case["peers"].get),
            f"**{lead(case):.2f}**",
            f"{lead(case, 'eager'):.1f}",
        ]
        for label, case in shown.items()
    ]
