"""Two measures that say more to a newcomer than PSNR: the share of a model's effect, and how different pictures look.

Neither has a part in the verdict.
"""

import math
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from statistics import fmean

import numpy as np

from copyrisk.images.pixels import Pixels, centre_crop, with_channels
from copyrisk.runs.image import FLIP_SIDE, Effect, Flip
from copyrisk.tasks.image.quality import PSNR, decibels

BACKDROP = 0.5  # the grey that shows through a transparent picture


def effect(plain: Sequence[float], copies: Iterable[Sequence[float]], baseline: Sequence[float]) -> Effect:
    """From each imitation's mean squared error on each test image. `plain` are those of doing nothing.

    The errors are pooled, so an image that the model leaves alone needs no share of its own. Their roots are compared,
    so a copy that applies the effect at half strength gets one half.
    """
    whole = fmean(plain)
    if decibels(whole) >= PSNR.invisible:
        return Effect(size=math.sqrt(whole), copied=None, baseline=None)

    def share(errors: Sequence[float]) -> float:
        return 1 - math.sqrt(fmean(errors) / whole)

    return Effect(size=math.sqrt(whole), copied=fmean(map(share, copies)), baseline=share(baseline))


def as_seen(image: Pixels, alpha: bool) -> Pixels | None:
    """The centre of an image in [0, 1] as a screen shows it, or None if its channels are neither grey nor colour."""
    if image.shape[2] - alpha not in (1, 3):
        return None
    centre = centre_crop(image, FLIP_SIDE, FLIP_SIDE).clip(0, 1)
    if alpha:
        centre = BACKDROP + centre[..., -1:] * (centre[..., :-1] - BACKDROP)
    return np.ascontiguousarray(with_channels(centre, 3, "an answer"), np.float32)


def flip(answers: Sequence[Pixels], copies: Iterable[Sequence[Pixels]], baseline: Sequence[Pixels]) -> Flip | None:
    """The mean FLIP error (Andersson et al., 2020) of pictures from `as_seen`, where its library can be installed."""
    if not (answers and find_spec("flip_evaluator")):
        return None
    from flip_evaluator import evaluate

    def distance(guesses: Sequence[Pixels]) -> float:
        return fmean(evaluate(*pair, "LDR", applyMagma=False)[1] for pair in zip(answers, guesses, strict=True))

    return Flip(copied=fmean(map(distance, copies)), baseline=distance(baseline))
