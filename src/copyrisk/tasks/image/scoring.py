"""Scoring image copies and baselines on test cases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from copyrisk.images.pixels import Pixels
from copyrisk.runs.image import FLIP_TESTS, Effect, Flip, Quality
from copyrisk.runs.verdict import FEWEST_SAMPLES
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.evaluation import Scores
from copyrisk.tasks.image.answers import StoredImages
from copyrisk.tasks.image.artefacts.watermarks import find_mark
from copyrisk.tasks.image.cases import Case, cases, enlarged_query
from copyrisk.tasks.image.copy import ImageCopy
from copyrisk.tasks.image.likeness import as_seen, effect, flip
from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tasks.image.quality import decibels, psnr, quality, squared_error
from copyrisk.tensors import to_tensor

LEAST_TILE = 32  # pixels a side
KEPT_VALUES = 2**23  # of a copy's answers, which are kept so that the report's pictures need not be made again


@dataclass(frozen=True)
class PictureScores(Scores):
    """Its `pieces` are tiles."""

    errors: list[float] = field(default_factory=list)  # mean squared, of each image
    seen: list[Pixels] = field(default_factory=list)  # what FLIP needs of the first images
    # The rest is filled only for a copy that is scored in detail.
    qualities: list[Quality] = field(default_factory=list)
    truths: list[Quality] = field(default_factory=list)
    guesses: dict[int, Pixels] = field(default_factory=dict)


def predict(copy: Copy, case: Case, answers: StoredImages) -> Pixels:
    """What `apply` would write, in [0, 1]."""
    return answers.layout.depths.of_answer(case.query).to_unit(case.cut(copy(case.query)))


def score(copy: Copy, tests: Iterable[Case], answers: StoredImages, *, in_detail: bool = False) -> PictureScores:
    each, tiles, details = [], [], PictureScores(np.empty(0))
    for index, case in enumerate(tests):
        guess = predict(copy, case, answers)
        details.errors.append(squared_error(guess, case.answer))
        each.append(decibels(details.errors[-1]))
        if index < FLIP_TESTS:
            details.seen.extend(_seen([guess], answers))
        if len(each) < FEWEST_SAMPLES:
            tiles += [psnr(*pair) for pair in zip(_tiles(guess), _tiles(case.answer), strict=True)]
        if in_detail:
            if sum(kept.size for kept in (guess, *details.guesses.values())) <= KEPT_VALUES:
                details.guesses[index] = guess
            details.qualities.append(quality(guess, case.answer))
            if case.truth is not None:
                details.truths.append(quality(guess, case.truth))
    return replace(details, each=np.array(each), pieces=np.array(tiles) if len(each) < FEWEST_SAMPLES else None)


def effect_reproduced(copies: Sequence[PictureScores], baseline: Scores, answers: StoredImages) -> Effect:
    assert isinstance(baseline, PictureScores)
    layout = answers.layout
    plain = score(ImageCopy(Filter.bicubic(layout.geometry), layout.geometry, layout.depths), cases(answers), answers)
    return effect(plain.errors, (one.errors for one in copies), baseline.errors)


def perceptual_distance(copies: Sequence[PictureScores], baseline: Scores, answers: StoredImages) -> Flip | None:
    assert isinstance(baseline, PictureScores)
    wanted = _seen((case.answer for case in islice(cases(answers), FLIP_TESTS)), answers)
    return flip(wanted, (one.seen for one in copies), baseline.seen)


def guess_at(index: int, case: Case, copy: Copy, scores: PictureScores, answers: StoredImages) -> Pixels:
    return scores.guesses[index] if index in scores.guesses else predict(copy, case, answers)


def unmarked_score(copy: Copy, scores: PictureScores, answers: StoredImages, expected: bool) -> float | None:
    """The fidelity outside what looks like a watermark, if the test answers show one.

    A model's own edit can look just like one, so this can cast doubt on a poor score but never replace it.
    """
    each, found = [], False
    for index, case in enumerate(cases(answers)):
        guess = guess_at(index, case, copy, scores, answers)
        mark = find_mark(*map(to_tensor, (enlarged_query(answers, case), case.answer, guess)), expected=expected)
        kept = ... if mark is None else ~mark.numpy()
        each.append(psnr(guess[kept], case.answer[kept]))
        found |= mark is not None
    return float(np.mean(each)) if found else None


def _seen(images: Iterable[Pixels], answers: StoredImages) -> list[Pixels]:
    return [seen for image in images if (seen := as_seen(image, answers.layout.geometry.alpha)) is not None]


def _tiles(image: Pixels) -> list[Pixels]:
    """Up to eight."""
    counts = [min(max(length // LEAST_TILE, 1), 4) for length in image.shape[:2]]
    shorter = int(image.shape[0] > image.shape[1])
    counts[shorter] = min(counts[shorter], 2)
    return [tile for band in np.array_split(image, counts[0]) for tile in np.array_split(band, counts[1], axis=1)]
