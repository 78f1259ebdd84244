"""Choosing among feeds for a model that answers with pictures: the right one gives a picture that follows the query."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, Range
from copyrisk.targets.conventions import BYTE_RANGE, CAFFE, IMAGENET, MNIST, PLAIN, SIGNED, SIGNED_RANGE, extent
from copyrisk.targets.feed import UNIT, Feed
from copyrisk.targets.postprocessing import MANY, OVERSHOOT, outside, to_unit
from copyrisk.targets.probing.trial import Candidate, Outcome, Panel

LEVELS = Range("float32", 0, 1)  # of a probe
LEVEL = 1 / 255
COARSE = 64  # pixels a side, at which noise and texture no longer count against following the query
MOST_OUTSIDE, MOST_CLIPPED = 0.2, 0.3  # shares of a sound picture's values. Style transfer comes near both.
LEAST_CONTRAST = 0.05  # of the query's
LEAST_CORRELATION = 0.1  # with the query. One channel from colour needs MAP_CORRELATION, or it is a mask or a map.
MAP_CORRELATION = 0.8
UNUSUAL = 0.15  # added to the misfit where input and output have different ranges, as few models do
CLEAR_LEAD = 0.05  # in misfit
WIDER = {SIGNED: (IMAGENET, MNIST), IMAGENET: (CAFFE,)}
SAME_ANSWER = 2 * LEVEL  # root mean square


@dataclass(frozen=True, eq=False)
class Reading:
    """One output under one feed. `unit` is not clipped."""

    feed: Feed
    query: Pixels
    unit: Pixels
    usual: bool  # whether the output is read on the input's scale

    @cached_property
    def answer(self) -> Pixels:
        return self.unit.clip(0, 1)

    @cached_property
    def outside(self) -> float:
        return outside(self.unit)

    @cached_property
    def clipped(self) -> float:
        """The share of black and white, beyond the query's own."""
        answer, query = (np.mean(np.abs(image - 0.5) > 0.5 - LEVEL / 2) for image in (self.answer, self.query))
        return max(float(answer - query), 0)

    @cached_property
    def contrast(self) -> float:
        return float(self.answer.std((0, 1)).mean() / (self.query.std((0, 1)).mean() + 1e-9))

    @cached_property
    def correlation(self) -> float:
        size = (min(COARSE, self.query.shape[0]), min(COARSE, self.query.shape[1]))
        inner = tuple(slice(side // 16, side - side // 16) for side in size)  # Padding shows at the border.
        one, other = (resize(image[..., :3], size)[inner] for image in (self.unit, self.query))
        if one.shape != other.shape:
            one, other = one.mean(2), other.mean(2)
        one, other = one - one.mean((0, 1)), other - other.mean((0, 1))
        return abs(float((one * other).mean() / (one.std() * other.std() + 1e-12)))

    @property
    def residual(self) -> float:
        """The share of the answer's deviation that the query does not explain."""
        return float(np.sqrt(max(1 - self.correlation**2, 0)))

    @property
    def tone_shift(self) -> float:
        """How far its dark and bright tones lie from the query's."""
        own, asked = (np.percentile(image, (10, 50, 90)) for image in (self.unit, self.query))
        return float(np.abs(own - asked).mean())

    @property
    def misfit(self) -> float:
        faded = 0.2 * np.clip(-np.log2(self.contrast + 1e-9), 0, 2)
        return 1 - self.correlation + self.outside + self.clipped + float(faded) + UNUSUAL * (not self.usual)

    @property
    def intact(self) -> bool:
        return self.outside <= MOST_OUTSIDE and self.clipped <= MOST_CLIPPED and self.contrast >= LEAST_CONTRAST

    @property
    def overexposed(self) -> bool:
        """As from a model that brightens without clamping, on images that were bright enough."""
        darkest, middle = np.percentile(self.unit, (0.1, 50))
        return bool(-OVERSHOOT < darkest < 0.7 and 0.5 < middle < 4 and self.correlation > MAP_CORRELATION)

    @property
    def sound(self) -> bool:
        """An echo is not sound: any model whose change is small against the range gives one."""
        least = MAP_CORRELATION if self.unit.shape[2] < min(self.query.shape[2], 3) else LEAST_CORRELATION
        echo = self.query.mean(2, keepdims=True) if self.unit.shape[2] == 1 else self.query
        return self.intact and self.correlation >= least and _apart(self.answer, echo) > 1.1 * LEVEL

    def candidate(self) -> Candidate:
        return Candidate(self.feed, [Panel(self.query, "query"), Panel(self.answer, "answer")])


def choose(query: Pixels, outputs: dict[str, dict[Feed, NDArray[Any]]], known: Feed) -> Outcome:
    """`outputs` has each possible output's H×W×C image under each scaling. An empty feed stands for a `known` one."""
    leaders, runner_up = list[Reading](), None
    for name, images in outputs.items():
        readings = [
            replace(reading, feed=replace(reading.feed, output=name)) if len(outputs) > 1 else reading
            for feed, image in images.items()
            for reading in _readings(query, image, feed, known)
        ]
        found = _leaders(readings, _swings_negative(list(images.values())))
        leaders += found
        runner_up = runner_up or (_runner_up(found[0], readings) if found else None)
    if not leaders and len(outputs) == 1:
        return _without_a_usual_range(query, next(iter(outputs.values())), known)
    return Outcome([reading.candidate() for reading in _distinct(leaders)], runner_up)


def _readings(query: Pixels, image: NDArray[Any], feed: Feed, known: Feed) -> Iterator[Reading]:
    whole = feed.over(known)
    if known.output_range or image.dtype.kind != "f":
        yield Reading(feed, query, to_unit(image, LEVELS, whole), usual=True)
        return
    normalised = whole.mean and len(whole.mean) in (1, image.shape[2])
    own: Any = "input" if normalised else whole.input_range or UNIT
    for span in dict.fromkeys([own, UNIT, SIGNED_RANGE, BYTE_RANGE]):
        if span == own and extent(whole)[0] < 0 and image.min() > -2 * OVERSHOOT and query.min() < 0.25:
            continue  # It never gives the negative values that would stand for the query's shadows.
        if span != SIGNED_RANGE or span == own or _is_signed(image):
            unit = to_unit(image, LEVELS, replace(whole, output_range=span))
            yield Reading(replace(feed, output_range=span), query, unit, usual=span == own)


def _leaders(readings: Sequence[Reading], swings_negative: bool) -> list[Reading]:
    sound = sorted((each for each in readings if each.sound), key=lambda each: each.misfit)
    plain = next((each for each in readings if each.feed.scaling in (PLAIN, Feed()) and each.usual), None)
    if plain:  # A model that crushes shadows also gives negative values, but its other tones stay near the query's.
        alike = _fed(plain.feed.scaling, sound)
        sound = [each for each in sound if each not in alike or each.tone_shift <= plain.tone_shift]
    if plain and (plain.intact or plain.overexposed):
        return [plain, *(each for each in sound if _challenges(each, plain, readings, swings_negative))]
    return [each for each in sound if each.misfit < sound[0].misfit + CLEAR_LEAD]


def _challenges(rival: Reading, plain: Reading, readings: Sequence[Reading], swings_negative: bool) -> bool:
    """Whether there is cause to doubt a model that gives an intact picture under the default feed, or the known one."""
    if rival.feed.output_range == SIGNED_RANGE and _is_signed(plain.unit) and rival.tone_shift < plain.tone_shift:
        return True
    best_reading = min(_fed(rival.feed.scaling, readings), key=lambda each: each.misfit)
    if rival.feed.scaling == plain.feed.scaling or rival is not best_reading:
        return False
    if rival.correlation > plain.correlation + 0.25:
        return True
    if rival.unit.shape[0] > rival.query.shape[0] and plain.residual > 3 * rival.residual + 0.05:
        return True  # An enlargement, once shrunk, should be its query.
    if rival.feed.scaling == SIGNED and swings_negative:
        return True
    # A network breaks soon outside the values that it was trained on. If it copes with a wider range and not with
    # the next, it was trained on that. One that copes with anything, as a linear filter does, tells nothing.
    wider = [each for feed in WIDER.get(rival.feed.scaling, ()) for each in _fed(feed, readings)]
    return _as_good(rival, plain) and any(each.residual > 1.5 * rival.residual + 0.05 for each in wider)


def _fed(scaling: Feed, readings: Sequence[Reading]) -> list[Reading]:
    return [each for each in readings if each.feed.scaling == scaling]


def _runner_up(leader: Reading, readings: Sequence[Reading]) -> Feed | None:
    """A feed that follows the query more closely. That alone proves nothing: a weaker effect does the same."""
    for rival in readings:
        closer = rival.sound and rival.residual < 0.9 * leader.residual - 1e-3
        if closer and rival.usual and not rival.feed.mean and _differ(rival, leader):
            return rival.feed
    return None


def _is_signed(image: NDArray[Any]) -> bool:
    """Ringing takes only a few values far below 0."""
    return bool(np.mean(image < -2 * OVERSHOOT) > 0.05)


def _swings_negative(images: Sequence[NDArray[Any]]) -> bool:
    """Whether the output stays from -1 to 1 however hard it is driven, as after a tanh."""
    low, high = min(float(each.min()) for each in images), max(float(each.max()) for each in images)
    return -1.001 <= low < -0.9 and high <= 1.001


def _without_a_usual_range(query: Pixels, images: dict[Feed, NDArray[Any]], known: Feed) -> Outcome:
    """Offers each scaling with the range that it gave, if the default would clip a picture."""
    if known.output_range:
        return Outcome()
    feed, image = next(iter(images.items()))
    if image.shape[2] not in (3, query.shape[2]) or outside(to_unit(image, LEVELS, feed.over(known))) <= MANY:
        return Outcome()
    readings = []
    for feed, image in images.items():
        low, high = (float(f"{end:.2g}") for end in np.percentile(image.astype(np.float32), (0.1, 99.9)))
        if low < high:
            spanned = replace(feed, output_range=(low, high))
            readings.append(Reading(spanned, query, to_unit(image, LEVELS, spanned.over(known)), usual=True))
    distinct = _distinct(readings)
    return Outcome([reading.candidate() for reading in distinct] if len(distinct) > 1 else ())


def _as_good(rival: Reading, leader: Reading) -> bool:
    return rival.sound and rival.residual <= 1.3 * leader.residual + 0.005


def _distinct(readings: Sequence[Reading]) -> list[Reading]:
    """Of readings that give the same picture, the first."""
    return [each for at, each in enumerate(readings) if all(_differ(each, other) for other in readings[:at])]


def _differ(one: Reading, other: Reading) -> bool:
    return _apart(one.answer, other.answer) > SAME_ANSWER


def _apart(one: Pixels, other: Pixels) -> float:
    return float(np.sqrt(np.square(one - other).mean())) if one.shape == other.shape else np.inf
