"""How reductions and scans round: alike in any batch, and no worse than in torch."""

import itertools

import pytest
import torch
from support import FLOATS, misaligned, name_of

import cudacourse

# Each takes rows, and gives a result that has their dimension first.
OF_ROWS = {
    "sum": lambda x, _: cudacourse.sum(x, -1),
    "mean": lambda x, _: cudacourse.mean(x, -1),
    "wider sum": lambda x, _: cudacourse.sum(x, -1, dtype=torch.float64),
    "var_mean": lambda x, _: torch.stack(cudacourse.var_mean(x, -1, correction=0), -1),
    "logsumexp": lambda x, _: cudacourse.logsumexp(x, -1),
    "dot": lambda x, a: cudacourse.dot(a, x),
    "cumsum": lambda x, _: cudacourse.cumsum(x, -1),
    "reverse cumsum": lambda x, _: cudacourse.cumsum(x, -1, reverse=True),
    "linear_scan": lambda x, a: cudacourse.linear_scan(a, x, -1),
}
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
            batch = torch.randn(rows, n + padding, device=device).to(dtype)[:, :n]
            batch[(rows - 1) % 2 :: 2] = row
            batches.append(batch)
    for name, of_rows in OF_ROWS.items():
        alone = of_rows(row, a).reshape(1, -1).view(torch.uint8)
        for batch in batches:
            results = of_rows(batch, a).view(len(batch), -1).view(torch.uint8)
            assert results[(len(batch) - 1) % 2 :: 2].eq(alone).all(), (name, batch.shape)


def rms(x):
    return x.square().mean().sqrt().item()


NAMES = ["sum", "mean", "var_mean", "logsumexp", "dot", "cumsum"]


def errors(name, shape, dim, mean, device):
    """For each result: our RMS error against float64, torch's, and an ulp."""
    inputs = [torch.randn(shape, device=device) + mean for _ in range(2 if name == "dot" else 1)]
    theirs = torch.linalg.vecdot if name == "dot" else getattr(torch, name)
    results = [
        getattr(cudacourse, name)(*inputs, dim=dim),
        theirs(*inputs, dim=dim),
        theirs(*(x.double() for x in inputs), dim=dim),
    ]
    found = []
    for ours, peer, exact in zip(*results, strict=True) if name == "var_mean" else [results]:
        ulp = exact.abs().log2_().floor_().sub_(23).exp2_()
        found.append([rms(ours - exact), rms(peer - exact), rms(ulp)])
    return torch.tensor(found, dtype=torch.float64)


def assert_as_accurate_as_torch(draws):
    for ours, peer, ulp in torch.stack(draws).square().mean(0).sqrt().tolist():
        assert ours <= 2 * peer + ulp


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("mean", [0, 10_000])
@pytest.mark.parametrize(
    ("shape", "dim"),
    [((4000, 12), 1), ((500, 1000), 1), ((32, 100_003), 1), ((1000, 500), 0), ((30_011, 64), 0)],
    ids=str,
)
def test_float32_is_as_accurate_as_in_torch(name, mean, shape, dim, device):
    assert_as_accurate_as_torch([errors(name, shape, dim, mean, device)])


@pytest.mark.gpu
@pytest.mark.large
def test_float32_is_as_accurate_on_2_to_the_28_values():
    for name, mean in itertools.product(NAMES, (0, 10_000)):
        assert_as_accurate_as_torch([errors(name, 1 << 28, 0, mean, "cuda") for _ in range(12)])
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
