"""Rows for the scans. A row's `sweep` also takes `reverse`."""

import math
from dataclasses import replace

import torch
from support import FLOATS, REALS, random

from table.inputs import COMPLEX, LABELS, NO_SUCH_DIM, NOT_REAL, X, int64_unless_float
from table.row import Operator, call, same
from table.tolerance import EXACT, magnitude, tree_levels


def in_segments(scan):
    """The reference that runs `scan`, such as torch.cumsum, over each segment."""

    def reference(x, dim, offsets=None, *, exclusive=False, reverse=False, dtype=None):
        def segment(part):
            y = scan(part.flip(-1) if reverse else part, -1)
            y = torch.nn.functional.pad(y, (1, 0))[..., :-1] if exclusive else y
            return y.flip(-1) if reverse else y

        if dtype is not None:
            x = x.double() if dtype.is_floating_point else x.long()
        lines = torch.atleast_1d(x).movedim(dim, -1)
        cuts = [] if offsets is None else offsets.clamp_min(0).tolist()
        parts = [segment(part) for part in lines.tensor_split(cuts, -1)]
        return torch.cat(parts, -1).movedim(-1, dim).reshape(x.shape)

    return reference


def running_extremes(scan):
    """The reference for torch.cummax or cummin: the values, and their indices along `dim`."""

    def reference(x, dim, offsets=None, *, reverse=False):
        lines = torch.atleast_1d(x)
        ones = torch.ones_like(lines, dtype=torch.int64)
        steps = in_segments(torch.cumsum)(ones, dim, offsets, exclusive=True, reverse=reverse)
        found = in_segments(lambda part, d: scan(part, d).indices)(
            lines, dim, offsets, reverse=reverse
        )
        indices = ones.cumsum(dim) - 1 + (steps - found if reverse else found - steps)
        return torch.stack([lines.gather(dim, indices), indices]).view(2, *x.shape)

    return reference


def logcumsumexp(x, *args, **kwargs):
    """By doubling, since the error of torch's own grows with the length."""

    def scan(y, _):
        for k in range(max(y.shape[-1] - 1, 0).bit_length()):
            gap = 1 << k
            y = torch.cat([y[..., :gap], y[..., gap:].logaddexp(y[..., :-gap])], -1)
        return y

    return in_segments(scan)(x.double(), *args, **kwargs)


def linear_scan(a, b, dim, initial=None, offsets=None, *, reverse=False, dtype=None):
    if offsets is None or b.dim() == 0:
        return by_doubling(a, b, dim, initial, reverse)
    a, cuts = torch.as_tensor(a, dtype=torch.float64).expand(b.shape), offsets.clamp_min(0).tolist()
    parts = zip(a.tensor_split(cuts, dim), b.tensor_split(cuts, dim), strict=True)
    return torch.cat([by_doubling(*part, dim, initial, reverse) for part in parts], dim)


def by_doubling(a, b, dim, initial, reverse):
    """After each round, a and b stand for twice as many steps."""
    a = torch.as_tensor(a, dtype=torch.float64)
    shape, pad = b.shape, torch.nn.functional.pad
    a, b = (torch.atleast_1d(v.expand(shape)).movedim(dim, -1) for v in (a, b))
    a, b = (a.flip(-1), b.flip(-1)) if reverse else (a, b)
    for k in range(max(b.shape[-1] - 1, 0).bit_length()):
        gap = 1 << k
        a, b = a * pad(a, (gap, -gap), value=1), a * pad(b, (gap, -gap)) + b
    y = b + a * (0 if initial is None else initial[..., None])
    return (y.flip(-1) if reverse else y).movedim(-1, dim).reshape(shape)


def cumsum_tolerance(x, *args, **kwargs):
    """Each result is a sum by a tree."""
    return tree_levels(x) * in_segments(torch.cumsum)(x.double().abs(), *args, **kwargs)


def cumprod_tolerance(x, dim, *args, **kwargs):
    """In any order each factor adds a rounding, and another in the reference."""
    length = torch.atleast_1d(x).shape[dim]
    return length * in_segments(torch.cumprod)(x.double().abs(), dim, *args, **kwargs)


