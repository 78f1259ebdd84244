"""How often two classifiers give the same label."""

import math

import numpy as np
from numpy.typing import NDArray

from copyrisk.runs.result import Estimate
from copyrisk.runs.verdict import estimate

Z = 1.959964  # of a two-sided 95 % interval
FEWEST_TESTS = 20  # below this, a run of luck would pass for a clear gain


def wilson(share: float, count: int) -> Estimate:
    """Wilson's interval, which unlike the normal one holds near 0 and 1."""
    pull = Z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    half = Z * math.sqrt(share * (1 - share) / count + pull / (4 * count)) / (1 + pull)
    low, high = max(centre - half, 0), min(centre + half, 1)
    return Estimate(metric="agreement", value=share, low=min(low, share), high=max(high, share))


def agreement(hits: NDArray[np.bool_ | np.float64]) -> Estimate:
    """`hits` has, for each test image, the share of copies that agree with the target."""
    return wilson(float(hits.mean()), len(hits))


def paired_gain(differences: NDArray[np.float64]) -> Estimate:
    return estimate("agreement", float(differences.mean()), differences if len(differences) >= FEWEST_TESTS else [])
