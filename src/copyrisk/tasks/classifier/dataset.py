"""The user's images, split between a classifier's attack and its test."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
from pydantic import TypeAdapter

from copyrisk.errors import InputError
from copyrisk.images.pixels import Pixels, Ranges, digest
from copyrisk.images.sources import Entry
from copyrisk.images.uniform import LazyImages, Uniform, within
from copyrisk.progress import Progress
from copyrisk.runs.ledger import Ledger
from copyrisk.runs.store import FIRST, REPEAT, TEST, Exchange, Query, Store
from copyrisk.settings import Settings
from copyrisk.targets.base import Target
from copyrisk.tasks.image.dataset import common_channels
from copyrisk.tasks.image.students import check_kind

QUERIES = 2000  # unless told otherwise
HELD_OUT = 1000  # at most, unless told otherwise: an interval of about two points either way
HELD_OUT_SHARE = 4  # and one image in this many
QUERY_SIDE = 224  # at most, unless told otherwise
SAMPLE = 100  # images that settle the shape and the range


def divide(images: list[Entry], tests: list[Entry] | None, settings: Settings) -> tuple[list[Entry], list[Entry]]:
    """The attack's images in random order, and the test's. Folders are sorted by class, so no head will do."""
    rng = np.random.default_rng(settings.seed)
    shuffled = [images[index] for index in rng.permutation(len(images)).tolist()]
    if tests is not None:
        return shuffled, [tests[index] for index in sorted(rng.permutation(len(tests))[: settings.test_count])]
    held = min(settings.test_count or min(HELD_OUT, -(-len(images) // HELD_OUT_SHARE)), len(images) - 1)
    return shuffled[held:], shuffled[:held]


def budget(pool: int, settings: Settings) -> int:
    return settings.queries or min(QUERIES, pool)


def check_settings(settings: Settings) -> None:
    check_kind(settings.student, "classifier")
    if settings.degrade:
        raise InputError("--degrade is for image-to-image models, and this is a classifier")
    if settings.defence and (settings.answers == "labels" or settings.recipe == "paper"):
        option = "--answers labels" if settings.answers == "labels" else "--recipe paper"
        raise InputError(f"--defence changes a classifier's scores, and with {option} the attack sees only labels")
    if (settings.threshold or 0) > 1:
        raise InputError(f"a classifier's --threshold is a fraction, such as 0.85, not {settings.threshold:g}")


def stored_uniform(store: Store) -> Uniform:
    return TypeAdapter(Uniform).validate_python(store.fact("uniform"))


class Supply:
    """Every image is read here, so that a bad file is found before the attack buys anything."""

    def __init__(
        self,
        images: list[Entry],
        tests: list[Entry] | None,
        settings: Settings,
        target: Target,
        store: Store,
        progress: Progress,
    ) -> None:
        check_settings(settings)
        entries, self.tests = divide(images, tests, settings)
        if not self.tests:
            raise InputError("a classifier's audit needs many images, and --images holds one")
        self.ledger = Ledger(store, target, Ranges.measure([np.zeros(1, np.uint8)]), progress)
        self.uniform = uniform = _uniform(entries[:SAMPLE], settings, target)
        taken = {digest(uniform.seen(entry.load(), entry.name)) for entry in self.tests}

        def load(index: int) -> Pixels:
            return uniform.seen(entries[index].load(), entries[index].name)

        everything, own = LazyImages(uniform.shape, len(entries), load), []
        for index in range(len(entries)):
            if not index % 256:
                progress("Reading images", index / len(entries))
            if digest(everything.pixels(index)) not in taken:
                own.append(index)
        if not own:
            raise InputError("every image of --images is also a test image: the attack needs its own")
        self.pool, self.names = everything.subset(own), [entries[index].name for index in own]
        self.budget, self._twins = budget(len(own), settings), len(entries) - len(own)

    def plan(self, first: Exchange | None = None) -> None:
        """Write down the test, in place of any other plan. `first` is the answer that told the kind."""
        store = self.ledger.store
        with store.transaction():
            store.drop([part for part in store.parts() if part != REPEAT])
            self.ledger.plan(TEST, self._test_queries(), len(self.tests))
            if first and np.array_equal(first.query.pixels, store.query(TEST, 0).pixels):
                store.answer(TEST, [(0, first.reply)])
            elif first:
                store.add(FIRST, [first.query], [first.reply])
            store.set_fact("kind", "classifier")
            store.set_fact("uniform", asdict(self.uniform))
            store.set_fact("warnings", [note for note in store.fact("warnings") or [] if "differently" in note])
            if self._twins:
                store.warn([f"Images that are also test images were kept from the attack: {self._twins:,}."])

    def _test_queries(self) -> Iterator[Query]:
        for entry in self.tests:
            yield Query(entry.name, self.uniform.sent(entry.load(), entry.name), label=entry.label)


def _uniform(sample: list[Entry], settings: Settings, target: Target) -> Uniform:
    profile = target.describe()
    if profile.size and settings.query_size not in (None, profile.size):
        raise InputError(f"{profile.name} takes only {profile.size[0]}x{profile.size[1]}: give no other size")
    fixed = profile.size or settings.query_size
    size = fixed or within(Counter(entry.load().shape[:2] for entry in sample).most_common(1)[0][0], QUERY_SIDE)
    channels = profile.channels or common_channels(entry.load() for entry in sample)
    return Uniform((channels, *size), bool(fixed), Ranges.measure(entry.load() for entry in sample))