def cumprod_gradient_error(dtype, n):
    """Narrower types are rounded once, from float64. In float64 itself, each of n factors adds a
    rounding, to the reference as much as to ours, and those grow as the square root."""
    return math.sqrt(n) if dtype == torch.float64 else 1


def logcumsumexp_tolerance(x, *args, **kwargs):
    """As for logsumexp, but a thread first adds up to 32 terms in turn, and then as many again."""
    return (tree_levels(x) + 8) * (logcumsumexp(x.double().abs(), *args, **kwargs) + 1)


def linear_scan_tolerance(a, b, dim, *args, **kwargs):
    """In any order each factor adds a rounding, and their errors grow as the square root."""
    roundings = math.sqrt(torch.atleast_1d(b).shape[dim]) + 2
    return roundings * magnitude(linear_scan, a, b, dim, *args, **kwargs)


def random_offsets(length, count, device):
    inner = torch.randint(length + 1, (count,)).sort().values
    return torch.cat([torch.tensor([0]), inner, torch.tensor([length])]).to(device)


def cumulative(name, scan, tolerance, values=same, hard=(), **option):
    """The row of a scan like cumsum. `scan` is torch's, and `option` goes to some of the calls."""

    def draw(shape, t):
        return values(random(shape, t))

    return Operator(
        name,
        REALS,
        reference=in_segments(scan),
        tolerance=tolerance,
        samples=lambda t, n: [
            call(draw((3, n), t), -1),
            call(draw((n, 9), t), 0, **option),
            call(draw((2, n, 3), t), 1, reverse=True),
            call(draw((3, n), t), 1, torch.tensor([0, 2, 2, n]), reverse=True, **option),
        ],
        degenerate=lambda t: [
            call(draw((), t), 0),
            call(draw((0, 3), t), 0, torch.tensor([0, 0])),
            call(draw((0, 3), t), 1),
            call(draw((3, 1), t).expand(3, 50), 1),
        ],
        result_dtype=int64_unless_float,
        bad=[
            (call(X, 2), NO_SUCH_DIM),
            (call(COMPLEX, 0), NOT_REAL),
            (call(X, 0, dtype=torch.bool), "dtype must be an integer or float type, but is bool"),
            (call(X, 0, LABELS), "offsets must have 1 dimension, but has 2"),
            (call(X, 0, X[0]), "offsets must be int32 or int64, but is float32"),
        ],
        counterpart=lambda x, dim, *_, **__: scan(x, dim),
        sweep=lambda x, dim, reverse=False: [
            call(x, dim, reverse=reverse, **(option if reverse else {})),
            call(x, dim, random_offsets(x.shape[dim], 3, x.device), reverse=reverse),
        ],
        values=values,
        hard=list(hard),
    )


def extremes(name):
    row = cumulative(name, getattr(torch, name), EXACT)
    bad = [each for each in row.bad if "dtype" not in each[0].kwargs]
    return replace(
        row, reference=running_extremes(getattr(torch, name)), result_dtype=same, bad=bad
    )


def logarithmic():
    row = cumulative("logcumsumexp", torch.logcumsumexp, logcumsumexp_tolerance)
    bad = [each for each in row.bad if "dtype" not in each[0].kwargs]
    return replace(
        row,
        reference=logcumsumexp,
        # The CPU goes along a line in float64, and each of n steps rounds.
        gradient_error=lambda t, n: 8 + (math.sqrt(n) if t == torch.float64 else 0),
        result_dtype=lambda t: t if t in FLOATS else torch.float32,
        bad=[*bad, (call(X, 0, dtype=torch.int32), "dtype must be float16, .*, but is int32")],
    )


def linear_scan_sweep(b, dim, reverse=False):
    """Factors near 1 carry `initial` a long way."""
    a = 1 - torch.rand_like(b) / b.shape[dim]
    initial = random(b.select(dim, 0).shape, b.dtype, b.device) * b.shape[dim]
    offsets = random_offsets(b.shape[dim], 3, b.device)
    return [call(a, b, dim, initial, cuts, reverse=reverse) for cuts in (None, offsets)]


