"""examples/returns.py."""

import sys

import pytest
import returns
import torch


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["returns.py", "--steps=300", "--environments=9", *arguments])
    returns.main()


def test_it_matches_the_loop(monkeypatch, capsys):
    run(monkeypatch)
    assert "Returns and advantages match" in capsys.readouterr().out


def test_nothing_crosses_the_end_of_an_episode(device):
    columns = [[1.0, 2, 4, 8], [1.0, 0, 1, 1], [0.0, 0, 0, 0, 16]]
    rollouts = returns.Rollouts(*(torch.tensor(c, device=device)[:, None] for c in columns))
    discounted, advantages = returns.with_scans(rollouts, 0.5, 0.5)[..., 0].tolist()
    assert discounted == [2, 2, 12, 16]
    assert advantages == [1.5, 2, 8, 16]


def test_a_discount_out_of_range_is_refused(monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run(monkeypatch, "--gamma=1.5")
    assert "--gamma and --lam must be from 0 to 1" in capsys.readouterr().err
