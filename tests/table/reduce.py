"""Rows for the reductions."""

import math

import torch
from support import FLOATS, REALS, random

from table.inputs import COMPLEX, LABELS, NO_SUCH_DIM, NOT_REAL, X, int64_unless_float
from table.row import Operator, call, same
from table.tolerance import EXACT, magnitude, tree_levels

EMPTY = (call(torch.ones(3, 0)), r"x must not be empty along dim, but has shape \[3, 0\]")


def total(x, dim=None, keepdim=False, *, dtype=None):
    if dtype is not None and not dtype.is_floating_point:
        x = (x != 0 if dtype == torch.bool else x).long()
    elif dtype is not None:
        x = x.double()
    return torch.sum(x, dim, keepdim)


def _every(x, dim):
    return list(range(x.dim())) if dim is None or dim == [] else dim


def mean(x, dim=None, keepdim=False, *, dtype=None):
    return x.double().mean(_every(x, dim), keepdim)


def amax(x, dim=None, keepdim=False):
    return x.amax(_every(x, dim), keepdim)


def amin(x, dim=None, keepdim=False):
    return x.amin(_every(x, dim), keepdim)


def aminmax(x, dim=None, keepdim=False):
    return torch.stack([amin(x, dim, keepdim), amax(x, dim, keepdim)])


