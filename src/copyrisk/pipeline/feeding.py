"""How a run's local model is fed: as it was before, as it is stated, or as the attack's own images show.

Made pictures show nothing: a model's answers to them may look sound under a wrong feed, or unsound under the right one.
Where the attack has only those, the test images are used. The feed is the owner's, and no choice of the attacker's.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, takewhile

from copyrisk.images.pixels import Pixels
from copyrisk.progress import Progress
from copyrisk.runs import facts
from copyrisk.runs.folder import AnotherRun, Run
from copyrisk.runs.store import Store
from copyrisk.targets.feed import Feed
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.probing.probe import work_out_feed
from copyrisk.tasks.dataset import Dataset, ImageFiles, seeded

LARGEST_SIDE = 1024  # A larger image is thinned first, since floats take four times the memory.


class Feeding:
    """`dataset` gives the split with the most test images, so that its other images are the attack's in any case."""

    def __init__(self, target: LocalTarget, run: Run, dataset: Callable[[], Dataset], progress: Progress) -> None:
        self._target, self._run, self._dataset, self._progress = target, run, dataset, progress
        self._tried: bool | None = None  # whether the target kept its own values when its feed was worked out
        self._stated = target.feed, target.notes

    def settle(self, store: Store) -> None:
        """A module or function promises to follow the contract, so it gets no extra call until it breaks it."""
        target, held = self._target, store.get(facts.FEED)
        if store.answered() and held:
            _resume(target, held, self._run.refusal("feed"))
        elif target.feed_in_doubt:
            self.work_out()
        if store.answered() and not held:  # A run of format 1 does not say how it fed the model, so it is asked again.
            target.profile = replace(target.profile, exact=False)

    def work_out(self) -> bool:
        """Whether that changed the feed. It is done once for each way of reading the answers."""
        before = self._target.feed
        if self._tried != self._target.raw:
            self._tried = self._target.raw
            self._target.feed, self._target.notes = self._stated
            self._progress("Trying ways to feed the model", 0)
            self._run.feed_sheet.unlink(missing_ok=True)
            work_out_feed(self._target, self._images(), self._run.feed_sheet)
        return self._target.feed != before

    def reconsider(self) -> bool:
        """A feed that was chosen by pictures or labels says nothing of a model that turns out to give neither."""
        return self._tried is False and self.work_out()

    def _images(self) -> Iterator[Pixels]:
        dataset = self._dataset()
        for image in _real_images(dataset):
            step = -(-max(image.shape[:2]) // LARGEST_SIDE)
            yield dataset.ranges.to_unit(image[::step, ::step])


def _real_images(dataset: Dataset) -> Iterator[Pixels]:
    """In random order."""
    if dataset.generated:
        order = seeded(dataset.settings, "feed").permutation(len(dataset.tests))
        return (dataset.read(dataset.tests[index]) for index in order)
    pool = ImageFiles(dataset, dataset.entries)
    return (pool.image(index)[1] for index in takewhile(lambda index: pool.has(index + 1), count()))


def feed_as_in(run: Run, target: LocalTarget) -> None:
    """Give the target the feed of a finished audit."""
    if held := run.result().feed:
        _resume(target, held, f"{run.path} fed its model in another way: {held}")


def _resume(target: LocalTarget, held: Feed, refusal: str) -> None:
    """What the user or the model's files say now must agree with what was stored."""
    if target.feed.over(held) != held:
        raise AnotherRun(refusal)
    target.feed, target.feed_in_doubt = held, False
