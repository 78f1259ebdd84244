"""The pictures that the report shows, kept in the run as 8-bit PNG."""

from pathlib import Path

import numpy as np

from copyrisk.images.pixels import Pixels, Range, centre_crop
from copyrisk.images.write import write_image
from copyrisk.runs.result import DIFFERENCE_GAIN, Sample
from copyrisk.tasks.image.answers import Case, Evidence
from copyrisk.tasks.image.copy import ImageCopy
from copyrisk.tasks.image.scoring import Scores, predict

SIDE = 640  # of a larger image, the centre is shown at full detail


def save_samples(copy: ImageCopy, scores: Scores, evidence: Evidence, folder: Path) -> list[Sample]:
    order = np.argsort(scores.images)[::-1].tolist()
    ranks = {order[0]: "best", order[len(order) // 2]: "median", order[-1]: "worst"}
    ranks = {order[0]: "only"} if len(order) == 1 else ranks
    samples = []
    for index, case in enumerate(evidence.cases()):
        if index in ranks:
            guess = scores.guesses[index] if index in scores.guesses else predict(copy, case)
            _save_case(evidence, case, guess, folder / ranks[index])
            samples.append(Sample(rank=ranks[index], name=case.name, psnr=scores.images[index]))
    for side, image in zip(("input", "target"), next(evidence.pairs(1)), strict=True):
        reach = SIDE // evidence.geometry.scale * (1 if side == "input" else evidence.geometry.scale)
        _save(centre_crop(image, reach, reach), folder / f"query-{side}", reach)
    return sorted(samples, key=lambda sample: -sample.psnr)


def _save_case(evidence: Evidence, case: Case, guess: Pixels, stem: Path) -> None:
    pictures = {
        "input": evidence.enlarged(case),
        "target": case.answer,
        "copy": guess,
        "difference": DIFFERENCE_GAIN * np.abs(guess - case.answer).mean(axis=2, keepdims=True),
    }
    for name, picture in pictures.items():
        _save(picture, stem.with_name(f"{stem.name}-{name}"))


def save_detail(unit: Pixels, stem: Path) -> None:
    """Small, since there are several for each defence."""
    _save(unit, stem, SIDE * 3 // 5)


def _save(unit: Pixels, stem: Path, side: int = SIDE) -> None:
    shown = centre_crop(unit, side, side)[..., : 3 if unit.shape[2] >= 3 else 1]
    write_image(stem, [Range().from_unit(shown)], 1, tiff=False)
