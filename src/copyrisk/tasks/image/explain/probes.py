"""Answers to images with one pixel changed: bought once, then read as maps of a target's and a copy's response."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from copyrisk.errors import InputError, TargetError
from copyrisk.images.pixels import Pixels, size_text
from copyrisk.runs import facts
from copyrisk.runs.ledger import Ledger
from copyrisk.runs.parts import REPEAT
from copyrisk.runs.store import Exchange, Query, Store
from copyrisk.targets.base import Prediction
from copyrisk.tasks.image.answers import picture_in
from copyrisk.tasks.image.copy import ImageCopy
from copyrisk.tasks.image.explain.queries import shorter_side
from copyrisk.tasks.image.explain.receptive_field import NUDGE, Map, response, window_radius

PLAIN, NUDGED = "plain", "nudged"


def not_for_classifiers(name: str) -> InputError:
    return InputError(f"explain is for image-to-image models, and {name} is a classifier: use `copyrisk audit`")


def plan_probes(ledger: Ledger, plain: list[Query], nudged: list[Query]) -> None:
    with ledger.store.transaction():
        for part, queries in ((PLAIN, plain), (NUDGED, nudged)):
            ledger.plan(part, queries, len(queries))
        ledger.store.set(facts.RANGES, ledger.ranges)


def buy_probes(ledger: Ledger, ask_twice: Callable[[str, int], None]) -> None:
    """The first image is sent twice, since a model that answers at random would seem to look everywhere."""
    store, target = ledger.store, ledger.target
    for exchange in islice(store.exchanges(PLAIN), 16):
        target.expect(exchange.query.pixels, exchange.reply)
    _buy_all(ledger, PLAIN, "Asking for a first answer", 0 if store.answered(PLAIN) else 1)
    if isinstance(store.exchange(PLAIN, 0).reply.answer, Prediction):
        if not target.profile.remote:
            store.drop(store.parts())  # It cost nothing, so it makes way for the corrected command.
        raise not_for_classifiers(target.profile.name)
    ask_twice(PLAIN, 0)
    _buy_all(ledger, PLAIN, "Asking for unchanged images")
    _buy_all(ledger, NUDGED, "Probing")


def _buy_all(ledger: Ledger, part: str, stage: str, most: int | None = None) -> None:
    """Each probe is compared with its unchanged image, so none can be left out."""
    ledger.buy(part, stage, most)
    if refusals := ledger.store.refusals(part):
        ledger.store.forget_refusals(part)
        raise TargetError(f"a probe made from {refusals[0][0]} was refused: {refusals[0][1]}")


@dataclass
class Responses:
    """Each map is one image's mean. The copy gets the very queries that the target got, and is rounded alike."""

    store: Store
    copy: ImageCopy

    def __post_init__(self) -> None:
        self.plain = list(self.store.exchanges(PLAIN))
        self.radius = window_radius(min(shorter_side(each.query) for each in self.plain))

    def of_target(self) -> Map:
        return self._maps(picture_in)

    def of_copy(self) -> Map:
        return self._maps(lambda exchange: self.copy(exchange.query.pixels, exchange.query.name))

    def by_chance(self) -> float:
        """The mean response that the target would show if no pixel were changed."""
        first, again = self.plain[0], self.store.exchange(REPEAT, 0)
        return float(np.abs(self._change(picture_in(first), picture_in(again), first.query)).mean()) / NUDGE

    def _maps(self, answer: Callable[[Exchange], Pixels]) -> Map:
        maps, inputs = [], self.copy.depths.inputs
        for index, plain in enumerate(self.plain):
            before, levels, own = answer(plain), inputs.of(plain.query.pixels), []
            for position in range(index, self.store.planned(NUDGED), len(self.plain)):
                probe = self.store.exchange(NUDGED, position)
                nudge = levels.to_unit(probe.query.pixels) - levels.to_unit(plain.query.pixels)
                own.append(response(nudge, self._change(before, answer(probe), probe.query), self.radius))
            maps.append(np.mean(own, axis=0))
        return np.array(maps)

    def _change(self, before: Pixels, after: Pixels, query: Query) -> Pixels:
        if before.shape[:2] != after.shape[:2]:
            raise TargetError(f"the target answered {query.name} at {size_text(before)}, and at {size_text(after)}")
        levels = self.copy.depths.outputs.of(before)
        return levels.to_unit(after) - levels.to_unit(before)
