"""Which pixels to spend the budget on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, cycle, islice

import numpy as np
from numpy.random import Generator

from copyrisk.images.pixels import Pixels, Range, centre_crop, digest
from copyrisk.runs.store import Query
from copyrisk.settings import Size
from copyrisk.tasks.dataset import seeded
from copyrisk.tasks.image.dataset import CANDIDATES, QUERY_SIDE, ImageDataset, ImagePool

TILES_ACROSS = 5
LEAST_TILE, LARGEST_TILE = 32, 96
SPARE = 1.5  # a mosaic needs this many times its area to choose from
FULL_SIZE, SMALL_SIDE = 16, 256  # queries; pixels a side of those after them

Named = tuple[str, Pixels]


def random_queries(pool: ImagePool) -> Iterator[Query]:
    """The centre of each image in turn."""
    chosen = cycle(pool.originals()) if pool.dataset.degradation.random else pool.originals()
    for index, (name, image) in enumerate(chosen):  # With new noise, an image is a new query.
        yield pool.made_query(name, image, pool.given_size or (QUERY_SIDE, QUERY_SIDE), index)


def telling_queries(pool: ImagePool) -> Iterator[Query]:
    """A mosaic, the images, and then variations of them without end. A larger budget only takes more of these."""
    dataset, originals = pool.dataset, pool.originals()
    if not dataset.tests:  # A part of the only image is the test, so no other query may show it.
        yield from random_queries(pool)
        return
    first, rng = list(islice(originals, CANDIDATES)), seeded(dataset.settings, f"draw {pool.draw}")
    largest = max((image.shape[:2] for _, image in first), key=np.prod)
    size = pool.given_size or (min(largest[0], QUERY_SIDE), min(largest[1], QUERY_SIDE))
    # A local model's queries cost only time, and at the high rungs a fit gains from more pictures, not larger ones.
    free = not (pool.given_size or dataset.profile.remote or dataset.settings.queries)
    small = (min(size[0], SMALL_SIDE), min(size[1], SMALL_SIDE)) if free else size

    def worth(one: Named) -> float:
        crop = centre_crop(one[1], *size)
        return detail(dataset.ranges.to_unit(crop)) * crop.size

    # A mosaic of one tile is one of the images.
    sheets = [sheet for sheet in _mosaic(first, size, dataset, rng) if max(size) >= 1.5 * LEAST_TILE]
    for sheet in sheets:
        yield pool.made_query(f"a mosaic from {len(first)} of the images", sheet, size, 0)
    indices = count(len(sheets))
    for (name, image), index in zip(chain(sorted(first, key=worth, reverse=True), originals), indices, strict=False):
        query = pool.made_query(name, image, size if index < FULL_SIZE else small, index)
        yield replace(query, origin=digest(image))
    for (name, image), index in zip(chain.from_iterable(pool.originals() for _ in count()), indices, strict=False):
        own = size if index < FULL_SIZE else small
        varied = variation(image, own, dataset.ranges.of(image), seeded(dataset.settings, f"vary {pool.draw} {index}"))
        yield replace(pool.made_query(f"a variation of {name}", varied, own, index), origin=digest(image))


def variation(image: Pixels, size: Size, levels: Range, rng: Generator) -> Pixels:
    """Another part of the image, perhaps mirrored, under another light. Nothing is resampled, so its grain stays."""
    height, width = (min(length, most) for length, most in zip(image.shape, size, strict=False))
    rim = [(length // 8,) * 2 for length in (height, width)]
    padded = np.pad(image, [*rim, (0, 0)], "reflect")
    top, left = (rng.integers(spare + 1) for spare in (padded.shape[0] - height, padded.shape[1] - width))
    unit = levels.to_unit(padded[top : top + height, left : left + width][:, :: rng.choice([1, -1])]).clip(0, 1)
    grey = unit.mean(2, keepdims=True)
    saturated = (grey + (unit - grey) * rng.lognormal(0, 0.3)).clip(0, 1)
    # Gamma turns about the image's own mean, so that a dark picture stays a dark one.
    mean = max(float(grey.mean()), 1e-3)
    # It is hardly made brighter, since an enhancer's answer would then leave its range.
    gains = rng.uniform(0.65, 1.1) * rng.lognormal(0, 0.07, image.shape[2])
    lit = gains * mean * (saturated / mean) ** rng.lognormal(0, 0.15)
    return levels.from_unit(lit.clip(0, 1).astype(np.float32))


def _mosaic(found: list[Named], size: Size, dataset: ImageDataset, rng: Generator) -> list[Pixels]:
    deepest = dataset.ranges.of(max((image for _, image in found), key=lambda image: image.itemsize))
    alike = [deepest.from_unit(dataset.ranges.to_unit(image)) for _, image in found]
    return mosaics(alike, size, 1, dataset.shrink, rng)


def detail(unit: Pixels) -> float:
    """How much an image changes from pixel to pixel. A flat region shows little of what a model does."""
    return float(sum(np.abs(np.diff(unit, axis=axis)).mean() for axis in (0, 1) if unit.shape[axis] > 1))


def mosaics(images: Sequence[Pixels], size: Size, count: int, multiple: int, rng: Generator) -> list[Pixels]:
    """`count` images of `size`, tiled from all `images`; or none if those are too few to choose from.

    One image shows one scene. A mosaic of the same size shows many, and more of their busy parts. Tile
    sides are multiples of `multiple`, so that a later reduction does not smear the seams.
    """
    side = min(max(math.isqrt(size[0] * size[1]) // TILES_ACROSS, LEAST_TILE), LARGEST_TILE)
    grid = [max(round(length / side), 1) for length in size]
    height, width = (-(-length // (n * multiple)) * multiple for length, n in zip(size, grid, strict=True))
    tiles = [list(_tiles(image, height, width)) for image in images]
    needed = count * grid[0] * grid[1]
    if sum(map(len, tiles)) < SPARE * needed:
        return []
    # Each image offers its tiles by turns, the busy ones likelier to come first.
    offers = [(turn, rng.random(), tile) for own in tiles for turn, tile in enumerate(_ranked(own, rng))]
    chosen = np.stack([tile for *_, tile in sorted(offers, key=lambda offer: offer[:2])[:needed]])
    sheets = rng.permutation(chosen).reshape(count, *grid, height, width, -1).swapaxes(2, 3)
    return list(sheets.reshape(count, grid[0] * height, grid[1] * width, -1)[:, : size[0], : size[1]])


def _tiles(image: Pixels, height: int, width: int) -> Iterator[Pixels]:
    for top in range(0, image.shape[0] - height + 1, height):
        for left in range(0, image.shape[1] - width + 1, width):
            yield image[top : top + height, left : left + width]


def _ranked(tiles: list[Pixels], rng: Generator) -> list[Pixels]:
    # No steeper: a query of nothing but its busiest texture cost 5 dB.
    odds = np.array([detail(tile.astype(np.float32)) for tile in tiles]) + 1e-30
    return [tiles[index] for index in np.argsort(rng.exponential(size=len(tiles)) / odds)]
