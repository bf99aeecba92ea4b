"""examples/invert.py."""

import sys

import invert
import pytest
from PIL import Image


def run(monkeypatch, *arguments):
    arguments = ["invert.py", "--width=48", "--iterations=2", *map(str, arguments)]
    monkeypatch.setattr(sys, "argv", arguments)
    invert.main()


@pytest.mark.filterwarnings("error:.*evolve")
def test_the_misfit_falls_a_hundredfold_and_the_speeds_come_closer(device):
    survey = invert.Survey(96, 6, device)
    found, misfits = invert.invert(survey, 80)
    assert misfits[-1] < misfits[0] / 100
    inside = (slice(invert.SPONGE, -invert.SPONGE),) * 2
    after, before = ((x - survey.true)[inside].norm() for x in (found, survey.first))
    assert after < 0.7 * before


def test_it_draws(tmp_path, monkeypatch):
    run(monkeypatch, "--out", tmp_path / "speeds.png")
    with Image.open(tmp_path / "speeds.png") as picture:
        assert picture.size == (1000, 600)


@pytest.mark.parametrize("option", ["--width=20", "--out=speeds.txt"])
def test_a_bad_option_is_refused(option, monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run(monkeypatch, option)
    assert f"{option.partition('=')[0]} must" in capsys.readouterr().err


def test_an_unwritable_file_gets_one_line(tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match=r"invert: cannot write .*No such file"):
        run(monkeypatch, "--out", tmp_path / "missing" / "speeds.png")
