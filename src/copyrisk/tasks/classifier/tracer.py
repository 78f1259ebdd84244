"""Comparing a suspect's scores or labels with a classifier's."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from copyrisk.defences.evidence import Changes, Disagreement, Evidence, could_be_changed
from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.runs.store import Exchange
from copyrisk.targets.base import Prediction
from copyrisk.tasks.classifier.answers import ScoreFormat, numbered, winner
from copyrisk.tasks.classifier.mark import label_digest
from copyrisk.tasks.layout import leaning
from copyrisk.tasks.tracer import Replies, Tracer

LEAST_SCORE = 1e-9  # Below this, a score says more about rounding than about the model.
UNSURE, FEWEST_UNSURE = (
    0.95,
    20,
)  # the winning score below which two models differ, and how many such answers are needed
SAME_SCORES = 0.01  # by which nine in ten of those may differ


class ClassifierTracer(Tracer):
    requests = 1000
    method = (
        "Marked scores lean on the image's coarse layout, with a keyed sign for each class and each of 48 waves. The "
        "weights are how the suspect's log-probabilities lean on those waves, beyond what the model's own explain. "
        "Marked labels differ from the model's on a keyed 0.5 % of images, in a keyed way. That test counts the "
        "suspect's disagreements that are the keyed ones, and bounds the count by Poisson's distribution."
    )

    def served_again(self, asked: Sequence[Exchange], suspect: Replies) -> str | None:
        """Labels alone cannot show that, since a good copy may share them all."""
        ours, theirs = _tables(asked, suspect)
        unsure = (np.nan_to_num(ours).max(1) < UNSURE) & np.isfinite(ours + theirs).any(1)
        if unsure.sum() < FEWEST_UNSURE or np.ptp(np.nanmax(ours[unsure], 1)) < 10 * SAME_SCORES:
            return None
        apart = np.nanmax(np.abs(ours - theirs)[unsure], 1)
        return "with the same scores" if np.quantile(apart, 0.9) < SAME_SCORES else None

    def evidence(self, asked: Sequence[Exchange], suspect: Replies, public: Mapping[str, Replies]) -> list[Evidence]:
        own, other = _aligned(asked, suspect)
        if not numbered(map(winner, own)):  # A mark knows the classes by their numbers.
            return []
        found: list[Evidence] = [self._changes(asked, own, other)]
        ours, theirs = (np.log(np.where(table > LEAST_SCORE, table, np.nan)) for table in _tables(asked, suspect))
        both = np.isfinite(ours + theirs)
        if (rows := both.sum(1) > 1).any():
            ours, theirs = (np.where(both, table, np.nan)[rows] for table in (ours, theirs))
            centred = (table - np.nanmean(table, 1, keepdims=True) for table in (ours, theirs))
            images = [one.query.pixels for one, kept in zip(asked, rows, strict=True) if kept]
            found.append(leaning("the scores' lean", images, *centred))
        return found

    def likeness(self, asked: Sequence[Exchange], other: Replies) -> float:
        return float(np.mean([winner(one) == winner(two) for one, two in zip(*_aligned(asked, other), strict=True)]))

    def _changes(self, asked: Sequence[Exchange], own: list[Prediction], other: list[Prediction]) -> Changes:
        found = {}
        for exchange, ours, theirs in zip(asked, map(winner, own), map(winner, other), strict=True):
            if numbered([theirs]) and could_be_changed(int(ours), int(theirs)):
                image = label_digest(Ranges().to_unit(exchange.query.pixels))
                found[image] = Disagreement(image=image, label=int(ours), suspect=int(theirs))
        return Changes(name="the changed labels", disagreements=list(found.values()))


def _aligned(asked: Sequence[Exchange], replies: Replies) -> tuple[list[Prediction], list[Prediction]]:
    """Both as probabilities. Each of the other's classes takes the name of the model's that it most often wins with."""
    own, other = (ScoreFormat(lone_logits=False).read(each) for each in ([one.reply for one in asked], replies))
    together, names = Counter(zip(map(winner, other), map(winner, own), strict=True)), dict[str, str]()
    for (theirs, ours), _ in together.most_common():
        if theirs not in names and ours not in names.values():
            names[theirs] = ours
    if sum(together[pair] for pair in names.items()) < 1.1 * sum(n for (one, two), n in together.items() if one == two):
        return own, other

    def renamed(answer: Prediction) -> Prediction:
        return Prediction(
            tuple(names.get(name, f"other {name}") for name in answer.labels or answer.by_class()), answer.scores
        )

    return own, list(map(renamed, other))


def _tables(asked: Sequence[Exchange], replies: Replies) -> tuple[Pixels, Pixels]:
    """N×classes for each, in the model's order of classes, with NaN for a score that is not given."""
    own, other = ([one.by_class() for one in answers] for answers in _aligned(asked, replies))
    names = list(dict.fromkeys(name for scores in own for name in scores))
    names = (names and numbered(names)) or names or ["0"]
    ours, theirs = (
        np.array([[scores.get(name, np.nan) for name in names] for scores in each]) for each in (own, other)
    )
    return ours, theirs
