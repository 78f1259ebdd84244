"""How much of a map's variation another explains, once its scale and shift are fitted."""

import warnings
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from copyrisk.images.pixels import Pixels
from copyrisk.settings import Size
from copyrisk.tasks.evaluation import Scores
from copyrisk.tasks.transfer.answers import from_planes
from copyrisk.tasks.transfer.inputs import resized
from copyrisk.tasks.transfer.measure import Measure, UpToOne, pooled

ALIGNED_R2 = UpToOne("R² after scale and shift", threshold=0.9, margin=0.02, protection=0.02, served=0.95)
DELTA = 1.25  # the ratio within which δ1 counts a depth as right


class Variation(Measure):
    def decide(self, logits: Tensor, columns: Sequence[str], size: Size | None = None) -> Pixels:
        return from_planes(resized(logits, size or logits.shape[1:]))

    def tally(self, truth: Pixels, guess: Pixels) -> tuple[float, float]:
        """The sum of squares that is explained, and all of it. Each plane has its own fit, with no negative scale."""
        squares = _rows(truth).var(0) * truth[..., 0].size
        return float(_correlations(truth, guess) ** 2 @ squares), float(squares.sum())

    def scores(self, tallies: Sequence[tuple[float, float]]) -> Scores:
        explained, whole = np.array(tallies).T
        return pooled(explained.sum() / max(whole.sum(), 1e-300), explained, whole)


def aligned(truth: Pixels, guess: Pixels) -> Pixels:
    """The guess at the scale and shift that bring it nearest to the truth."""
    ours, theirs = _rows(truth), _rows(guess)
    scale = _correlations(truth, guess) * ours.std(0) / np.maximum(theirs.std(0), 1e-300)
    return np.asarray((guess - theirs.mean(0)) * scale + ours.mean(0))


def delta_1(truth: Pixels, guess: Pixels) -> float:
    """The share of the positive values that the aligned guess comes near."""
    ratios = aligned(truth, guess)[truth > 0] / truth[truth > 0]
    return float(np.mean((ratios > 1 / DELTA) & (ratios < DELTA))) if ratios.size else 1


def _correlations(truth: Pixels, guess: Pixels) -> Pixels:
    from scipy.stats import pearsonr

    with warnings.catch_warnings(action="ignore"):  # A flat plane correlates with nothing.
        return np.asarray(np.nan_to_num(pearsonr(_rows(truth), _rows(guess), axis=0).statistic).clip(0))


def _rows(planes: Pixels) -> Pixels:
    return planes.reshape(-1, planes.shape[2]).astype(float)
