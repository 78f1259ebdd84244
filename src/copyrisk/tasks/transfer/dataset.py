"""The user's images as these models get them: whole, at their own depth, and shrunk only if they are large."""

from collections import Counter
from itertools import chain
from typing import ClassVar

import numpy as np

from copyrisk.errors import InputError
from copyrisk.images.pixels import Pixels, Ranges, with_channels, within
from copyrisk.images.sources import Entry
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Query, Store
from copyrisk.settings import Settings, Size
from copyrisk.targets.base import Profile
from copyrisk.tasks.dataset import Dataset, ImageFiles, common_channels
from copyrisk.tasks.transfer.inputs import INPUTS, Inputs, at_size

SAMPLE = 24  # images that settle the shape and the range
FEW_TESTS = 12  # that a small folder gives up, as far as half of it goes


class TransferDataset(Dataset):
    queries: ClassVar[int]  # at the top of a climb, unless told otherwise
    most_tests: ClassVar[int]  # that are held out, unless told otherwise
    most_paid_tests: ClassVar[int]  # likewise, for a service
    largest_sent: ClassVar[int]  # pixels a side
    largest_seen: ClassVar[int]  # by the copy

    def __init__(self, images: list[Entry], tests: list[Entry] | None, settings: Settings, profile: Profile):
        super().__init__(images, tests, settings, profile)
        if not self.tests:
            raise InputError("this kind of model can only be audited on many images, and there is one")
        if profile.size and settings.query_size not in (None, profile.size):
            raise InputError(f"{profile.name} takes only {profile.size[0]}x{profile.size[1]}: give no other size")
        self.fixed, sample = profile.size or settings.query_size, self.specimens[:SAMPLE]
        sizes, deep = Counter[Size](), set[bool]()

        def noted(image: Pixels) -> Pixels:
            sizes[image.shape[0], image.shape[1]] += 1
            deep.add(image.dtype != np.uint8)
            return image

        channels = common_channels(noted(entry.load()) for entry in sample)
        # A bit depth is a fact about the files. A float range is about their content, so no test image sets it.
        whole = (image for image in (entry.load() for entry in self.tests) if image.dtype.kind == "u")
        measured = chain((entry.load() for entry in self.specimens), whole) if any(deep) else [np.zeros(1, np.uint8)]
        self.ranges, self.usual = Ranges.measure(measured), self.fixed or sizes.most_common(1)[0][0]
        crop = 1.0 if profile.crops and not self.fixed else None
        size = within((min(self.usual),) * 2 if crop else self.usual, self.largest_seen)
        self.inputs = Inputs(profile.channels or channels, size, self.ranges, crop)

    def held_out(self, count: int) -> int:
        most = self.most_paid_tests if self.profile.remote else self.most_tests
        return min(max(-(-count // 4), min(FEW_TESTS, -(-count // 2))), most)

    def budget(self) -> int:
        return self.settings.queries or self.queries

    def single_budget(self) -> int:
        return self.settings.queries or min(self.queries, len(self.entries))

    def read(self, entry: Entry) -> Pixels:
        image = self.ranges.without_hot_pixels(with_channels(entry.load(), self.inputs.channels, entry.name))
        return at_size(image, self.settings.query_size or within(image.shape[:2], self.largest_sent), self.ranges)

    def pool(self, draw: int) -> "TransferPool":
        pool = self._pools.setdefault(1, TransferPool(self, self.entries))
        assert isinstance(pool, TransferPool)
        return pool

    def recall(self, store: Store) -> None:
        self.inputs = (store.get(INPUTS) if store.planned(TEST) else None) or self.inputs

    def record(self, store: Store) -> None:
        store.set(INPUTS, self.inputs)


class PlaneDataset(TransferDataset):
    """For answers with a value at each pixel. Text and cells are lost if an image is shrunk far."""

    queries, most_tests, most_paid_tests, largest_sent, largest_seen = 256, 128, 24, 1024, 640


class VectorDataset(TransferDataset):
    """Its tests are sent as a classifier's are, so that a service's first answers can be kept."""

    queries, most_tests, most_paid_tests, largest_sent, largest_seen = 1024, 256, 256, 512, 256
    random_tests, unasked = True, 0

    def read(self, entry: Entry) -> Pixels:
        image = super().read(entry)
        return at_size(image, self.fixed, self.ranges) if self.fixed else image


class TransferPool(ImageFiles):
    """Its items have one size, so that they can be stacked. The built-in recipe sends each `image` as it is."""

    dataset: TransferDataset
    cache_bytes = 2**28

    def query(self, index: int) -> Query:
        name, image = self.image(index)
        return Query(name, at_size(image, within(self.dataset.usual, self.dataset.largest_sent), self.ranges))
