"""How an image is brought to the one size that a network takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.images.pixels import UNIT, Pixels
from copyrisk.settings import Size
from copyrisk.targets.hub import HubTarget
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.preprocessing import normalisation
from copyrisk.tensors import to_tensor

RAMP = 256  # One pixel for each 8-bit level.


def resized(x: Tensor, size: tuple[Any, Any], kernel: str = "bicubic") -> Tensor:
    """As Pillow does it."""
    return F.interpolate(x.float(), size, mode=kernel, antialias=True)


@dataclass(frozen=True)
class Framing:
    """Resize to `whole`, or until the image covers it if it `keeps_shape`, and take the centre of this `size`."""

    size: Size
    whole: Size
    keeps_shape: bool = False
    kernel: str = "bicubic"

    def __call__(self, x: Tensor) -> Tensor:
        height: Any = self.whole[0]
        width: Any = self.whole[1]
        if self.keeps_shape:
            height = torch.sym_max(height, self.whole[1] * x.shape[2] // x.shape[3])
            width = torch.sym_max(width, self.whole[0] * x.shape[3] // x.shape[2])
        least, most = x.amin((1, 2, 3), keepdim=True), x.amax((1, 2, 3), keepdim=True)
        x = resized(x, (height, width), self.kernel)
        for axis, side, kept in ((2, height, self.size[0]), (3, width, self.size[1])):
            x = x.index_select(axis, torch.arange(kept, device=x.device) + (side - kept) // 2)
        return x.maximum(least).minimum(most)


def framing_of(target: LocalTarget, image: Pixels) -> Framing | None:
    """None for a model that takes any size. A publisher's own preprocessing is measured from what it does to ramps."""
    if not isinstance(target, HubTarget):
        return Framing(size, size) if (size := target.feed.input_size) else None
    mean, std = normalisation(target.feed, image.shape[2])
    low, high = target.feed.input_range or (0, 1)

    def framed(picture: Pixels) -> Pixels:
        fed = target.to_input([picture], UNIT, target.feed)[0].permute(1, 2, 0).cpu().numpy()
        return (fed * std + mean - low) / (high - low)

    def width_given(rows: int) -> int:
        ramp = np.tile(np.linspace(0, 1, RAMP, dtype=np.float32)[:, None], (rows, 1, image.shape[2]))
        row = framed(ramp).mean((0, 2))[2:-2]
        return round(RAMP / (RAMP - 1) / np.polyfit(np.arange(len(row)), row, 1)[0])

    wanted, side = to_tensor(framed(image).astype(np.float32)), width_given(RAMP)
    size, keeps_shape = (wanted.shape[2], wanted.shape[3]), width_given(RAMP // 2) > 1.5 * side
    whole = (max(round(side * size[0] / size[1]), size[0]), max(side, size[1]))
    framings = [Framing(size, whole, keeps_shape, kernel) for kernel in ("bicubic", "bilinear")]
    return min(framings, key=lambda framing: float((framing(to_tensor(image)) - wanted).abs().mean()))
