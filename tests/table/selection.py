"""Rows for the selections. Their references sort."""

import torch
from support import FLOATS, REALS, random

from table.inputs import COMPLEX, LABELS, NO_SUCH_DIM, NOT_REAL, W, X
from table.row import Operator, call
from table.tolerance import EXACT

EMPTY = "x must not be empty along dim"


def ordered(x, dim, descending=False):
    return x.detach().sort(dim=dim, descending=descending, stable=True).indices


def with_indices(x, dim, indices, keepdim=True):
    both = torch.stack([x.gather(dim, indices), indices.to(x.dtype)])
    return both if keepdim or not x.dim() else both.squeeze(dim % x.dim() + 1)


def topk(x, k, dim=-1, largest=True, sorted=True):
    order = ordered(x, dim, largest)
    return with_indices(x, dim, order.narrow(dim, 0, k) if x.dim() else order)


def kthvalue(x, k, dim=-1, keepdim=False):
    order = ordered(x, dim)
    return with_indices(x, dim, order.narrow(dim, k - 1, 1) if x.dim() else order, keepdim)


def median_along(skips_nan):
    def median(x, dim, keepdim=False):
        numbers = (x == x).sum(dim, keepdim=True)
        has_nan = (x != x).any(dim, keepdim=True) & (not skips_nan)
        rank = torch.where(has_nan, numbers, (numbers - 1).clamp_min(0) // 2)
        return with_indices(x, dim, ordered(x, dim).gather(dim, rank), keepdim)

    return median


def quantiles(skips_nan):
    def quantile(x, q, dim=None, keepdim=False, *, interpolation="linear"):
        listed = [dim] if isinstance(dim, int) else dim or range(x.dim())
        dims = sorted(d % x.dim() for d in listed) if x.dim() else []
        lines = x.movedim(dims, [*range(-len(dims), 0)]).flatten(-len(dims)) if dims else x[None]
        lines = lines.gather(-1, ordered(lines, -1))
        numbers = (lines == lines).sum(-1, keepdim=True)
        levels = torch.as_tensor(q, dtype=torch.float64)
        place = levels.flatten() * (numbers - 1).clamp_min(0)
        if not skips_nan:
            place = place.masked_fill(numbers < lines.shape[-1], lines.shape[-1] - 1)
        rounding = {"lower": torch.floor, "higher": torch.ceil, "nearest": torch.round}
        if interpolation in rounding:
            result = lines.gather(-1, rounding[interpolation](place).long())
        else:
            a, b = (lines.gather(-1, f(place).long()).double() for f in (torch.floor, torch.ceil))
            weight = 0.5 if interpolation == "midpoint" else place - place.detach().floor()
            mixed = torch.where((b - a).isfinite(), a + (b - a) * weight, a + b)
            result = torch.where(place % 1 == 0, a, mixed)
        result = result.movedim(-1, 0) if levels.dim() else result[..., 0]
        for d in dims if keepdim else ():
            result = result.unsqueeze(d + levels.dim())
        return result

    return quantile


def quantile_tolerance(x, *args, **kwargs):
    """A difference, a product and a sum, in float64."""
    return 4 * x.double().abs().nan_to_num(0, 0).max() if x.numel() else 0


def kept_probabilities(logits, temperature=1.0, top_k=0, top_p=1.0, min_p=0.0):
    """In the order of the indices, and not normalised. Each setting broadcasts to the rows."""
    temperature, top_k, top_p, min_p = (
        torch.as_tensor(v, dtype=torch.float64)[..., None]
        for v in (temperature, top_k, top_p, min_p)
    )
    order = ordered(logits, -1, descending=True)
    best = logits.double().gather(-1, order)
    p = ((best - best[..., :1]) / temperature).nan_to_num(0, neginf=-torch.inf).exp()
    ranks = torch.arange(p.shape[-1])
    p = p * ((ranks < top_k) | (top_k == 0)) * ((temperature > 0) | (ranks == 0))
    is_nucleus = (p.cumsum(-1) - p < top_p * p.sum(-1, keepdim=True)) | (ranks == 0) | (top_p == 1)
    return torch.zeros_like(p).scatter(-1, order, p * is_nucleus * (p >= min_p))


def sample(logits, uniform, *tensors, **numbers):
    masses = kept_probabilities(logits, *tensors, **numbers).cumsum(-1)
    return (masses <= uniform[..., None] * masses[..., -1:]).sum(-1)


def by_keyword(function):
    def positional(logits, uniform, *tensors, **numbers):
        names = ("temperature", "top_k", "top_p", "min_p")
        return function(logits, uniform=uniform, **dict(zip(names, tensors)), **numbers)  # noqa: B905

    return positional


def of_lines(t, n, *args, **kwargs):
    """Rows, columns, and lines in the middle."""
    shapes = {-1: (3, n), 0: (n, 5), 1: (2, n, 3)}
    return [call(random(shape, t), *args, dim, **kwargs) for dim, shape in shapes.items()]


def of_odd_lines(t, *args):
    return [
        call(random((), t), *args, 0),
        call(random((0, 3), t), *args, 1),
        call(random((3, 1), t), *args, 1),
        call(random((3, 1), t).expand(3, 50), *args, 1),
    ]


def bad_lines(*args):
    return [(call(X, *args, 2), NO_SUCH_DIM), (call(COMPLEX, *args, 0), NOT_REAL)]


def medians(name, skips_nan):
    along = Operator(
        f"{name}.dim",
        REALS,
        median_along(skips_nan),
        EXACT,
        samples=lambda t, n: [*of_lines(t, n), call(random((3, n), t), 1, True)],
        degenerate=of_odd_lines,
        bad=[*bad_lines(), (call(X[:0], 0), EMPTY)],
    )
    whole = along.with_overload(
        name,
        reference=getattr(torch, name),
        samples=lambda t, n: [call(random((n,), t)), call(random((3, n), t))],
        degenerate=lambda t: [call(random((), t)), call(random((3, 1), t).expand(3, 50))],
        bad=[(call(COMPLEX), NOT_REAL), (call(LABELS[:0]), EMPTY)],
    )
    return [whole, along]


def levels(*values):
    return torch.tensor(values, dtype=torch.float64)


def quantile_rows(name, skips_nan):
    level = "q must be from 0 to 1, but is"
    of_number = Operator(
        name,
        REALS,
        quantiles(skips_nan),
        quantile_tolerance,
        samples=lambda t, n: [
            *of_lines(t, n, 0.3),
            call(random((2, n, 3), t), 0.85, [0, 2], True, interpolation="midpoint"),
            call(random((3, n), t), 0.37),
        ],
        degenerate=lambda t: of_odd_lines(t, 0.4),
        result_dtype=lambda t: t if t.is_floating_point else torch.float64,
        bad=[
            *bad_lines(0.5),
            (call(X[:0], 0.5, 0), EMPTY),
            (call(X, 0.5, interpolation="cubic"), "interpolation must be linear, .*'cubic'"),
            *((call(X, q), level) for q in (-0.1, 50.0, torch.nan)),
        ],
        tested_on_2d_mesh=True,
    )
    of_tensor = of_number.with_overload(
        f"{name}.tensor",
        samples=lambda t, n: [
            call(random((3, n), t), levels(0.93, 0.11, 0.13), 1, host=(1,)),
            call(random((n, 5), t), levels(0.41)[0], 0, True),
            call(random((2, n, 3), t), levels(0.23, 0.71), [1, 2], True),
        ],
        degenerate=lambda t: [
            call(random((4,), t), levels()),
            *of_odd_lines(t, levels(0.11, 0.4)),
        ],
        bad=[
            (call(X, X), "q must have at most 1 dimension, but has 2"),
            (call(X, COMPLEX[0]), "q must be .*, but is complex64"),
            (call(X, 2 * W, host=(1,)), level),
        ],
    )
    return [of_number, of_tensor]


def draw(shape, dtype):
    return 2 * random(shape, dtype), torch.rand(shape[:-1])


OPERATORS = [
    Operator(
        "topk",
        REALS,
        topk,
        EXACT,
        samples=lambda t, n: [*of_lines(t, n, 2), call(random((3, n), t), 3, -1, False)],
        degenerate=lambda t: [*of_odd_lines(t, 1), call(random((3, 4), t), 0)],
        bad=[
            *bad_lines(1),
            *(
                (call(X, k), f"k must be from 0 to the length of dim, 3, but is {k}")
                for k in (-1, 4)
            ),
        ],
        tested_on_2d_mesh=True,
    ),
    Operator(
        "kthvalue",
        REALS,
        kthvalue,
        EXACT,
        samples=lambda t, n: [*of_lines(t, n, 2), call(random((3, n), t), 3, 1, True)],
        degenerate=lambda t: of_odd_lines(t, 1),
        bad=[
            *bad_lines(1),
            *(
                (call(X, k), f"k must be from 1 to the length of dim, 3, but is {k}")
                for k in (0, 4)
            ),
        ],
    ),
    *medians("median", skips_nan=False),
    *medians("nanmedian", skips_nan=True),
    *quantile_rows("quantile", skips_nan=False),
    *quantile_rows("nanquantile", skips_nan=True),
    Operator(
        "sample",
        FLOATS,
        sample,
        EXACT,
        samples=lambda t, n: [
            call(*draw((3, n), t)),
            call(*draw((n, 5), t), temperature=0.7, top_k=3, min_p=0.05),
            call(*draw((2, 3, n), t), torch.tensor(1.5), top_p=0.8, host=(2,)),
            call(*draw((2, 3, n), t), torch.rand(3), torch.randint(9, (2, 1)), torch.rand(2, 3)),
        ],
        degenerate=lambda t: [
            call(*draw((5,), t)),
            call(*draw((0, 3), t)),
            call(*draw((3, 1), t), top_p=0.5),
            call(random((3, 1), t).expand(3, 50), torch.rand(()).expand(3), top_k=7),
        ],
        result_dtype=lambda t: torch.int64,
        bad=[
            (call(LABELS, W[:2]), "logits must be float16, .*, but is int64"),
            (call(X[0, 0], W[0]), "logits must have a dimension"),
            (
                call(X[:, :0], W[:2]),
                r"logits must have from 1 to 2\^31 tokens in a row, but have 0",
            ),
            (call(X, W), "uniform must broadcast to .*rows of logits"),
            (call(X, W[:2], W[:2], W[:2]), "top_k must be .*, but is float32"),
            (call(X, 2 * W[0], host=(1,)), "uniform must be from 0 to 1, but is 2"),
            (call(X, W[:2], top_k=-1), "top_k must be finite and not negative, but is -1"),
            (call(X, W[:2], top_p=90), "top_p must be from 0 to 1, but is 90"),
            (call(X, W[:2], min_p=-1), "min_p must be from 0 to 1, but is -1"),
            (call(X, W[:2], temperature=torch.nan), "temperature must be finite and not negative"),
        ],
        adapt=by_keyword,
        gives_indices=True,
        tested_on_2d_mesh=True,
    ),
]
