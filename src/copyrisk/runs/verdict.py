"""From held-out scores to a verdict."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from copyrisk.runs.result import Estimate
from copyrisk.settings import Verdict

FEWEST_SAMPLES = 4


def estimate(metric: str, value: float, samples: ArrayLike, fewest: int = FEWEST_SAMPLES) -> Estimate:
    """`value` with Student's 95 % interval for the mean of `samples`, if there are enough of those."""
    samples = np.asarray(samples)
    if len(samples) < fewest:
        return Estimate(metric=metric, value=value, low=None, high=None)
    half = stdtrit(len(samples) - 1, 0.975) * samples.std(ddof=1) / np.sqrt(len(samples))
    return Estimate(metric=metric, value=value, low=value - half, high=value + half)


@dataclass(frozen=True)
class Metric:
    """A measure of fidelity, in which higher is closer."""

    name: str
    threshold: float  # the default for what counts as copied
    margin: float  # the least gain over the baseline that matters
    protection: float  # the least that a defence must take from an attacker to be worth having
    fewest: int = FEWEST_SAMPLES  # test samples that a verdict needs
    invisible: float = math.inf  # past this, further gains do not count
    served: float | None = None  # the least that a defence must leave to honest users, if that is not the threshold

    def interval(self, value: float, samples: ArrayLike) -> Estimate:
        return estimate(self.name, value, samples, self.fewest)


def judge(
    fidelity: float, baseline: float, gain: Estimate, threshold: float, margin: float, *, in_doubt: bool = False
) -> Verdict:
    """`gain` is the paired difference between copy and baseline. It must reach `margin` to matter.

    `in_doubt` says that the figures may understate what an attacker can do. They can then raise the alarm, but give
    no comfort.
    """
    if gain.low is None:
        return "unscored"
    clear = gain.low > 0 and gain.value >= margin
    if baseline >= threshold and not (clear and fidelity >= threshold):
        return "no-query-needed"
    if fidelity >= threshold:
        return "copied"
    if in_doubt:
        return "unscored"
    return "partly-copied" if clear else "not-copied"
