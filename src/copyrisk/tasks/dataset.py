"""The user's images, split between the attack and the test."""

import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import ClassVar, TypeVar

import numpy as np
from numpy.random import Generator

from copyrisk.attacks.pool import Pool
from copyrisk.errors import InputError
from copyrisk.images.generated import MadePictures
from copyrisk.images.pixels import Pixels, Range, Ranges, digest, within
from copyrisk.images.sources import Entry
from copyrisk.progress import Progress
from copyrisk.runs.store import Query, Store
from copyrisk.settings import Settings, Size
from copyrisk.targets.base import Profile

MADE_PICTURES = 2**18  # A recipe's random order depends on the pool's length, so that does not follow the queries.
MADE_SIDE = 512  # at most, unless told otherwise
FORM_SAMPLE = 100  # test images that give made pictures their size, channels and depth

Item = TypeVar("Item")


def seeded(settings: Settings, purpose: str) -> Generator:
    return np.random.default_rng([settings.seed, zlib.crc32(purpose.encode())])


def common_channels(images: Iterable[Pixels]) -> int:
    """Colour if any image has some. Among grey files, one that is saved as RGB but has none is grey."""
    counts, coloured = [], False
    for image in images:
        counts.append(image.shape[2])
        coloured = coloured or (image.shape[2] == 3 and bool((image != image[..., :1]).any()))
    if set(counts) == {1, 3}:
        return 3 if coloured else 1
    return max(sorted(set(counts)), key=counts.count)


def whole_range(image: Pixels, name: str) -> Range:
    """The range of a test image's bit depth. Floats have none but the usual one, and their values may not set it."""
    if image.dtype.kind == "u":
        return Ranges().of(image)
    if (own := Ranges().of(image)).low < -0.5 or own.high > 1.5:
        raise InputError(
            f"--images generated needs float test images to lie from 0 to 1, and {name} spans {own}: scale them, "
            "or save them with 8 or 16 bits"
        )
    return Range("float32", 0, 1)


def split(
    items: Sequence[Item], tests: Sequence[Item] | None, settings: Settings, usual: int, *, random_tests: bool = False
) -> tuple[list[Item], list[Item]]:
    """The attack's items in random order, and the test's. Without `tests`, `usual` items are held out by default."""
    rng = np.random.default_rng(settings.seed)
    shuffled = [items[index] for index in rng.permutation(len(items)).tolist()]
    if tests is not None:
        order = rng.permutation(len(tests)).tolist() if random_tests else range(len(tests))
        return shuffled, [tests[index] for index in sorted(order[: settings.test_count])]
    held = min(settings.test_count or usual, len(items) - 1)
    return shuffled[held:], shuffled[:held]


