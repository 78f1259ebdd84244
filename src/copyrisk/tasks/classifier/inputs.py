"""Images of any size and depth as the 8-bit images of one shape that a classifier's copy takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, Range, Ranges, centre_crop, with_channels, within

Shape = tuple[int, int, int]  # channels, height and width

LARGEST_SENT = 512  # pixels a side
CACHE_BYTES = 2**29


@dataclass(frozen=True)
class Preprocessing:
    """`fixed` says that the target too takes only this shape, and `square` that it sees only an image's centre."""

    shape: Shape
    fixed: bool
    ranges: Ranges
    square: bool = False

    def sent(self, image: Pixels, name: str) -> Pixels:
        """A test image as the target gets it: at its own size where that is possible."""
        if image.dtype != np.uint8:
            image = Range().from_unit(self.ranges.to_unit(image))
        size = self.shape[1:] if self.fixed else within(image.shape[:2], LARGEST_SENT)
        return _resized(with_channels(image, self.shape[0], name), size)

    def seen(self, image: Pixels, name: str) -> Pixels:
        """As the copy gets it. The same for an image and for what was sent of it."""
        image = self.sent(image, name)
        side = min(image.shape[:2])
        return _resized(centre_crop(image, side, side) if self.square else image, self.shape[1:])


def _resized(image: Pixels, size: tuple[int, int]) -> Pixels:
    return image if image.shape[:2] == size else resize(image, size)


class LazyImages:
    """Loaded on demand. As many as fit in `cache_bytes` are then kept."""

    def __init__(self, shape: Shape, count: int, load: Callable[[int], Pixels], cache_bytes: int = CACHE_BYTES):
        self.shape, self._count, self._load = shape, count, load
        self._kept: dict[int, Pixels] = {}
        self._room = cache_bytes // int(np.prod(shape))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, indices: Sequence[int]) -> Tensor:
        batch = np.empty((len(indices), *self.shape), np.uint8)
        for row, index in zip(batch, np.asarray(indices).tolist(), strict=True):
            row[:] = self.pixels(index).transpose(2, 0, 1)
        return torch.from_numpy(batch)

    def pixels(self, index: int) -> Pixels:
        image = self._kept.get(index)
        if image is None:
            image = self._load(index)
            if len(self._kept) < self._room:
                self._kept[index] = image
        return image

    def subset(self, indices: Sequence[int]) -> "LazyImages":
        return LazyImages(self.shape, len(indices), lambda index: self.pixels(indices[index]), 0)
