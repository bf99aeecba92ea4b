"""examples/route_tokens.py."""

import sys

import pytest
import route_tokens
import torch


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["route_tokens.py", "--sequences=3", "--width=5", *arguments])
    route_tokens.main()


@pytest.mark.parametrize("experts", [1, 7, 2000])
def test_every_batch_matches_torch(experts, monkeypatch, capsys):
    run(monkeypatch, f"--experts={experts}")
    assert capsys.readouterr().out.count("matches torch") == route_tokens.BATCHES


def test_each_token_meets_its_expert_and_padding_is_zero(device):
    batch = route_tokens.make_batch(2, 3, 5, device)
    gains = torch.arange(1, 6, dtype=torch.bfloat16, device=device)
    expected = batch.tokens * (gains[batch.scores.argmax(1)] * batch.is_token)[:, None]
    assert torch.equal(route_tokens.with_cudacourse(batch, gains), expected)


def test_too_many_experts_are_refused(monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run(monkeypatch, "--experts=70000")
    assert "--experts must be from 1 to 65536" in capsys.readouterr().err
