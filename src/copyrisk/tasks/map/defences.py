"""Defences of a map."""

from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from copyrisk.tasks.transfer.defences import Undoable


class Levels(Undoable, frozen=True):
    """only so many values, evenly from each map's least to its greatest"""

    count: int = Field(8, ge=2, le=65536)

    remedy = "smooths the steps between the levels"

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        low = answer.amin((1, 2, 3), keepdim=True)
        return low + ((answer - low) / self._step(answer)).round() * self._step(answer)

    def undo(self, served: Tensor) -> Tensor:
        """No value moves further than rounding could have moved it."""
        half = self._step(served) / 2
        return served + (F.avg_pool2d(served, 5, 1, 2, count_include_pad=False) - served).clamp(-half, half)

    def _step(self, maps: Tensor) -> Tensor:
        span = maps.amax((1, 2, 3), keepdim=True) - maps.amin((1, 2, 3), keepdim=True)
        return span.clamp(min=1e-30) / (self.count - 1)
