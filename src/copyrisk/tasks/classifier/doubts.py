"""Answers that agreement on the winning label would misjudge: one label for all, numbers, tags and embeddings."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Store
from copyrisk.targets.base import Prediction, are_logits
from copyrisk.targets.vectors import Likeness, embedding_likeness
from copyrisk.tasks.classifier.answers import ScoreFormat, predictions, winner
from copyrisk.tasks.doubts import Concern, Doubt, like

NEARLY_ALL, FEWEST_ANSWERS = 0.9, 10  # Fewer answers may share a label by chance.
SURE, SOME = 0.9, 0.05  # the score of a label that is taken for true, and a share of the answers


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
                "the model may be fed wrongly (--input-range, --mean, --std), its numbers may be no class scores "
                "(--kind), "
                "or the images may hold too few of its other classes",
            )


def _unlike_class_scores(answers: Sequence[Prediction]) -> Iterator[Doubt]:
    rows = [np.asarray(one.scores) for one in answers]
    values, unnamed = np.concatenate(rows), not any(one.labels for one in answers)
    table = np.stack(rows) if unnamed and len(set(map(len, rows))) == 1 else None
    if table is not None and (likeness := embedding_likeness(table)):
        rival = ["classifier"] * (likeness is Likeness.PERHAPS)
        yield like(f"embeddings of {table.shape[1]} numbers", "embedding", *rival)
    elif table is not None and table.shape[1] == 1:
        if values.min() >= 0 and are_logits(values):  # The logit of a class would at times be negative.
            yield like(f"those of a regression: one number, from {values.min():.3g} to {values.max():.3g}", "number")
    elif not are_logits(values):
        decided = values.max() > SURE and values.min() < 1 - SURE
        if np.mean([(row > (0.5 if decided else SURE)).sum() > 1 and row.sum() > 1.1 for row in rows]) >= SOME:
            yield like("a multi-label model's, with several labels true at once", "multi-label")
        elif np.mean([row.sum() > 1.1 for row in rows]) >= SOME:
            finding = "the scores sum to more than one, as with --kind multi-label, and only the highest was judged"
            yield Doubt(Concern.CAVEAT, finding)
