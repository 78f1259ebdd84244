"""The feed that a quantised input implies."""

import numpy as np
from numpy.typing import DTypeLike

from copyrisk.targets.conventions import conventions, extent
from copyrisk.targets.feed import Feed

TOLERANCE = 0.03  # of the range, which rounding the zero point and calibrating on a sample may cost


def from_quantisation(scale: float, zero: int, dtype: DTypeLike, channels: int | None) -> Feed:
    """The convention whose values the integers span. If there is none, the feed stays open."""
    limits = np.iinfo(np.dtype(dtype).name)
    low, high = scale * (limits.min - zero), scale * (limits.max - zero)
    for feed in conventions(channels or 3):
        if np.allclose(extent(feed), (low, high), rtol=0, atol=TOLERANCE * (high - low)):
            return feed
    return Feed()
