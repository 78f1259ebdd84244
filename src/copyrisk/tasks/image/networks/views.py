"""The eight flips and transpositions of an image, numbered by three bits."""

from torch import Tensor

MIRROR, FLIP, TRANSPOSE = 1, 2, 4
SPREAD = (0, 3, 5, 6)  # four that differ as much as they can; the first two are the best pair


def _flipped(x: Tensor, view: int) -> Tensor:
    axes = [axis for axis, bit in ((-1, MIRROR), (-2, FLIP)) if view & bit]
    return x.flip(axes) if axes else x


def turn(x: Tensor, view: int) -> Tensor:
    x = _flipped(x, view)
    return x.mT if view & TRANSPOSE else x


def turn_back(x: Tensor, view: int) -> Tensor:
    return _flipped(x.mT if view & TRANSPOSE else x, view)


def view_code(view: int) -> list[float]:
    """The first three places of a network's augmentation code."""
    return [float(bool(view & bit)) for bit in (MIRROR, FLIP, TRANSPOSE)]
