"""Settle what is open in a local model's feed, or stop and ask. These calls are not the attacker's queries."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from copyrisk.errors import InputError, TargetError
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import UNIT as UNIT_RANGES
from copyrisk.images.pixels import Pixels, with_channels, within
from copyrisk.settings import Size
from copyrisk.targets.base import Prediction
from copyrisk.targets.conventions import PLAIN, conventions
from copyrisk.targets.feed import UNIT, Feed
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.outputs import Outputs
from copyrisk.targets.postprocessing import Unmeasured, Unusable, as_image, is_no_picture, is_vector, to_prediction
from copyrisk.targets.probing import labels, pictures, values
from copyrisk.targets.probing.sheet import draw_sheet
from copyrisk.targets.probing.trial import Outcome
from copyrisk.targets.vectors import embedding_likeness

PICTURE_SIDE, LABEL_SIDE, LARGEST_SIDE = 128, 224, 512  # of a probe, for a model that takes any size
LABEL_PIXELS = 16 * 224 * 224  # in all the images that a classifier is tried on
FEWEST_IMAGES, MOST_IMAGES = 8, 256
PLANE_PIXELS = 4 * 256 * 256  # in all the images that a mask or a map model is tried on


def work_out_feed(target: LocalTarget, images: Iterable[Pixels], sheet: Path) -> None:
    """Set the target's feed from how it answers the first of `images`, which must be real ones.

    They have 8 bits, or are floats from 0 to 1. If several feeds are plausible and give different answers, these are
    drawn in `sheet`, and `InputError` is raised.
    """
    known, outcome = target.feed, plausible_feeds(target, images)
    # A module or function has promised to take 0 to 1, so only its owner can say that it takes something else.
    promised = not (target.feed_in_doubt or known.scaled)
    if len(outcome.leaders) > 1 or (promised and any(each.feed.scaling != PLAIN for each in outcome.leaders)):
        draw_sheet(outcome.leaders, sheet)
        choices = " or ".join(" ".join(each.feed.options()) for each in outcome.leaders)
        doubt = f"it is not clear how {target.profile.name} is fed, and its answers depend on it"
        raise InputError(f"{doubt}: look at {sheet} or the model's own documentation, and add {choices}")
    for leader in outcome.leaders:
        target.feed = leader.feed.over(known)
        target.notes += _notes(leader.feed, known, outcome.runner_up)


def plausible_feeds(target: LocalTarget, images: Iterable[Pixels]) -> Outcome:
    """The trial that `work_out_feed` acts on. It changes nothing."""
    known = target.feed
    if known.scaled and (known.output_range or target.raw or target.profile.kind == "classifier"):
        return Outcome()
    rest = iter(images)
    first = list(islice(rest, 4))
    return _Probe(target, first, rest).outcome() if first else Outcome()


def _notes(found: Feed, known: Feed, runner_up: Feed | None) -> tuple[str, ...]:
    notes = []
    if found.output_range == (found.over(known).input_range or UNIT):
        found = replace(found, output_range=None)
    if found not in (PLAIN, Feed()):
        options = " ".join(found.options())
        notes.append(f"How the model is fed was worked out from its answers: {options}. If that is wrong, give yours.")
    if runner_up:
        options = " ".join(runner_up.options())
        notes.append(f"The model also gives plausible answers with {options}. If it is served so, give these options.")
    return tuple(notes)


class _Probe:
    def __init__(self, target: LocalTarget, first: Sequence[Pixels], rest: Iterator[Pixels]) -> None:
        self.target, self.known = target, target.feed
        self.channels = target.profile.channels or max(image.shape[2] for image in first)
        self.first, self.rest = first, rest
        self.scalings = [Feed()] if self.known.scaled else conventions(self.channels)

    def outcome(self) -> Outcome:
        """The first call shows what the model answers with. If it fails, the audit's own first query will say why."""
        native = self.first[0].shape[:2]
        sizes = [(PICTURE_SIDE, PICTURE_SIDE)] * (max(native) > PICTURE_SIDE) + [within(native, LARGEST_SIDE)]
        for size in [self.known.input_size] if self.known.input_size else sizes:
            query = self._montage(size)
            try:
                (outputs,) = self._ask([query], self.scalings[0])
            except TargetError:
                continue
            with self.target.explained(query):
                names = self.target.possible_answers(outputs, size)
                planes = not any(is_vector(outputs[name]) for name in names)
                if planes and not (self.target.raw or self._gives_no_picture(query, names, outputs)):
                    return self._pictures(query, names, outputs)
            if len(names) > 1 or self.known.scaled:
                break
            size = (LABEL_SIDE, LABEL_SIDE) if not self.known.input_size and size == sizes[0] != native else size
            count = (PLANE_PIXELS if planes else LABEL_PIXELS) // (size[0] * size[1])
            count = int(np.clip(count, 2 if planes else FEWEST_IMAGES, 16 if planes else MOST_IMAGES))
            images = [self._sized(image, size) for image in islice(chain(self.first, self.rest), count)]
            if planes or self.target.raw or self._gives_embeddings(names[0], images[:4]):
                return self._values(names[0], images[:32])
            return self._labels(names[0], images)
        return Outcome()

    def _pictures(self, query: Pixels, names: Sequence[str], first: Outputs) -> Outcome:
        images: dict[str, dict[Feed, NDArray[Any]]] = {name: {} for name in names}
        for feed in self.scalings:
            outputs = first if feed is self.scalings[0] else self._ask_if_it_takes([query], feed)[0]
            for name in names:
                try:
                    images[name][feed] = as_image(outputs[name], query.shape[:2], self.known)
                except Unmeasured:
                    raise
                except (Unusable, KeyError):
                    continue  # Values that are far too large may overflow.
        return pictures.choose(query, {name: found for name, found in images.items() if found}, self.known)

    def _gives_no_picture(self, query: Pixels, names: Sequence[str], outputs: Outputs) -> bool:
        try:
            images = [as_image(outputs[name], query.shape[:2], self.known) for name in names]
        except Unmeasured:
            raise
        except Unusable:
            return False
        return all(is_no_picture(image, query, query.shape[:2], self.known) for image in images)

    def _gives_embeddings(self, name: str, images: Sequence[Pixels]) -> bool:
        """A wrong feed can make a classifier's scores look like one, so all feeds must agree."""
        tables = (self._values_under(name, images, feed) for feed in self.scalings)
        return all(table and embedding_likeness(np.stack(table)) for table in tables)

    def _values(self, name: str, images: Sequence[Pixels]) -> Outcome:
        if not self.target.feed_in_doubt:
            return Outcome()
        return values.choose(partial(self._values_under, name), images, self.scalings, self.known)

    def _values_under(self, name: str, queries: Sequence[Pixels], feed: Feed) -> list[Pixels] | None:
        with suppress(Unusable, KeyError):
            found = [outputs[name].astype(np.float32) for outputs in self._ask_if_it_takes(queries, feed)]
            found = [
                one.ravel() if is_vector(one) else as_image(one, queries[0].shape[:2], self.known) for one in found
            ]
            return found if np.isfinite(found[0]).all() else None
        return None

    def _labels(self, name: str, images: Sequence[Pixels]) -> Outcome:
        def classify(queries: Sequence[Pixels], feed: Feed) -> list[Prediction] | None:
            with suppress(Unusable, KeyError):
                return [to_prediction(outputs[name]) for outputs in self._ask_if_it_takes(queries, feed)]
            return None

        return labels.choose(classify, images, self.scalings, self.known)

    def _ask(self, queries: Sequence[Pixels], feed: Feed) -> list[Outputs]:
        with self.target.explained(queries[0]):
            return self.target.outputs(queries, UNIT_RANGES, feed.over(self.known))

    def _ask_if_it_takes(self, queries: Sequence[Pixels], feed: Feed) -> list[Outputs]:
        """A model may check its input's range."""
        try:
            return self._ask(queries, feed)
        except TargetError:
            return [{} for _ in queries]

    def _sized(self, image: Pixels, size: Size) -> Pixels:
        unit = with_channels(UNIT_RANGES.to_unit(image), self.channels, "an image")
        return (unit if unit.shape[:2] == size else resize(unit, size)).clip(0, 1)

    def _montage(self, size: Size) -> Pixels:
        """Four images in one, so that a single call covers dark and bright ones."""
        tile = (-(-size[0] // 2), -(-size[1] // 2))
        a, b, c, d = (self._sized(image, tile) for image in islice(cycle(self.first), 4))
        return np.vstack([np.hstack([a, b]), np.hstack([c, d])])[: size[0], : size[1]]
