"""examples/calibrate.py."""

import sys

import calibrate
import pytest
import torch


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["calibrate.py", "--batches=2", "--side=32", *arguments])
    calibrate.main()


def test_it_matches_the_torch_loop(monkeypatch, capsys):
    run(monkeypatch)
    printed = capsys.readouterr().out
    assert "The percentiles match" in printed
    assert printed.count("% of its peak") == len(calibrate.WIDTHS)


def test_the_bin_holds_the_true_percentile_over_all_batches(device):
    network, batches = calibrate.make_network(device), calibrate.make_batches(3, 4, 40, device)
    layers = zip(*(calibrate.activations(network, batch) for batch in batches), strict=True)
    values = [torch.cat(layer).double() for layer in layers]
    peaks = torch.cat([x.amax(0) for x in values])
    exact = torch.cat([x.kthvalue(len(x) * 3 // 4, 0).values for x in values])
    observe = calibrate.ours(peaks, 64)
    counts, _ = calibrate.accumulate(network, observe, batches, graph=device == "cuda")
    found = calibrate.bin_of_percentile(counts, 75)
    assert ((found * peaks / 64 <= exact) & (exact <= (found + 1) * peaks / 64)).all()


def test_a_percentile_out_of_range_is_refused(monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run(monkeypatch, "--percentile=101")
    assert "--percentile must be above 0 and at most 100" in capsys.readouterr().err
