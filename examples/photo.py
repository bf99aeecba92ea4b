"""Reads and writes the examples' pictures."""

import logging
import sys
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
import tifffile
import torch
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC
from torch import Tensor

LUMA = np.array([0.299, 0.587, 0.114])
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
Image.MAX_IMAGE_PIXELS = 1 << 29
logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a bad file gets one line, from us


class PhotoError(Exception):
    """Its message is one line for the user."""


class Page(NamedTuple):
    """The first picture of a file."""

    colours: np.ndarray  # [H, W, 1 or 3], where more is brighter
    opacity: np.ndarray | None  # [H, W], from 0 to 1
    orientation: int  # as in EXIF
    pages: int


def _fraction(values: np.ndarray) -> np.ndarray:
    """Opacity or ink, from 0 to 1."""
    whole = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else max(1, np.nanmax(values))
    return np.asarray(np.nan_to_num(values / float(whole)))


def _read_tiff(path: Path) -> Page:
    """tifffile decodes any sample type, layout and compression. The tags say what they mean."""
    with tifffile.TiffFile(path) as file:
        page, pages = file.pages.first, len(file.pages)
        # The JPEG decoder would fill in what is missing.
        end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
        if page.compression != COMPRESSION.NONE and end > file.filehandle.size:
            raise ValueError("it is cut short")
        stored = page.asarray(squeeze=False)[:, 0]
        samples = np.concatenate(list(stored), -1)
        kind, colours = page.photometric, samples.astype(np.float64)
        if "GDAL_NODATA" in page.tags:
            colours[samples == page.nodata] = np.nan
        if kind in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
            colours = colours[..., :1]
        elif kind == PHOTOMETRIC.RGB or (kind == PHOTOMETRIC.YCBCR and page.is_jfif):
            colours = colours[..., :3]
        elif kind == PHOTOMETRIC.PALETTE and page.colormap is not None:
            colours = page.colormap.T[samples[..., 0].astype(int)]
        elif kind == PHOTOMETRIC.SEPARATED:
            colours = (1 - _fraction(samples[..., :3])) * (1 - _fraction(samples[..., 3:4]))
        else:
            raise ValueError(f"its colours are {PHOTOMETRIC(kind).name}; save it as grey or RGB")

        opacity, extras = None, page.extrasamples
        # A stack of four equal planes is tagged as RGBA, but is only the same picture four times.
        repeats = len(stored) > 1 and (stored == stored[0]).all()
        if extras and extras[0] != EXTRASAMPLE.UNSPECIFIED and not repeats:
            opacity = _fraction(samples[..., -len(extras)])
            if extras[0] == EXTRASAMPLE.ASSOCALPHA:
                colours = colours / np.where(opacity > 0, opacity, 1)[..., None]
        sign = -1.0 if kind == PHOTOMETRIC.MINISWHITE else 1.0
        return Page(sign * colours, opacity, page.tags.valueof("Orientation", 1), pages)


def _read_other(path: Path) -> Page:
    with Image.open(path) as image:
        image.load()
        if image.format == "PNG":  # Pillow would keep 8 of the 16 bits of a colour
            pixels = imagecodecs.png_decode(path.read_bytes())
        else:
            pixels = np.asarray(image if image.mode[0] in "IF" else image.convert("RGBA"))
        pixels = np.atleast_3d(pixels)
        opacity = None if pixels.shape[-1] % 2 else _fraction(pixels[..., -1])
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        colours = pixels if opacity is None else pixels[..., :-1]
        return Page(colours, opacity, orientation, getattr(image, "n_frames", 1))


def to_grey(colours: np.ndarray, opacity: np.ndarray | None = None) -> Tensor:
    """Grey or RGB pixels as float32, from 0 for the darkest to 1 for the brightest.

    Transparent parts become white, and those that are not a number black.
    """
    grey = colours @ LUMA if colours.shape[-1] == 3 else colours[..., 0].astype(np.float64)
    seen = grey[np.isfinite(grey) & (True if opacity is None else opacity > 0)]
    low, high = (seen.min(), seen.max()) if seen.size else (0, 0)
    grey = np.nan_to_num((grey - low) / (high - low or 1)).clip(0, 1)
    return torch.from_numpy(grey if opacity is None else 1 + opacity * (grey - 1)).float()


def read_grey(path: Path) -> Tensor:
    """The picture as a viewer shows it, scaled to its own range."""
    try:
        with path.expanduser().open("rb") as file:
            is_tiff = file.read(4) in TIFF_SIGNATURES
        page = (_read_tiff if is_tiff else _read_other)(path.expanduser())
    except UnidentifiedImageError:
        raise PhotoError(f"cannot read {path}: it is no picture of a known format") from None
    except Exception as error:  # each codec has its own
        raise PhotoError(f"cannot read {path}: {_reason(error)}") from None
    if page.pages > 1:
        print(f"{path} has {page.pages} pages; this is page 1", file=sys.stderr)
    image = Image.fromarray(to_grey(page.colours, page.opacity).numpy())
    image.getexif()[ExifTags.Base.Orientation] = page.orientation
    return torch.tensor(np.asarray(ImageOps.exif_transpose(image)))


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


def refuse_to_overwrite(path: Path, out: Path) -> None:
    if out.exists() and out.samefile(path.expanduser()):
        raise PhotoError(f"the picture would overwrite {path}; rename it, or pass --out")


def write_grey(path: Path, grey: Tensor) -> None:
    if Image.registered_extensions().get(path.suffix.lower()) not in Image.SAVE:
        raise PhotoError(f"cannot write {path}: give it an image's suffix, such as .png")
    try:
        Image.fromarray((grey.clamp(0, 1) * 255).round().byte().cpu().numpy()).save(path)
    except (OSError, ValueError) as error:
        raise PhotoError(f"cannot write {path}: {_reason(error)}") from None
