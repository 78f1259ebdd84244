"""Networks whose answer at each pixel depends on the whole picture."""

import numpy as np
from torch import Tensor, nn

from copyrisk.images.pixels import Pixels

OVERVIEW_SIDE, BLOCK = 2048, 128


class WholePicture(nn.Module):
    """All that it takes from beyond its `reach` is in a `context`, so a large picture can still be cut into tiles."""

    reach: int
    multiple: int

    def context(self, x: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def forward(self, x: Tensor, context: list[Tensor] | None = None) -> Tensor:
        raise NotImplementedError


class Chained(WholePicture):
    """One network's answer, corrected by another."""

    def __init__(self, first: nn.Module, corrector: nn.Module, scale: int, reach: int) -> None:
        super().__init__()
        self.first, self.corrector = first, corrector
        self.reach = reach + -(-int(getattr(corrector, "reach", 0)) // scale)
        self.multiple = max(getattr(part, "multiple", 1) for part in (first, corrector))

    def context(self, x: Tensor) -> list[Tensor]:
        return self.first.context(x) if isinstance(self.first, WholePicture) else []

    def forward(self, x: Tensor, context: list[Tensor] | None = None) -> Tensor:
        return self.corrector(self.first(x, context) if isinstance(self.first, WholePicture) else self.first(x))


def overview(image: Pixels) -> Pixels:
    """The image, or evenly spread blocks of a very large one. Shrinking it would change its detail."""
    for axis, length in enumerate(image.shape[:2]):
        if length > OVERVIEW_SIDE:
            starts = np.linspace(0, length - BLOCK, OVERVIEW_SIDE // BLOCK).astype(int)
            image = image.take((starts[:, None] + np.arange(BLOCK)).ravel(), axis)
    return image
