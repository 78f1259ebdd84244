"""Which pixels to spend the budget on."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, cycle, islice

import numpy as np
from numpy.random import Generator

from copyrisk.images.pixels import Pixels, Ranges, centre_crop, digest
from copyrisk.runs.store import Query
from copyrisk.settings import Size
from copyrisk.tasks.dataset import seeded
from copyrisk.tasks.image.dataset import CANDIDATES, QUERY_SIDE, ImagePool

TILES_ACROSS = 5
LEAST_TILE, LARGEST_TILE = 32, 96
SPARE = 1.5  # a mosaic needs this many times its area to choose from
MOST_MOSAICS = 32

Named = tuple[str, Pixels]


def chosen_queries(pool: ImagePool, count: int, seek_detail: bool) -> Iterator[Query]:
    """The attack's `count` queries, and then others to take the place of any that are refused."""
    dataset, originals = pool.dataset, pool.originals()
    selects = seek_detail and bool(dataset.tests) and count <= MOST_MOSAICS
    first = list(islice(originals, max(CANDIDATES, count) if selects else 1))
    size = pool.given_size or (QUERY_SIDE, QUERY_SIDE)
    if selects:
        largest = max((image.shape[:2] for _, image in first), key=np.prod)
        size = pool.given_size or (min(largest[0], QUERY_SIDE), min(largest[1], QUERY_SIDE))
        rng = seeded(dataset.settings, f"draw {pool.draw}")
        first = _most_informative(first, size, count, dataset.ranges, dataset.shrink, rng)
    chosen: Iterable[Named] = chain(first, originals)
    if dataset.degradation.random:
        chosen = cycle(chosen)  # With new noise, an image is a new query.
    for index, (name, image) in enumerate(chosen):
        yield pool.made_query(name, image, size, index)


def _most_informative(
    found: list[Named], size: Size, count: int, ranges: Ranges, multiple: int, rng: Generator
) -> list[Named]:
    """Mosaics if the images are enough for those, and then centre crops, the most detailed first."""
    deepest = ranges.of(max((image for _, image in found), key=lambda image: image.itemsize))
    alike = [deepest.from_unit(ranges.to_unit(image)) for _, image in found]
    sheets = [(f"a mosaic from {len(found)} of the images", one) for one in mosaics(alike, size, count, multiple, rng)]
    crops = [(name, centre_crop(image, *size)) for name, image in found]
    crops.sort(key=lambda crop: -detail(ranges.to_unit(crop[1])) * crop[1].size)
    tiled = {digest(image) for _, image in sheets}  # A mosaic of one tile is one of the images.
    return sheets + [crop for crop in crops if digest(crop[1]) not in tiled]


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
