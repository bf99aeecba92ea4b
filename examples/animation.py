"""Writes the frames of a simulation as an animation."""

from collections.abc import Iterable
from pathlib import Path

import matplotlib
from PIL import Image
from torch import Tensor

ANIMATIONS = (".gif", ".png", ".apng", ".webp")


def save_animation(frames: Iterable[Tensor], path: Path, colour_map: str = "inferno") -> None:
    """The colours span the values from 0 to 1."""
    colours = (matplotlib.colormaps[colour_map](f.cpu().numpy(), bytes=True) for f in frames)
    first, *rest = (Image.fromarray(rgba[..., :3]) for rgba in colours)
    first.save(path, save_all=True, append_images=rest, duration=80, loop=0)
