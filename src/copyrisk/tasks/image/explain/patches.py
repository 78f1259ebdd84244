"""How much a query shows: appendix D of "Stealing Image-to-Image Translation Models With a Single Query".

The paper gives no patch size, and does not say how it treats colour. Here patches are grey, and do not overlap.
"""

import numpy as np
from scipy.stats import entropy as shannon

from copyrisk.images.pixels import LUMA, Pixels, Range

PATCH = 8  # pixels a side


def entropy(unit: Pixels) -> float:
    """The mean over patches of the bits a pixel that their 8-bit levels need: from 0 to log2(PATCH²)."""
    patches = _patches(unit)
    counts = np.zeros((len(patches), 256))
    np.add.at(counts, (np.arange(len(patches))[:, None], patches), 1)
    return float(shannon(counts, base=2, axis=1).mean())


def similarity(unit: Pixels) -> float:
    """The mean normalised cross-correlation over all pairs of patches. A flat one is like other flat ones alone."""
    patches = _patches(unit)
    centred = patches - patches.mean(axis=1, keepdims=True)
    vectors = np.column_stack([centred, ~centred.any(axis=1)])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    # The square of the sum is the sum of the whole matrix of correlations, which need not be built.
    count = len(vectors)
    return float((np.square(vectors.sum(axis=0)).sum() - count) / (count * (count - 1)))


def _patches(unit: Pixels) -> Pixels:
    grey = Range().from_unit(unit @ LUMA if unit.shape[2] == 3 else unit.mean(axis=2))
    return np.lib.stride_tricks.sliding_window_view(grey, (PATCH, PATCH))[::PATCH, ::PATCH].reshape(-1, PATCH**2)
