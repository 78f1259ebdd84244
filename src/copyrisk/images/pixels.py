"""The two forms an image takes, and the range that links them.

Stored `Pixels` are H×W×C arrays of uint8, uint16 or float32, holding the file's own values. Models see
float32 in [0, 1]. A `Range` says which stored values 0 and 1 stand for.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from copyrisk.errors import InputError

Pixels = NDArray[Any]

# Rec. 601, as in Pillow and MATLAB.
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
PIXELS_PER_HOT_PIXEL = 250_000  # A sensor may have one hot pixel, and one more in this many.
FEWEST_PIXELS = 256  # In a smaller image, no pixel is taken for a fault.


@dataclass(frozen=True)
class Range:
    """The real range of one sample type: 0 to 4095 for 12-bit data in 16-bit files."""

    dtype: str = "uint8"
    low: float = 0
    high: float = 255

    @classmethod
    def spanning(cls, dtype: str, least: float, most: float) -> Self:
        if dtype == "uint8":
            return cls()
        if dtype == "uint16":
            return cls(dtype, 0, 2 ** max(int(most).bit_length(), 8) - 1)
        # Float images that follow the [0, 1] convention often overshoot it, by noise or ringing.
        if least == most or (-0.5 <= least <= 0.5 <= most <= 1.5):
            return cls(dtype, 0, 1)
        return cls(dtype, 0 if 0 <= least <= most / 2 else least, most)

    def to_unit(self, pixels: Pixels) -> NDArray[np.float32]:
        """A whole number above the range is a hot pixel, and counts as white."""
        unit = (pixels.astype(np.float32) - np.float32(self.low)) / np.float32(self.high - self.low)
        return unit.clip(max=1, out=unit) if pixels.dtype == np.uint16 else unit

    def from_unit(self, unit: NDArray[Any]) -> Pixels:
        """As a file would hold it: whole types are clipped and rounded, floats are kept."""
        if self.dtype == "float32":
            return (unit * (self.high - self.low) + self.low).astype(np.float32)
        return np.rint(unit.clip(0, 1) * self.high).astype(self.dtype)

    def __str__(self) -> str:
        depth = "float" if self.dtype == "float32" else f"{int(self.high).bit_length()}-bit"
        return f"{self.low:.6g} to {self.high:.6g} ({depth})"


@dataclass(frozen=True)
class Ranges:
    """One range per sample type, so that a folder may mix 8-bit, 16-bit and float files."""

    known: dict[str, Range] = field(default_factory=dict)

    @classmethod
    def measure(cls, images: Iterable[Pixels]) -> Self:
        """Hot pixels are left out: those few of an image that lie far from all other values of the set."""
        extents: dict[str, list[_Extent]] = {}
        for image in images:
            extents.setdefault(image.dtype.name, []).append(_Extent.of(image))
        return cls({dtype: Range.spanning(dtype, *_ends(seen)) for dtype, seen in extents.items()})

    def of(self, image: Pixels) -> Range:
        """The range of the image's type, or the image's own if none was measured or it has more bits."""
        dtype = image.dtype.name
        known = self.known.get(dtype)
        if known and (dtype != "uint16" or image.max() <= known.high or _Extent.of(image).high <= known.high):
            return known
        return self.measure([image]).known[dtype]

    def to_unit(self, image: Pixels) -> NDArray[np.float32]:
        return self.of(image).to_unit(image)

    def without_hot_pixels(self, image: Pixels) -> Pixels:
        """With its hot pixels at the end of the range, so that a model does not spread them over their neighbours."""
        levels, extent = self.of(image), _Extent.of(image)
        if image.dtype.kind == "u":
            return image if extent.most <= levels.high else image.clip(max=int(levels.high))
        low, high = _fences(min(levels.low, extent.low), max(levels.high, extent.high))
        if low <= extent.least and extent.most <= high:
            return image
        return np.where((image < low) | (image > high), image.clip(levels.low, levels.high), image)


class _Extent(NamedTuple):
    """An image's values run from `least` to `most`, and all but a few pixels from `low` to `high`."""

    least: float
    low: float
    high: float
    most: float

    @classmethod
    def of(cls, image: Pixels) -> Self:
        least, most = float(image.min()), float(image.max())
        if image.dtype == np.uint8 or image.ndim != 3 or image[..., 0].size < FEWEST_PIXELS:
            return cls(least, least, most, most)
        few = 1 + image[..., 0].size // PIXELS_PER_HOT_PIXEL
        # The few most extreme pixels lie in as few rows, so only those rows are sorted.
        darkest = image[np.argsort(image.min((1, 2)))[: few + 1]].min(2)
        brightest = image[np.argsort(image.max((1, 2)))[-few - 1 :]].max(2)
        return cls(least, float(np.sort(darkest, None)[few]), float(np.sort(brightest, None)[-few - 1]), most)


def _ends(extents: list[_Extent]) -> tuple[float, float]:
    low, high = _fences(min(each.low for each in extents), max(each.high for each in extents))
    kept = [value for each in extents for value in each if low <= value <= high]
    return min(kept), max(kept)


def _fences(low: float, high: float) -> tuple[float, float]:
    """Beyond these a lone pixel is a fault. On a flat ground it is the picture itself."""
    margin = (high - low) / 2 or np.inf
    return low - margin, high + margin


UNIT = Ranges({"float32": Range("float32", 0, 1)})  # for float images that are already in [0, 1]


def with_channels(image: Pixels, channels: int, name: str) -> Pixels:
    """Grey as colour, or colour as grey. Any other change would be a guess."""
    found = image.shape[2]
    if found == channels:
        return image
    if (found, channels) == (1, 3):
        return image.repeat(3, axis=2)
    if (found, channels) == (3, 1):
        grey = (image @ LUMA)[..., None]
        return (grey if image.dtype.kind == "f" else np.rint(grey)).astype(image.dtype)
    raise InputError(f"{name} has {found} channels, where {channels} are needed")


def opaque_value(image: Pixels) -> int:
    return int(np.iinfo(image.dtype).max) if image.dtype.kind == "u" else 1


def without_alpha(image: Pixels) -> Pixels:
    """For an image whose second or fourth channel, if it is the last, is known to be alpha."""
    return image[..., :-1] if image.shape[2] in (2, 4) else image


def with_alpha(image: Pixels, channels: int, name: str) -> Pixels:
    """As grey or colour with alpha, which is opaque if the image has none."""
    colours = without_alpha(image)
    alpha = np.full_like(image[..., :1], opaque_value(image)) if colours is image else image[..., -1:]
    return np.dstack([with_channels(colours, channels - 1, name), alpha])


def centre_crop(image: Pixels, height: int, width: int) -> Pixels:
    """At most `height`×`width` from the middle."""
    top, left = max(image.shape[0] - height, 0) // 2, max(image.shape[1] - width, 0) // 2
    return image[top : top + height, left : left + width]


def size_text(image: Pixels) -> str:
    return f"{image.shape[0]}×{image.shape[1]}"


def digest(image: Pixels) -> str:
    """Equal for equal pixels, whichever file they came from."""
    return hashlib.sha256(f"{image.shape}{image.dtype}".encode() + image.tobytes()).hexdigest()


def within(size: Sequence[int], side: int) -> tuple[int, int]:
    """The size, shrunk if need be so that its longer side is at most `side`."""
    factor = min(side / max(size), 1)
    return max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)
