"""Before/after pairs as a run's stored answers."""

import heapq
from collections.abc import Iterator
from itertools import islice

from copyrisk.errors import InputError
from copyrisk.images.align import align
from copyrisk.images.decoding import load_with_alpha
from copyrisk.images.pixels import Pixels, Ranges, centre_crop, digest, size_text, with_alpha, with_channels
from copyrisk.images.sources import Entry
from copyrisk.runs import facts
from copyrisk.runs.parts import TEST, draw_part
from copyrisk.runs.store import Exchange, Query, Store
from copyrisk.settings import Settings, Size
from copyrisk.targets.base import Flag, Reply
from copyrisk.tasks.dataset import common_channels, split
from copyrisk.tasks.image.attack.queries import detail
from copyrisk.tasks.image.dataset import CANDIDATES, TEST_SIDE, held_out, large_enough, share

Pair = tuple[Entry, Entry]


class PairReader:
    def __init__(self, pairs: list[Pair], tests: list[Pair] | None, settings: Settings) -> None:
        self.settings = settings
        self.pool, self.tests = split(pairs, tests, settings, held_out(len(pairs), settings))
        sample = (self.pool[:CANDIDATES] + self.tests)[: 2 * CANDIDATES]
        self._channels = [common_channels(pair[side].load() for pair in sample) for side in (0, 1)]
        # A lone pair may be two panels, cut by hand. In a set, a shift is the model's own doing.
        self._lone = [given[0] for given in (pairs, tests or []) if len(given) == 1]
        self._scale = 0

    def store(self, store: Store, most_detailed: bool) -> None:
        """The attack gets all pairs that are no tests, unless `--queries` allows it fewer."""
        settings, count = self.settings, self.settings.queries or len(self.pool)
        for exchange in (self._exchange(pair, settings.test_size) for pair in self.tests):
            store.add(TEST, [exchange.query], [exchange.reply])
        taken = {exchange.query.origin for exchange in store.exchanges(TEST)}
        for draw in range(1, settings.draws + 1):
            offered = (
                self._exchange(one, settings.query_size) for one in share(self.pool, count, settings.draws, draw)
            )
            usable = _large_enough((one for one in offered if one.query.origin not in taken), store)
            if most_detailed and count < min(CANDIDATES, len(self.pool)):
                usable = iter(_most_detailed(islice(usable, CANDIDATES), count))
            for exchange in islice(usable, count):
                store.add(draw_part(draw), [exchange.query], [exchange.reply])
            if not store.planned(draw_part(draw)):
                raise InputError("every pair is also a test pair: the attack needs its own")
        inputs = ((part, one.query.pixels) for part in store.parts() for one in store.exchanges(part))
        store.set(facts.RANGES, Ranges.measure(x for part, x in inputs if part != TEST or x.dtype.kind == "u"))

    def _exchange(self, pair: Pair, size: Size | None) -> Exchange:
        (before, after), (y, alpha) = (str(entry.path or entry.name) for entry in pair), load_with_alpha(pair[1].load)
        x = with_channels(pair[0].load(), self._channels[0], before)
        y = with_alpha(y, self._channels[1] + 1, after) if alpha else with_channels(y, self._channels[1], after)
        x, y = map(Ranges().without_hot_pixels, (x, y))
        origin, name, notes = digest(x), pair[0].name, []
        if self.settings.align and pair in self._lone:
            x, y, corrected = align(x, y, name)
            notes += [corrected] if corrected else []
        self._scale = self._scale or y.shape[0] // x.shape[0]
        scale = self._scale
        if y.shape[:2] != (x.shape[0] * scale, x.shape[1] * scale):
            raise InputError(
                f"{name} is {size_text(x)} and its output {size_text(y)}: "
                "each output must be the same whole multiple of its input's size, unless --kind is mask or map"
            )
        if not size and max(x.shape[:2]) > TEST_SIDE:
            notes.append(f"Of larger pairs, the central {TEST_SIDE}×{TEST_SIDE} pixels were used.")
        part = centre_crop(x, *(size or (TEST_SIDE, TEST_SIDE)))
        top, left = ((whole - kept) // 2 * scale for whole, kept in zip(x.shape[:2], part.shape, strict=False))
        answer: Pixels = y[top : top + part.shape[0] * scale, left : left + part.shape[1] * scale]
        reply = Reply(answer.copy(), tuple(notes), frozenset([Flag.ALPHA] * alpha))
        return Exchange(Query(name, part.copy(), origin=origin), reply)


def _large_enough(exchanges: Iterator[Exchange], store: Store) -> Iterator[Exchange]:
    """A pair that is too small is left out, unless all are."""
    objection, found = None, False
    for exchange in exchanges:
        try:
            large_enough(exchange.query)
        except InputError as error:
            objection = error
            store.warn([f"A pair was left out, since {error}."])
        else:
            found = True
            yield exchange
    if objection and not found:
        raise objection


def _most_detailed(exchanges: Iterator[Exchange], count: int) -> list[Exchange]:
    def worth(exchange: Exchange) -> float:
        pixels = exchange.query.pixels
        return detail(Ranges().to_unit(pixels)) * pixels.size

    return heapq.nlargest(count, exchanges, key=worth)
