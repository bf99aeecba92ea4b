"""examples/register_images.py."""

import re
import sys

import cv2
import pytest
import register_images
import skimage.data
import tifffile


def run(monkeypatch, capsys, *arguments):
    """Returns the angle and the shift that it found."""
    monkeypatch.setattr(sys, "argv", ["register_images.py", *map(str, arguments)])
    register_images.main()
    found = re.search(r"Found (\S+) degrees, and \((\S+), (\S+)\)", capsys.readouterr().out)
    return [float(number) for number in found.groups()]


def test_it_recovers_the_sample(monkeypatch, capsys, tmp_path):
    found = run(monkeypatch, capsys, "--out", tmp_path / "out.png")
    assert found == pytest.approx([11.46, 14.4, -9.6], abs=0.11)
    assert cv2.imread(str(tmp_path / "out.png")).shape[:2] == (320, 640)


def test_two_files_that_opencv_moved_apart(monkeypatch, capsys, tmp_path):
    scene = skimage.data.camera()
    turned = cv2.warpAffine(scene, cv2.getRotationMatrix2D((255.5, 255.5), 7, 1), (512, 512))
    cv2.imwrite(str(tmp_path / "a.png"), scene[156:356, 106:406])
    cv2.imwrite(str(tmp_path / "b.png"), turned[130:370, 100:420])
    files = (tmp_path / name for name in ("a.png", "b.png"))
    found = run(monkeypatch, capsys, *files, "--out", tmp_path / "out.png")
    assert found == pytest.approx([-7, -4, 6], abs=0.11)


def test_tiny_floats(monkeypatch, capsys, tmp_path):
    scene = skimage.data.coins()
    turned = cv2.warpAffine(scene, cv2.getRotationMatrix2D((191.5, 151), 5, 1), (384, 303))
    files = [tmp_path / name for name in ("a.tif", "b.tif")]
    for file, pixels in zip(files, (scene, turned), strict=True):
        tifffile.imwrite(file, (pixels[50:-50, 50:-50] * 1e-9).astype("f4"))
    found = run(monkeypatch, capsys, *files, "--out", tmp_path / "out.png")
    assert found == pytest.approx([-5, 0, 0], abs=0.11)


@pytest.mark.parametrize(
    ("side", "out", "message"),
    [(30, "a.png", "would overwrite"), (9, "out.png", "must be at least 24 pixels")],
)
def test_bad_files_are_refused(side, out, message, monkeypatch, capsys, tmp_path):
    photo = tmp_path / "a.png"
    cv2.imwrite(str(photo), skimage.data.camera()[:side, :side])
    with pytest.raises(SystemExit, match=message):
        run(monkeypatch, capsys, photo, photo, "--out", tmp_path / out)
