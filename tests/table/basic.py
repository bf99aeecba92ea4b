"""Rows for the elementwise operators."""

import torch
from support import FLOATS, REALS, random

from table.row import COMPLEX, LABELS, Operator, X, call, same

OPERATORS = [
    Operator(
        "add",
        REALS,
        samples=lambda t, n: [
            call(random((3, n), t), random((3, n), t)),
            call(random((2, 3, n), t), random(n, t), alpha=3),
            call(random((n, 1), t), random((1, 4), t), alpha=-0.5 if t in FLOATS else 2),
        ],
        degenerate=lambda t: [
            call(random((), t), random((), t)),
            call(random((0, 3), t), random(3, t)),
            call(random(1, t).expand(5, 40), random((), t), host=(1,)),
        ],
        result_dtype=same,
        bad=[
            (call(X, torch.ones(4)), r"a and b must broadcast.*\[2, 3\] and \[4\]"),
            (call(X, COMPLEX), "b must be .*float64, but is complex64"),
            (call(X.to(torch.uint16), X), "a must be .*, but is uint16"),
            (call(LABELS, LABELS, alpha=0.5), "alpha must be an integer.*int64, but is 0.5"),
            (call(X, X, alpha=1j), "alpha must be real"),
        ],
    ),
]