def var_mean(x, dim=None, *, correction=1, keepdim=False):
    means = mean(x, dim, keepdim)
    x = x - amax(x.detach(), dim, True)  # so that equal values leave exactly 0
    squares = total((x - mean(x, dim, True)).square(), dim, keepdim)
    return torch.stack([squares / (x.numel() // max(means.numel(), 1) - correction), means])


def logsumexp(x, dim=None, keepdim=False, *, dtype=None):
    return x.double().logsumexp(_every(x, dim) if x.dim() > 0 else 0, keepdim)


def dot(a, b, dim=-1):
    return (a * b).sum(dim)


def sum_tolerance(x, *args, **kwargs):
    """Each of a result's n terms costs at most half an epsilon, in any order. For more than six,
    this counts the levels of a tree instead, which is tighter than the worst case of a chain."""
    bound = total(x.double().abs(), *args, **kwargs)
    n = x.numel() // max(bound.numel(), 1)
    return min(n / 2, math.log2(n + 2)) * bound


def mean_tolerance(x, *args, **kwargs):
    """That of a sum by a tree."""
    return tree_levels(x) * mean(x.double().abs(), *args, **kwargs)


def var_mean_tolerance(x, *args, **kwargs):
    """Merging two parts rounds about twice as often as adding them. The squares never cancel."""
    bounds = var_mean(x, *args, **kwargs)[0], var_mean(x.abs(), *args, **kwargs)[1]
    return 2 * tree_levels(x) * torch.stack(bounds)


def logsumexp_tolerance(x, *args, **kwargs):
    """The 1 is for the sum, whose relative error becomes an absolute one in the logarithm."""
    return tree_levels(x) * (logsumexp(x.double().abs(), *args, **kwargs) + 1)


def dot_tolerance(a, b, dim=-1):
    """That of a sum by a tree, and one rounding for the products."""
    return (max(tree_levels(a), tree_levels(b)) + 1) * magnitude(dot, a, b, dim)


def plain_sweep(x, dim):
    return [call(x, dim)]


def reduction(name, dtypes, reference, tolerance, *bad, peer=None, empty=False, few=(), **fields):
    """The row of a reduction like sum. `peer` is torch's, `empty` adds a call on lines of no
    elements, and `few` has keywords for the calls on few."""
    fields.setdefault("sweep", plain_sweep)

    def draw(shape, t):
        return fields.get("values", same)(random(shape, t))

    return Operator(
        name,
        dtypes,
        reference,
        tolerance,
        samples=lambda t, n: [
            call(draw((3, n), t)),
            call(draw((3, n), t), [-1]),
            call(draw((n, 5), t), [0], keepdim=True),
            call(draw((2, 3, n), t), [0, 2]),
        ],
        degenerate=lambda t: [
            call(draw((), t), [0], **dict(few)),
            call(draw((0, 3), t), [1], keepdim=True),
            call(draw((2, 3), t), [], **dict(few)),
            call(draw((3, 1), t), [1], **dict(few)),
            call(draw((3, 1), t).expand(3, 50), [1]),
            *([call(draw((0, 3), t), [0])] if empty else []),
        ],
        bad=[
            (call(X, [2]), NO_SUCH_DIM),
            (call(X, [1, -1]), r"dim must name each dimension once, but is \[1, -1\]"),
            (call(COMPLEX), NOT_REAL),
            *bad,
        ],
        counterpart=peer and (lambda x, dim=(0, 1), **kwargs: peer(x, dim, **kwargs)),
        **fields,
    )


def index(name, reference):
    return Operator(
        name,
        [dtype for dtype in REALS if dtype != torch.bool],
        reference,
        EXACT,
        samples=lambda t, n: [
            call(random((3, n), t)),
            call(random((3, n), t), -1),
            call(random((2, n, 5), t), 1, True),
        ],
        degenerate=lambda t: [
            call(random((), t), 0),
            call(random((0, 3), t), 1),
            call(random((2, 3), t), None, True),
            call(random((3, 1), t).expand(3, 50)),
        ],
        result_dtype=lambda t: torch.int64,
        bad=[
            (call(X, 2), NO_SUCH_DIM),
            (call(COMPLEX), NOT_REAL),
            (call(X.bool()), "x must hold integers or floats, but is bool"),
            EMPTY,
        ],
        counterpart=reference,
        sweep=plain_sweep,
        gives_indices=True,
        tested_on_2d_mesh=True,
    )


OPERATORS = [
    reduction(
        "sum",
        REALS,
        total,
        sum_tolerance,
        (call(X, dtype=torch.complex64), "dtype must be .*, but is complex64"),
        peer=torch.sum,
        empty=True,
        result_dtype=int64_unless_float,
        tested_on_2d_mesh=True,
    ),
    reduction(
        "mean",
        FLOATS,
        mean,
        mean_tolerance,
        (call(LABELS), "x must be float16, .*, but is int64"),
        (call(X, dtype=torch.int32), "dtype must be float16, .*, but is int32"),
        peer=torch.mean,
        tested_on_2d_mesh=True,
    ),
    reduction("amax", REALS, amax, EXACT, EMPTY, peer=torch.amax, tested_on_2d_mesh=True),
    reduction("amin", REALS, amin, EXACT, EMPTY, peer=torch.amin),
    reduction("aminmax", REALS, aminmax, EXACT, EMPTY),
    index("argmax", torch.argmax),
    index("argmin", torch.argmin),
    reduction(
        "var_mean",
        FLOATS,
        var_mean,
        var_mean_tolerance,
        (call(LABELS), "x must be float16, .*, but is int64"),
        (call(X, correction=torch.nan), "correction must be real and finite, but is nan"),
        peer=torch.var_mean,
        few={"correction": 0.5},
        sweep=lambda x, dim: [call(x, dim, correction=0)],
        with_number=lambda t, n, v: [call(random(100_000, t), correction=v)],
        number_gradient_error=lambda t: 4 * torch.finfo(t).eps,  # it comes from the rounded result
        dim_may_be_bool=True,  # which is `unbiased`, as in torch
        infinities_as_in_torch=False,
    ),
    reduction(
        "logsumexp",
        REALS,
        logsumexp,
        logsumexp_tolerance,
        (call(X, dtype=torch.int32), "dtype must be float16, .*, but is int32"),
        peer=torch.logsumexp,
        result_dtype=lambda t: t if t in FLOATS else torch.float32,
        autocast_widens=True,
        tested_on_2d_mesh=True,
    ),
    Operator(
        "dot",
        FLOATS,
        reference=dot,
        tolerance=dot_tolerance,
        samples=lambda t, n: [
            call(random((3, n), t), random((3, n), t)),
            call(random((n, 5), t), random((n, 1), t), 0),
            call(random((2, 1), t), random((3, 1, n), t)),
            call(random(n, t), random((2, 3, n), t), 2),
        ],
        degenerate=lambda t: [
            call(random((), t), random((), t)),
            call(random((3, 0), t), random(0, t)),
            call(random((0, 3), t), random(3, t)),
            call(random(1, t).expand(50), random((), t), 0),
        ],
        bad=[
            (call(X, X, 2), NO_SUCH_DIM),
            (call(X, torch.ones(4)), r"a and b must broadcast.*\[2, 3\] and \[4\]"),
            (call(LABELS, LABELS), "a must be float16, .*, but is int64"),
            (call(X, X.half()), "b must have the dtype of a, float32, but is float16"),
        ],
        counterpart=lambda a, b, dim=-1: torch.linalg.vecdot(a, b, dim=dim),
        sweep=lambda x, dim: [call(x, x.flip(dim).div(8), dim)],
    ),
]
