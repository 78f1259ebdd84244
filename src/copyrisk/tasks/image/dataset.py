"""The user's images, split between the attack and the test, and made ready to send."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, cycle, islice
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from copyrisk.errors import InputError
from copyrisk.images.degrade import Degradation
from copyrisk.images.pixels import Pixels, Ranges, centre_crop, digest, size_text, with_channels
from copyrisk.images.sources import Entry
from copyrisk.runs.store import Query
from copyrisk.settings import Settings, Size
from copyrisk.targets.base import Profile
from copyrisk.tasks.image.attack.queries import detail, mosaics

HELD_OUT = 12  # test images, unless told otherwise
CANDIDATES = 24  # images that are read to choose one draw's queries from
QUERY_SIDE = 512  # at most, unless told otherwise
CANDIDATE_SIDE, HELD_OUT_SIDE, TEST_SIDE = 1024, 512, 2048  # of larger images, only the centre is used
MOST_MOSAICS = 32

Item = TypeVar("Item")


def split(
    items: Sequence[Item], tests: Sequence[Item] | None, settings: Settings, usual: int = HELD_OUT
) -> tuple[list[Item], list[Item]]:
    """The attack's items in random order, and the test's. Whatever the counts, the first test is the same."""
    shuffled = [items[index] for index in np.random.default_rng(settings.seed).permutation(len(items))]
    if tests is not None:
        return shuffled, list(tests[: settings.test_count])
    spare = max(len(items) - (settings.queries or 1), 2)
    held = min(settings.test_count or min(usual, spare, -(-len(items) // 2)), len(items) - 1)
    return shuffled[held:], shuffled[:held]


def share(items: Sequence[Item], settings: Settings, draw: int) -> Sequence[Item]:
    """What one draw may choose from. Draws get different items as far as there are enough."""
    if len(items) >= settings.draws * (settings.queries or 1):
        return items[draw - 1 :: settings.draws]
    turn = (draw - 1) % len(items)
    return [*items[turn:], *items[:turn]]


def common_channels(images: Iterable[Pixels]) -> int:
    """Colour if any image has some. Among grey files, one that is saved as RGB but has none is grey."""
    counts, coloured = [], False
    for image in images:
        counts.append(image.shape[2])
        coloured = coloured or (image.shape[2] == 3 and bool((image != image[..., :1]).any()))
    if set(counts) == {1, 3}:
        return 3 if coloured else 1
    return max(sorted(set(counts)), key=counts.count)


def seeded(settings: Settings, purpose: str) -> Generator:
    return np.random.default_rng([settings.seed, zlib.crc32(purpose.encode())])


class Material:
    """Reading the images that will be used comes first, so that a bad file is found before any is sent."""

    def __init__(self, images: list[Entry], tests: list[Entry] | None, settings: Settings, profile: Profile):
        self.settings, self.profile, self.images, self.given_tests = settings, profile, images, tests
        self.pool, self.tests = split(images, tests, settings)
        self.degradation = Degradation.parse(settings.degrade)
        self.warnings: list[str] = []
        self._fixed = profile.size and (profile.size[0] * self.shrink, profile.size[1] * self.shrink)
        if self._fixed and {settings.query_size, settings.test_size} - {None, self._fixed}:
            raise InputError(f"{profile.name} takes only {self._fixed[0]}x{self._fixed[1]}: give no other size")
        used = self.pool[: max(CANDIDATES, min(settings.queries or 1, 200)) * settings.draws]
        self._sample = used + self.tests[:200]
        deep: list[bool] = []

        def read() -> Iterator[Pixels]:
            for entry in self._sample:
                image = entry.load()
                deep.append(image.dtype != np.uint8)
                yield image

        found = common_channels(read())
        self.channels = profile.channels or found
        self._deep = any(deep)

    @property
    def shrink(self) -> int:
        return self.degradation.shrink

    @cached_property
    def ranges(self) -> Ranges:
        """A bit depth is a fact about the files. A float range is about their content, so no test sets it."""
        if not self._deep:
            return Ranges.measure([np.zeros(1, np.uint8)])
        whole = (image for image in (entry.load() for entry in self.tests) if image.dtype.kind == "u")
        return Ranges.measure(chain((entry.load() for entry in self.pool), whole))

    def test_queries(self) -> Iterator[Query]:
        return (self.test_query(entry, index) for index, entry in enumerate(self.tests))

    def test_query(self, entry: Entry, index: int) -> Query:
        side = HELD_OUT_SIDE if self.given_tests is None else TEST_SIDE
        image = self.read(entry)
        clean = self._cropped(image, self._fixed or self.settings.test_size or (side, side), entry.name)
        if max(image.shape[:2]) > side and not (self._fixed or self.settings.test_size):
            self.warnings.append(f"Of larger test images, the central {side}×{side} pixels were scored.")
        sent = self.spoilt(clean, f"test {index}")
        return Query(entry.name, sent, clean if self.degradation.steps else None, entry.label, digest(image))

    def attack_queries(self, draw: int, taken: set[str]) -> Iterator[Query]:
        """`taken` holds the digests of the test images, which no query may repeat."""
        count, rng = self.settings.queries or 1, seeded(self.settings, f"draw {draw}")
        found = self._candidates(share(self.pool, self.settings, draw), taken)
        picky = self.settings.recipe == "fast" and bool(self.tests) and count <= MOST_MOSAICS
        first = list(islice(found, max(CANDIDATES, count) if picky else 1))
        if not first:
            raise InputError("every image of --images is also a test image: the attack needs its own")
        largest = max((image.shape[:2] for _, image in first), key=np.prod)
        usual = min(largest[0], QUERY_SIDE), min(largest[1], QUERY_SIDE)
        size = self._fixed or self.settings.query_size or usual
        chosen: Iterable[tuple[str, Pixels]] = chain(first, found)
        if picky:
            chosen = self._informative(first, size, count, rng)
        elif not (self._fixed or self.settings.query_size):
            size = QUERY_SIDE, QUERY_SIDE
        if self.degradation.random:
            chosen = cycle(chosen)  # with new noise, an image is a new query
        for index, (name, image) in enumerate(islice(chosen, count)):
            yield Query(name, self.spoilt(self._cropped(image, size, name), f"query {draw} {index}"))

    def read(self, entry: Entry) -> Pixels:
        return with_channels(entry.load(), self.channels, entry.name)

    def spoilt(self, clean: Pixels, purpose: str) -> Pixels:
        return self.degradation(clean, self.ranges.of(clean), seeded(self.settings, purpose))

    def _candidates(self, entries: Iterable[Entry], taken: set[str]) -> Iterator[tuple[str, Pixels]]:
        side = max(CANDIDATE_SIDE, *(self._fixed or self.settings.query_size or (0,)))
        for entry in entries:
            image = self.read(entry)
            if digest(image) in taken:
                self.warnings.append("Images that are also test images were kept from the attack.")
            else:
                yield entry.name, centre_crop(image, side, side).copy()

    def _informative(
        self, found: list[tuple[str, Pixels]], size: Size, count: int, rng: Generator
    ) -> list[tuple[str, Pixels]]:
        deepest = self.ranges.of(max((image for _, image in found), key=lambda image: image.itemsize))
        alike = [deepest.from_unit(self.ranges.to_unit(image)) for _, image in found]
        if sheets := mosaics(alike, size, count, self.shrink, rng):
            return [(f"a mosaic from {len(found)} of the images", sheet) for sheet in sheets]
        crops = [(name, centre_crop(image, *size)) for name, image in found]
        return sorted(crops, key=lambda crop: -detail(self.ranges.to_unit(crop[1])) * crop[1].size)

    def _cropped(self, image: Pixels, size: Size, name: str) -> Pixels:
        height, width = (min(a, b) // self.shrink * self.shrink for a, b in zip(image.shape, size, strict=False))
        if self._fixed and (height, width) != self._fixed:
            wanted = f"{self._fixed[0]}×{self._fixed[1]}"
            raise InputError(f"{name} is {size_text(image)}, smaller than the {wanted} that the target takes")
        if not (height and width):
            raise InputError(f"{name} is {size_text(image)}, too small to reduce {self.shrink} times")
        return centre_crop(image, height, width)
