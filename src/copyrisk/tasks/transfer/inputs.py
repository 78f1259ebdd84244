"""Images of any size and depth as the tensors of one shape that a copy takes."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from copyrisk.errors import InputError
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, Ranges, centre_crop, with_channels
from copyrisk.runs.facts import Fact
from copyrisk.runs.store import Store
from copyrisk.settings import Size
from copyrisk.tensors import to_tensor


@dataclass(frozen=True)
class Inputs:
    channels: int
    size: Size
    ranges: Ranges
    crop: float | None = None  # the share of the shorter side that a central square takes, if the rest is left out

    def seen(self, image: Pixels, name: str = "the image") -> Tensor:
        """C×H×W in [0, 1]."""
        image = with_channels(image, self.channels, name)
        if self.crop:
            side = max(round(self.crop * min(image.shape[:2])), 1)
            image = centre_crop(image, side, side)
        x = to_tensor(self.ranges.to_unit(image))
        if x.shape[2:] == self.size:
            return x[0]
        # This is Pillow's kernel, with which most services resize.
        return F.interpolate(x, self.size, mode="bicubic", antialias=True)[0].clamp(x.min(), x.max())


INPUTS: Fact[Inputs] = Fact("inputs", Inputs)


def stored_inputs(store: Store) -> Inputs:
    if (found := store.get(INPUTS)) is None:
        raise InputError("the run's ledger does not say how its images were prepared: add --fresh to start anew")
    return found


def resized(planes: Tensor, size: tuple[int, ...]) -> Tensor:
    """C×H×W at another size: bilinear, with antialiasing where it shrinks."""
    if planes.shape[1:] == size:
        return planes
    shrinks = planes.shape[1] > size[0] or planes.shape[2] > size[1]
    return F.interpolate(planes[None], size, mode="bilinear", antialias=shrinks)[0]


def at_size(image: Pixels, size: Size, ranges: Ranges) -> Pixels:
    """An image at another size and its own depth."""
    if image.shape[:2] == size:
        return image
    if image.dtype == np.uint8:
        return resize(image, size)
    levels = ranges.of(image)
    return levels.from_unit(resize(levels.to_unit(image), size))
