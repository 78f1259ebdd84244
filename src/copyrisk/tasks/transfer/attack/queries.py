"""Which images are asked about: those that say most about the rest of the pool, and then variations of them."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from torch import Tensor

from copyrisk.attacks.oracle import Oracle
from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.runs.store import Query
from copyrisk.tasks.transfer.dataset import TransferPool
from copyrisk.tasks.transfer.inputs import at_size

NOISE = 0.3  # the share of an answer that its features are taken not to explain
SMALLEST_CROP = 0.5  # of each side


def new_queries(oracle: Oracle, pool: TransferPool, features: Tensor | None, seed: int) -> Iterator[Query]:
    """`features` are those of the pool's first images. Without them, the pool's own order is random."""
    asked = {*oracle.names(), *oracle.refused_names()}
    surveyed = 0 if features is None else len(features)
    earlier = [index for index in range(surveyed) if pool.name(index) in asked]
    for index in most_telling(features, earlier, seed) if features is not None else ():
        yield Query(*pool.image(index))
    index = surveyed
    while pool.has(index + 1):
        if pool.name(index) not in asked:
            yield Query(*pool.image(index))
        index += 1
    for number in count(oracle.asked):
        name, image = pool.image(number % index)
        yield Query(name, varied(image, pool.ranges, np.random.default_rng([seed, number])))


def most_telling(features: Tensor, earlier: list[int], seed: int) -> Iterator[int]:
    """Each next row is the one whose answer would most reduce a linear head's doubt about all rows."""
    x = (features - features.mean(0)) / (features.std(0, correction=0) + 1e-3) / features.shape[1] ** 0.5
    doubt, left = x @ x.T, torch.ones(len(x), dtype=torch.bool)
    taste = 1 + 0.2 * torch.rand(len(x), generator=torch.Generator().manual_seed(seed))  # so that draws differ
    known = iter(earlier)
    while left.any():
        if (row := next(known, None)) is None:
            gains = taste * torch.linalg.vector_norm(doubt, dim=1).square() / (doubt.diagonal() + NOISE)
            yield (row := int(gains.masked_fill(~left, -1).argmax()))
        left[row], column = False, doubt[row].clone()
        doubt.addr_(column, column, alpha=-1 / (float(column[row]) + NOISE))


def varied(image: Pixels, ranges: Ranges, rng: np.random.Generator) -> Pixels:
    """A crop at the image's own size, which is mirrored half of the time."""
    share = rng.uniform(SMALLEST_CROP, 1)
    height, width = (max(round(share * side), 1) for side in image.shape[:2])
    top, left = rng.integers(image.shape[0] - height + 1), rng.integers(image.shape[1] - width + 1)
    crop = image[top : top + height, left : left + width][:, :: rng.choice([1, -1])]
    return at_size(np.ascontiguousarray(crop), image.shape[:2], ranges)
