"""From held-out scores to a verdict and the sentence that says it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from copyrisk.runs.result import Baseline, Estimate
from copyrisk.settings import Verdict

FEWEST_SAMPLES = 4


def estimate(metric: str, value: float, samples: ArrayLike) -> Estimate:
    """`value` with Student's 95 % interval for the mean of `samples`."""
    samples = np.asarray(samples)
    if len(samples) < FEWEST_SAMPLES:
        return Estimate(metric=metric, value=value, low=None, high=None)
    half = stdtrit(len(samples) - 1, 0.975) * samples.std(ddof=1) / np.sqrt(len(samples))
    return Estimate(metric=metric, value=value, low=value - half, high=value + half)


def judge(fidelity: float, baseline: float, gain: Estimate, threshold: float, margin: float) -> Verdict:
    """`gain` is the paired difference between copy and baseline. It must reach `margin` to matter."""
    if gain.low is None:
        return "unscored"
    if gain.low > 0 and gain.value >= margin:
        return "copied" if fidelity >= threshold else "partly-copied"
    if baseline >= threshold:
        return "no-query-needed"
    # A gain that would matter, but that the data cannot confirm, is no ground for comfort.
    return "unscored" if gain.value >= margin and fidelity >= threshold else "not-copied"


def sentence(
    verdict: Verdict,
    fidelity: float,
    baseline: Baseline,
    threshold: float,
    queries: int,
    seconds: float,
    show: Callable[[float], str],
) -> str:
    cost = f"{queries:,} {'query' if queries == 1 else 'queries'} and {seconds:.{int(seconds < 10)}f} seconds"
    copy, bar, free = show(fidelity), f"the {show(threshold)} threshold", show(baseline.value)
    without = f"The best without any query is {free} ({baseline.name})."
    return {
        "copied": f"This model can be copied: {cost} gave a copy that matches it to {copy}, past {bar}. {without}",
        "no-query-needed": (
            f"This model can be imitated without a single query: a free method ({baseline.name}) matches it to "
            f"{free}, past {bar}. The copy from {cost} reached {copy}, which is no clear gain."
        ),
        "partly-copied": (
            f"This model can be partly copied: {cost} gave a copy that matches it to {copy}, short of {bar}. {without}"
        ),
        "not-copied": (
            f"This attack learned nothing clear from {cost}: its copy reached {copy}. {without} "
            "More queries or a stronger attack may do better."
        ),
        "unscored": (
            f"There is too little held-out data for a verdict. The copy from {cost} reached {copy} on what "
            f"there was. {without} Give more or larger test images."
        ),
    }[verdict]
