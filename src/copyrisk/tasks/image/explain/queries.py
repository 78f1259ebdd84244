"""The user's images as they would be sent: as candidates for a query, and as probes."""

from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from copyrisk.errors import InputError
from copyrisk.images.degrade import Degradation, resize
from copyrisk.images.pixels import Pixels, Range
from copyrisk.images.sources import Entry
from copyrisk.images.write import write_image
from copyrisk.runs.store import Query
from copyrisk.settings import Settings, Size
from copyrisk.targets.base import Profile
from copyrisk.tasks.dataset import seeded
from copyrisk.tasks.image.dataset import CANDIDATES, QUERY_SIDE, ImageDataset
from copyrisk.tasks.image.explain.patches import PATCH, entropy, similarity
from copyrisk.tasks.image.explain.receptive_field import nudged, sites
from copyrisk.tasks.image.explain.result import Candidate

LEAST_SIDE, PROBE_SIDE = 2 * PATCH, 128  # as sent
NUDGES = 4  # share one answer to the unchanged image
MOST_CANDIDATES, THUMBNAIL = 200, 256


@dataclass
class Queries:
    images: list[Entry]
    settings: Settings
    profile: Profile

    def __post_init__(self) -> None:
        self.shrink = Degradation.parse(self.settings.degrade).shrink
        self.dataset = self._dataset(self.settings.query_size, QUERY_SIDE)
        self.warnings: list[str] = []

    def candidates(self, pictures: Path) -> list[Candidate]:
        """Those at either end of each measure are drawn as `pictures/<their index>.png`."""
        found, places = [], []
        for place, entry in enumerate(self.images[:MOST_CANDIDATES]):
            if min((unit := self._unit(place)).shape[:2]) >= LEAST_SIDE:
                size = unit.shape[0], unit.shape[1]
                found.append(Candidate(name=entry.name, size=size, entropy=entropy(unit), similarity=similarity(unit)))
                places.append(place)
        if not found:
            raise _too_small()
        if len(found) < len(self.images):
            self.warnings.append(
                f"Of {len(self.images)} images, {len(found)} were measured as candidates: those of the first "
                f"{MOST_CANDIDATES} that are sent at {LEAST_SIDE}×{LEAST_SIDE} or more."
            )
        for measure in ("entropy", "similarity"):
            order = np.argsort([getattr(each, measure) for each in found])
            for end, index in (("highest", order[-1]), ("lowest", order[0])):
                found[index].extremes.append(f"{end} {measure}")
                write_image(pictures / str(index), [_thumbnail(self._unit(places[index]))], 1, tiff=False)
        return found

    def probes(self, count: int, side: int | None) -> tuple[list[Query], list[Query]]:
        """Unchanged images, and up to `count` with one pixel changed, which take the former in turn."""
        dataset = self._dataset((side * self.shrink, side * self.shrink) if side else None, PROBE_SIDE * self.shrink)
        wanted = -(-count // NUDGES)
        offered = islice([*dataset.entries, *dataset.tests], max(CANDIDATES, wanted))
        distinct = {query.origin: query for query in map(dataset.test_query, offered, range(len(self.images)))}
        # The smallest probe bounds the window, so a stray small image is left out.
        largest = max(map(shorter_side, distinct.values()))
        if largest < LEAST_SIDE:
            raise _too_small()
        least = max(0.75 * largest, LEAST_SIDE)
        plain = [Query(each.name, each.pixels) for each in distinct.values() if shorter_side(each) >= least][:wanted]
        rng, smallest = seeded(self.settings, "probes"), min(map(shorter_side, plain))
        turns = zip(*(sites(smallest, rng) for _ in plain), strict=True)
        changed = (
            Query(query.name, nudged(query.pixels, self.dataset.ranges.of(query.pixels), offset))
            for offsets in turns
            for query, offset in zip(plain, offsets, strict=True)
        )
        return plain, list(islice(changed, count))

    def _dataset(self, size: Size | None, usual: int) -> ImageDataset:
        """Its test queries are what is wanted here: an image's centre, cut to a size and degraded."""
        size = size or (None if self.profile.size else (usual, usual))
        return ImageDataset(self.images, None, replace(self.settings, test_size=size), self.profile)

    def _unit(self, place: int) -> Pixels:
        return self.dataset.ranges.to_unit(self.dataset.test_query(self.images[place], place).pixels)


def shorter_side(query: Query) -> int:
    return min(query.pixels.shape[:2])


def _too_small() -> InputError:
    return InputError(f"explain needs images of {LEAST_SIDE}×{LEAST_SIDE} pixels or more, as they are sent")


def _thumbnail(unit: Pixels) -> Pixels:
    factor = min(THUMBNAIL / max(unit.shape[:2]), 1)
    size = tuple(max(round(length * factor), 1) for length in unit.shape[:2])
    return Range().from_unit(resize(unit[..., : 3 if unit.shape[2] >= 3 else 1], size))
