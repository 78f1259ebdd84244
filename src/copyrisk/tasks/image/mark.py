"""A picture's mark: the answer plus a faint keyed filter of itself, which a copy learns as part of the model.

A copy's own errors are mostly blur and wrong tones, which stay within brightness or within one colour. So the filter
mostly leads from each of those to the others, where little else does. It reads only the answer, so it cannot show what
a model has removed from an image, such as a face.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.defences.keys import Secret
from copyrisk.defences.mark import Mark
from copyrisk.tasks.image.pyramid import LEVELS, REACH, SIDE, PyramidFilter

STRENGTH = 1.34 / 255  # root mean square. With the rounding of both pictures to 8 bits, that is just over 45 dB.
LARGEST_CHANGE = 7 / 255


class Part(NamedTuple):
    """Filters from one channel to another, on one level. Each has a keyed sign."""

    level: int
    source: int
    target: int
    gain: float  # Colours have little detail, so a filter that reads them must be strong to matter.
    symmetric: bool = True  # Those survive training on flipped pictures. The others meet less noise.

    @property
    def filters(self) -> Tensor:
        return self.gain * _filters(self.symmetric)


def parts_for(channels: int) -> list[Part]:
    """At full size, only brightness is read, which spares most of the work."""
    if channels == 1:
        return [
            Part(level, 0, 0, gain, symmetric) for level, gain in enumerate((1, 0.8)) for symmetric in (True, False)
        ]
    return [
        *(Part(0, 0, target, gain) for target, gain in enumerate((0.7, 1, 1))),
        *(Part(0, 0, target, 0.4, symmetric=False) for target in (1, 2)),
        *(Part(1, 0, target, gain) for target, gain in enumerate((0.5, 1, 1))),
        *(Part(1, colour, to, (3 if colour == to else 4.5) * colour) for colour in (1, 2) for to in range(3)),
    ]


def owners(channels: int) -> list[Part]:
    """The part of each sign."""
    return [part for part in parts_for(channels) for _ in part.filters]


def purpose(channels: int) -> str:
    return f"filter {channels}"


class FilterMark(Mark, frozen=True):
    """an invisible keyed filter, which stops no copy but lets you trace one"""

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        """One picture at a time, so that an answer does not depend on its batch. A tiny one could not show the mark."""
        if min(answer.shape[2:]) <= SIDE:
            return answer
        channels, served = 3 if answer.shape[1] >= 3 else 1, []
        for picture in answer.split(1):
            change = _keyed_filter(self.secret, channels)(picture[:, :channels])
            size = float(torch.linalg.vector_norm(change)) / change.numel() ** 0.5
            change.mul_(STRENGTH / max(size, 1e-5)).clamp_(-LARGEST_CHANGE, LARGEST_CHANGE).add_(picture[:, :channels])
            served.append(change if channels == answer.shape[1] else torch.cat([change, picture[:, channels:]], 1))
        return served[0] if len(served) == 1 else torch.cat(served)


@lru_cache(256)
def _keyed_filter(secret: Secret, channels: int) -> PyramidFilter:
    return summed(torch.from_numpy(secret.signs(purpose(channels), len(owners(channels)))), channels)


def summed(amounts: Tensor, channels: int) -> PyramidFilter:
    """The filter that has so much of each part's filters."""
    parts, kernels = parts_for(channels), torch.zeros(LEVELS, channels, channels, SIDE * SIDE)
    for part, own in zip(parts, amounts.split([len(part.filters) for part in parts]), strict=True):
        kernels[part.level, part.target, part.source] += own @ part.filters
    return PyramidFilter(kernels)


@cache
def _filters(symmetric: bool) -> Tensor:
    """One in each row: taps that flips and turns carry into each other, or else each inner tap less that part."""
    distances = torch.arange(-REACH, REACH + 1).abs()
    far, near = (pick(distances[:, None], distances).flatten() for pick in (torch.maximum, torch.minimum))
    orbits = F.normalize((far * SIDE + near == (far * SIDE + near).unique()[:, None]).float())
    return orbits if symmetric else (torch.eye(SIDE * SIDE) - orbits.T @ orbits)[(far > 0) & (far < REACH)]
