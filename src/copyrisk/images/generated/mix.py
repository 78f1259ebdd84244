"""One made picture: a scene of some family, as a camera with random settings would take it."""

import math

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from copyrisk.images.degrade import resize
from copyrisk.images.generated.fields import Planes, log_uniform, normal
from copyrisk.images.generated.marks import glyphs, strokes
from copyrisk.images.generated.scenes import blocks, clouds, dead_leaves, gradient, subject
from copyrisk.images.pixels import Pixels
from copyrisk.settings import Size

# Each with its share of the pictures.
FAMILIES = {dead_leaves: 0.24, subject: 0.35, blocks: 0.05, clouds: 0.04, gradient: 0.02, strokes: 0.16, glyphs: 0.14}
# Multiples of these spread evenly from 0 to 1, so even the first few pictures are a fair mix of families and exposures.
FAMILY_STEP, EXPOSURE_STEP = (math.sqrt(5) - 1) / 2, math.sqrt(3) - 1
DARK, BRIGHT = 0.18, 0.08  # shares of the pictures
OVERSAMPLING = 1.5  # A scene is drawn larger and then reduced, which smooths its edges.


def picture(number: int, size: Size, channels: int, seed: int) -> Pixels:
    """H×W×C floats from 0 to 1, which depend on these arguments alone."""
    rng = np.random.default_rng([seed, number])
    family = list(FAMILIES)[np.searchsorted(np.cumsum(list(FAMILIES.values())), number * FAMILY_STEP % 1)]
    scene = family((round(OVERSAMPLING * size[0]), round(OVERSAMPLING * size[1])), channels, rng)
    planes = np.ascontiguousarray(resize(scene.transpose(1, 2, 0), size).transpose(2, 0, 1))
    planes = _exposed(_toned(_focused(planes, rng), rng), number * EXPOSURE_STEP % 1, rng)
    return np.ascontiguousarray(planes.clip(0, 1).transpose(1, 2, 0))


def _focused(planes: Planes, rng: Generator) -> Planes:
    """Some are blurred, and some sharpened."""
    kind = rng.random()
    if kind < 0.2:
        return gaussian_filter(planes, log_uniform(0.4, max(min(planes.shape[1:]) / 150, 1), rng), axes=(1, 2))
    if kind < 0.45:
        return planes + rng.uniform(0.3, 1.5) * (planes - gaussian_filter(planes, 0.8, axes=(1, 2)))
    return planes


def _toned(planes: Planes, rng: Generator) -> Planes:
    """Some get another contrast, and some another saturation."""
    if rng.random() < 0.4:
        middle = planes.mean()
        planes = middle + log_uniform(0.5, 1.8, rng) * (planes - middle)
    if rng.random() < 0.25:
        grey = planes.mean(0)
        planes = grey + max(rng.uniform(-0.5, 2.5), 0) * (planes - grey)
    return planes


def _exposed(planes: Planes, lot: float, rng: Generator) -> Planes:
    """A high `lot`, from 0 to 1, makes it dark or overexposed. Some get a sensor's noise."""
    if lot > 1 - DARK:
        planes = log_uniform(0.08, 0.8, rng) * planes.clip(0, 1) ** rng.uniform(1, 2.2)
    elif lot > 1 - DARK - BRIGHT:
        planes = rng.uniform(1, 1.4) * planes.clip(0) ** rng.uniform(0.5, 1)
    if rng.random() < 0.2:
        planes = planes + log_uniform(0.005, 0.06, rng) * np.sqrt(planes.clip(0.01)) * normal(planes.shape, rng)
    return planes
