"""The user's images as an image-to-image model gets them: cropped, and degraded if the user says so."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, count, islice, takewhile
from statistics import median_low

import numpy as np

from copyrisk.errors import InputError
from copyrisk.images.degrade import Degradation, resize
from copyrisk.images.pixels import Pixels, Ranges, centre_crop, digest, size_text, with_channels
from copyrisk.images.sources import Entry
from copyrisk.runs.store import Query
from copyrisk.settings import Settings, Size
from copyrisk.targets.base import Profile
from copyrisk.tasks.dataset import Dataset, ImageFiles, Item, common_channels, seeded

HELD_OUT = 12  # test images, unless told otherwise
CANDIDATES = 24  # images that are read to choose one draw's queries from
QUERY_SIDE = 512  # at most, unless told otherwise
QUERIES = 256  # at the top of a climb, unless told otherwise
LEAST_QUERY = 8  # pixels a side
CANDIDATE_SIDE, HELD_OUT_SIDE, TEST_SIDE = 1024, 512, 2048  # Of larger images, only the centre is used.


def held_out(images: int, settings: Settings) -> int:
    """Half of the images, up to `HELD_OUT`, and fewer where the attack's queries need the rest."""
    return min(HELD_OUT, max(images - (settings.queries or 1), 2), -(-images // 2))


def share(items: Sequence[Item], queries: int, draws: int, draw: int) -> Sequence[Item]:
    """What one draw may choose from. Draws get different items as far as there are enough."""
    if len(items) >= draws * queries:
        return items[draw - 1 :: draws]
    turn = (draw - 1) % len(items)
    return [*items[turn:], *items[:turn]]


def large_enough(query: Query) -> Query:
    if min(query.pixels.shape[:2]) < LEAST_QUERY:
        least = f"{LEAST_QUERY}×{LEAST_QUERY}"
        raise InputError(f"the query from {query.name} is {size_text(query.pixels)}: a fit needs {least} or more")
    return query


class ImageDataset(Dataset):
    def __init__(self, images: list[Entry], tests: list[Entry] | None, settings: Settings, profile: Profile):
        super().__init__(images, tests, settings, profile)
        self.degradation = Degradation.parse(settings.degrade)
        self.shrink, self._test_side = self.degradation.shrink, HELD_OUT_SIDE if tests is None else TEST_SIDE
        self.fixed_size = profile.size and (profile.size[0] * self.shrink, profile.size[1] * self.shrink)
        if self.fixed_size and {settings.query_size, settings.test_size} - {None, self.fixed_size}:
            raise InputError(f"{profile.name} takes only {self.fixed_size[0]}x{self.fixed_size[1]}: give no other size")
        used = self.specimens[: max(CANDIDATES, min(self.single_budget(), 200)) * settings.draws]
        deep: list[bool] = []

        def sample() -> Iterator[Pixels]:
            for entry in chain(used, self.tests[:200]):
                image = entry.load()
                deep.append(image.dtype != np.uint8)
                yield image

        found = common_channels(sample())
        self.channels = profile.channels or found
        # A bit depth is a fact about the files. A float range is about their content, so no test image sets it.
        whole = (image for image in (entry.load() for entry in self.tests) if image.dtype.kind == "u")
        measured = chain((entry.load() for entry in self.specimens), whole) if any(deep) else [np.zeros(1, np.uint8)]
        self.ranges = Ranges.measure(measured)

    def held_out(self, count: int) -> int:
        return held_out(count, self.settings)

    def budget(self) -> int:
        """A lone image is a single query, since a part of it is the test."""
        return self.settings.queries or (QUERIES if self.tests else 1)

    def single_budget(self) -> int:
        return self.settings.queries or 1

    def made_count(self) -> int:
        """Half are spare, to take the place of any that are refused."""
        return 2 * max(QUERIES, self.single_budget()) * self.settings.draws

    def made_size(self, usual: Size) -> Size:
        """Before degradation, which may reduce them."""
        (height, width), shrink = super().made_size(usual), Degradation.parse(self.settings.degrade).shrink
        if self.profile.size:
            return height * shrink, width * shrink
        return max(height, LEAST_QUERY * shrink), max(width, LEAST_QUERY * shrink)

    def read(self, entry: Entry) -> Pixels:
        return self.ranges.without_hot_pixels(with_channels(entry.load(), self.channels, entry.name))

    def test_query(self, entry: Entry, index: int) -> Query:
        image, side, size = self.read(entry), self._test_side, self.fixed_size or self.settings.test_size
        if max(image.shape[:2]) > side and not size:
            self.warnings.append(f"Of larger test images, the central {side}×{side} pixels were scored.")
        query = self.query(entry.name, image, size or (side, side), f"test {index}")
        return replace(query, label=entry.label, origin=digest(image))

    def query(self, name: str, image: Pixels, size: Size, purpose: str) -> Query:
        """The centre of an image, degraded with the random numbers of this purpose."""
        image = self._enlarged(image, self.fixed_size or (LEAST_QUERY * self.shrink,) * 2)
        height, width = (min(a, b) // self.shrink * self.shrink for a, b in zip(image.shape, size, strict=False))
        if not (height and width):
            raise InputError(f"{name} is {size_text(image)}, too small to reduce {self.shrink} times")
        clean = centre_crop(image, height, width)
        sent = self.degradation(clean, self.ranges.of(clean), seeded(self.settings, purpose))
        return Query(name, sent, clean if self.degradation.steps else None)

    def _enlarged(self, image: Pixels, least: Size) -> Pixels:
        """In proportion, until it covers `least`."""
        if (factor := max(least[0] / image.shape[0], least[1] / image.shape[1])) <= 1:
            return image
        self.warnings.append(f"Images smaller than {least[0]}×{least[1]} were enlarged to cover that size.")
        size, levels = (round(image.shape[0] * factor), round(image.shape[1] * factor)), self.ranges.of(image)
        return levels.from_unit(resize(levels.to_unit(image), size))

    def pool(self, draw: int) -> ImageFiles:
        if draw not in self._pools:
            self._pools[draw] = ImagePool(self, draw)
        return self._pools[draw]


class ImagePool(ImageFiles):
    """Its items have one size, so that they can be stacked. A recipe that makes its own queries takes `originals`."""

    dataset: ImageDataset
    cache_bytes = 2**27  # A picture attack asks about each image once.

    def __init__(self, dataset: ImageDataset, draw: int) -> None:
        super().__init__(dataset, share(dataset.entries, dataset.single_budget(), dataset.settings.draws, draw))
        self.draw, self.given_size = draw, dataset.fixed_size or dataset.settings.query_size

    def trimmed(self, image: Pixels) -> Pixels:
        side = max(CANDIDATE_SIDE, *(self.given_size or (0,)))
        return centre_crop(image, side, side).copy()

    def originals(self) -> Iterator[tuple[str, Pixels]]:
        """The images with their names, before they are cropped or degraded."""
        return map(self.image, takewhile(lambda index: self.has(index + 1), count()))

    def made_query(self, name: str, image: Pixels, size: Size, index: int) -> Query:
        return large_enough(self.dataset.query(name, image, size, f"query {self.draw} {index}"))

    def __len__(self) -> int:
        """With new random degradation, an image is a new query."""
        return max(super().__len__(), self.dataset.single_budget() * self.dataset.degradation.random)

    def query(self, index: int) -> Query:
        again = not self.has(index + 1) and index < len(self)
        name, image = self.image(index % super().__len__() if again else index)
        missing = [(0, max(wanted - length, 0)) for wanted, length in zip(self._size, image.shape, strict=False)]
        return self.made_query(name, np.pad(image, [*missing, (0, 0)], "symmetric"), self._size, index)

    @cached_property
    def _size(self) -> Size:
        """The usual size, to which larger images are cropped and smaller ones extended by mirroring."""
        shapes = [image.shape[:2] for _, image in islice(self.originals(), CANDIDATES)]
        height, width = (min(median_low(lengths), QUERY_SIDE) for lengths in zip(*shapes, strict=True))
        return self.given_size or (height, width)
