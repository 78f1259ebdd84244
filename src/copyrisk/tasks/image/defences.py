"""Defences that serve less of a picture than the model gave."""

from abc import abstractmethod

import imagecodecs
import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from copyrisk.defences.base import Defence
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, Range
from copyrisk.tensors import to_array, to_tensor


class PictureDefence(Defence, frozen=True):
    """One that changes each answer by itself, as an array."""

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        return torch.cat([to_tensor(self.changed(to_array(one))) for one in answer.split(1)])

    @abstractmethod
    def changed(self, answer: Pixels) -> Pixels:
        """From float32 H×W×C, where white is 1, to a new image of that shape."""


class Jpeg(PictureDefence, frozen=True):
    """JPEG at a quality, with colour at half resolution"""

    quality: int = Field(75, ge=1, le=100)

    def changed(self, answer: Pixels) -> Pixels:
        pixels = Range().from_unit(answer)
        parts = [pixels] if pixels.shape[2] == 3 else np.moveaxis(pixels, 2, 0)
        files = (imagecodecs.jpeg8_encode(np.ascontiguousarray(part), self.quality) for part in parts)
        return Range().to_unit(np.dstack([imagecodecs.jpeg8_decode(file) for file in files]))


class Bits(Defence, frozen=True):
    """fewer bits for each value"""

    bits: int = Field(5, ge=1, le=15)

    @property
    def step(self) -> float:
        return float(1 / (2**self.bits - 1))

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        return (answer / self.step).round() * self.step


class Noise(Defence, frozen=True):
    """fresh Gaussian noise on each answer, where white is 255"""

    sigma: float = Field(2.5, gt=0, le=255)

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        return answer + torch.randn(answer.shape) * (self.sigma / 255)


class Resolution(PictureDefence, frozen=True):
    """so many times smaller, and enlarged again to the answer's size"""

    factor: float = Field(2, gt=1, le=64)

    def changed(self, answer: Pixels) -> Pixels:
        size = answer.shape[:2]
        return resize(resize(answer, tuple(max(round(length / self.factor), 1) for length in size)), size)
