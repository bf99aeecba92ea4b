"""Every strategy of the histogram engine, by slice count, length, bins, layout and skew."""

import pytest
import torch
from assertions import assert_same_bits
from support import deterministic, random, with_padded_rows
from table import check

import cudacourse

SKEWS = {
    "one bin": lambda n, bins: torch.full((n,), bins - 1),
    "half zeros": lambda n, bins: torch.randint(bins, (n,)) * (torch.rand(n) < 0.5),
    "long runs": lambda n, bins: torch.randint(bins, (n // 700 + 1,)).repeat_interleave(700)[:n],
    "half skipped": lambda n, bins: torch.randint(-bins, bins, (n,)),
}


def check_every_tally(x, bins, dim=None):
    check("bincount", x, bins, dim=dim)
    check("bincount", x, bins, random(x.shape, torch.int64, x.device), dim=dim)
    weights = random(x.shape, device=x.device)
    for repeatable in (False, True):
        with deterministic(repeatable):
            check("bincount", x, bins, weights, dim=dim)


@pytest.mark.parametrize("dim", [0, 1], ids=["interleaved", "apart"])
@pytest.mark.parametrize(
    ("slices", "length", "bins"),
    [
        (1, 1, 1),
        (1001, 1, 3),
        (3001, 5, 9),
        (300, 9, 700),
        (259, 67, 16),
        (37, 4099, 256),
        (3, 70_001, 256),
        (20, 3001, 2048),
        (5, 1000, 70_000),
        (3, 9001, 500_000),
        (9, 20, 500_000),
    ],
)
def test_slices_lengths_and_bins(slices, length, bins, dim, device):
    x = torch.randint(-1, bins + 1, (slices, length), dtype=torch.int32, device=device)
    x = x if dim == 1 else x.T.contiguous()
    check_every_tally(x, bins, dim)
    check("histc", x.float(), bins, dim=dim)
    weights = random(x.shape, device=device).requires_grad_()
    sums = check("histogram", x, torch.arange(bins + 1) - 0.5, weights, dim=dim)
    seed = random(sums.shape, device=device)
    expected = seed.gather(dim, x.long().clamp(0, bins - 1)) * ((x >= 0) & (x < bins))
    assert torch.equal(torch.autograd.grad(sums, weights, seed)[0], expected)


@pytest.mark.parametrize("channels", [2, 3, 4, 17, 225, 230])
def test_the_channels_of_pictures(channels, device):
    pixels = torch.randint(256, (3 * 2001 * channels + 1,), dtype=torch.uint8, device=device)
    pictures = pixels[1:].view(3, 2001, channels)
    for bins in (256, 100):
        check("bincount", pictures, bins, dim=1)
        check("bincount", pictures.flatten(0, 1), bins, dim=0)
        check("bincount", pictures[:, :5], bins, dim=1)
        check("bincount", pictures[..., 1:], bins, dim=1)


def test_a_million_short_slices(device):
    check("bincount", torch.randint(5, (1_000_000, 6), dtype=torch.uint8, device=device), 4, dim=1)


def test_slices_that_take_several_waves(device):
    check("bincount", torch.randint(9, (140, 140_000), device=device), 8, dim=1)


@pytest.mark.parametrize("row", [1, 3, 8, 9, 255, 256, 257, 290])
def test_rows_around_a_batch(row, device):
    check_every_tally(with_padded_rows(torch.randint(9, (50, row), device=device)), 8)


@pytest.mark.parametrize("skew", SKEWS)
@pytest.mark.parametrize("bins", [19, 5000, 100_000, 1_000_000])
def test_skewed_labels(skew, bins, device):
    check_every_tally(SKEWS[skew](100_003, bins).to(device), bins)


@pytest.mark.gpu
@pytest.mark.parametrize("bins", [19, 100_000, 1_000_000])
def test_repeatable_sums_ignore_the_order_of_the_elements(bins):
    x = SKEWS["half zeros"](100_003, bins).cuda()
    weights = random(len(x), torch.float64, "cuda") * random(len(x), device="cuda").mul(20).exp2()
    order = torch.randperm(len(x), device="cuda")
    with deterministic():
        sums = check("bincount", x, bins, weights)
        assert_same_bits(cudacourse.bincount(x[order], bins, weights[order]), sums)


@pytest.mark.parametrize("scale", [5e-324, 1e-310, 1e300])
def test_repeatable_sums_at_the_ends_of_float64(scale, device):
    x = torch.randint(3, (1000,), device=device)
    weights = torch.randint(-99, 99, (1000,), device=device).double() * scale
    with deterministic():
        check("bincount", x, 3, weights)


@pytest.mark.parametrize(("rows", "cols"), [(19, 19), (2, 1000), (300, 300), (1000, 1000)])
def test_confusion_matrices(rows, cols, device):
    row = torch.randint(-1, rows + 1, (3, 30_001), device=device)
    col = torch.randint(-1, cols + 1, (3, 30_001), dtype=torch.int16, device=device)
    row[0, :3] = torch.tensor([-100, 2**62, 2**32])
    check("bincount2d", row, col, rows, cols)
    check("bincount2d", row.T.contiguous(), col.T, rows, cols)
