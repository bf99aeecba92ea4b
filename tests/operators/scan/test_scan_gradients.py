"""The gradients of the scans, each of which is one scan in the other direction."""

import itertools
import math

import pytest
import torch
from assertions import assert_gradients_match
from support import around, name_of, random, remade
from table import ROWS, for_each_operator, scan
from table.row import call
from table.scan import factors, random_offsets
from torch import inf, nan
from torch.testing import assert_close

import cudacourse

LINEAR = ROWS["linear_scan"]
DTYPES = [torch.bfloat16, torch.float32, torch.float64]


def check_each_scan(x, dim, reverse):
    """Float64 has nothing wider to go along a line in, so there each step's rounding counts.
    The gradient of `initial` is a few sums along the line, which may cancel."""
    steps = math.sqrt(x.shape[dim]) if x.dtype == torch.float64 else 0
    for row in scan.OPERATORS:
        for sample in row.sweep(remade(x, row.values), dim, reverse=reverse):
            assert_gradients_match(row, sample, roundings=steps, least_norm=math.sqrt(x.shape[dim]))


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
@pytest.mark.parametrize("log2_length", range(1, 14, 2))
def test_rows_around_runs_and_tiles(log2_length, dtype, device):
    for length in around(2 << log2_length):
        check_each_scan(random((5000 // length + 2, length), dtype, device), 1, length % 4 == 1)


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=name_of)
@pytest.mark.parametrize(
    "shape", [(2, 300), (17, 33), (129, 3), (2049, 9), (300, 70), (600, 1027), (131, 4099)], ids=str
)
def test_columns_in_a_tree_and_in_a_relay(shape, dtype, device):
    check_each_scan(random(shape, dtype, device), 0, shape[0] % 3 == 0)


@pytest.mark.parametrize("dtype", DTYPES[:2], ids=name_of)
@pytest.mark.parametrize("length", [2, 5, 33, 700])
def test_every_way_to_broadcast_a_and_initial(length, dtype, device):
    b = random((3, length, 7), dtype, device)
    starts = itertools.cycle([None, (), (7,), (3, 1), (3, 7)])
    cuts = [None, random_offsets(length, 3, device)]
    for shape in itertools.product([1, 3], [1, length], [1, 7]):
        for offsets, reverse in itertools.product(cuts, [False, True]):
            start = next(starts)
            initial = start if start is None else random(start, dtype, device)
            a = 0.7 * factors(shape, dtype).to(device)
            sample = call(a, b, 1, initial, offsets, reverse=reverse)
            LINEAR.check(sample)
            # Few sums of many terms may cancel, and a norm over them is then no measure.
            assert_gradients_match(LINEAR, sample, least_norm=math.sqrt(b.numel()))


@for_each_operator(among=scan.OPERATORS)
@pytest.mark.parametrize("bad", [nan, inf], ids=str)
@pytest.mark.parametrize("length", [6, 60, 9000])
@pytest.mark.parametrize("create_graph", [False, True])
def test_nothing_crosses_a_cut(operator, bad, length, create_graph, device):
    """The middle one of three segments is spoilt, in its inputs and in its gradient."""
    third = length // 3
    offsets = torch.tensor([third, 2 * third], device=device)
    x = 1 + torch.rand(2, length, device=device) / length

    def others(x, seed):
        x = x.clone().requires_grad_()
        lead = (x,) if operator.takes("x") else (x, x)
        y = operator.public(*lead, 1, offsets=offsets)
        y = y if isinstance(y, torch.Tensor) else y.values
        (gradient,) = torch.autograd.grad(y, x, seed, create_graph=create_graph)
        return [each.view(2, 3, third)[:, ::2] for each in (y, gradient)]

    spoilt = x.clone()
    spoilt[:, third : 2 * third] = bad
    assert_close(others(spoilt, spoilt), others(x, x), rtol=1e-4, atol=0)


@pytest.mark.parametrize("shape", [(300, 2), (300, 2100)], ids=str)
@pytest.mark.parametrize("varies", [False, True])
def test_all_three_gradients_of_lines_that_are_taken_step_by_step(shape, varies, device):
    """Growth overflows the product of a few factors, while the gradient of 0 stays 0."""
    a = torch.full(shape if varies else shape[1:], 8.0, device=device, requires_grad=True)
    b = torch.zeros(shape, device=device, requires_grad=True)
    initial = torch.ones(shape[1], device=device, requires_grad=True)
    y = cudacourse.linear_scan(a, b, 0, initial, torch.tensor([200], device=device))
    of_a, of_b, of_initial = torch.autograd.grad(y[[1, 202]].sum(), (a, b, initial))
    assert (of_a.view(-1, shape[1]).sum(0) == 2 * 8 + 3 * 64).all()
    assert (of_b.sum(0) == (8 + 1) + (64 + 8 + 1)).all()
    assert (of_initial == 64 + 512).all()


@pytest.mark.parametrize("dtype", [torch.float16, *DTYPES], ids=name_of)
@pytest.mark.parametrize("padding", [0, 40, 5000])
def test_a_product_that_vanishes_or_overflows_on_the_way(padding, dtype, device):
    big = 2.0 ** {torch.float16: 14, torch.float64: 700}.get(dtype, 100)
    x = torch.ones(4, 4 + padding, dtype=dtype, device=device)
    x[0, :4] = torch.tensor([1 / big, 1 / big, big, big], dtype=dtype)
    x[2, :4] = x[0, :4].flip(0)
    expected = 1 / x
    (gradient,) = torch.autograd.grad(cudacourse.cumprod(x.requires_grad_(), 1)[:, -1].sum(), x)
    assert torch.equal(gradient, expected)


@pytest.mark.parametrize("create_graph", [False, True])
def test_logcumsumexp_sends_nothing_to_minus_infinity(create_graph, device):
    x = torch.tensor([-inf, -inf, 0, -inf, 0], device=device, requires_grad=True)
    y = cudacourse.logcumsumexp(x, 0)
    (gradient,) = torch.autograd.grad(y, x, torch.ones_like(y), create_graph=create_graph)
    assert_close(gradient.tolist(), [0.0, 0.0, 2.5, 0.0, 0.5], rtol=1e-6, atol=0)


def test_logcumsumexp_of_large_halves(device):
    x = torch.full((2,), 256.0, dtype=torch.bfloat16, device=device, requires_grad=True)
    assert torch.autograd.grad(cudacourse.logcumsumexp(x, 0).sum(), x)[0].tolist() == [1.5, 0.5]


@pytest.mark.parametrize("name", ["cummax", "cummin"])
def test_ties_and_nan_get_the_gradient_that_torch_gives_them(name, device):
    x = torch.randint(3, (4, 5000), device=device).float()
    x[1, [100, 4500]], x[2], x[3] = nan, -inf, inf
    seed = torch.randint_like(x.requires_grad_(), 9)
    found, expected = (
        torch.autograd.grad(getattr(m, name)(x, 1).values, x, seed) for m in (cudacourse, torch)
    )
    assert_close(found, expected, rtol=0, atol=0)
