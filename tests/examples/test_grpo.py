"""examples/grpo.py."""

import sys

import grpo
import pytest
import torch


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["grpo.py", "--length=32", "--vocabulary=4001", *arguments])
    grpo.main()


def test_it_matches_float64_in_less_memory_than_torch(monkeypatch, capsys):
    run(monkeypatch)
    lines = capsys.readouterr().out.splitlines()
    assert "matches float64" in lines[2]
    peaks = {line.split()[0]: int(line.split()[-1]) for line in lines[-3:]}
    assert list(peaks) == ["cudacourse", "torch.compile", "eager"]
    assert 4 * peaks["cudacourse"] < peaks["eager"]


def test_a_wrong_gradient_is_caught():
    logits, rollouts = grpo.sample(2, 8, 50)
    logits.register_hook(lambda gradient: 1.02 * gradient)
    with pytest.raises(AssertionError, match="the gradient is off"):
        grpo.check(logits, rollouts)


def test_a_clipped_token_and_padding_get_no_policy_gradient(monkeypatch):
    monkeypatch.setattr(grpo, "ENTROPY_BONUS", 0)
    logits = torch.zeros(1, 3, 2, requires_grad=True)
    old_logprob = torch.tensor([[0.5, 0.25, 0.5]]).log()
    rollouts = grpo.Rollouts(torch.tensor([[0, 0, grpo.PADDING]]), old_logprob, torch.ones(1, 1))
    found = grpo.loss(grpo.with_token_stats, logits, rollouts)
    assert found.item() == pytest.approx(-(1 + 1.2) / 2)
    assert torch.autograd.grad(found, logits)[0][0].any(1).tolist() == [True, False, False]


def test_a_group_of_one_is_refused(monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run(monkeypatch, "--completions=1")
    assert "--completions must be at least 2" in capsys.readouterr().err
