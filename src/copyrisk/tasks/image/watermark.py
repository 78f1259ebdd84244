"""A visible watermark (section 6 of the first paper)."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from pydantic import Field, field_validator

from copyrisk.images.pixels import LUMA, Pixels, Range
from copyrisk.tasks.image.defences import PictureDefence

Place = Literal["top-left", "top", "top-right", "left", "centre", "right", "bottom-left", "bottom", "bottom-right"]


class Watermark(PictureDefence, frozen=True):
    """text, or logo=FILE; place, size (share of the area), opacity, tiles (a side)"""

    text: str = Field("SAMPLE", pattern=r"\S", max_length=200)
    logo: Path | None = None
    place: Place = "bottom-right"
    size: float = Field(0.06, gt=0, le=1)
    opacity: float = Field(0.6, gt=0, le=1)
    tiles: int = Field(1, ge=1, le=32)

    @field_validator("logo")
    @classmethod
    def _readable(cls, logo: Path | None) -> Path | None:
        if logo and not _logo(logo).getbbox():
            raise ValueError("it is wholly transparent")
        return logo

    def files(self) -> list[Path]:
        return [self.logo.expanduser()] if self.logo else []

    def changed(self, answer: Pixels) -> Pixels:
        marked = answer.copy()
        for box, stamp in self._stamps(*answer.shape[:2]):
            colour = stamp[..., :3] if answer.shape[2] == 3 else (stamp[..., :3] @ LUMA)[..., None]
            marked[box] += stamp[..., 3:] * self.opacity * (colour - marked[box])
        return marked

    def mask(self, height: int, width: int) -> Pixels:
        """True wherever an answer of this size is changed."""
        covered = np.zeros((height, width), bool)
        for box, stamp in self._stamps(height, width):
            covered[box] |= stamp[..., 3] > 0
        return covered

    def _stamps(self, height: int, width: int) -> Iterator[tuple[tuple[slice, slice], Pixels]]:
        """One in each cell of the grid, at its `place` there."""
        cell = max(height // self.tiles, 1), max(width // self.tiles, 1)
        stamp = _stamp(self.logo, self.text, self.size, *cell)
        spans = []
        for whole, length, own, (first, last) in zip(
            (height, width), cell, stamp.shape, (("top", "bottom"), ("left", "right")), strict=False
        ):
            inset = int((length - own) * (0.05 if first in self.place else 0.95 if last in self.place else 0.5))
            starts = range(inset, min(length * self.tiles, whole), length)
            spans.append([slice(start, start + own) for start in starts])
        return (((rows, columns), stamp) for rows, columns in product(*spans))


def _logo(path: Path) -> Image.Image:
    with Image.open(path.expanduser()) as opened:
        upright = ImageOps.exif_transpose(opened)
    # Pillow would clip 16-bit grey to white.
    return (upright.point(lambda value: value / 257) if upright.mode == "I;16" else upright).convert("RGBA")


def _lettering(text: str) -> Image.Image:
    """White with a dark rim, so that it shows on any picture."""
    font = ImageFont.load_default(160)
    left, top, right, bottom = map(int, font.getbbox(text, stroke_width=6))
    picture = Image.new("RGBA", (right - left, bottom - top))
    ImageDraw.Draw(picture).text((-left, -top), text, "white", font, stroke_width=6, stroke_fill="black")
    return picture


@lru_cache(8)
def _stamp(logo: Path | None, text: str, share: float, height: int, width: int) -> Pixels:
    picture = _logo(logo) if logo else _lettering(text)
    zoom = math.sqrt(share * height * width / math.prod(picture.size))
    zoom = min(zoom, width / picture.width, height / picture.height)
    size = max(int(picture.width * zoom), 1), max(int(picture.height * zoom), 1)
    return Range().to_unit(np.asarray(picture.resize(size, Image.Resampling.BILINEAR)))
