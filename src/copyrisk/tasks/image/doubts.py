"""Answers that PSNR would misjudge: flat, clipped or echoed pictures, cut-outs, masks and maps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.ndimage import gaussian_filter

from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, Ranges, digest
from copyrisk.runs import facts
from copyrisk.runs.parts import TEST, draw_part
from copyrisk.runs.store import Exchange, Store
from copyrisk.targets.base import Flag
from copyrisk.tasks.doubts import Concern, Doubt, like
from copyrisk.tasks.image.answers import StoredImages, picture_in
from copyrisk.tasks.image.cases import cases, enlarged_query
from copyrisk.tasks.image.quality import psnr
from copyrisk.tasks.likeness import MOST_CLASSES, is_two_toned, keeps_colours, lies_at_the_ends

EXAMINED, SIDE = 12, 512  # answers, and pixels a side to which each is thinned
FLAT = 2.5 / 255  # from the darkest value of a channel to its brightest
NEARLY_ALL = 0.9
CRUSHED = 0.15  # of the queries' brightest value
# Shares of an answer's detail that a mix of its query's channels explains. Restoration and retouching models reach
# 0.8 or more and masks up to 0.55, while depth and edge maps stay under 0.05.
FOLLOWS, UNRELATED = 0.7, 0.2
PALETTE = 256  # colours in a map that is drawn in false colour
FEED_ADVICE = "check how the model is fed and read (--input-range, --mean, --output, --output-range, --answer-path)"


@dataclass(frozen=True)
class Example:
    """A query and its answer at one size, where white is 1."""

    query: Pixels
    answer: Pixels
    enlarged: bool  # whether the answer was the larger, as a picture may be and a map seldom is

    @classmethod
    def of(cls, exchange: Exchange, inputs: Ranges, outputs: Ranges) -> "Example":
        query, answer = inputs.to_unit(exchange.query.pixels), picture_in(exchange)
        step, enlarged = -(-max(answer.shape[:2]) // SIDE), answer.shape[0] > query.shape[0]
        answer = outputs.to_unit(answer[step // 2 :: step, step // 2 :: step])
        return cls(resize(query, answer.shape[:2]), answer, enlarged)

    @property
    def explained(self) -> float:
        """The share of the answer's detail that is a linear mix of the query's."""
        x, y = (_detail(image) for image in (self.query, self.answer))
        rest = y - x @ np.linalg.lstsq(x, y)[0]
        return float(1 - np.square(rest).sum() / max(np.square(y).sum(), 1e-12))


def doubts(store: Store) -> Iterator[Doubt]:
    """A flat query may well get a flat answer, or itself, so only the others count."""
    ranges, local = store.get(facts.RANGES) or Ranges(), store.get(facts.SOURCE) == "local"
    stored = store.exchanges(TEST if store.planned(TEST) else draw_part(1))
    exchanges = list(islice((one for one in stored if not _is_flat(ranges.to_unit(one.query.pixels))), EXAMINED))
    if not exchanges:
        return
    examples = [Example.of(one, ranges, ranges if local else Ranges()) for one in exchanges]
    varied = [one for one in examples if not _is_flat(one.answer)]
    queries, answers = {digest(one.query.pixels) for one in exchanges}, {digest(picture_in(one)) for one in exchanges}
    if all(one.is_echo for one in exchanges):
        if not local:  # A local model that does this really is the identity.
            cause = "a failing service may hand its input back, or --answer-path or --pair may name the input"
            yield Doubt(Concern.FAULT, "every answer is its own query, unchanged", cause)
    elif any(Flag.ALPHA in one.reply.flags for one in exchanges) and all(map(keeps_colours, exchanges)):
        yield like("cut-outs, whose alpha is a mask", "mask")
    elif _were_crushed(exchanges, examples):
        yield like("maps or masks whose values are far smaller than those of the input", "map", "mask")
    elif _are_class_numbers([picture_in(one) for one in exchanges]):
        yield like("masks, with a class number for each pixel", "mask")
    elif len(varied) <= (1 - NEARLY_ALL) * len(examples):
        cause = f"a mask that finds nothing looks so (--kind mask); otherwise {FEED_ADVICE}"
        yield Doubt(Concern.FAULT, "the answers are pictures of one flat colour", cause)
    elif len(answers) == 1 and len(queries) > 1:
        yield Doubt(Concern.FAULT, "every query got the same picture", "it may be a placeholder, or a cached answer")
    elif not any(Flag.ALPHA in one.reply.flags for one in exchanges):
        yield from _unlike_pictures(varied)


def inflated_by_unchanged(answers: StoredImages, threshold: float) -> Iterator[Doubt]:
    """An image that comes back unchanged gives the input itself a perfect score, which can carry the whole mean."""
    echoed = [exchange.is_echo for exchange in answers.store.exchanges(TEST)]
    if not any(echoed) or all(echoed):
        return
    tests = ((enlarged_query(answers, case), case.answer) for case in cases(answers))
    scores = np.array([psnr(query, answer) if query.shape == answer.shape else 0 for query, answer in tests])
    if scores.mean() >= threshold > (changed := scores[np.logical_not(echoed)].mean()):
        finding = (
            f"{sum(echoed)} of {len(echoed)} test images came back unchanged, so the input itself would pass for a "
            f"copy, although it reaches only {changed:.1f} dB on the others"
        )
        yield Doubt(Concern.FAULT, finding, "give --test images in which the model has something to change")


def _were_crushed(exchanges: Sequence[Exchange], examples: Sequence[Example]) -> bool:
    """Whether one plane of metres, chances or logits may have been read as a picture whose white is 255."""
    converted = all(Flag.CONVERTED in one.reply.flags for one in exchanges)
    planes = all((one.query.shape[2], one.answer.shape[2]) == (3, 1) for one in examples)
    brightest = max(one.answer.max() for one in examples)
    return converted and planes and 0 < brightest < CRUSHED * max(one.query.max() for one in examples)


def _are_class_numbers(answers: Sequence[Pixels]) -> bool:
    """So few classes would pass for a black picture."""
    grey = all(one.dtype.kind == "u" and one.shape[2] == 1 for one in answers)
    return grey and 0 < max(one.max() for one in answers) < FLAT * 255


def _unlike_pictures(examples: Sequence[Example]) -> Iterator[Doubt]:
    explained = np.median([one.explained for one in examples])
    inputs, outputs = examples[0].query.shape[2], max(one.answer.shape[2] for one in examples)
    values = np.concatenate([one.answer.ravel() for one in examples])
    if explained >= FOLLOWS and not (outputs < inputs and np.isin(values, (0, 1)).all()):
        return
    colours, asked = _colours([one.answer for one in examples]), _colours([one.query for one in examples])
    if colours <= MOST_CLASSES < asked:
        yield like("masks, with a class for each pixel", "mask")
    elif outputs > 1 and all(np.allclose(one.answer.sum(2), 1, atol=0.02) for one in examples):
        yield like("masks, with a chance of each class for each pixel", "mask")
    elif outputs > max(inputs, 4):
        yield like(f"{outputs} class scores or heat maps for each pixel", "mask", "map")
    elif outputs <= 2 and is_two_toned(values):
        yield like("masks, with a chance for each pixel", "mask")
    elif np.mean((values == 0) | (values == 1)) > NEARLY_ALL and outputs > 2:
        yield Doubt(Concern.FAULT, "the answers are clipped to black or white nearly everywhere", FEED_ADVICE)
    elif is_two_toned(values):
        yield like("masks, or pictures with few tones", "mask", "image")
    elif inputs == 3 and outputs == 1 and explained >= UNRELATED and not all(one.enlarged for one in examples):
        yield like("maps, masks or grey pictures", "map", "mask", "image")
    elif inputs == 3 and outputs == 1 and lies_at_the_ends(values):
        yield like("maps of edges or heat, or soft masks", "map", "mask")
    elif inputs == 3 and (outputs == 1 or colours <= PALETTE < asked) and explained < UNRELATED:
        yield like("depth maps, or maps of edges or of another quantity", "map")


def _is_flat(unit: Pixels) -> bool:
    return bool(np.ptp(unit, axis=(0, 1)).max() < FLAT)


def _colours(images: Sequence[Pixels]) -> int:
    """How many differ at 8 bits, in the first three channels."""
    codes = [np.rint(255 * image[..., :3]) @ 256.0 ** np.arange(min(image.shape[2], 3)) for image in images]
    return len(np.unique(np.concatenate(codes, axis=None)))


def _detail(image: Pixels) -> Pixels:
    """One row for each pixel, without noise or shading."""
    return (gaussian_filter(image, (1, 1, 0)) - gaussian_filter(image, (4, 4, 0))).reshape(-1, image.shape[2])
