"""token_stats: its rows, and the logits and targets that are out of the ordinary."""

import math

import pytest
import torch
from assertions import assert_gradients_match, assert_same_bits, assert_stops_the_gpu
from support import FLOATS, around, misaligned, name_of
from table import ROWS
from table.row import call
from table.tokens import draw
from torch import inf, nan
from torch.testing import assert_close

import cudacourse

ROW = ROWS["token_stats"]


def check(logits, targets, **options):
    ROW.check(call(logits, targets, **options))
    assert_gradients_match(ROW, call(logits, targets, **options))


def with_gradient(logits, targets, weights=(1, 1), create_graph=False):
    logits = logits.detach().requires_grad_()
    stats = cudacourse.token_stats(logits, targets)
    seeds = [torch.full_like(each, weight) for each, weight in zip(stats, weights, strict=True)]
    return *stats, torch.autograd.grad(stats, logits, seeds, create_graph=create_graph)[0]


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("log2_packs", range(0, 17, 2))
def test_vocabularies_around_groups_and_tiles(log2_packs, dtype, device):
    for n in around(16 // dtype.itemsize << log2_packs):
        logits, targets = (x.to(device) for x in draw((2000 // n + 4, n), dtype, ignored=-100))
        targets[0], targets[2] = 0, n - 1
        check(misaligned(logits), targets, temperature=1.3)


def test_the_logits_of_all_but_the_last_token(device):
    logits, tokens = (x.to(device) for x in draw((3, 6, 1001), torch.bfloat16))
    check(logits[:, :-1], tokens[:, 1:])
    check(logits.transpose(1, 2).contiguous().transpose(1, 2), tokens.int())


def test_more_dimensions_than_a_layout_holds(device):
    logits, targets = (x.to(device) for x in draw((2,) * 12, torch.float32))
    check(logits.permute(*reversed(range(12))), targets)


@pytest.mark.parametrize("n", [5, 1001, 151_936, 600_001])
@pytest.mark.parametrize("dtype", FLOATS[1:3], ids=name_of)
def test_a_rollout_and_a_training_pass_agree_to_the_bit(n, dtype, device):
    logits, targets = (x.to(device) for x in draw((5, n), dtype))
    alone = cudacourse.token_stats(logits[3].clone(), targets[3])
    for found, expected in zip(with_gradient(logits, targets), alone, strict=False):
        assert_same_bits(found[3], expected)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("n", [3, 50, 300_000])
class TestRowsOutOfTheOrdinary:
    def test_an_ignored_row_gives_zeros_whatever_it_holds(self, n, create_graph, device):
        logits = torch.tensor([nan, inf, -inf, 1], device=device)[:, None].repeat(1, n)
        targets = torch.full((4,), -100, device=device)
        assert not any(x.any() for x in with_gradient(logits, targets, (nan, 2), create_graph))

    def test_a_target_out_of_range_gives_nan(self, n, create_graph, device):
        logits = torch.zeros(4, n, device=device)
        targets = torch.tensor([-1, n, 2**40, n - 1], device=device)
        logprob, entropy, gradient = with_gradient(logits, targets, create_graph=create_graph)
        assert logprob.isnan().tolist() == gradient.isnan().all(1).tolist() == [1, 1, 1, 0]
        assert_close(entropy, torch.full_like(entropy, math.log(n)))
        assert with_gradient(logits, targets, (0, 1), create_graph)[2].isfinite().all()

    def test_minus_infinity_adds_nothing_and_gets_nothing(self, n, create_graph, device):
        logits = torch.full((3, n), -inf, device=device)
        logits[:2, [0, -1]] = 7
        targets = torch.tensor([0, 1, 1], device=device)
        logprob, entropy, gradient = with_gradient(logits, targets, create_graph=create_graph)
        assert_close(logprob.tolist(), [-math.log(2), -inf, nan], equal_nan=True)
        assert_close(entropy.tolist(), [math.log(2), math.log(2), 0.0])
        assert not gradient[logits == -inf].any()
        assert_close(gradient[0, [0, -1]].tolist(), [0.5, -0.5], rtol=0, atol=1e-6)

    def test_nan_and_infinity_spoil_only_their_row(self, n, create_graph, device):
        logits = torch.zeros(3, n, device=device)
        logits[:2, -1] = torch.tensor([nan, inf])
        results = with_gradient(logits, torch.zeros(3, device=device).long(), (1, 1), create_graph)
        for result in results:
            assert result.view(3, -1).isnan().any(1).tolist() == [True, True, False]


@pytest.mark.parametrize("n", [2, 40, 300_000])
def test_a_confident_token_keeps_its_digits(n, device):
    logits = torch.zeros(n, device=device)
    logits[n // 2] = 35
    rest = (n - 1) * math.exp(-35)
    logprob, entropy, gradient = with_gradient(logits, torch.tensor(n // 2, device=device), (1, 0))
    found = [logprob.item(), entropy.item(), gradient[n // 2].item()]
    assert found == pytest.approx([-rest, 36 * rest, rest], rel=1e-5, abs=0)


def test_a_finite_target_keeps_its_gradient_where_its_logprob_overflows(device):
    logits = torch.tensor([0, torch.finfo().min], device=device, requires_grad=True)
    stats = cudacourse.token_stats(logits, torch.tensor(1, device=device), temperature=0.5)
    assert torch.autograd.grad(stats.logprob + stats.entropy, logits)[0].tolist() == [-2, 2]


def test_the_results_may_be_changed_in_place(device):
    logits, targets = (x.to(device) for x in draw((3, 9), torch.float32))
    expected = with_gradient(logits, targets, (2, 0))[2]
    logprob, entropy = cudacourse.token_stats(logits.requires_grad_(), targets)
    entropy.zero_()
    assert_close(torch.autograd.grad(logprob.mul_(2).sum(), logits)[0], expected)


@pytest.mark.gpu
def test_a_bad_temperature_on_the_gpu_will_stop_the_gpu():
    arguments = "torch.ones(3), torch.tensor(1), temperature=torch.tensor(0.0)"
    assert_stops_the_gpu(f"cudacourse.token_stats({arguments})", "temperature must be positive")


def test_many_short_rows_in_another_order_than_their_results(device):
    logits = torch.randn(3, 400, 400, device=device).permute(2, 1, 0)
    targets = torch.randint(3, (400, 400), device=device)
    found, expected = (cudacourse.token_stats(x, targets) for x in (logits, logits.contiguous()))
    torch.testing.assert_close(found, expected)
