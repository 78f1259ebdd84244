"""From a model's output to an answer, for local models and tensor endpoints alike."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from copyrisk.errors import InputError
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, Range
from copyrisk.settings import Size
from copyrisk.targets.base import Flag, Prediction, Reply
from copyrisk.targets.feed import Feed, Span
from copyrisk.targets.padding import crop_back, whole_scale
from copyrisk.targets.preprocessing import MAX_CHANNELS, axes_of, normalisation, reordered, usual_range

LOG_ZERO = -104.0  # Its exponential is 0 in single precision.
OVERSHOOT = 0.1  # of the range, by which a value may pass black or white and still count as in range
FEW, MANY = 0.02, 1 / 3  # shares of an answer out of range that earn a warning, and that stop the audit
MOST_PLANES = 256  # of a mask or a map
CONVERTED = frozenset([Flag.CONVERTED])
DARK = "Some answers are almost black. If the model's outputs run from 0 to 1, pass --output-range 0:1."
CLIPPED = "Parts of some answers lie far outside the output range and were clipped. To keep them, widen --output-range."


class Unusable(Exception):
    """An output that is no answer. `event` continues a sentence that starts with the model's name."""

    def __init__(self, event: str, hint: str) -> None:
        super().__init__(f"{event}: {hint}")
        self.event, self.hint = event, hint


class Unmeasured(Unusable):
    """An output of a kind that has no measure."""

    def __init__(self, found: str, kind: str) -> None:
        super().__init__(f"answered with {found}, which looks like {kind}", "there is no measure for that kind")


class OutOfRange(Unusable):
    """A picture that lies far outside the output range."""


def output_index(names: Sequence[str], chosen: str) -> int:
    """The place of the output that `--output` names. A name goes before an index."""
    if chosen in names:
        return names.index(chosen)
    if chosen in map(str, range(-len(names), len(names))):
        return int(chosen) % len(names)
    raise InputError(f"--output must be one of {', '.join(names)}, or an index from 0 to {len(names) - 1}")


def to_reply(
    output: NDArray[Any], query: Pixels, levels: Range, feed: Feed, padded: Size | None = None, raw: bool = False
) -> Reply:
    """`output` is the model's for `query` alone, with or without a batch axis. Raises `Unusable`.

    `padded` is the size that was sent, if the caller padded the query. What cannot be a picture keeps its own values,
    and with `raw` so does everything.
    """
    if is_vector(output):
        prediction = to_prediction(output.astype(np.float32) if raw else output)
        return Reply(prediction, flags=CONVERTED if prediction.labels else frozenset())
    size = query.shape[:2]
    sent = padded or feed.input_size or size
    image = as_image(output, sent, feed)
    if raw or is_no_picture(image, query, sent, feed) or _is_map(image, query, levels, feed):
        return _values(image, query, feed, padded)
    if feed.input_size in (None, size):
        image = crop_back(image, query, padded)
    if image.dtype == np.uint16 and not feed.output_range:
        return Reply(np.ascontiguousarray(reordered(image, feed)))  # Like a 16-bit file, it has a depth of its own.
    unit = to_unit(image, levels, feed)
    notes = _range_notes(image, unit, levels.to_unit(query), feed, levels)
    if feed.input_size and feed.input_size != size and (scale := whole_scale(feed.input_size, unit.shape[:2])):
        unit = resize(unit, (size[0] * scale, size[1] * scale))
    return Reply(np.ascontiguousarray(levels.from_unit(unit)), notes, CONVERTED)


