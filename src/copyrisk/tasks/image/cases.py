"""An image audit's test answers, in the form in which they are scored."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from copyrisk.images.pixels import Pixels
from copyrisk.runs.parts import TEST, draw_part
from copyrisk.tasks.image.answers import StoredImages

CENTRE_SIDE = 64


@dataclass(frozen=True)
class Case:
    """`answer` and `truth` are in [0, 1], and cover only `region` (top, left, height, width) if there is one."""

    name: str
    query: Pixels
    answer: Pixels
    truth: Pixels | None
    region: tuple[int, int, int, int] | None = None

    def cut(self, whole: Pixels) -> Pixels:
        top, left, height, width = self.region or (0, 0, *whole.shape[:2])
        return whole[top : top + height, left : left + width]


def cases(answers: StoredImages) -> Iterator[Case]:
    """With a lone pair, the only case is the region that the attack was not shown."""
    if answers.lone:
        exchange = next(answers.store.exchanges(draw_part(1)))
        answer, (rows, columns) = answers.unit(exchange), answers.training_part
        top, left = (
            length * answers.layout.geometry.scale % whole
            for length, whole in zip((rows, columns), answer.shape, strict=False)
        )
        held = answer[top:, left:]
        yield Case(exchange.query.name, exchange.query.pixels, held, None, (top, left, held.shape[0], held.shape[1]))
    for exchange in answers.store.exchanges(TEST):
        query, answer, truth = exchange.query, answers.unit(exchange), exchange.query.truth
        if truth is not None:
            truth = answers.layout.depths.inputs.to_unit(truth) if truth.shape == answer.shape else None
        yield Case(query.name, query.pixels, answer, truth)


def enlarged_query(answers: StoredImages, case: Case) -> Pixels:
    """The query in [0, 1], pixel for pixel beside its answer."""
    scale, levels = answers.layout.geometry.scale, answers.layout.depths.inputs.of(case.query)
    return levels.to_unit(case.cut(case.query.repeat(scale, 0).repeat(scale, 1)))


def centres(
    answers: StoredImages, count: int, side: int = CENTRE_SIDE, among: Iterator[Case] | None = None
) -> list[Case]:
    """Those of the first test cases, or of the first of `among`."""
    return [_centre(case, answers.layout.geometry.scale, side) for case in islice(among or cases(answers), count)]


def _centre(case: Case, scale: int, side: int) -> Case:
    """The middle of the answer, with enough of the query round it for context."""
    margin, side = 8, max(side // scale, 16)
    top, left, height, width = (n // scale for n in case.region or (0, 0, *case.answer.shape[:2]))
    down, across = max(height - side, 0) // 2, max(width - side, 0) // 2
    part = np.s_[down * scale : (down + side) * scale, across * scale : (across + side) * scale]
    answer = case.answer[part]
    top, left = top + down, left + across
    above, before = min(top, margin), min(left, margin)
    query = case.query[top - above : top + side + margin, left - before : left + side + margin]
    return Case(case.name, query, answer, None, (above * scale, before * scale, answer.shape[0], answer.shape[1]))
