"""Rows for token_stats."""

import torch
from support import FLOATS, random

from table.inputs import LABELS, W, X, number
from table.row import Operator, call
from table.spread import log_softmax
from table.tolerance import tree_levels


def token_stats(logits, targets, temperature=1.0, *, ignore_index=-100):
    ignored = targets == ignore_index
    log_p = log_softmax(logits.masked_fill(ignored[..., None], 0) / temperature, -1)
    logprob = log_p.gather(-1, targets.masked_fill(ignored, 0)[..., None])[..., 0]
    entropy = -(log_p.exp() * log_p.clamp_min(-1e4)).sum(-1)
    return torch.stack([logprob, entropy]).masked_fill(ignored, 0)


def token_tolerance(logits, *args, **kwargs):
    """Each result is a difference of two terms of one sign, which come from sums by trees. The 1 is
    for a sum's relative error, which becomes an absolute one in the logarithm."""
    return (tree_levels(logits) + 2) * (token_stats(logits, *args, **kwargs).abs() + 1)


def draw(shape, dtype, ignored=None):
    """Logits and their targets. The second of those may be `ignored`."""
    targets = torch.randint(max(shape[-1], 1), shape[:-1])
    if ignored is not None:
        targets.view(-1)[1] = ignored
    return 2 * random(shape, dtype), targets


def by_keyword(function):
    return lambda logits, targets, temperature=1.0, **kwargs: function(
        logits, targets, temperature=temperature, **kwargs
    )


TARGETS = LABELS[:, 0]
POSITIVE = "temperature must be positive and finite, but is"

OPERATORS = [
    TOKEN_STATS := Operator(
        "token_stats",
        FLOATS,
        reference=token_stats,
        tolerance=token_tolerance,
        samples=lambda t, n: [
            call(*draw((3, n), t)),
            call(*draw((n, 5), t, ignored=2), ignore_index=2),
            call(*draw((2, 3, n), t, ignored=-100), temperature=0.7),
        ],
        degenerate=lambda t: [
            call(*draw((5,), t)),
            call(*draw((0, 3), t)),
            call(*draw((3, 1), t)),
            call(random((3, 1), t).expand(3, 50), torch.tensor(7).expand(3)),
        ],
        result_dtype=lambda t: torch.promote_types(t, torch.float32),
        bad=[
            (call(LABELS, TARGETS), "logits must be float16, .*, but is int64"),
            (call(X[0, 0], TARGETS[0]), "logits must have from 1 to 63 dimensions, but has 0"),
            (call(X, X[:, 0]), "targets must be int32 or int64, but is float32"),
            (call(X, LABELS), r"targets must have the shape of logits without .*, \[2\], but has"),
            *((call(X, TARGETS, temperature=t), POSITIVE) for t in (0, -1, torch.inf, torch.nan)),
        ],
        hard=[
            call(torch.tensor([[1e10, 1e10, -1e10], [1e6, 1e6 + 1, 1e6 - 2]]), TARGETS),
            call(torch.tensor([[0, 3, -torch.inf], [-torch.inf, 1, -3e38]]), TARGETS),
        ],
        with_number=lambda t, n, v: [call(*draw((n, 7) if n else (7,), t), temperature=v)],
        refuses_gradient_of="temperature",
        tested_on_2d_mesh=True,
    ),
    TOKEN_STATS.with_overload(
        "token_stats.tensor",
        samples=lambda t, n: [
            call(*draw((3, n), t), number(t), host=(2,), fixed=(2,)),
            call(*draw((2, 3, n), t, ignored=-100), number(t), fixed=(2,)),
        ],
        degenerate=lambda t: [call(*draw((0, 3), t), number(t), fixed=(2,))],
        bad=[
            (call(X, TARGETS, W), "temperature must be a number or a 0-dim tensor"),
            (call(X, TARGETS, -W[0], host=(2,)), POSITIVE),
        ],
        hard=[],
        adapt=by_keyword,
    ),
]
