"""examples/waves.py."""

import sys

import pytest
import waves
from PIL import Image

import cudacourse


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["waves.py", "--side=128", "--frames=4", *map(str, arguments)])
    waves.main()


def test_it_animates_and_compares(tmp_path, monkeypatch, capsys):
    run(monkeypatch, "--out", tmp_path / "lens.gif")
    assert "256 steps match" in capsys.readouterr().out
    with Image.open(tmp_path / "lens.gif") as animation:
        assert (animation.size, animation.n_frames) == ((128, 128), 4)


def test_the_step_fuses_and_the_lens_focuses(device):
    plain, glass = (waves.Scene(192, index, 32, device) for index in (1, 1.5))
    assert cudacourse.explain(waves.step, glass.state, glass.constants, per_step=glass.drive).fused
    without, focused = (
        scene.with_evolve()[..., 96:].abs().max().item() for scene in (plain, glass)
    )
    assert focused > 2 * without > 2


@pytest.mark.parametrize(
    ("option", "message"),
    [("--index=0.5", "--index at least 1"), ("--out=x.jpg", "--out must be an animation")],
)
def test_a_bad_option_is_refused(option, message, monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run(monkeypatch, option)
    assert message in capsys.readouterr().err


def test_an_unwritable_file_gets_one_line(tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match=r"waves: cannot write .*No such file"):
        run(monkeypatch, "--out", tmp_path / "missing" / "lens.gif")
