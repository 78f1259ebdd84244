"""What the defences of these kinds share."""

from abc import abstractmethod
from typing import ClassVar

from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from copyrisk.defences.base import Defence


class Undoable(Defence, frozen=True):
    """An informed attacker can take back a part of it before the fit."""

    remedy: ClassVar[str]  # It completes the words "an attacker who".

    @abstractmethod
    def undo(self, served: Tensor) -> Tensor: ...


class Coarse(Undoable, frozen=True):
    """one value for each square of so many pixels a side"""

    side: int = Field(8, ge=2, le=256)

    remedy = "interpolates between the squares"

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        return self._enlarged(answer, "nearest")

    def undo(self, served: Tensor) -> Tensor:
        return self._enlarged(served, "bilinear")

    def _enlarged(self, planes: Tensor, mode: str) -> Tensor:
        """The mean of each square, back at the planes' size."""
        means = F.avg_pool2d(planes, self.side, ceil_mode=True)
        return F.interpolate(means, scale_factor=self.side, mode=mode)[..., : planes.shape[2], : planes.shape[3]]
