"""How much of each of a mark's filters a suspect's errors show.

A copy learns what the whole filter does to ordinary pictures, and not each tap. So all filters are fitted together, and
the fit is damped, which leaves out the combinations that do little to such pictures.
"""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.images.pixels import Pixels
from copyrisk.tasks.image.mark import owners, parts_for
from copyrisk.tasks.image.pyramid import LEVELS, REACH, bands, opponents
from copyrisk.tensors import to_tensor

PIXELS = 8000  # of each picture, which the filters are fitted on
DAMPING = 0.3
DETAIL = 9  # pixels across. Whatever is smoother than that is mostly a copy's own error of tone.


class Fit(NamedTuple):
    amounts: Tensor  # of each filter, of which a mark has plus or minus one, times the picture's gain
    weights: Tensor  # the same, times what each filter does to the pictures


def fitted(pictures: Iterable[tuple[Pixels, Pixels]], damping: float = DAMPING) -> Fit:
    """`pictures` are the model's answers, each with the suspect's error."""
    generator = torch.Generator().manual_seed(0)
    each = (_normal_equations(to_tensor(own), to_tensor(error), generator) for own, error in pictures)
    total = sum(each, next(each))
    sizes = total.diagonal().sqrt() + 1e-9
    damped = total[:, :-1] / sizes / sizes[:, None] + damping * torch.eye(len(total))
    weights = torch.linalg.solve(damped, total[:, -1] / sizes)
    return Fit((weights / sizes).float(), weights)


def _normal_equations(picture: Tensor, error: Tensor, generator: torch.Generator) -> Tensor:
    """Filters×(filters + 1). A pixel counts less where the suspect errs more, so that its worst parts do not rule."""
    channels, height, width = picture.shape[1:]
    places = torch.randperm(height * width, generator=generator)[:PIXELS]
    rows, columns = places // width, places % width
    error = _detail(opponents(error))
    y, power = (each[0, :, rows, columns] for each in (error, _blurred(error.square())))
    trust = 1 / (power + 0.3 * power.median(1, keepdim=True).values + 3e-7)

    taps = [_taps(band, level, rows, columns) for level, band in zip(range(LEVELS), bands(picture), strict=True)]
    x = torch.cat([part.filters @ taps[part.level][part.source] for part in parts_for(channels)])
    targets, sums = torch.tensor([part.target for part in owners(channels)]), torch.zeros(len(x), len(x) + 1).double()
    for target in range(channels):
        own = (targets == target).nonzero()[:, 0]
        weighted = x[own] * trust[target]
        sums[own[:, None], own] = (weighted @ x[own].T).double()
        sums[own, -1] = (weighted @ y[target]).double()
    return sums


def _taps(band: Tensor, level: int, rows: Tensor, columns: Tensor) -> Tensor:
    """Channels×taps×pixels. On the enlarged band, a level's taps lie further apart."""
    for _ in range(level):
        band = F.interpolate(band, scale_factor=2, mode="bilinear")
    planes, offsets = F.pad(_detail(band), [REACH << level] * 4)[0], torch.arange(2 * REACH + 1) << level
    places = (rows + offsets[:, None, None]) * planes.shape[2] + columns + offsets[:, None]
    return planes.flatten(1)[:, places.flatten(0, 1)]


def _blurred(planes: Tensor) -> Tensor:
    return F.avg_pool2d(planes, DETAIL, 1, DETAIL // 2, count_include_pad=False)


def _detail(planes: Tensor) -> Tensor:
    return planes - _blurred(planes)
