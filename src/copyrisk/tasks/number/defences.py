"""Defences of a model's numbers. A fit that is validated already allows for rounding and noise."""

import torch
from pydantic import Field
from torch import Tensor

from copyrisk.defences.base import Defence


class Round(Defence, frozen=True):
    """each number with so many significant figures"""

    figures: int = Field(2, ge=1, le=6)

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        step = 10 ** (answer.abs().clamp(min=1e-20).log10().floor() + 1 - self.figures)
        return (answer / step).round() * step


class Noise(Defence, frozen=True):
    """fresh Gaussian noise, whose deviation is this share of each number"""

    share: float = Field(0.05, gt=0, le=10)

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        return answer * (1 + self.share * torch.randn_like(answer))
