"""The only way to a target: each answer is counted, held to a budget, and stored before it is used."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby, islice
from operator import itemgetter
from typing import TypeVar

from copyrisk.errors import InputError, RefusedQuery, TargetError
from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.progress import Progress
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Query, Store
from copyrisk.targets.base import Target

# Images share a call up to this many pixels, which bounds the target's memory and what a crash can lose.
BATCH_PIXELS = 2**16
# A part may have this many refused queries, or this share of all its queries if that is more.
FEW_REFUSALS, REFUSED_SHARE = 3, 0.1

T = TypeVar("T")


@dataclass(frozen=True)
class StoredJobs:
    store: Store

    def get(self, query: Pixels) -> str | None:
        return self.store.job(query)

    def set(self, query: Pixels, job: str | None) -> None:
        self.store.set_job(query, job)


class Ledger:
    def __init__(self, store: Store, target: Target, ranges: Ranges, progress: Progress) -> None:
        self.store, self.target, self.ranges, self._progress = store, target, ranges, progress
        self.budgets: dict[str, int] = {}  # of the parts that are planned a little at a time
        target.keep_jobs_in(StoredJobs(store))

    def plan(self, part: str, queries: Iterable[Query], budget: int) -> None:
        """Write queries down before any is sent, so that a resumed run sends the very same ones.

        A refused query does not count against the budget. Only a test query keeps its clean image.
        """

        def within_budget() -> Iterator[Query]:
            for count, query in enumerate(queries, self.store.planned(part) - len(self.store.refusals(part)) + 1):
                if count > budget:
                    raise InputError(f"the recipe asked for more queries than its budget of {budget:,}")
                yield query if part == TEST or query.truth is None else replace(query, truth=None)

        self.store.add(part, within_budget())

    def buy(self, part: str, stage: str, most: int | None = None) -> None:
        """Ask for the planned answers that are not yet stored: all of them, or the first `most`."""
        missing = self.store.unanswered(part)[:most]
        queries = ((position, self.store.query(part, position).pixels) for position in missing)
        waiting = map(dict, batches(queries, itemgetter(1), self.target.profile.batch))
        lock, halted = threading.Lock(), threading.Event()
        bought = 0

        def work() -> None:
            nonlocal bought
            try:
                while not halted.is_set():
                    with lock:
                        batch = next(waiting, None)
                        self._progress(stage, bought / len(missing))
                    if not batch:
                        return
                    self._ask(part, batch)
                    bought += len(batch)
            except BaseException as error:
                halt(error)

        failures: list[BaseException] = []

        def halt(error: BaseException) -> None:
            failures.append(error)
            halted.set()
            self.target.stop()

        if not missing:
            return
        if self.target.profile.remote:
            # Ctrl-C lands in this thread, so the others can still store what has been paid for.
            workers = min(self.target.profile.concurrency, len(missing))
            with ThreadPoolExecutor(workers) as pool:
                try:
                    for future in [pool.submit(work) for _ in range(workers)]:
                        future.result()
                except KeyboardInterrupt as error:
                    halt(error)
        else:
            work()
        if failures:
            raise failures[0]
        self.store.flush()

    def _ask(self, part: str, batch: dict[int, Pixels]) -> None:
        try:
            replies = self.target.ask(list(batch.values()), self.ranges)
        except RefusedQuery as refusal:
            for position, pixels in batch.items():
                if len(batch) > 1:
                    self._ask(part, {position: pixels})
                else:
                    self._record(refusal, part, position)
            return
        with self.store.transaction():
            self.store.answer(part, zip(batch, replies, strict=True))
            for pixels in batch.values() if self.target.profile.remote else ():
                self.store.set_job(pixels, None)

    def _record(self, refusal: RefusedQuery, part: str, position: int) -> None:
        """Many refusals point to a fault that can be mended, so those queries are left to be asked again."""
        self.store.refuse(part, position, str(refusal))
        refused = len(self.store.refusals(part))
        allowed = max(FEW_REFUSALS, REFUSED_SHARE * max(self.store.planned(part), self.budgets.get(part, 0)))
        if refused > allowed or (refused == FEW_REFUSALS and not self.store.answered()):
            self.store.forget_refusals(part)
            raise TargetError(f"{refused} images were refused, the last like this: {refusal}")


def batches(items: Iterable[T], pixels_of: Callable[[T], Pixels], most: int) -> Iterator[list[T]]:
    """Runs of at most `most` items whose images have one shape and type, and few enough pixels to share a call."""
    for (shape, _), alike in groupby(items, lambda item: (pixels_of(item).shape, pixels_of(item).dtype)):
        size = max(min(most, BATCH_PIXELS // (shape[0] * shape[1])), 1)
        while batch := list(islice(alike, size)):
            yield batch
