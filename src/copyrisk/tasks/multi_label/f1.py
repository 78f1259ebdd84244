"""How far two sets of tags agree."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from copyrisk.settings import Size
from copyrisk.tasks.evaluation import Scores
from copyrisk.tasks.transfer.measure import Measure, UpToOne, pooled

Tags = frozenset[str]

F1 = UpToOne("F1", threshold=0.85, margin=0.02, protection=0.02, fewest=20, served=0.99)


class TagOverlap(Measure):
    link = "sigmoid"

    def decide(self, logits: Tensor, columns: Sequence[str], size: Size | None = None) -> Tags:
        return frozenset(columns[column] for column in (logits > 0).nonzero()[:, 0].tolist())

    def tally(self, truth: Tags, guess: Tags) -> tuple[Tags, Tags]:
        return truth, guess

    def scores(self, tallies: Sequence[tuple[Tags, Tags]]) -> Scores:
        shared, both = np.array([(2 * len(ours & theirs), len(ours) + len(theirs)) for ours, theirs in tallies]).T
        return pooled(f1(tallies), shared, both)


def f1(tallies: Sequence[tuple[Tags, Tags]], tag: str | None = None) -> float:
    """Over all tags of all images, or over one `tag`."""
    from sklearn.metrics import f1_score

    rows = [(each in ours, each in theirs) for ours, theirs in tallies for each in ours | theirs if tag in (None, each)]
    return float(f1_score(*zip(*rows, strict=True), zero_division=0)) if rows else 0
