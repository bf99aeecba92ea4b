"""examples/heat.py."""

import re
import sys

import heat
import pytest
import torch
from PIL import Image


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["heat.py", "--side=48", "--frames=4", *map(str, arguments)])
    heat.main()


def test_it_animates_compares_and_recovers_the_diffusivity(tmp_path, monkeypatch, capsys):
    run(monkeypatch, "--steps=15", "--diffusivity=0.17", "--out", tmp_path / "plate.gif")
    printed = capsys.readouterr().out
    assert "60 steps match" in printed
    assert float(re.search(r"diffusivity of (\S+);", printed)[1]) == pytest.approx(0.17, abs=1e-3)
    with Image.open(tmp_path / "plate.gif") as animation:
        assert (animation.size, animation.n_frames) == ((48, 48), 5)


@pytest.mark.parametrize("kind", ["PNG", "gif", "webp"])
def test_the_suffix_chooses_the_format(kind, tmp_path):
    heat.save_animation([torch.zeros(4, 4), torch.ones(4, 4)], tmp_path / f"x.{kind}")
    with Image.open(tmp_path / f"x.{kind}") as animation:
        assert (animation.format, animation.n_frames) == (kind.upper(), 2)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--diffusivity=0.3", "--diffusivity must be between 0 and 0.25"),
        ("--out=x.jpg", "--out must be an animation"),
    ],
)
def test_a_bad_option_is_refused(option, message, monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run(monkeypatch, option)
    assert message in capsys.readouterr().err


def test_an_unwritable_file_gets_one_line(tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match=r"heat: cannot write .*No such file"):
        run(monkeypatch, "--out", tmp_path / "missing" / "plate.gif")
