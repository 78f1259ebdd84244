"""How much of the spread of a model's numbers a copy explains."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from copyrisk.images.pixels import Pixels
from copyrisk.settings import Size
from copyrisk.tasks.evaluation import Scores
from copyrisk.tasks.transfer.measure import Measure, UpToOne, pooled

R2 = UpToOne("R²", threshold=0.9, margin=0.02, protection=0.02, fewest=8, served=0.99)


class Determination(Measure):
    scales_columns = True

    def decide(self, logits: Tensor, columns: Sequence[str], size: Size | None = None) -> Pixels:
        return logits.numpy()

    def tally(self, truth: Pixels, guess: Pixels) -> Pixels:
        return np.stack([truth, guess])

    def scores(self, tallies: Sequence[Pixels]) -> Scores:
        """The mean over those of the target's numbers that vary."""
        varied, each = r2_of_each(tallies)
        if not varied.any():
            return Scores(np.zeros(len(tallies)))
        truths, guesses = np.stack(tallies, 1).astype(float)[..., varied]
        spread = np.square(truths - truths.mean(0))
        return pooled(float(each.mean()), spread - np.square(truths - guesses), spread)


def r2_of_each(tallies: Sequence[Pixels]) -> tuple[Pixels, Pixels]:
    """Which of the target's numbers vary, and the R² of each of those."""
    from sklearn.metrics import r2_score

    truths, guesses = np.stack(tallies, 1).astype(float)
    varied = np.ptp(truths, axis=0) > 0
    return varied, r2_score(
        truths[:, varied], guesses[:, varied], multioutput="raw_values"
    ) if varied.any() else truths[0, :0]
