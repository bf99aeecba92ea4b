"""Reductions and products over a few channels, spelled out by rules like those of moves.py."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch

from cudacourse._evolve.graph import (
    MAX_CHANNELS,
    Node,
    Unfusable,
    View,
    narrow,
    select,
    view,
)
from cudacourse._evolve.moves import concatenate, roll
from cudacourse._evolve.pointwise import converted, mapped, power
from cudacourse._evolve.ties import first_extreme, shared_extreme
from cudacourse._evolve.values import Value, apply, number, surrogate, where


def fold(operation: str, terms: Sequence[Node], dtype: torch.dtype) -> Node:
    return mapped(lambda *values: reduce(partial(apply, operation), values), dtype, *terms)


def _terms(x: Node, dims: Sequence[int] | int | None, keepdim: bool) -> list[Node]:
    """The slices of `x` that a reduction combines."""
    dims = [dims] if isinstance(dims, int) else dims
    dims = sorted(d % x.rank for d in dims or range(x.rank)) if x.rank else []
    if not 0 < math.prod(x.shape[d] for d in dims) <= MAX_CHANNELS:
        raise Unfusable("reduces over the grid")
    terms = [x]
    for dim in reversed(dims):
        indices = range(x.shape[dim])
        terms = [
            narrow(t, dim, i, 1) if keepdim else select(t, dim, i) for i in indices for t in terms
        ]
    return terms


def _reduce(
    operation: str, out: Node, x: Node, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Node:
    if operation in ("and", "or") and (dim == [] or out.dtype != torch.bool):
        raise Unfusable("is fused only for bool, along some dimension")
    return fold(
        operation, _terms(converted(x, dtype or x.dtype, x.device), dim, keepdim), out.dtype
    )


def _extreme(
    operation: str, has_index: bool, out: Node, x: Node, dim: Any = None, keepdim: bool = False
) -> Node:
    rule = first_extreme if has_index and dim is not None else shared_extreme
    return mapped(partial(rule, operation), out.dtype, *_terms(x, dim, keepdim))


def _mean(out: Node, x: Node, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Node:
    terms = _terms(x, dim, keepdim)
    return mapped(lambda total: total / len(terms), out.dtype, fold("add", terms, out.dtype))


def _norm(
    out: Node, x: Node, ord: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Node:
    def norm(*values: Value) -> Value:
        sizes = [value if ord == 2 else apply("abs", value) for value in values]
        if math.isinf(ord):
            return shared_extreme("maximum" if ord > 0 else "minimum", *sizes)
        total = reduce(Value.__add__, (power(size, number(ord, out.dtype)) for size in sizes))
        root = power(total, number(1 / ord, out.dtype))
        return surrogate(root, where(total > 0, root, 0))

    if ord == 0:
        raise Unfusable("counts what is not zero")
    return mapped(norm, out.dtype, *_terms(x, dim, keepdim))


def _cumsum(out: Node, x: Node, dim: int, dtype: Any = None) -> Node:
    totals = itertools.accumulate(
        _terms(converted(x, out.dtype, x.device), dim, True),
        lambda a, b: fold("add", [a, b], out.dtype),
    )
    return concatenate(out, list(totals), dim)


def _softmax(out: Node, x: Node, dim: int, half_to_float: bool) -> Node:
    top = fold("maximum", _terms(x, dim, True), out.dtype)
    weights = mapped(lambda a, b: apply("exp", a - b), out.dtype, x, top)
    total = fold("add", _terms(weights, dim, True), out.dtype)
    return mapped(Value.__truediv__, out.dtype, weights, total)


def _cross(out: Node, a: Node, b: Node, dim: int = -1) -> Node:
    a1, a2, b1, b2 = (roll(out, x, [-by], [dim]) for x in (a, b) for by in (1, 2))
    return mapped(lambda p, q, r, s: p * q - r * s, out.dtype, a1, b2, a2, b1)


def _contract(
    out: Node, operands: Sequence[tuple[Node, Sequence[Any]]], kept: Sequence[Any]
) -> Node:
    """Multiplies tensors with labelled dimensions, and sums over the labels that are not kept."""
    sizes: dict[Any, int] = {}
    for x, labels in operands:
        if len(set(labels)) < len(labels):
            raise Unfusable("takes a diagonal")
        sizes |= {k: n for k, n in zip(labels, x.shape, strict=True) if sizes.get(k, 1) == 1}
    order = [*kept, *(label for label in sizes if label not in kept)]
    shape = tuple(sizes[label] for label in order)
    factors = []
    for x, labels in operands:
        dims = (
            order.index(k) if sizes[k] == n else None for k, n in zip(labels, x.shape, strict=True)
        )
        factors.append(view(x, View(shape, tuple(dims), (0,) * x.rank)))
    total = fold("mul", factors, out.dtype)
    for dim in reversed(range(len(kept), len(order))):
        total = fold("add", _terms(total, dim, False), out.dtype)
    return total


def _einsum(out: Node, equation: str, *operands: Any) -> Node:
    def labels(letters: str, rank: int) -> list[Any]:
        before, _, after = letters.partition("...")
        return [*before, *range(len(before + after) - rank, 0), *after]

    tensors = operands[0] if isinstance(operands[0], list | tuple) else operands
    given, arrow, result = equation.replace(" ", "").partition("->")
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    labelled = [(x, labels(s, x.rank)) for x, s in zip(tensors, given.split(","), strict=True)]
    return _contract(out, labelled, labels(result, out.rank))


def _matmul(out: Node, a: Node, b: Node) -> Node:
    left, rows = ("...ik", "i") if a.rank > 1 else ("k", "")
    right, columns = ("...kj", "j") if b.rank > 1 else ("k", "")
    return _einsum(out, f"{left},{right}->...{rows}{columns}", a, b)


def _linear(out: Node, x: Node, weight: Node, bias: Node | None = None) -> Node:
    product = _einsum(out, "...k,jk->...j" if weight.rank > 1 else "...k,k->...", x, weight)
    return product if bias is None else fold("add", [product, bias], out.dtype)


def _tensordot(out: Node, a: Node, b: Node, dims: Any = 2, **_: None) -> Node:
    of_a, of_b = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    shared = {j % b.rank: i % a.rank for i, j in zip(of_a, of_b, strict=True)}
    left, right = range(a.rank), [shared.get(d, a.rank + d) for d in range(b.rank)]
    kept = [label for label in (*left, *right) if label not in shared.values()]
    return _contract(out, [(a, left), (b, right)], kept)


_FOLDS = {"sum": "add", "prod": "mul", "any": "or", "all": "and"}
SUMS: dict[str, Callable[..., Node]] = {
    **{name: partial(_reduce, operation) for name, operation in _FOLDS.items()},
    **{f"a{name}": partial(_extreme, f"{name}imum", False) for name in ("min", "max")},
    **{name: partial(_extreme, f"{name}imum", True) for name in ("min", "max")},
    **dict.fromkeys(["matmul", "__matmul__", "mm", "bmm", "mv", "dot"], _matmul),
    "mean": _mean,
    "linalg_vector_norm": _norm,
    "cumsum": _cumsum,
    "_softmax": _softmax,
    "linalg_cross": _cross,
    "einsum": _einsum,
    "linear": _linear,
    "tensordot": _tensordot,
}
