"""Asking the model, the suspect and the public models about the same ordinary images. Each has a ledger of its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from copyrisk.errors import TargetError
from copyrisk.images.decoding import load_with_alpha
from copyrisk.images.degrade import Degradation
from copyrisk.images.pixels import Ranges, centre_crop, with_channels
from copyrisk.images.sources import Entry
from copyrisk.pipeline import freshness
from copyrisk.pipeline.live import RECALLED
from copyrisk.progress import Progress
from copyrisk.runs import facts
from copyrisk.runs.folder import Run
from copyrisk.runs.ledger import Ledger
from copyrisk.runs.manifest import Identity
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Exchange, Query, Store
from copyrisk.targets.base import Flag, Reply, Target
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.probing.probe import work_out_feed

LARGEST_SIDE = 1024  # Of a larger image, only the centre is sent.


@dataclass
class Questions:
    """The images in a fixed random order. The key has no part in choosing them."""

    entries: Sequence[Entry]
    degradation: Degradation
    channels: int | None  # that the model takes
    answers: Sequence[Entry] | None = None  # the suspect's, if they are stored

    @cached_property
    def order(self) -> list[int]:
        return list(np.random.default_rng(0).permutation(len(self.entries)).tolist())

    def __len__(self) -> int:
        return len(self.entries)

    def query(self, place: int) -> Query:
        entry, shrink = self.entries[self.order[place]], self.degradation.shrink
        image = entry.load()
        image = with_channels(image, self.channels or image.shape[2], entry.name)
        if self.answers is None:
            image = centre_crop(
                image, *(max(min(side, LARGEST_SIDE) // shrink, 1) * shrink for side in image.shape[:2])
            )
        return Query(entry.name, self.degradation(image, Ranges().of(image), np.random.default_rng(place)))

    def stored_reply(self, place: int) -> Reply:
        assert self.answers
        answer, alpha = load_with_alpha(self.answers[self.order[place]].load)
        return Reply(answer, flags=frozenset([Flag.ALPHA] * alpha))


@dataclass
class Side:
    """One model's answers. Without a target, they are the stored ones of `questions`."""

    target: Target | None
    questions: Questions
    run: Run
    store: Store
    progress: Progress

    def ask(self, count: int, stage: str) -> None:
        """Up to so many in all. Those that an earlier call has stored are not asked again."""
        places = range(self.store.planned(TEST), min(count, len(self.questions)))
        if self.target is None:
            self.store.add(TEST, map(self.questions.query, places), map(self.questions.stored_reply, places))
            return
        channels = self.target.describe().channels
        queries = map(self.questions.query, places)
        fitted = (
            replace(one, pixels=with_channels(one.pixels, channels or one.pixels.shape[2], one.name)) for one in queries
        )
        ledger = Ledger(self.store, self.target, Ranges(), self.progress)
        ledger.plan(TEST, fitted, len(self.questions))
        ledger.buy(TEST, stage)
        if not self.store.answered(TEST):
            raise TargetError(f"{self.target.profile.name} refused every image: {self.store.refusals(TEST)[-1][1]}")

    def begin(self, raw: bool) -> None:
        """Settle how the target is fed and read, as an audit would, and stop if its stored answers are stale."""
        if self.target is None:
            return
        self.target.keep_values(raw)
        if isinstance(self.target, LocalTarget):
            if self.store.answered() and (held := self.store.get(facts.FEED)):
                self.target.feed = held
            elif self.target.feed_in_doubt:
                images = (Ranges().to_unit(self.questions.query(place).pixels) for place in range(len(self.questions)))
                work_out_feed(self.target, images, self.run.feed_sheet)
            self.store.set(facts.FEED, self.target.feed)
        for exchange in self.exchanges(RECALLED).values():
            self.target.expect(exchange.query.pixels, exchange.reply)
        freshness.check_unchanged(self.target, self.run, self.store)

    def exchanges(self, count: int) -> dict[int, Exchange]:
        return {place: self.store.exchange(TEST, place) for place in self.store.positions(TEST) if place < count}


@contextmanager
def side(
    name: str,
    target: Target | None,
    identity: Identity,
    questions: Questions,
    folder: Path,
    fresh: bool,
    progress: Progress,
) -> Iterator[Side]:
    """`identity` tells of the images."""
    run = Run(folder)
    if target:
        profile = target.profile
        feed = {"feed": " ".join(profile.feed.options())} if profile.feed else {}
        identity = identity.model_copy(
            update={"target": profile.fingerprint, "side_files": profile.side_files}
        ).with_options(feed)
    with run.claimed(name, identity, fresh=fresh) as store:
        yield Side(target, questions, run, store, progress)
