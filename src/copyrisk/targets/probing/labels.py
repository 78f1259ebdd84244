"""Choosing among feeds for a classifier: the right one gives labels that are varied, confident and stable.

Each image is shown twice, the second time cropped. A feed's score is how much more the two answers to one image have in
common than the answers to different images. Confidence in labels that a crop changes lowers it, as do uniform answers.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels
from copyrisk.targets.base import Prediction, are_logits
from copyrisk.targets.conventions import BYTE_RANGE, CAFFE, IMAGENET, PLAIN, SIGNED, extent
from copyrisk.targets.feed import Feed
from copyrisk.targets.probing.trial import Candidate, Outcome, Panel

FIRST_ROUND = 1 / 5  # of the images, on which hopeless feeds are dropped
PLENTY = 64  # images, from which on a lack of evidence counts as evidence
CLEAR_LEAD = 2.0  # standard errors
NO_SIGNAL = 0.1  # in nats. Below it, no feed gives anything like a classifier's answers.
SAME_LABELS = 0.9
SATURATED = 1e-9  # the usual probability of the second class, below which the input is far too large
CONTRAST_BONUS = 0.25  # of the score, which more contrast can add to a shallow network's by confidence alone
IMAGENET_CLASSES = (1000, 1001)
SHOWN = 8

Classify = Callable[[Sequence[Pixels], Feed], list[Prediction] | None]  # None where the answers are not finite


@dataclass(frozen=True)
class Trial:
    """`probabilities` is views × images × classes."""

    feed: Feed
    probabilities: NDArray[np.float64]

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        return _scores(self.probabilities)

    @cached_property
    def tempered_scores(self) -> NDArray[np.float64]:
        """At the temperature that suits the feed best, so that they say nothing about its confidence."""
        logits = np.log(self.probabilities + 1e-300)
        return max((_scores(softmax(logits * 2.0**power, axis=2)) for power in range(-8, 9)), key=np.mean)

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    @property
    def saturated(self) -> bool:
        return bool(np.median(np.sort(self.probabilities)[..., :-1].sum(2)) < SATURATED)

    @property
    def contrast(self) -> float:
        return float(np.ptp(extent(self.feed)))

    def agreement(self, other: "Trial") -> float:
        return float(np.mean(self.probabilities.argmax(2) == other.probabilities.argmax(2)))

    def candidate(self, images: Sequence[Pixels]) -> Candidate:
        rows = zip(images[:SHOWN], self.probabilities[0], strict=False)
        return Candidate(self.feed, [Panel(image, f"{row.argmax()}: {row.max():.0%}") for image, row in rows])


def choose(classify: Classify, images: Sequence[Pixels], scalings: Sequence[Feed], known: Feed) -> Outcome:
    """`scalings` are tried on a few of the images, and those that stay in the race on all, also in BGR order."""
    views = [view for image in images for view in (image, cropped(image).clip(0, 1))]
    few = 2 * min(max(round(FIRST_ROUND * len(images)), 4), len(images))
    answers: dict[Feed, list[Prediction]] = {}

    def run(feeds: Sequence[Feed], count: int) -> list[Trial]:
        for feed in feeds:
            done = answers.pop(feed, [])
            if (more := classify(views[len(done) : count], feed) if len(done) < count else []) is not None:
                answers[feed] = done + more
        classes = sorted({each.labels[0] for found in answers.values() for each in found if each.labels})
        return [Trial(feed, _probabilities(answers[feed], classes)) for feed in feeds if feed in answers]

    first_round = run(scalings, few)
    feeds = [trial.feed for trial in _in_the_race(first_round)]
    if not (trials := _in_the_race(run(feeds, len(views)))):
        return Outcome()
    if images[0].shape[2] == 3 and not known.channel_order:
        best = max(trials, key=lambda trial: trial.score).feed
        feeds = [trial.feed for trial in trials]
        feeds += [replace(feed, channel_order="bgr") for feed in feeds if feed == best or like_caffe(feed, known)]
    trials, usual = _in_the_race(run(feeds, len(views))), _usual_scaling(first_round, known)
    leaders, runner_up = _leaders(trials, {trial.feed: _prior(trial.feed, usual, known) for trial in trials})
    return Outcome([trial.candidate(images) for trial in leaders], runner_up)


def _in_the_race(trials: Sequence[Trial]) -> list[Trial]:
    """The default feed stays as long as its labels vary, since it is judged by them and not by its confidence."""
    if (best := max((trial.score for trial in trials), default=0)) < NO_SIGNAL:
        return []
    if any(not trial.saturated and trial.score > best / 2 for trial in trials):
        trials = [trial for trial in trials if not trial.saturated or trial.feed == PLAIN]
        best = max(trial.score for trial in trials)
    return [
        trial
        for trial in trials
        if trial.score > best / 2 or (trial.feed == PLAIN and trial.tempered_scores.mean() > best / 2)
    ]


def _leaders(trials: Sequence[Trial], priors: Mapping[Feed, float]) -> tuple[list[Trial], Feed | None]:
    """One winner, with a runner-up that gave much the same labels, or else all that are worth the owner's look."""
    ranked = sorted(trials, key=lambda trial: -trial.score)
    best, plain = ranked[0], next((trial for trial in trials if trial.feed == PLAIN), None)
    if plain and best.probabilities.shape[2] not in IMAGENET_CLASSES:
        if plain.agreement(best) >= SAME_LABELS:
            return [plain], best.feed if _lead(best.scores, plain.scores) >= CLEAR_LEAD else None
        if len(plain.scores) >= PLENTY and _lead(best.tempered_scores, plain.tempered_scores) < CLEAR_LEAD:
            return [plain], best.feed
    leaders = [trial for trial in ranked if not any(_beats(other, trial, priors) for other in ranked)] or ranked
    leaders.sort(key=lambda trial: -priors[trial.feed])
    first, *others = leaders
    if all(first.agreement(other) >= SAME_LABELS for other in others):
        return [first], others[0].feed if others else None
    near = [trial for trial in ranked if trial.score * (1 + CONTRAST_BONUS) > best.score]
    return list({trial.feed: trial for trial in leaders + near}.values()), None


