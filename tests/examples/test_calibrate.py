"""examples/calibrate.py."""

import sys

import calibrate
import pytest


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["calibrate.py", "--batches=2", "--side=32", *arguments])
    calibrate.main()


def test_it_matches_torchs_sort(monkeypatch, capsys):
    run(monkeypatch)
    printed = capsys.readouterr().out
    assert "The percentiles match" in printed
    assert printed.count("% of its peak") == len(calibrate.WIDTHS)


def test_each_bound_clips_no_more_than_the_percentile_allows(device):
    layers = calibrate.activations(calibrate.make_pictures(5, 40, device))
    bounds = calibrate.with_cudacourse(layers, 0.75)[0].split(calibrate.WIDTHS)
    for x, bound in zip(layers, bounds, strict=True):
        assert ((x > bound[:, None, None]).double().mean((0, 2, 3)) <= 0.25).all()
        assert ((x >= bound[:, None, None]).double().mean((0, 2, 3)) >= 0.25).all()


def test_a_percentile_out_of_range_is_refused(monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run(monkeypatch, "--percentile=101")
    assert "--percentile must be above 0 and at most 100" in capsys.readouterr().err
