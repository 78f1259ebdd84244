"""Defences that serve less than the model gave."""

from typing import ClassVar

import imagecodecs
import numpy as np
from pydantic import Field

from copyrisk.defences.base import Chance, ImageDefence
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, Range


class Jpeg(ImageDefence, frozen=True):
    """JPEG at a quality, with colour at half resolution"""

    quality: int = Field(75, ge=1, le=100)

    def __call__(self, query: Pixels, answer: Pixels, chance: Chance) -> Pixels:
        pixels = Range().from_unit(answer)
        parts = [pixels] if pixels.shape[2] == 3 else np.moveaxis(pixels, 2, 0)
        files = (imagecodecs.jpeg8_encode(np.ascontiguousarray(part), self.quality) for part in parts)
        return Range().to_unit(np.dstack([imagecodecs.jpeg8_decode(file) for file in files]))


class Bits(ImageDefence, frozen=True):
    """fewer bits for each value"""

    bits: int = Field(5, ge=1, le=15)

    @property
    def step(self) -> float:
        return float(1 / (2**self.bits - 1))

    def __call__(self, query: Pixels, answer: Pixels, chance: Chance) -> Pixels:
        return np.asarray(np.rint(answer / self.step) * self.step)


class Noise(ImageDefence, frozen=True):
    """fresh Gaussian noise on each answer, where white is 255"""

    varies: ClassVar[bool] = True
    sigma: float = Field(2.5, gt=0, le=255)

    def __call__(self, query: Pixels, answer: Pixels, chance: Chance) -> Pixels:
        return np.asarray(answer + chance.rng.standard_normal(answer.shape, np.float32) * (self.sigma / 255))


class Resolution(ImageDefence, frozen=True):
    """so many times smaller, and enlarged again to the answer's size"""

    factor: float = Field(2, gt=1, le=64)

    def __call__(self, query: Pixels, answer: Pixels, chance: Chance) -> Pixels:
        return self.blurred(answer)

    def blurred(self, image: Pixels) -> Pixels:
        size = image.shape[:2]
        return resize(resize(image, tuple(max(round(length / self.factor), 1) for length in size)), size)
