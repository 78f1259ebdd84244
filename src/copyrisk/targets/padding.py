"""Cropping a padded answer back to its query, for local models and services alike."""

from dataclasses import dataclass

import numpy as np

from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels
from copyrisk.settings import Size

MULTIPLES = (2, 4, 8, 16, 32, 64, 128)  # to which models pad an image's sides
MAX_SCALE = 8
CLEAR_LEAD = 1.2  # A crop must match the query this many times as well as any other reading.


def whole_scale(asked: tuple[int, ...], got: tuple[int, ...]) -> int | None:
    """The whole number by which a height and width enlarge another, if there is one."""
    scale = got[0] // asked[0]
    return scale if scale and got == (asked[0] * scale, asked[1] * scale) else None


def padded_size(size: tuple[int, ...], multiple: int) -> Size:
    return size[0] + -size[0] % multiple, size[1] + -size[1] % multiple


@dataclass(frozen=True)
class Padding:
    """How a model pads: on all sides, or else at the bottom and the right. It then enlarges by `scale`."""

    scale: int
    centred: bool

    def explains(self, size: tuple[int, ...], got: tuple[int, ...]) -> bool:
        return not whole_scale(size, got) and self.scale in _scales(size, got)

    def corner(self, size: tuple[int, ...], got: tuple[int, ...]) -> tuple[int, ...]:
        margins = ((whole // self.scale - part) // 2 for part, whole in zip(size, got, strict=True))
        return tuple(margin * self.scale * self.centred for margin in margins)

    def crop(self, answer: Pixels, size: tuple[int, ...]) -> Pixels:
        top, left = self.corner(size, answer.shape[:2])
        return np.ascontiguousarray(answer[top : top + size[0] * self.scale, left : left + size[1] * self.scale])


def crop_back(answer: Pixels, query: Pixels, sent: Size | None = None) -> Pixels:
    """The part of `answer` that belongs to `query`, or all of it if it is not padded.

    `sent` is the size to which the caller itself padded the query, at the bottom and the right. A model that pads may
    do so there or on all sides, and one that resizes gives the same shape, so the edges in the picture decide.
    """
    size, got = query.shape[:2], answer.shape[:2]
    if sent and (scale := whole_scale(sent, got)):
        return answer[: size[0] * scale, : size[1] * scale]
    padding = find_padding(answer, query)
    return padding.crop(answer, size) if padding else answer


def find_padding(answer: Pixels, query: Pixels) -> Padding | None:
    """None if `answer` is not padded, or if its picture leaves that in doubt."""
    size, got = query.shape[:2], answer.shape[:2]
    paddings = [Padding(scale, centred) for scale in _scales(size, got) for centred in (True, False)]
    distinct = list({(each.scale, each.corner(size, got)): each for each in paddings}.values())
    if whole_scale(size, got) or not distinct:
        return None
    edges = _edges(query, size)
    readings = [answer, *(each.crop(answer, size) for each in distinct)]
    matches = [float((edges * _edges(reading, size)).mean()) for reading in readings]
    *_, second, best = np.argsort(matches)
    # Where the padding is a pixel or two, all readings match well, so they are told apart by what each misses.
    clear = matches[best] > 0.1 and 1 - matches[second] > CLEAR_LEAD * (1 - matches[best])
    return [None, *distinct][best] if clear else None


def _scales(size: tuple[int, ...], got: tuple[int, ...]) -> list[int]:
    """The enlargements at which `got` is `size` padded to a multiple. Some models pad even a side that fits."""
    sizes = {padded_size((size[0] + more, size[1] + more), multiple) for multiple in MULTIPLES for more in (0, 1)}
    return sorted({scale for padded in sizes if (scale := whole_scale(padded, got)) and scale <= MAX_SCALE})


def _edges(image: Pixels, size: tuple[int, ...]) -> Pixels:
    """The strength of the gradient at `size`, standardised."""
    grey = resize(image.mean(2, np.float32, keepdims=True), size)[..., 0]
    strength = np.hypot(np.diff(grey, axis=0, append=grey[-1:]), np.diff(grey, axis=1, append=grey[:, -1:]))
    return (strength - strength.mean()) / (strength.std() + 1e-12)
