"""Scoring image copies and baselines on the test cases."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice, repeat

import numpy as np
from torch import Tensor

from copyrisk.images.pixels import Pixels
from copyrisk.runs.result import Point, Quality
from copyrisk.runs.verdict import FEWEST_SAMPLES
from copyrisk.tasks.image.answers import Case, Evidence
from copyrisk.tasks.image.artefacts.watermarks import find_mark
from copyrisk.tasks.image.copy import ImageCopy
from copyrisk.tasks.image.quality import psnr, quality
from copyrisk.tensors import to_tensor

LEAST_TILE = 32  # pixels a side
CURVE_CASES, CENTRE_SIDE = 8, 64
KEPT_VALUES = 2**23  # of answers that are kept for the report's pictures, and need not be made again


@dataclass
class Scores:
    """`tiles` stands in for `images` in the interval, where test images are few."""

    images: list[float] = field(default_factory=list)
    tiles: list[float] = field(default_factory=list)
    qualities: list[Quality] = field(default_factory=list)
    truths: list[Quality] = field(default_factory=list)
    guesses: dict[int, Pixels] = field(default_factory=dict)

    @property
    def mean(self) -> float:
        return float(np.mean(self.images))

    @property
    def by_tiles(self) -> bool:
        return len(self.images) < FEWEST_SAMPLES

    @property
    def samples(self) -> list[float]:
        return self.tiles if self.by_tiles else self.images


def predict(copy: ImageCopy, case: Case) -> Pixels:
    """What `apply` would write, in [0, 1]."""
    return copy.depths.of_answer(case.query).to_unit(case.cut(copy(case.query)))


def score(copy: ImageCopy, cases: Iterable[Case], *, full: bool = False) -> Scores:
    scores = Scores()
    for case in cases:
        guess = predict(copy, case)
        scores.images.append(psnr(guess, case.answer, case.mark))
        if scores.by_tiles:
            marks = repeat(None) if case.mark is None else _tiles(case.mark)
            tiles = zip(_tiles(guess), _tiles(case.answer), marks, strict=False)
            scores.tiles += [psnr(*tile) for tile in tiles if tile[2] is None or tile[2].mean() < 0.9]
        if full:
            if sum(kept.size for kept in (guess, *scores.guesses.values())) <= KEPT_VALUES:
                scores.guesses[len(scores.qualities)] = guess
            scores.qualities.append(quality(guess, case.answer, case.mark))
            if case.truth is not None:
                scores.truths.append(quality(guess, case.truth))
    return scores


def marks_in_tests(copy: ImageCopy, evidence: Evidence, expected: bool) -> list[Pixels | None]:
    """No copy matches a watermark, so scoring one would pass a good copy off as a poor one."""

    def images(case: Case) -> list[Pixels]:
        return [evidence.enlarged(case), case.answer, predict(copy, case)]

    found = (find_mark(*map(to_tensor, images(case)), expected=expected) for case in evidence.cases())
    return [None if mark is None else mark.numpy() for mark in found]


def _tiles(image: Pixels) -> list[Pixels]:
    """Up to eight."""
    counts = [min(max(length // LEAST_TILE, 1), 4) for length in image.shape[:2]]
    shorter = int(image.shape[0] > image.shape[1])
    counts[shorter] = min(counts[shorter], 2)
    return [tile for band in np.array_split(image, counts[0]) for tile in np.array_split(band, counts[1], axis=1)]


def curve(
    copy: ImageCopy, snapshots: list[tuple[float, dict[str, Tensor]]], evidence: Evidence, steps: int
) -> list[Point]:
    """Fidelity against time, on small centres of a few test images and with one view, so that it costs little."""
    cases = centres(evidence, min(max(steps // 150, 2), CURVE_CASES))
    copy.limit_views(1)
    points = []
    for seconds, weights in snapshots:
        copy.model.load_state_dict(weights)
        points.append(Point(seconds=seconds, value=score(copy, cases).mean))
    return points


def centres(evidence: Evidence, count: int, side: int = CENTRE_SIDE) -> list[Case]:
    return [_centre(case, evidence.geometry.scale, side) for case in islice(evidence.cases(), count)]


def _centre(case: Case, scale: int, side: int) -> Case:
    """The middle of the answer, with enough of the query round it for context."""
    margin, side = 8, max(side // scale, 16)
    top, left, height, width = (n // scale for n in case.region or (0, 0, *case.answer.shape[:2]))
    down, across = max(height - side, 0) // 2, max(width - side, 0) // 2
    part = np.s_[down * scale : (down + side) * scale, across * scale : (across + side) * scale]
    answer, mark = case.answer[part], None if case.mark is None or case.mark[part].all() else case.mark[part]
    top, left = top + down, left + across
    above, before = min(top, margin), min(left, margin)
    query = case.query[top - above : top + side + margin, left - before : left + side + margin]
    return Case(case.name, query, answer, None, (above * scale, before * scale, answer.shape[0], answer.shape[1]), mark)
