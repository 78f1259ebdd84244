"""How far two masks agree: mean intersection over union, and the F-score of their boundaries."""

from collections.abc import Iterable, Sequence

import numpy as np
from torch import Tensor

from copyrisk.images.pixels import Pixels
from copyrisk.settings import Size
from copyrisk.tasks.evaluation import Scores
from copyrisk.tasks.mask.classes import codes_of, strongest
from copyrisk.tasks.transfer.measure import Measure, UpToOne, pooled

MEAN_IOU = UpToOne("mean IoU", threshold=0.75, margin=0.02, protection=0.02, served=0.9)
TOLERANCE = 0.0075  # of an image's diagonal, within which two boundaries are the same


class Overlap(Measure):
    link = "softmax"

    def decide(self, logits: Tensor, columns: Sequence[str], size: Size | None = None) -> Pixels:
        return strongest(logits, codes_of(columns), size)

    def tally(self, truth: Pixels, guess: Pixels) -> Pixels:
        """Three rows: the target's class, the other's class, and how many pixels have both."""
        both = truth.ravel().astype(np.int64) << 32 | guess.ravel()
        starts = np.flatnonzero(np.diff(both, prepend=-1))  # Masks have long runs, and only those need sorting.
        pairs, places = np.unique(both[starts], return_inverse=True)
        counts = np.bincount(places, np.diff(starts, append=len(both))).astype(np.int64)
        return np.stack([pairs >> 32, pairs & (2**32 - 1), counts])

    def scores(self, tallies: Sequence[Pixels]) -> Scores:
        classes, each = class_overlaps(tallies)
        shared, either = np.zeros((2, len(tallies), len(classes)))
        for row, (truth, guess, counts) in enumerate(tallies):
            ours, theirs = truth == classes[:, None], guess == classes[:, None]
            shared[row], either[row] = (ours & theirs) @ counts, (ours | theirs) @ counts
        return pooled(float(each.mean()), shared, either)


def class_overlaps(tallies: Sequence[Pixels]) -> tuple[Pixels, Pixels]:
    """The classes in the target's answers, and the IoU of each over all pixels of all images."""
    from sklearn.metrics import jaccard_score

    truth, guess, counts = np.concatenate(tallies, axis=1)
    classes = np.unique(truth)
    return classes, jaccard_score(truth, guess, labels=classes, average=None, sample_weight=counts)


def boundary_score(pairs: Iterable[tuple[Pixels, Pixels]]) -> float:
    """The harmonic mean of the shares of each side's boundary that lie near the other's, over all images."""
    from scipy.ndimage import distance_transform_edt
    from skimage.segmentation import find_boundaries

    near, lengths = np.zeros((2, 2))
    for pair in pairs:
        edges, reach = [find_boundaries(mask) for mask in pair], max(TOLERANCE * np.hypot(*pair[0].shape), 1)
        lengths += [edge.sum() for edge in edges]
        if all(edge.any() for edge in edges):
            near += [(distance_transform_edt(~other)[edge] <= reach).sum() for edge, other in (edges, edges[::-1])]
    recall, precision = near / np.maximum(lengths, 1)
    return float(2 * recall * precision / max(recall + precision, 1e-12))
