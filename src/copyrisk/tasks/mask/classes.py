"""A mask's classes. Each has a *code*, which is its number or stands for its colour, and a name."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from copyrisk.images.pixels import Pixels
from copyrisk.settings import Size
from copyrisk.tasks.transfer.inputs import resized

COLOURED = 2**24  # The code of a colour is this plus its red, green and blue as one number.


def code_of(colours: Pixels) -> Pixels:
    red, green, blue = np.moveaxis(colours.astype(np.uint32), -1, 0)
    return np.where((red == green) & (green == blue), red, COLOURED | red << 16 | green << 8 | blue)


def colour_of(code: int) -> tuple[int, int, int]:
    return (code >> 16 & 255, code >> 8 & 255, code & 255) if code >= COLOURED else (code, code, code)


def name_of(code: int) -> str:
    return f"#{code - COLOURED:06x}" if code >= COLOURED else str(code)


def codes_of(names: Sequence[str]) -> Pixels:
    codes = [COLOURED + int(name[1:], 16) if name.startswith("#") else int(name) for name in names]
    return np.array(codes, np.min_scalar_type(max(codes)))


def voc_palette() -> Pixels:
    """The colour of each class number in PASCAL VOC's files, which many tools have taken over."""
    bits = np.arange(256)[:, None, None] >> np.arange(9).reshape(3, 3) & 1
    return np.asarray((bits << np.array([[7], [6], [5]])).sum(1), np.uint8)


def strongest(planes: Tensor, codes: Pixels, size: Size | None) -> Pixels:
    """The code of each pixel's highest plane. The planes are resized one at a time, to spare memory."""
    size = size or (planes.shape[1], planes.shape[2])
    best, winner = torch.full(size, -torch.inf), torch.zeros(size, dtype=torch.uint8)
    for column, plane in enumerate(planes):
        plane = resized(plane[None], size)[0]
        winner.masked_fill_(plane > best, column)
        best = torch.maximum(best, plane)
    return np.asarray(codes[winner.numpy()])