def _beats(one: Trial, other: Trial, priors: Mapping[Feed, float]) -> bool:
    advantage = priors[one.feed] - priors[other.feed]
    if advantage <= 0 and _flattered(one, other):
        return False
    # A head start settles a close race, but does little for a feed that is behind.
    return _lead(one.scores, other.scores) + max(advantage, advantage / 2) >= CLEAR_LEAD


def _flattered(one: Trial, other: Trial) -> bool:
    """Whether a lead may be no more than the confidence that more contrast brings."""
    if one.contrast <= other.contrast:
        return False
    return one.score < other.score * (1 + CONTRAST_BONUS) or _lead(one.tempered_scores, other.tempered_scores) < 1


def _usual_scaling(trials: Sequence[Trial], known: Feed) -> Feed | None:
    """Classifiers of ImageNet follow their framework's habit. That is no guide where labels survive any contrast."""
    if trials[0].probabilities.shape[2] not in IMAGENET_CLASSES:
        return PLAIN
    by_feed = {trial.feed: trial for trial in trials}
    if CAFFE in by_feed and IMAGENET in by_feed and by_feed[CAFFE].agreement(by_feed[IMAGENET]) >= 0.5:
        return None
    return SIGNED if known.layout == "NHWC" else IMAGENET


def _prior(feed: Feed, usual: Feed | None, known: Feed) -> float:
    """A head start for the more usual feed, in standard errors."""
    unusual_order = feed.channel_order == "bgr" and not like_caffe(feed, known)
    return 1.5 * (feed.scaling == usual) - 3.0 * unusual_order


def like_caffe(feed: Feed, known: Feed) -> bool:
    """Models from Caffe and OpenCV take bytes, and as often in BGR order as not. Keras keeps that with their mean."""
    return feed.input_range == BYTE_RANGE and (known.layout != "NHWC" or bool(feed.mean))


def _lead(one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
    """In standard errors of the paired difference."""
    difference = one - other
    return float(difference.mean() / (difference.std() / np.sqrt(max(len(difference) - 1, 1)) + 1e-6))


def _scores(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    count, classes = probabilities.shape[1:]
    shared = probabilities[0] @ probabilities[1].T
    own = shared.diagonal()
    others = (shared.sum(0) + shared.sum(1) - 2 * own) / max(2 * count - 2, 1)
    floor = 0.02 / min(classes, count)  # bounds what one changed label can cost
    return np.log((own + floor) / (others + floor))


def _probabilities(answers: Sequence[Prediction], classes: Sequence[str]) -> NDArray[np.float64]:
    rows: Any = [[name == each.labels[0] for name in classes] if each.labels else each.scores for each in answers]
    table = np.array(rows, float)
    bounded = not are_logits(table)
    if table.shape[1] == 1:
        table = np.hstack([(1 - table).clip(0) if bounded else 0 * table, table])
    # Scores that happen to lie from 0 to 1 under one feed are not probabilities unless they sum to 1.
    table = table if bounded and np.allclose(table.sum(1), 1, atol=0.1) else softmax(table, axis=1)
    return np.stack([table[::2], table[1::2]])


def cropped(image: Pixels) -> Pixels:
    height, width = image.shape[:2]
    return resize(image[height // 8 :, : width - width // 8], (height, width))
