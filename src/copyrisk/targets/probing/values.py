"""Choosing among feeds for a model that gives masks, maps or vectors: the right one gives varied and stable answers.

Each image is shown twice, the second time cropped. That rules out feeds that leave a network numb or drive it wild. It
seldom tells the right one from its neighbours, and the owner is then asked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, within
from copyrisk.targets.base import are_logits
from copyrisk.targets.feed import Feed
from copyrisk.targets.probing.labels import cropped, like_caffe
from copyrisk.targets.probing.trial import Candidate, Outcome, Panel

SIDE = 96  # to which planes are shrunk
NUMB = 0.25  # of the liveliest feed's variety, below which a network hardly reacts to its input
WILD, SLACK = 2, 0.03  # A feed may be so many times as unstable as the steadiest, and this much more.
SAME_ANSWERS = 0.98  # correlation
SHOWN = 4

Ask = Callable[[Sequence[Pixels], Feed], list[Pixels] | None]  # vectors or H×W×C planes, or None if they are unusable


@dataclass(frozen=True, eq=False)
class Trial:
    feed: Feed
    first: Pixels  # the answers to the images, stacked
    second: Pixels  # those to their crops

    @property
    def varying(self) -> Pixels:
        return self.first - self._mean

    @cached_property
    def variety(self) -> float:
        return float(self.varying.std() / (np.sqrt(np.square(self.first).mean()) + 1e-12))

    @cached_property
    def instability(self) -> float:
        expected = np.stack(list(map(cropped, self.first))) if self.first.ndim == 4 else self.first
        return 1 - _cosine(expected - self._mean, self.second - self._mean)

    def candidate(self, images: Sequence[Pixels]) -> Candidate:
        """Planes are shown beside their images. Vectors are shown by the image that each finds most like its own."""
        if self.first.ndim == 4:
            shown = self.first.argmax(3)[..., None] if self.first.shape[3] > 1 else self.first
            results, caption = list((shown - shown.min()) / (np.ptp(shown) + 1e-12)), "answer"
        else:
            alike = np.array([[_cosine(one, other) for other in self.varying] for one in self.varying])
            results, caption = [images[row] for row in (alike - 2 * np.eye(len(alike))).argmax(1)], "most like it"
        pairs = zip(images[:SHOWN], results, strict=False)
        return Candidate(self.feed, [one for image, result in pairs for one in (Panel(image), Panel(result, caption))])

    @cached_property
    def _mean(self) -> Pixels:
        return self.first.mean(tuple(range(self.first.ndim - 1)))


def choose(ask: Ask, images: Sequence[Pixels], scalings: Sequence[Feed], known: Feed) -> Outcome:
    views = [*images, *(cropped(image).clip(0, 1) for image in images)]

    def tried(feeds: Sequence[Feed]) -> list[Trial]:
        found = ((feed, ask(views, feed)) for feed in feeds)
        return [Trial(feed, *np.split(_stacked(answers), 2)) for feed, answers in found if answers]

    trials = _plausible(tried(scalings))
    if images[0].shape[2] == 3 and not known.channel_order:
        turned = [replace(trial.feed, channel_order="bgr") for trial in trials if like_caffe(trial.feed, Feed())]
        trials = _plausible(trials + tried(turned))
    distinct = [
        trial
        for place, trial in enumerate(trials)
        if all(_cosine(trial.varying, other.varying) < SAME_ANSWERS for other in trials[:place])
    ]
    return Outcome([trial.candidate(images) for trial in sorted(distinct, key=lambda trial: trial.instability)])


def _plausible(trials: Sequence[Trial]) -> list[Trial]:
    varied = [trial for trial in trials if trial.variety > 1e-4]
    steadiest = min((trial.instability for trial in varied), default=0)
    steady = [trial for trial in varied if trial.instability <= WILD * steadiest + SLACK]
    return [trial for trial in steady if trial.variety >= NUMB * max(other.variety for other in steady)]


def _stacked(answers: Sequence[Pixels]) -> Pixels:
    if answers[0].ndim == 1:
        return np.stack(answers)
    planes = np.stack([resize(one.astype(np.float32), within(one.shape[:2], SIDE)) for one in answers])
    return softmax(planes, axis=3) if planes.shape[3] > 1 and are_logits(answers[0]) else planes


def _cosine(one: Pixels, other: Pixels) -> float:
    return float((one * other).sum() / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-12))
