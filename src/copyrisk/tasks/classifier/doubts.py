"""Answers that agreement on the winning label would misjudge: one label for all, numbers, tags and embeddings."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import logsumexp

from copyrisk.images.pixels import Pixels
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Store
from copyrisk.targets.base import Prediction, are_logits
from copyrisk.tasks.classifier.answers import ScoreFormat, predictions, winner
from copyrisk.tasks.doubts import Concern, Doubt

NEARLY_ALL, FEWEST_ANSWERS = 0.9, 10  # Fewer answers may share a label by chance.
SURE, SOME = 0.9, 0.05  # the score of a label that is taken for true, and a share of the answers
LONG = 128  # numbers in a vector, from which their spread tells an embedding from class scores
# How much further the highest number lies above the median than the lowest below it. ImageNet classifiers give 2 to
# 4. Embeddings give about 1, or 10 and more if they come from an activation that has a floor.
LOGIT_SKEW = 1.3, 8


def doubts(store: Store) -> Iterator[Doubt]:
    replies = store.replies(TEST)
    answers = predictions(replies)
    if answers and all(one.scores is not None for one in answers):
        yield from _unlike_class_scores(answers)
    if len(answers) >= FEWEST_ANSWERS:
        ((label, count),) = Counter(map(winner, ScoreFormat.of(store).read(replies))).most_common(1)
        if count >= NEARLY_ALL * len(answers):
            yield Doubt(
                Concern.FAULT,
                f"{count:,} of {len(answers):,} test images got the label {label!r}",
                "the model may be fed wrongly (--input-range, --mean, --std), its numbers may be no class scores, "
                "or the images may hold too few of its other classes",
            )


def _unlike_class_scores(answers: Sequence[Prediction]) -> Iterator[Doubt]:
    rows = [np.asarray(one.scores) for one in answers]
    values, unnamed = np.concatenate(rows), not any(one.labels for one in answers)
    table = np.stack(rows) if unnamed and len(set(map(len, rows))) == 1 else None
    if table is not None and _is_embedding(table):
        yield Doubt(Concern.KIND, f"the answers look like embeddings of {table.shape[1]} numbers")
    elif table is not None and table.shape[1] == 1:
        if values.min() >= 0 and are_logits(values):  # The logit of a class would at times be negative.
            span = f"{values.min():.3g} to {values.max():.3g}"
            yield Doubt(Concern.KIND, f"the answers look like those of a regression: one number, from {span}")
    elif not are_logits(values):
        if np.mean([(row > SURE).sum() > 1 for row in rows]) >= SOME:
            yield Doubt(Concern.KIND, "the answers look like a multi-label model's, with several labels true at once")
        elif np.mean([row.sum() > 1.1 for row in rows]) >= SOME:
            finding = "the scores sum to more than one, as a multi-label model's do, and only the highest was judged"
            yield Doubt(Concern.CAVEAT, finding)


def _is_embedding(table: Pixels) -> bool:
    """Probabilities on any scale have a fixed sum, and so have the exponentials of their logarithms."""
    sums, lengths = table.sum(1), np.linalg.norm(table.astype(float), axis=1)
    if (table.min() >= 0 and np.allclose(sums, sums[0], rtol=0.1)) or np.allclose(logsumexp(table, 1), 0, atol=0.01):
        return False
    if table.shape[1] > 1 and np.allclose(lengths, 1, atol=0.002):
        return True
    if table.shape[1] < LONG or not are_logits(table):
        return False
    low, middle, high = np.percentile(table, [0, 50, 100], axis=1)
    return not LOGIT_SKEW[0] < np.median((high - middle) / np.maximum(middle - low, 1e-9)) < LOGIT_SKEW[1]
