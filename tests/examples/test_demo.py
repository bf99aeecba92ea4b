import sys

import cv2
import edges
import numpy as np
import pytest
import skimage.data
import torch
from photo import PhotoError

GREY = skimage.data.camera()[100:164, 200:296]


def run_demo(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["edges.py", *map(str, arguments)])
    edges.main()


def test_the_default_photograph(monkeypatch, capsys, tmp_path):
    run_demo(monkeypatch, "--out", tmp_path / "out.png")
    assert capsys.readouterr().out.count("matches") == 7
    picture = cv2.imread(str(tmp_path / "out.png"), cv2.IMREAD_GRAYSCALE)
    assert picture.shape == (512, 3 * 512)
    assert 0.02 < (picture[:, 1024:] == 255).mean() < 0.3


@pytest.mark.parametrize("shape", [(1, 1), (3, 50)], ids=str)
def test_a_flat_picture_has_no_edges(shape, monkeypatch, capsys, tmp_path):
    cv2.imwrite(str(tmp_path / "flat.png"), np.full(shape, 77, np.uint8))
    run_demo(monkeypatch, tmp_path / "flat.png", "--out", tmp_path / "out.png")
    assert "\n0 edge pixels" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["missing", "folder", "empty", "text", ".png", ".jpg", ".tif"])
def test_an_unreadable_file_gets_one_line(kind, monkeypatch, capfd, tmp_path):
    path = tmp_path / "in.png"
    if kind == "folder":
        path.mkdir()
    elif kind.startswith("."):
        path.write_bytes(cv2.imencode(kind, GREY)[1].tobytes()[:900])
    elif kind != "missing":
        path.write_text("" if kind == "empty" else "hello")
    with pytest.raises(SystemExit, match=r"^edges: cannot read .*in\.png: [^\n]+$"):
        run_demo(monkeypatch, path, "--out", tmp_path / "out.png")
    assert capfd.readouterr() == ("", "")


def test_the_photograph_is_never_overwritten(monkeypatch, tmp_path):
    cv2.imwrite(str(path := tmp_path / "in.png"), GREY)
    with pytest.raises(SystemExit, match="would overwrite"):
        run_demo(monkeypatch, path, "--out", path)


def test_an_unwritable_picture(tmp_path):
    with pytest.raises(PhotoError, match="cannot write"):
        edges.write_grey(tmp_path / "absent" / "out.png", torch.ones(2, 2))
