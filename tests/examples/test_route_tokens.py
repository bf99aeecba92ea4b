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


def test_each_token_meets_its_experts_and_padding_is_zero(device):
    batch = route_tokens.make_batch(2, 3, 5, device)
    batch = batch._replace(tokens=batch.tokens.float())
    gains = torch.arange(1.0, 6, device=device)
    best, experts = batch.scores.topk(2)
    factors = (best.softmax(1) * gains[experts]).sum(1) * batch.is_token
    found = route_tokens.with_cudacourse(batch, gains, 2)
    torch.testing.assert_close(found, batch.tokens * factors[:, None])


def test_more_experts_for_a_token_than_there_are_is_refused(monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run(monkeypatch, "--experts=3", "--top=4")
    assert "--top must be from 1 to the number of experts, 3" in capsys.readouterr().err
