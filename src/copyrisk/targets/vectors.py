"""Telling embeddings from class scores by how their numbers are spread."""

from enum import IntEnum

import numpy as np
from scipy.special import logsumexp

from copyrisk.images.pixels import Pixels
from copyrisk.targets.base import are_logits

LONG = 128  # numbers in a vector, from which their spread says anything
# How much further the highest number lies above the median than the lowest below it. ImageNet classifiers give 2 to
# 4. Embeddings give about 1, or 10 and more if they come from an activation that has a floor.
LOGIT_SKEW, WIDEST_LOGIT_SKEW = (1.3, 8), (1.2, 10)


class Likeness(IntEnum):
    NO = 0
    PERHAPS = 1
    YES = 2


def embedding_likeness(table: Pixels) -> Likeness:
    """`table` has a row for each answer.

    Probabilities on any scale have a fixed sum, and so have the exponentials of their logarithms.
    """
    sums = table.sum(1)
    sums = sums if len(sums) > 1 else np.array([100 if sums[0] > 50 else 1, sums[0]])
    fixed_sum = np.allclose(sums, sums[0], rtol=0.1) and (
        table.shape[1] < LONG or np.allclose(sums, sums[0], rtol=0.02)
    )
    if (table.min() >= 0 and fixed_sum) or np.allclose(logsumexp(table, 1), 0, atol=0.01):
        return Likeness.NO
    if has_unit_length(table):
        return Likeness.YES
    if table.shape[1] < LONG or not are_logits(table):
        return Likeness.NO
    low, middle, high = np.percentile(table, [0, 50, 100], axis=1)
    skew = np.median((high - middle) / np.maximum(middle - low, 1e-9))
    if (low == 0).all() or not WIDEST_LOGIT_SKEW[0] < skew < WIDEST_LOGIT_SKEW[1]:
        return Likeness.YES
    return Likeness.NO if LOGIT_SKEW[0] < skew < LOGIT_SKEW[1] else Likeness.PERHAPS


def has_unit_length(table: Pixels) -> bool:
    return table.shape[1] > 1 and bool(np.allclose(np.linalg.norm(table.astype(float), axis=1), 1, atol=0.002))
