"""A defence round answers that are already stored, so that trying it buys nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from numpy.random import Generator

from copyrisk.attacks.answers import AnswerFormat
from copyrisk.defences.base import DefenceFunction
from copyrisk.defences.target import DefendedTarget
from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.runs.ledger import batches
from copyrisk.runs.store import Exchange
from copyrisk.targets.base import Profile, Reply, Target

BATCH = 256


@dataclass
class Replay(Target):
    """A target that is asked one batch, and gives the replies that were stored for it."""

    replies: list[Reply]
    profile: Profile = Profile("the stored answers", "")  # noqa: RUF009 (it is frozen)

    def ask(self, queries: Sequence[Pixels], ranges: Ranges) -> list[Reply]:
        return self.replies


def defended(
    exchanges: Iterable[Exchange], defence: DefenceFunction, answers: AnswerFormat, ranges: Ranges, rng: Generator
) -> Iterator[Exchange]:
    """The same queries, with the replies that the defended target serves."""
    for batch in batches(exchanges, lambda one: one.query.pixels, BATCH):
        target = DefendedTarget(Replay([one.reply for one in batch]), defence, answers, rng)
        replies = target.ask([one.query.pixels for one in batch], ranges)
        yield from (Exchange(one.query, reply) for one, reply in zip(batch, replies, strict=True))
