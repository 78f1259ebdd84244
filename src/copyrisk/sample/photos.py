"""Night shots made from the sample photographs that come with scikit-image and Matplotlib."""

from collections.abc import Iterable

import numpy as np
from numpy.random import Generator
from PIL import Image

from copyrisk.images.pixels import Pixels, Range


def at_night(unit: Pixels, rng: Generator) -> Pixels:
    """Dark, with the noise of a small sensor."""
    dark = 0.3 * unit**1.3
    noisy = dark + rng.standard_normal(unit.shape) * np.sqrt(0.0008 * dark + 0.00002)
    return Range().to_unit(Range().from_unit(noisy))


def night_shots(names: Iterable[str]) -> dict[str, Pixels]:
    rng, shots = np.random.default_rng(0), {}
    for name in names:
        photo = _photograph(name).convert("RGB")
        photo.thumbnail((400, 400), Image.Resampling.LANCZOS)
        shots[name] = Range().from_unit(at_night(Range().to_unit(np.asarray(photo)), rng))
    return shots


def _photograph(name: str) -> Image.Image:
    from matplotlib.cbook import get_sample_data
    from skimage import data

    if name == "grace_hopper":
        return Image.open(str(get_sample_data("grace_hopper.jpg", asfileobj=False)))
    sample = getattr(data, name)()
    return Image.fromarray(sample[0] if isinstance(sample, tuple) else sample)
