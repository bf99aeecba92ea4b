"""Rows for compaction."""

import torch
from support import INTEGERS, REALS, random, wide

from benchmarks.harness.job import stacked
from table.inputs import COMPLEX, LABELS, W, X, mask, number
from table.row import Operator, call
from table.tolerance import EXACT


def compact(xs, mask, capacity=None):
    capacity = len(mask) if capacity is None else capacity
    kept = mask.nonzero()[:capacity, 0]
    unused = capacity - len(kept)
    rows = [torch.cat([x[kept], x.new_zeros(unused, *x.shape[1:])]) for x in xs]
    return stacked((rows, torch.cat([kept, kept.new_full([unused], -1)]), mask.sum()))


def uncompact(rows, index, size):
    last = {row: i for i, row in enumerate(index.tolist()) if 0 <= row < size}
    placed = torch.tensor(list(last.values()), dtype=torch.int64)
    return rows.new_zeros(size, *rows.shape[1:]).index_put((index[placed],), rows[placed])


def group_by_key(keys, num_keys):
    groups, order = keys.where((keys >= 0) & (keys < num_keys), num_keys).sort(stable=True)
    return stacked((order, torch.searchsorted(groups, torch.arange(num_keys + 1))))


def sparse(shape, dtype):
    return (wide(random(shape, dtype)) * mask(*shape)).to(dtype)


def places(count, size):
    """Some of them repeated, and some out of range."""
    return torch.randint(-2, size + 2, (count,))


def keys(n, dtype, num_keys):
    return torch.randint(-2, num_keys + 2, (n,)).to(dtype)


INDEX = torch.arange(2)

