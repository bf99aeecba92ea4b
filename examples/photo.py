"""Reads and writes the examples' pictures."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

LUMA_OF_BGR = (0.114, 0.587, 0.299)


class PhotoError(Exception):
    """Its message is one line for the user."""


@contextlib.contextmanager
def _quiet_codecs() -> Iterator[None]:
    """Image codecs complain straight to the error stream, around Python."""
    saved = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def _decode(data: bytes, flags: int) -> np.ndarray | None:
    with _quiet_codecs(), contextlib.suppress(cv2.error):
        return cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    return None


def to_grey(pixels: np.ndarray) -> Tensor:
    """Grey, BGR or BGRA pixels as float32 from 0 to 1. Transparent parts become white."""
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    values = torch.from_numpy(np.atleast_3d(pixels).astype(np.float32)).nan_to_num(0, 1, 0) / white
    channels = values.shape[-1]
    grey = values[..., :3] @ torch.tensor(LUMA_OF_BGR) if channels > 2 else values[..., 0]
    return grey if channels % 2 else torch.lerp(torch.ones(()), grey, values[..., -1])


def read_grey(path: Path) -> Tensor:
    try:
        data = path.expanduser().read_bytes()
    except OSError as error:
        raise PhotoError(f"cannot read {path}: {error.strerror}") from None
    pixels = _decode(data, cv2.IMREAD_UNCHANGED)
    if pixels is not None and np.atleast_3d(pixels).shape[-1] % 2:
        # OpenCV either keeps transparency or turns a photograph upright. This one has none to keep.
        upright = _decode(data, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
        pixels = pixels if upright is None else upright
    if pixels is None:
        raise PhotoError(
            f"cannot read {path}: it is damaged, or not a JPEG, PNG, TIFF, WebP, BMP or GIF image"
        )
    return to_grey(pixels)


def refuse_to_overwrite(path: Path, out: Path) -> None:
    if out.resolve() == path.expanduser().resolve():
        raise PhotoError(f"the picture would overwrite {path}; rename it, or pass --out")


def write_grey(path: Path, grey: Tensor) -> None:
    if not cv2.haveImageWriter(str(path)):
        raise PhotoError(f"cannot write {path}: give it an image's suffix, such as .png")
    pixels = (grey.clamp(0, 1) * 255).round().byte().cpu().numpy()
    try:
        path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())
    except OSError as error:
        raise PhotoError(f"cannot write {path}: {error.strerror}") from None
