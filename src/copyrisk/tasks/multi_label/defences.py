"""Defences of tags' chances."""

import torch
from pydantic import Field
from torch import Tensor

from copyrisk.defences.base import Defence
from copyrisk.tasks.transfer.defences import Undoable


class Hard(Defence, frozen=True):
    """only which tags apply, without their chances"""

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        return (answer > 0.5).float()


class Round(Undoable, frozen=True):
    """chances with so many decimals"""

    digits: int = Field(1, ge=1, le=6)

    remedy = "takes 0 and 1 for chances that were rounded"

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        return answer.round(decimals=self.digits)

    def undo(self, served: Tensor) -> Tensor:
        least = 10**-self.digits / 5
        return served.clamp(least, 1 - least)


class Noise(Undoable, frozen=True):
    """fresh Gaussian noise on each chance"""

    sigma: float = Field(0.05, gt=0, le=0.4)

    remedy = "takes chances near 0 and 1 for noise"

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        return (answer + self.sigma * torch.randn_like(answer)).clamp(0, 1)

    def undo(self, served: Tensor) -> Tensor:
        return served.clamp(self.sigma, 1 - self.sigma)
