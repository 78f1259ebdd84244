"""Answers that the user already has, as before/after pairs."""

import heapq
import os
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path

from copyrisk.errors import InputError
from copyrisk.images.align import align
from copyrisk.images.pairs import match_pairs
from copyrisk.images.pixels import Pixels, Ranges, centre_crop, digest, size_text, with_channels
from copyrisk.images.sources import Entry, Source
from copyrisk.pipeline.live import large_enough
from copyrisk.pipeline.source import Origin, images_digest
from copyrisk.progress import Progress
from copyrisk.runs.store import TEST, Exchange, Query, Store, draw_part
from copyrisk.settings import Settings, Size
from copyrisk.targets.base import Reply
from copyrisk.tasks.image.attack.queries import detail
from copyrisk.tasks.image.dataset import CANDIDATES, TEST_SIDE, common_channels, share, split

Pair = tuple[Entry, Entry]


def test_folders(test: Source) -> tuple[Path, Path]:
    """With pairs, --test is a folder that holds `input` and `output`."""
    if isinstance(test, str | os.PathLike) and all((Path(test) / side).is_dir() for side in ("input", "output")):
        return Path(test) / "input", Path(test) / "output"
    raise InputError("with --pair there is no target to answer --test images: give --test-pair INPUT OUTPUT")


class Paired(Origin):
    def __init__(self, pair: tuple[Source, Source], test: tuple[Source, Source] | None, settings: Settings):
        if settings.degrade:
            raise InputError("--degrade needs a target to ask, so it cannot go with --pair")
        self.settings, self.pairs = settings, match_pairs(*pair)
        self.tests = None if test is None else match_pairs(*test)
        after = pair[1]
        self.name = f"the model behind {Path(after).name if isinstance(after, str | os.PathLike) else 'the pair'}"
        self.identity = {
            "target": None,
            "images": images_digest(chain(*self.pairs)),
            "test": images_digest(chain(*self.tests)) if self.tests else None,
        }
        # A lone pair may be two panels, cut by hand. In a set, a shift is the model's own doing.
        self._lone = [pairs[0] for pairs in (self.pairs, self.tests or []) if len(pairs) == 1]
        self._scale = 0

    def gather(self, store: Store, progress: Progress) -> None:
        progress("Reading pairs", 0)
        pool, tests = split(self.pairs, self.tests, self.settings)
        count = self.settings.queries or 1
        sample = (pool[:CANDIDATES] + tests)[: 2 * CANDIDATES]
        self._channels = [common_channels(pair[side].load() for pair in sample) for side in (0, 1)]
        with store.transaction():
            self._add(store, TEST, (self._exchange(pair, self.settings.test_size) for pair in tests))
            taken = store.origins(TEST)
            for draw in range(1, self.settings.draws + 1):
                offered = (self._exchange(pair, self.settings.query_size) for pair in share(pool, self.settings, draw))
                free = (exchange for exchange in offered if exchange.query.origin not in taken)
                if self.settings.recipe == "fast" and count < CANDIDATES:
                    free = iter(_most_detailed(islice(free, CANDIDATES), count))  # type: ignore[assignment]
                self._add(store, draw_part(draw), islice(free, count))
                if not (found := store.planned(draw_part(draw))):
                    raise InputError("every pair is also a test pair: the attack needs its own")
                if found < count:
                    store.warn([f"Only {found} of the {count} pairs asked for were left beside the test pairs."])
            inputs = ((part, one.query.pixels) for part in store.parts() for one in store.exchanges(part))
            ranges = Ranges.measure(image for part, image in inputs if part != TEST or image.dtype.kind == "u")
            store.set_fact("ranges", asdict(ranges))
            store.set_fact("source", "pairs")
            store.set_fact("gathered", True)

    def _add(self, store: Store, part: str, exchanges: Iterator[Exchange]) -> None:
        for exchange in exchanges:
            store.add(part, [exchange.query if part == TEST else large_enough(exchange.query)], [exchange.reply])

    def _exchange(self, pair: Pair, size: Size | None) -> Exchange:
        x, y = (with_channels(e.load(), n, str(e.path or e.name)) for e, n in zip(pair, self._channels, strict=True))
        origin, name, notes = digest(x), pair[0].name, []
        if self.settings.align and pair in self._lone:
            x, y, corrected = align(x, y, name)
            notes += [corrected] if corrected else []
        self._scale = self._scale or y.shape[0] // x.shape[0]
        scale = self._scale
        if y.shape[:2] != (x.shape[0] * scale, x.shape[1] * scale):
            raise InputError(
                f"{name} is {size_text(x)} and its output {size_text(y)}: "
                "each output must be the same whole multiple of its input's size"
            )
        if not size and max(x.shape[:2]) > TEST_SIDE:
            notes.append(f"Of larger pairs, the central {TEST_SIDE}×{TEST_SIDE} pixels were used.")
        part = centre_crop(x, *(size or (TEST_SIDE, TEST_SIDE)))
        top, left = ((whole - kept) // 2 * scale for whole, kept in zip(x.shape[:2], part.shape, strict=False))
        answer: Pixels = y[top : top + part.shape[0] * scale, left : left + part.shape[1] * scale]
        return Exchange(Query(name, part.copy(), origin=origin), Reply(answer.copy(), tuple(notes)))


def _most_detailed(exchanges: Iterator[Exchange], count: int) -> list[Exchange]:
    def worth(exchange: Exchange) -> float:
        pixels = exchange.query.pixels
        return detail(Ranges().to_unit(pixels)) * pixels.size

    return heapq.nlargest(count, exchanges, key=worth)
