"""Defences of an embedding. A fit that is validated already allows for rounding and noise."""

import math

import torch
from pydantic import Field
from torch import Tensor

from copyrisk.defences.base import Defence


class Round(Defence, frozen=True):
    """each number in so many bits, on the scale of the vector's largest"""

    bits: int = Field(4, ge=2, le=16)

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        step = answer.abs().amax(1, keepdim=True).clamp(min=1e-30) / (2 ** (self.bits - 1) - 1)
        return (answer / step).round() * step


class Noise(Defence, frozen=True):
    """fresh Gaussian noise, whose length is this share of the vector's"""

    share: float = Field(0.2, gt=0, le=10)

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        return answer + self.share * answer.square().mean(1, keepdim=True).sqrt() * torch.randn_like(answer)


class Shorten(Defence, frozen=True):
    """only this share of the numbers, from the first; the others are 0"""

    share: float = Field(0.5, gt=0, lt=1)

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        return answer * (torch.arange(answer.shape[1]) < math.ceil(self.share * answer.shape[1]))
