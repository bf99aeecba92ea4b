"""examples/photo.py: files as people save them give what the clean file gives."""

import re

import cv2
import edges
import numpy as np
import pytest
import skimage.data
import tifffile
import torch
from photo import PhotoError, read_grey
from PIL import ExifTags, Image, ImageOps

G = skimage.data.coins()
WIDE = G.astype("u2") * 257
CLEAN = torch.tensor((G - G.min()) / np.ptp(G), dtype=torch.float32)
PLANES = {"photometric": "rgb", "planarconfig": "separate"}
COMPRESSIONS = ["zstd", "lzma", "lzw", "zlib", "packbits", "lerc"]
TIFFS = {
    "clean": (G, {}),
    "three planes": (np.stack([WIDE] * 3), PLANES),
    "four planes": (np.stack([WIDE] * 4), PLANES),
    "opaque planes": (np.stack([WIDE] * 3 + [np.full_like(WIDE, 65535)]), PLANES),
    "float planes": (np.stack([G / 255] * 3).astype("f4"), PLANES),
    "tiny floats": ((G * 1e-9).astype("f4"), {}),
    "tiny doubles far from 0": (1 + G * 2.0**-40, {}),
    "floats to 255": (G.astype("f4"), {}),
    "float16": (G.astype("f2"), {}),
    "int32": (G.astype("i4") * 16, {}),
    "negative int16": (G.astype("i2") * 16 - 3000, {}),
    "int64": (G.astype("i8"), {}),
    "12 bits": (G.astype("u2") * 16, {}),
    "min is white": (~WIDE, {"photometric": "miniswhite"}),
    "big-endian tiles": (WIDE, {"byteorder": ">", "tile": (32, 32), "bigtiff": True}),
    "palette": (~G, {"colormap": np.tile(np.arange(256, dtype="u2")[::-1] * 257, (3, 1))}),
    "cmyk": (np.dstack([0 * G] * 3 + [~G]), {"photometric": "separated"}),
    **{name: (G, {"compression": name}) for name in COMPRESSIONS},
}


def assert_shows(path, expected=CLEAN, atol=1e-6):
    torch.testing.assert_close(read_grey(path), expected, rtol=0, atol=atol)


@pytest.mark.parametrize("name", TIFFS)
def test_a_tiff_has_the_edges_of_the_clean_file(name, tmp_path, monkeypatch, capsys):
    pixels, options = TIFFS[name]
    tifffile.imwrite(path := tmp_path / "in.tif", pixels, **options)
    assert_shows(path)
    monkeypatch.setattr(edges, "microseconds", lambda _: 0)
    edges.find_edges(read_grey(path))
    assert re.search(r"^11,599 edge pixels", capsys.readouterr().out, re.MULTILINE)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_every_depth_is_read_in_full(dtype, suffix, channels, tmp_path):
    opaque = np.full(G.shape, np.iinfo(dtype).max)
    pixels = np.dstack([G] * min(channels, 3) + [opaque] * (channels == 4))
    cv2.imwrite(str(path := tmp_path / f"in.{suffix}"), pixels.astype(dtype))
    assert_shows(path)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        *((suffix, "L") for suffix in ("jpg", "webp", "bmp", "pgm", "gif", "jp2")),
        *(("png", mode) for mode in ("P", "LA")),
        ("jpg", "CMYK"),
    ],
)
def test_other_formats(suffix, mode, tmp_path):
    Image.fromarray(G).convert(mode).save(path := tmp_path / f"in.{suffix}", quality=100)
    assert (read_grey(path) - CLEAN).abs().mean() < 0.01


def test_a_tiff_of_jpeg_colours(tmp_path):
    colours = skimage.data.astronaut()
    tifffile.imwrite(tmp_path / "jpeg.tif", colours, compression="jpeg")
    Image.fromarray(colours).save(tmp_path / "clean.png")
    assert (
        read_grey(tmp_path / "jpeg.tif") - read_grey(tmp_path / "clean.png")
    ).abs().mean() < 0.01


def test_transparency_shows_white(tmp_path):
    half = np.dstack([WIDE] * 3 + [np.full_like(WIDE, 65535 // 5)])
    tifffile.imwrite(tmp_path / "straight.tif", half)
    cv2.imwrite(str(tmp_path / "straight.png"), half)
    premultiplied = (np.dstack([G / 255] * 3 + [np.ones_like(G)]) / 5).astype("f4")
    tifffile.imwrite(
        tmp_path / "premultiplied.tif",
        premultiplied,
        photometric="rgb",
        extrasamples=["assocalpha"],
    )
    for path in tmp_path.iterdir():
        assert_shows(path, 0.8 + CLEAN / 5)
    cv2.imwrite(str(tmp_path / "clear.png"), np.dstack([G] * 3 + [0 * G]))
    assert (read_grey(tmp_path / "clear.png") == 1).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("suffix", "mode"), [("png", "RGBA"), ("tif", "L"), ("jpg", "L")])
def test_a_picture_is_turned_upright(suffix, mode, orientation, tmp_path):
    image = Image.fromarray(G).convert(mode)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    image.save(path := tmp_path / f"in.{suffix}", exif=image.getexif())
    ImageOps.exif_transpose(image).convert("L").save(tmp_path / "upright.bmp")
    assert (read_grey(path) - read_grey(tmp_path / "upright.bmp")).abs().mean() < 0.03


def test_missing_values_take_no_part_in_the_range(tmp_path):
    pixels, expected = G.astype("f4"), CLEAN.clone()
    pixels[0, :4], expected[0, :4] = [np.nan, -np.inf, np.inf, -9999], torch.tensor([0, 0, 1, 0])
    tifffile.imwrite(tmp_path / "in.tif", pixels, extratags=[(42113, "s", 0, "-9999", True)])
    assert_shows(tmp_path / "in.tif", expected)


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_it_says_which_page_it_took(suffix, tmp_path, capsys):
    first, *rest = (Image.fromarray(np.roll(G, k)) for k in range(5))
    first.save(path := tmp_path / f"in.{suffix}", save_all=True, append_images=rest)
    assert_shows(path)
    assert "has 5 pages; this is page 1" in capsys.readouterr().err


def test_other_colours_are_named(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", np.dstack([G] * 3), photometric="cielab")
    with pytest.raises(PhotoError, match="its colours are CIELAB"):
        read_grey(tmp_path / "in.tif")


@pytest.mark.parametrize("compression", ["jpeg", *COMPRESSIONS])
def test_a_tiff_that_is_cut_short_is_refused(compression, tmp_path):
    tifffile.imwrite(path := tmp_path / "in.tif", G, compression=compression, rowsperstrip=16)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(PhotoError, match="it is cut short"):
        read_grey(path)
