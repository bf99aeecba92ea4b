"""How reductions and scans round: alike in any batch, and no worse than in torch."""

import itertools

import pytest
import torch
from support import FLOATS, misaligned, name_of
from table import ALONG_A_DIM, ROWS, for_each_operator
from table.row import call
from table.tolerance import EXACT
from torch.utils._pytree import tree_leaves

import cudacourse

ROUNDING = [operator for operator in ALONG_A_DIM if operator.tolerance is not EXACT]
# Each operator with its call on a batch of rows, and on factors that all the rows share.
CALLS = [
    *((op, lambda x, _, op=op: op.sweep(x, -1)[0]) for op in ROUNDING),
    *((op, lambda x, _: call(x, -1, reverse=True)) for op in ROUNDING if op.takes("reverse")),
    (ROWS["sum"], lambda x, _: call(x, -1, dtype=torch.float64)),
    (ROWS["dot"], lambda x, a: call(a, x)),
    (ROWS["linear_scan"], lambda x, a: call(a, x, -1)),
]
LENGTHS = [1, 2, 4, 5, 7, 12, 32, 33, 100, 1000, 4099, 8193, 70_001, 1 << 20, 1 << 22]


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("n", LENGTHS)
def test_a_row_has_the_same_bits_in_any_batch_and_place(n, dtype, device):
    most = 1 << 20 if device == "cpu" else 1 << 27
    row, a = torch.randn(n, device=device).to(dtype), torch.rand(n, device=device).to(dtype)
    offsets = range(16 // dtype.itemsize if n < most else 2)
    batches = [misaligned(row, offset)[None] for offset in offsets]
    for rows, padding in [(2, 0), (9, 1), (300, 0), (4096, 3)]:
        if rows == 2 or rows * n <= most:
            batches.append(torch.randn(rows, n + padding, device=device).to(dtype)[:, :n])
    for operator, of_rows in CALLS:
        own = operator.values(row)
        alone = torch.stack(tree_leaves(of_rows(own, a).on(operator.public)), -1)
        for batch in batches:
            copies = slice((len(batch) - 1) % 2, None, 2)
            batch[copies] = own
            results = torch.stack(tree_leaves(of_rows(batch, a).on(operator.public)), -1)
            found, expected = (y.view(torch.uint8) for y in (results[copies], alone))
            assert found.eq(expected).all(), (operator.name, batch.shape)


def rms(x):
    return x.square().mean().sqrt().item()


IN_TORCH_TOO = [*(operator for operator in ROUNDING if operator.counterpart), ROWS["dot"]]


def errors(operator, shape, dim, mean, device):
    """For each result: our RMS error against float64, torch's, and an ulp."""
    count = 1 if operator.takes("x") else 2
    inputs = [operator.values(torch.randn(shape, device=device) + mean) for _ in range(count)]
    results = [
        operator.public(*inputs, dim=dim),
        operator.counterpart(*inputs, dim=dim),
        operator.counterpart(*(x.double() for x in inputs), dim=dim),
    ]
    found = []
    for ours, peer, exact in zip(*map(tree_leaves, results), strict=True):
        ulp = exact.abs().log2_().floor_().sub_(23).exp2_()
        found.append([rms(ours - exact), rms(peer - exact), rms(ulp)])
    return torch.tensor(found, dtype=torch.float64)


def assert_as_accurate_as_torch(draws):
    for ours, peer, ulp in torch.stack(draws).square().mean(0).sqrt().tolist():
        assert ours <= 2 * peer + ulp


@for_each_operator(among=IN_TORCH_TOO)
@pytest.mark.parametrize("mean", [0, 10_000])
@pytest.mark.parametrize(
    ("shape", "dim"),
    [((4000, 12), 1), ((500, 1000), 1), ((32, 100_003), 1), ((1000, 500), 0), ((30_011, 64), 0)],
    ids=str,
)
def test_float32_is_as_accurate_as_in_torch(operator, mean, shape, dim, device):
    assert_as_accurate_as_torch([errors(operator, shape, dim, mean, device)])


@pytest.mark.gpu
@pytest.mark.large
def test_float32_is_as_accurate_on_2_to_the_28_values():
    for operator, mean in itertools.product(IN_TORCH_TOO, (0, 10_000)):
        assert_as_accurate_as_torch([errors(operator, 1 << 28, 0, mean, "cuda") for _ in range(12)])
    torch.cuda.empty_cache()


def test_a_linear_scan_is_as_accurate_as_the_torch_loop(device):
    a, b = 1 - torch.rand(5000, 64, device=device) / 100, torch.randn(5000, 64, device=device)

    def loop(a, b):
        steps = zip(a[1:], b[1:], strict=True)
        return torch.stack(
            [*itertools.accumulate(steps, lambda y, s: s[0] * y + s[1], initial=b[0])]
        )

    exact = loop(a.double(), b.double())
    allowed = 2 * rms(loop(a, b) - exact) + rms(exact) * 2**-24
    assert rms(cudacourse.linear_scan(a, b, 0) - exact) <= allowed
    assert rms(cudacourse.linear_scan(a.T.contiguous(), b.T.contiguous(), 1).T - exact) <= allowed
