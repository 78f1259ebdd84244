"""The user's images as a classifier and its copy get them: with 8 bits, and the queries all of one shape."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from copyrisk.errors import InputError
from copyrisk.images.pixels import Pixels, Ranges, within
from copyrisk.images.sources import Entry
from copyrisk.progress import Progress
from copyrisk.runs.facts import Fact
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Query, Store
from copyrisk.settings import Settings
from copyrisk.targets.base import Profile
from copyrisk.tasks.classifier.inputs import Preprocessing
from copyrisk.tasks.dataset import Dataset, common_channels

QUERIES = 2000  # unless told otherwise
HELD_OUT = 1000  # at most, unless told otherwise: an interval of about two points either way
HELD_OUT_SHARE = 4  # and one image in this many
QUERY_SIDE = 224  # at most, unless told otherwise
SAMPLE = 100  # images that settle the shape and the range

PREPROCESSING: Fact[Preprocessing] = Fact("uniform", Preprocessing)


class ClassifierDataset(Dataset):
    random_tests = True  # Folders are sorted by class, so the first images would not do.
    unasked = 0

    def __init__(self, images: list[Entry], tests: list[Entry] | None, settings: Settings, profile: Profile):
        super().__init__(images, tests, settings, profile)
        if not self.tests:
            raise InputError("a classifier's audit needs many images, and --images holds one")
        self.ranges = Ranges.measure([np.zeros(1, np.uint8)])
        self.preprocessing = _preprocessing(self.specimens[:SAMPLE], settings, profile)

    def held_out(self, count: int) -> int:
        return min(HELD_OUT, -(-count // HELD_OUT_SHARE))

    def budget(self) -> int:
        return self.settings.queries or min(QUERIES, len(self.entries) - self.pool(1).duplicates)

    def read(self, entry: Entry) -> Pixels:
        return self.preprocessing.seen(entry.load(), entry.name)

    def test_query(self, entry: Entry, index: int) -> Query:
        return Query(entry.name, self.preprocessing.sent(entry.load(), entry.name), label=entry.label)

    def check(self, progress: Progress) -> None:
        """The attack may use any image, so all are read."""
        for count in range(0, len(self.entries), 256):
            progress("Reading images", count / len(self.entries))
            self.pool(1).has(count + 256)
        super().check(progress)

    def recall(self, store: Store) -> None:
        self.preprocessing = (store.get(PREPROCESSING) if store.planned(TEST) else None) or self.preprocessing

    def record(self, store: Store) -> None:
        store.set(PREPROCESSING, self.preprocessing)


def stored_preprocessing(store: Store) -> Preprocessing:
    if (found := store.get(PREPROCESSING)) is None:
        raise InputError("the run's ledger does not say how its images were prepared: add --fresh to start anew")
    return found


def _preprocessing(sample: Sequence[Entry], settings: Settings, profile: Profile) -> Preprocessing:
    if profile.size and settings.query_size not in (None, profile.size):
        raise InputError(f"{profile.name} takes only {profile.size[0]}x{profile.size[1]}: give no other size")
    fixed = profile.size or settings.query_size
    commonest = Counter(entry.load().shape[:2] for entry in sample).most_common(1)[0][0]
    square = profile.crops and not fixed
    size = fixed or within((min(commonest),) * 2 if square else commonest, QUERY_SIDE)
    channels = profile.channels or common_channels(entry.load() for entry in sample)
    return Preprocessing((channels, *size), bool(fixed), Ranges.measure(entry.load() for entry in sample), square)
