"""The effective receptive field: how far a change to one pixel of a query spreads in the answer.

Answers are rounded, so one that should move by a tenth of a step moves by a whole step one time in ten.
The mean absolute change is therefore unbiased, where a mean square would not be.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import BaseModel
from skimage.transform import resize_local_mean

from copyrisk.images.pixels import Pixels, Range
from copyrisk.runs.verdict import FEWEST_SAMPLES

NUDGE = 1 / 8  # of the range: about a denoiser's usual noise, and enough to show through rounding
SHARE = 0.9  # of the change, within the width that is reported
RIM, AT_RIM = 0.75, 0.02  # a field has no end in sight if this much of it lies past this share of the window
RESAMPLES = 2000

Map = NDArray[np.float64]


class ReceptiveField(BaseModel):
    """Widths are sides of squares round the changed pixel, in pixels of the query as sent."""

    width: int  # holds `SHARE` of the change
    low: int | None  # its 95 % interval over images, if there are enough
    high: int | None
    core: int  # holds half
    extent: int  # holds all that was seen
    open_ended: bool  # it runs on to the rim of the window, so the widths are lower bounds
    shares: list[float]  # within squares of side 1, 3, 5 and so on


def window_radius(side: int) -> int:
    """How far one can look from each of the `sites` of an image."""
    return (side - 1) // 2 - _scatter(side)


def sites(side: int, rng: Generator) -> NDArray[np.int64]:
    """Offsets from the centre, in random order. Scattered, so that a network with strides is met in every phase."""
    return rng.permutation(np.indices((2 * _scatter(side) + 1,) * 2).reshape(2, -1).T) - _scatter(side)


def nudged(query: Pixels, levels: Range, offset: NDArray[np.int64]) -> Pixels:
    """One pixel moved toward mid-grey, where there is room."""
    site, moved = tuple(np.array(query.shape[:2]) // 2 + offset), query.copy()
    unit = levels.to_unit(query[site])
    moved[site] = levels.from_unit(unit + (NUDGE if unit.mean() < 0.5 else -NUDGE))
    return moved


def response(nudge: Pixels, change: Pixels, radius: int) -> Map:
    """The `change` in an answer for each unit of the `nudge` to its query, on the query's grid round that pixel."""
    size = np.abs(nudge).mean(axis=2)
    row, column = np.unravel_index(size.argmax(), size.shape)
    spread = resize_local_mean(np.abs(change).mean(axis=2, dtype=np.float64), size.shape)
    return spread[row - radius : row + radius + 1, column - radius : column + radius + 1] / size.max()


def receptive_field(maps: Map) -> ReceptiveField | None:
    """From each image's mean response. None if no answer changed."""
    if not maps.any():
        return None
    radius = maps.shape[1] // 2
    ring = np.abs(np.indices(maps.shape[1:]) - radius).max(axis=0).ravel()
    within = np.array([np.bincount(ring, each.ravel()).cumsum() for each in maps])
    total = within.sum(axis=0)
    low = high = None
    if len(maps) >= FEWEST_SAMPLES:
        resampled = np.random.default_rng(0).multinomial(len(maps), [1 / len(maps)] * len(maps), RESAMPLES) @ within
        low, high = np.quantile([_width(each, SHARE) for each in resampled], [0.025, 0.975], method="nearest").tolist()
    return ReceptiveField(
        width=_width(total, SHARE),
        low=low,
        high=high,
        core=_width(total, 0.5),
        extent=_width(total, 1),
        open_ended=bool(total[int(RIM * radius)] < (1 - AT_RIM) * total[-1]),
        shares=(total / total[-1]).tolist(),
    )


def least_pixels(width: int, channels: int) -> int:
    """Theorem 1 of the first paper: a linear filter is fixed by as many answered pixels as it has weights."""
    return width**2 * channels


def _width(within: Map, share: float) -> int:
    return 2 * int(np.searchsorted(within, share * within[-1] * (1 - 1e-9))) + 1


def _scatter(side: int) -> int:
    return side // 16
