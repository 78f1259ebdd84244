"""How far apart two answers to one query are."""

import numpy as np

from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.targets.base import Prediction


def difference(one: Pixels | Prediction, other: Pixels | Prediction) -> float | None:
    """The root mean square of their difference, as a share of their range. None if they differ in more than values."""
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        if (one.shape, one.dtype) != (other.shape, other.dtype):
            return None
        levels = Ranges().of(one)
        return _rms(levels.to_unit(one) - levels.to_unit(other))
    if not (isinstance(one, Prediction) and isinstance(other, Prediction)):
        return None
    if one.scores is None or other.scores is None:
        return 0 if one == other else None
    tables = one.by_class(), other.by_class()
    if not (tables[0].keys() & tables[1].keys()) or len(tables[0]) != len(tables[1]):
        return None
    # A top-k list may swap its last class for another, and a log-probability may be minus infinity.
    scores = np.array([[table.get(name, 0) for name in tables[0] | tables[1]] for table in tables], float).clip(-100)
    return _rms(scores[0] - scores[1]) / max(float(np.abs(scores).max()), 1e-12)


def _rms(values: Pixels) -> float:
    return float(np.sqrt(np.square(values).mean()))
