"""How often two classifiers give the same label."""

import math

import numpy as np
from numpy.typing import ArrayLike

from copyrisk.runs.result import Estimate
from copyrisk.runs.verdict import Metric

Z = 1.959964  # of a two-sided 95 % interval


def wilson(share: float, count: int) -> Estimate:
    """Wilson's interval, which unlike the normal one holds near 0 and 1."""
    pull = Z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    half = Z * math.sqrt(share * (1 - share) / count + pull / (4 * count)) / (1 + pull)
    low, high = max(centre - half, 0), min(centre + half, 1)
    return Estimate(metric="agreement", value=share, low=min(low, share), high=max(high, share))


class Agreement(Metric):
    def interval(self, value: float, samples: ArrayLike) -> Estimate:
        """`samples` has, for each test image, the share of copies that agree with the target."""
        return wilson(value, np.size(samples))


AGREEMENT = Agreement(
    "agreement",
    threshold=0.85,  # what the uncertainty paper's single surrogate reaches on its hardest target
    margin=0.02,
    protection=0.02,
    fewest=20,  # With fewer tests, a run of luck would pass for a clear gain.
    served=0.99,
)