def lasting_factors(x):
    """Floats near 1 or -1, or odd integers, so that a long product neither overflows nor vanishes.
    Small tensors get a few zeros; in a long line one would hide all that follows it."""
    size, noise = x.numel(), torch.randn(x.shape, device=x.device)
    floats = (noise / math.sqrt(size + 2500)).exp().copysign(x)
    y = floats if x.is_floating_point() else x.long() | 1
    zeros = torch.rand_like(noise) < (4 / (size + 8) if size < 10_000 else 0)
    return y.masked_fill(zeros, 0).to(x.dtype)


def factors(shape, dtype):
    return random(shape, dtype).tanh()


def runs(*values_and_lengths):
    return torch.cat([torch.full((n,), float(value)) for value, n in values_and_lengths])


# An infinity stays in its own segment.
HARD_SUMS = [
    call(runs((1, 9000), (math.inf, 1), (1, 9000)), 0, torch.tensor([8999, 9002]), reverse=reverse)
    for reverse in (False, True)
]
HARD_PRODUCTS = [
    call(x.flip(0) if reverse else x, 0, offsets, reverse=reverse)
    for reverse in (False, True)
    for x, offsets in [
        (torch.tensor([2.0, 0, 3, 0, 5]), None),
        (runs((3, 2), (0, 1), (2, 20_000)), None),  # no overflow passes a zero
        (runs((1, 31), (2**-100, 1), (2**100, 2), (1, 9000)), None),  # neighbours overflow
        (runs((0.5, 600), (1, 9000), (2, 600)), None),  # out of range, and back
        (runs((2, 600), (1, 9000), (0.5, 600)), None),
        (runs((1, 5), (2**100, 8), (1, 5)), torch.tensor([5, 13])),  # and none passes a cut
    ]
]

OPERATORS = [
    cumulative("cumsum", torch.cumsum, cumsum_tolerance, hard=HARD_SUMS, exclusive=True),
    replace(
        cumulative(
            "cumprod", torch.cumprod, cumprod_tolerance, values=lasting_factors, hard=HARD_PRODUCTS
        ),
        gradient_error=cumprod_gradient_error,
    ),
    logarithmic(),
    extremes("cummax"),
    extremes("cummin"),
    Operator(
        "linear_scan",
        FLOATS,
        reference=linear_scan,
        tolerance=linear_scan_tolerance,
        samples=lambda t, n: [
            call(factors((3, n), t), random((3, n), t), -1),
            call(factors(9, t), random((n, 9), t), 0, random(9, t)),
            call(factors((n, 1), t), random((2, n, 3), t), 1, reverse=True),
            call(factors((3, n), t), random((3, n), t), 1, random(3, t), reverse=True),
            call(
                factors((n, 1), t),
                random((2, n, 3), t),
                1,
                random(3, t),
                torch.tensor([1, 2, 2]),
                reverse=True,
            ),
            call(
                factors((3, n), t), random((3, n), t), 1, random(3, t), torch.tensor([0, 2, 2, n])
            ),
        ],
        degenerate=lambda t: [
            call(factors((), t), random((), t), 0, random((), t)),
            call(factors((0, 3), t), random((0, 3), t), 0, random(3, t)),
            call(factors(3, t), random((0, 3), t), 1),
            call(factors((), t), random((3, 1), t).expand(3, 50), 1),
            call(factors((), t), random((3, 50), t), 1, random((), t), host=(0,)),
        ],
        bad=[
            (call(X, X, 2), NO_SUCH_DIM),
            (call(X, LABELS, 0), "b must be float16, .*, but is int64"),
            (call(X.bool(), X, 0), "a must be float16, .*, but is bool"),
            (
                call(X, X[0], 0),
                r"a must broadcast to the shape of b, \[3\], but has shape \[2, 3\]",
            ),
            (call(X, X, 1, X[0]), r"initial must broadcast to .* b without dim, \[2\], .* \[3\]"),
            (call(X, X, 0, None, X[0]), "offsets must be int32 or int64, but is float32"),
            (call(X, X, 0, dtype=torch.int32), "dtype must be float16, .*, but is int32"),
            (call(X, X, 0, LABELS[0]), "initial must be float16, .*, but is int64"),
        ],
        with_number=lambda t, n, v: [call(v, random((n, 3) if n else (), t), -1)],
        sweep=linear_scan_sweep,
        number_must_be_float=True,
        data_inputs=3,
    ),
]