def is_no_picture(image: NDArray[Any], query: Pixels, sent: tuple[int, ...], feed: Feed) -> bool:
    """Whether its form alone shows that: it has many planes, or class numbers, or is a coarse plane or two."""
    planes, whole = image.shape[2], image.dtype.kind in "iu" and image.itemsize > 1
    if whole and planes == 1 and image.dtype != np.uint16 and not feed.output_range:
        few = len(np.unique(image)) <= min(MAX_CHANNELS, len(np.unique(query)) // 4)
        return query.shape[2] != 1 or few
    coarse = planes not in (query.shape[2], 3, 4) and image.shape[0] < sent[0] and image.shape[1] < sent[1]
    return planes > MAX_CHANNELS or coarse


def _is_map(image: NDArray[Any], query: Pixels, levels: Range, feed: Feed) -> bool:
    """Whether a colour image got something that is not in colour, and that a picture's range would clip."""
    if feed.output_range or query.shape[2] != 3 or image.shape[2] in (3, 4) or image.dtype.kind != "f":
        return False
    return outside(to_unit(image, levels, feed)) > FEW


def _values(image: NDArray[Any], query: Pixels, feed: Feed, padded: Size | None) -> Reply:
    """Many planes are kept in half precision, since a ledger holds hundreds of such answers."""
    if padded:
        shares = zip(image.shape, query.shape[:2], padded, strict=False)
        image = image[tuple(slice(max(round(length * own / sent), 1)) for length, own, sent in shares)]
    elif feed.input_size in (None, query.shape[:2]):
        image = crop_back(image, query)
    if feed.output_range:
        image = to_unit(image, Range(), replace(feed, channel_order=None))
    elif image.dtype.kind != "f" and image.min() >= 0 and image.max() < 2**16:
        image = image.astype(np.uint8 if image.max() < 2**8 and image.dtype != np.uint16 else np.uint16)
    if image.dtype.kind != "u" or image.itemsize > 2:
        image = image.astype(np.float16 if image.shape[2] > 4 and np.abs(image).max() < 2**15 else np.float32)
    return Reply(np.ascontiguousarray(image), flags=frozenset([Flag.RAW]))


def is_vector(output: NDArray[Any]) -> bool:
    return output.squeeze().ndim <= 1


def to_prediction(output: NDArray[Any]) -> Prediction:
    values = output.ravel()
    # Whole numbers are class numbers, unless they are quantised or one-hot scores.
    ranking = values.itemsize > 1 and len(np.unique(values)) == len(values) and values.min() >= 0
    if values.dtype.kind != "f" and (len(values) == 1 or ranking):
        return Prediction(labels=tuple(str(int(value)) for value in values))
    scores = values.astype(np.float32)
    impossible = np.isneginf(scores)  # the logarithm of a probability of 0
    if not impossible.all():
        scores[impossible] = min(LOG_ZERO, scores[~impossible].min())
    return Prediction(scores=_finite(scores))


def as_image(output: NDArray[Any], sent: tuple[int, ...], feed: Feed) -> NDArray[Any]:
    """H×W×C, from whichever layout gives a whole multiple of the size that was `sent`, or else its proportions."""
    image = output[0] if output.ndim == 4 and len(output) == 1 else output
    image = image[None] if image.ndim == 2 else image
    shape = f"a tensor of shape {list(output.shape)}"
    if image.ndim != 3:
        raise Unusable(f"answered with {shape}", "an answer must be a picture or a list of scores")
    first = image.transpose(1, 2, 0)
    layouts = [image, first] if feed.layout == "NHWC" else [first, image]
    fitting = [each for each in layouts if whole_scale(sent, each.shape[:2])]
    alike = [each for each in layouts if _in_proportion(sent, each.shape)]
    image = fitting[0] if fitting else alike[0] if alike else image if axes_of(image.shape) == "HWC" else first
    if image.shape[2] > (MOST_PLANES if fitting or alike else MAX_CHANNELS):
        raise Unmeasured(shape, "a detector's or a feature map")
    if not (fitting or alike) and max(image.shape[:2]) > 8 * min(image.shape[:2]) * max(sent) / min(sent):
        raise Unmeasured(shape, "a detector's table of boxes")
    return _finite(image)


def _in_proportion(sent: tuple[int, ...], got: tuple[int, ...]) -> bool:
    """Whether it is the query's size over some stride, give or take a pixel. A detector's grid is coarser."""
    return abs(got[0] * sent[1] - got[1] * sent[0]) <= max(sent) and 16 * got[0] >= sent[0] and min(got[:2]) >= 8


def to_unit(image: NDArray[Any], levels: Range, feed: Feed) -> NDArray[np.float32]:
    """In RGB order, with black at 0 and white at 1. Nothing is clipped."""
    values = reordered(image, feed).astype(np.float32)
    if feed.output_range == "logits":
        return expit(values)
    if feed.output_range == "input":
        mean, std = normalisation(feed, image.shape[2])
        values = values * std + mean
    low, high = _output_range(image.dtype, levels, feed)
    return (values - np.float32(low)) / np.float32(high - low)


def outside(unit: NDArray[np.float32], low: float = 0, high: float = 1) -> float:
    """The share of values that lie far below black or far above white."""
    return float(np.mean((unit < low - OVERSHOOT) | (unit > high + OVERSHOOT)))


def _output_range(dtype: np.dtype[Any], levels: Range, feed: Feed) -> Span:
    if isinstance(feed.output_range, tuple):
        return feed.output_range
    return (dtype.kind == "f" and feed.input_range) or usual_range(dtype, levels)


def _range_notes(
    image: NDArray[Any], unit: NDArray[np.float32], asked: NDArray[np.float32], feed: Feed, levels: Range
) -> tuple[str, ...]:
    """A float query may itself lie outside its range, and so may its answer."""
    share = outside(unit, min(float(asked.min()), 0), max(float(asked.max()), 1))
    low, high = _output_range(image.dtype, levels, feed)
    if share > MANY and not feed.output_range:
        raise OutOfRange(
            f"answered with values from {image.min():.4g} to {image.max():.4g}, "
            f"where black is {low:g} and white is {high:g}",
            "if it is a picture, give its range with --output-range LO:HI, and check --input-range; if not, give "
            "--kind map or --kind mask",
        )
    if share > FEW and levels.dtype != "float32":
        return (CLIPPED,)
    dark = not feed.output_range and high > 4 and image.max() <= 2 and asked.mean() > 0.1
    return (DARK,) * bool(dark)


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise Unusable("answered with NaN or infinity", "check the model's precision and --input-range")
    return values