class Dataset(ABC):
    """A kind says how an image is read and sent. This class keeps duplicates of test images from the attack.

    With no `images`, the attack gets made pictures.
    """

    entries: Sequence[Entry]  # the attack's
    specimens: Sequence[Entry]  # which show the size, channels and range of those
    ranges: Ranges  # of the images as they are sent
    random_tests: ClassVar[bool] = False  # whether `--test-count` takes random images of `--test`, or the first
    unasked: ClassVar[int] = 16  # the queries that a service may get unless the user names a number; 0 if too few

    def __init__(self, images: list[Entry], tests: list[Entry] | None, settings: Settings, profile: Profile) -> None:
        self.settings, self.profile = settings, profile
        self.entries, self.tests = split(
            images, tests, settings, self.held_out(len(images)), random_tests=self.random_tests
        )
        self.specimens, self.generated = self.entries, not images
        if self.generated:
            self.entries = made = self._made_pictures()
            self.specimens = [made.specimen()]
        self.warnings: list[str] = []
        self._pools: dict[int, ImageFiles] = {}

    @abstractmethod
    def held_out(self, count: int) -> int:
        """How many of so many images are tests, unless the user says otherwise."""

    @abstractmethod
    def budget(self) -> int:
        """The most queries for one copy."""

    def single_budget(self) -> int:
        """Those for a recipe that does not climb."""
        return self.budget()

    @abstractmethod
    def read(self, entry: Entry) -> Pixels:
        """An image in the form in which the pool holds it. Two that are equal in this form are duplicates."""

    def made_count(self) -> int:
        """How many made pictures the attack may choose from."""
        return max(MADE_PICTURES, self.settings.queries or 0)

    def made_size(self, usual: Size) -> Size:
        """Their size, where most test images have the `usual` one."""
        return self.profile.size or self.settings.query_size or within(usual, MADE_SIDE)

    def test_query(self, entry: Entry, index: int) -> Query:
        return Query(entry.name, self.read(entry), label=entry.label)

    def test_queries(self) -> Iterator[Query]:
        return (self.test_query(entry, index) for index, entry in enumerate(self.tests))

    def pool(self, draw: int) -> "ImageFiles":
        """By default, all draws share one."""
        if not self._pools:
            self._pools[1] = ImageFiles(self, self.entries)
        return self._pools[1]

    def check(self, progress: Progress) -> None:
        """Read what the attack will need, so that a bad file is found before anything is bought."""
        for draw in range(1, self.settings.draws + 1):
            if not self.pool(draw).has(1):
                raise InputError("every image of --images is also a test image: the attack needs its own")

    def recall(self, store: Store) -> None:
        """Take back what `record` has stored, so that a resumed run prepares its images as it began."""
        return

    def record(self, store: Store) -> None:
        """Store what a later reader of the ledger needs to know about how the images were prepared."""
        return

    @cached_property
    def test_digests(self) -> set[str]:
        return {digest(self.read(entry)) for entry in self.tests}

    def _made_pictures(self) -> MadePictures:
        """They have the test images' size, channels and depth, and nothing else of them."""
        sizes, ranges = Counter[Size](), list[Range]()

        def sample() -> Iterator[Pixels]:
            for entry in self.tests[:FORM_SAMPLE]:
                image = entry.load()
                sizes[image.shape[0], image.shape[1]] += 1
                ranges.append(whole_range(image, entry.name))
                yield image

        channels, size = common_channels(sample()), self.made_size(sizes.most_common(1)[0][0])
        deepest = max(ranges, key=lambda levels: (np.dtype(levels.dtype).itemsize, levels.high))
        return MadePictures(size, channels, deepest, self.settings.seed, range(self.made_count()))


class ImageFiles(Pool):
    """Files are read only as far as they are needed, so taking the length reads them all.

    Made pictures need no check against the tests, so each is made only when it is wanted.
    """

    cache_bytes = 2**29  # of its images, which are kept once they have been read

    def __init__(self, dataset: Dataset, entries: Sequence[Entry]) -> None:
        super().__init__(dataset.ranges)
        self.dataset, self._checked = dataset, list[Entry]()
        self._entries, self._unread = (entries, iter(())) if dataset.generated else (self._checked, iter(entries))
        self._cache: dict[int, Pixels] = {}
        self._cached_bytes = self.duplicates = 0

    def has(self, count: float) -> bool:
        """Whether there are so many images that are no test images."""
        while len(self._entries) < count and (entry := next(self._unread, None)):
            image = self.dataset.read(entry)
            if digest(image) in self.dataset.test_digests:
                self.duplicates += 1
                self.dataset.warnings.append("Images that are also test images were kept from the attack.")
                continue
            self._keep(len(self._checked), image)
            self._checked.append(entry)
        return len(self._entries) >= count

    def trimmed(self, image: Pixels) -> Pixels:
        """As much of an image as a query can use."""
        return image

    def image(self, index: int) -> tuple[str, Pixels]:
        """Its name and its pixels, as the dataset reads them."""
        if not self.has(index + 1):
            raise IndexError(f"the pool holds only {len(self._entries)} images")
        entry = self._entries[index]
        return entry.name, self._cache[index] if index in self._cache else self._keep(index, self.dataset.read(entry))

    def name(self, index: int) -> str:
        """Of an image that it is known to have."""
        return self._entries[index].name

    def __len__(self) -> int:
        self.has(np.inf)
        return len(self._entries)

    def query(self, index: int) -> Query:
        return Query(*self.image(index))

    def names(self) -> list[str]:
        self.has(np.inf)
        entries = self._entries
        return entries.names() if isinstance(entries, MadePictures) else [entry.name for entry in entries]

    def _keep(self, index: int, image: Pixels) -> Pixels:
        """The trimmed image, which is cached while there is room."""
        image = self.trimmed(image)
        self._cached_bytes += image.nbytes
        if self._cached_bytes <= self.cache_bytes:
            self._cache[index] = image
        return image