OPERATORS = [
    Operator(
        "masked_select",
        REALS,
        reference=lambda x, mask: torch.masked_select(x, mask.bool()),
        tolerance=EXACT,
        samples=lambda t, n: [
            call(random((3, n), t), mask(3, n)),
            call(random((2, 3, n), t), mask(n)),
            call(random((n, 1), t), mask(n, 4)),
        ],
        degenerate=lambda t: [
            call(random((), t), torch.tensor(True)),
            call(random((), t), torch.tensor(False)),
            call(random((0, 3), t), mask(3)),
            call(random(1, t).expand(70), torch.tensor([True]).expand(70)),
        ],
        bad=[
            (call(X, X.byte()), "mask must be bool, but is uint8"),
            (call(X, mask(4)), r"x and mask must broadcast.*\[2, 3\] and \[4\]"),
        ],
        waits_for_size=True,
    ),
    SELECT_IF := Operator(
        "select_if",
        REALS,
        reference=lambda x, cmp, value: x[getattr(x, cmp)(value)],
        tolerance=EXACT,
        samples=lambda t, n: [
            call(random((3, n), t), "gt", 0),
            call(sparse((n,), t), "ne", 7),
            call(random((2, n, 3), t), "le", 0.5),
        ],
        degenerate=lambda t: [
            call(torch.ones((), dtype=t), "eq", 1),
            call(torch.ones((), dtype=t), "lt", 0),
            call(random((0, 3), t), "ge", 0),
            call(torch.ones(1, dtype=t).expand(70), "ge", 0),
        ],
        bad=[
            (call(X, ">", 0), "cmp must be lt, le, gt, ge, eq or ne, but is '>'"),
            (call(X, "gt", 1j), "value must be real"),
            (call(COMPLEX, "eq", 0), "x must be .*float64, but is complex64"),
        ],
        with_number=lambda t, n, v: [call(random(n, t), "lt", v)],
        waits_for_size=True,
        x_sets_size=True,
    ),
    SELECT_IF.with_overload(
        "select_if.tensor",
        samples=lambda t, n: [
            call(random((3, n), t), "gt", number(t), host=(2,), fixed=(2,)),
            call(random((2, n, 3), t), "le", torch.tensor(0.5), fixed=(2,)),
        ],
        degenerate=lambda t: [call(random((0, 3), t), "ge", number(t), fixed=(2,))],
        bad=[
            (call(X, "gt", W), r"value must be a number or a 0-dim tensor, but has shape \[3\]"),
            (call(X, "gt", COMPLEX[0, 0]), "value must be .*float64, but is complex64"),
        ],
    ),
    Operator(
        "nonzero",
        REALS,
        reference=torch.nonzero,
        tolerance=EXACT,
        samples=lambda t, n: [call(sparse(shape, t)) for shape in [(n,), (3, n), (2, n, 1, 3)]],
        degenerate=lambda t: [
            call(torch.ones((), dtype=t)),
            call(torch.zeros((), dtype=t)),
            call(random((0, 3), t)),
            call(torch.ones(1, dtype=t).expand(5, 40)),
        ],
        result_dtype=lambda t: torch.int64,
        bad=[
            (call(COMPLEX), "x must be .*float64, but is complex64"),
            (call(torch.ones([1] * 65)), "x must have at most 64 dimensions, but has 65"),
        ],
        waits_for_size=True,
        gives_indices=True,
    ),
    Operator(
        "compact",
        REALS,
        reference=compact,
        tolerance=EXACT,
        samples=lambda t, n: [
            call([random(n, t)], mask(n)),
            call([random((n, 40), t)], mask(n), n // 3),
            call([random((n, 3), t), random((n, 2, 4), t)], mask(n), 2 * n),
        ],
        degenerate=lambda t: [
            call([random((0, 3), t)], mask(0)),
            call([random((0, 3), t)], mask(0), 2),
            call([random((4, 0), t)], mask(4)),
            call([random((4, 2), t)], mask(4), 0),
            call([random(1, t).expand(70, 5)], torch.tensor([True]).expand(70)),
        ],
        bad=[
            (call([X], INDEX), "mask must be bool, but is int64"),
            (call([X], mask(2, 3)), "mask must have 1 dimension, but has 2"),
            (call([X, W], mask(2)), r"xs\[1\] must have a row for each of the 2 .*shape \[3\]"),
            (call([W[0]], mask(1)), r"xs\[0\] must have a row for each of the 1 .*shape \[\]"),
            (call([X], mask(2), -1), "capacity must be at least 0, but is -1"),
        ],
        tested_on_2d_mesh=True,
    ),
    Operator(
        "uncompact",
        REALS,
        reference=uncompact,
        tolerance=EXACT,
        samples=lambda t, n: [
            call(random(n, t), places(n, 2 * n), 2 * n),
            call(random((n, 2, 20), t), places(n, n), n),
            call(random((n, 3), t), places(n, n + 7), n + 7),
        ],
        degenerate=lambda t: [
            call(random((0, 3), t), places(0, 4), 4),
            call(random((2, 3), t), INDEX, 0),
            call(random((2, 0), t), INDEX, 3),
            call(random(1, t).expand(70, 5), places(70, 80), 80),
        ],
        bad=[
            (call(X, INDEX.short(), 2), "index must be int32 or int64, but is int16"),
            (call(X, LABELS, 2), "index must have 1 dimension, but has 2"),
            (call(W, INDEX, 2), r"rows must have a row for each of the 2 .*shape \[3\]"),
            (call(X, INDEX, -1), "size must be at least 0, but is -1"),
        ],
    ),
    Operator(
        "group_by_key",
        INTEGERS,
        reference=group_by_key,
        tolerance=EXACT,
        samples=lambda t, n: [call(keys(n, t, count), count) for count in (7, 100, 3000)],
        degenerate=lambda t: [
            call(keys(0, t, 3), 3),
            call(keys(5, t, 3), 0),
            call(keys(1, t, 3).expand(70), 3),
        ],
        result_dtype=lambda t: torch.int64,
        bad=[
            (call(W, 3), "keys must be .*int64, but is float32"),
            (call(LABELS, 3), "keys must have 1 dimension, but has 2"),
            (call(INDEX, -1), "num_keys must be from 0 to 2147483647, but is -1"),
            (call(INDEX, 2**31), "num_keys must be from 0 to 2147483647, but is 2147483648"),
        ],
    ),
]
