"""The pictures that the report shows, kept in the run as 8-bit PNG."""

from pathlib import Path

import numpy as np

from copyrisk.images.pixels import Pixels, Range, centre_crop
from copyrisk.images.write import write_image
from copyrisk.runs.image import DIFFERENCE_GAIN, Sample
from copyrisk.runs.store import Exchange
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.image.answers import StoredImages
from copyrisk.tasks.image.cases import Case, cases, enlarged_query
from copyrisk.tasks.image.scoring import PictureScores, guess_at

SIDE = 640  # of a larger image, the centre is shown at full detail
SQUARE = 8  # pixels a side on a chequerboard


def save_samples(
    copy: Copy, scores: PictureScores, answers: StoredImages, query: Exchange, folder: Path
) -> list[Sample]:
    order = np.argsort(scores.each)[::-1].tolist()
    ranks = {order[0]: "best", order[len(order) // 2]: "median", order[-1]: "worst"}
    ranks = {order[0]: "only"} if len(order) == 1 else ranks
    samples = []
    for index, case in enumerate(cases(answers)):
        if index in ranks:
            guess = guess_at(index, case, copy, scores, answers)
            _save_case(answers, case, guess, folder / ranks[index])
            samples.append(Sample(rank=ranks[index], name=case.name, psnr=scores.each[index]))
    scale = answers.layout.geometry.scale
    _save(answers.layout.depths.inputs.to_unit(query.query.pixels), folder / "query-input", SIDE // scale)
    _save(_visible(answers.unit(query), answers), folder / "query-target", SIDE // scale * scale)
    return sorted(samples, key=lambda sample: -sample.psnr)


def _save_case(answers: StoredImages, case: Case, guess: Pixels, stem: Path) -> None:
    pictures = {
        "input": enlarged_query(answers, case),
        "target": _visible(case.answer, answers),
        "copy": _visible(guess, answers),
        "difference": DIFFERENCE_GAIN * np.abs(guess - case.answer).mean(axis=2, keepdims=True),
    }
    for name, picture in pictures.items():
        _save(picture, stem.with_name(f"{stem.name}-{name}"))


def _visible(answer: Pixels, answers: StoredImages) -> Pixels:
    """Laid over a chequerboard, if it has an alpha channel."""
    if not answers.layout.geometry.alpha:
        return answer
    board = 0.6 + 0.2 * ((np.indices(answer.shape[:2]) // SQUARE).sum(0)[..., None] % 2)
    return board + answer[..., -1:] * (answer[..., :-1] - board)


def save_detail(answer: Pixels, answers: StoredImages, stem: Path) -> None:
    """Small, since there are several for each defence."""
    _save(_visible(answer, answers), stem, SIDE * 3 // 5)


def _save(unit: Pixels, stem: Path, side: int = SIDE) -> None:
    shown = centre_crop(unit, side, side)[..., : 3 if unit.shape[2] >= 3 else 1]
    write_image(stem, [Range().from_unit(shown)], 1, tiff=False)
