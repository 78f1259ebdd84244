"""From a model's output to an answer, for local models and tensor endpoints alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from copyrisk.errors import InputError
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, Range
from copyrisk.settings import Size
from copyrisk.targets.base import Prediction, Reply
from copyrisk.targets.feed import Feed, Span
from copyrisk.targets.padding import crop_back, whole_scale
from copyrisk.targets.preprocessing import MAX_CHANNELS, axes_of, normalisation, reordered, usual_range

LOG_ZERO = -104.0  # Its exponential is 0 in single precision.
OVERSHOOT = 0.1  # of the range, by which a value may pass black or white and still count as in range
FEW, MANY = 0.02, 1 / 3  # shares of an answer out of range that earn a warning, and that stop the audit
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
        super().__init__(f"answered with {found}, which looks like {kind}", "only pictures and classes are audited")


class OutOfRange(Unusable):
    """A picture that lies far outside the output range."""


def output_index(names: Sequence[str], chosen: str) -> int:
    """The place of the output that `--output` names. A name goes before an index."""
    if chosen in names:
        return names.index(chosen)
    if chosen in map(str, range(-len(names), len(names))):
        return int(chosen) % len(names)
    raise InputError(f"--output must be one of {', '.join(names)}, or an index from 0 to {len(names) - 1}")


def to_reply(output: NDArray[Any], query: Pixels, levels: Range, feed: Feed, padded: Size | None = None) -> Reply:
    """`output` is the model's for `query` alone, with or without a batch axis. Raises `Unusable`.

    `padded` is the size that was sent, if the caller padded the query.
    """
    if is_vector(output):
        return Reply(to_prediction(output))
    size = query.shape[:2]
    image = as_image(output, padded or feed.input_size or size, feed)
    if feed.input_size in (None, size):
        image = crop_back(image, query, padded)
    if image.dtype == np.uint16 and not feed.output_range:
        return Reply(np.ascontiguousarray(reordered(image, feed)))  # Like a 16-bit file, it has a depth of its own.
    if image.dtype.kind in "iu" and image.itemsize > 1 and image.shape[2] == 1 and not feed.output_range:
        _check_not_classes(image, query)
    unit = to_unit(image, levels, feed)
    notes = _range_notes(image, unit, levels.to_unit(query), feed, levels)
    if feed.input_size and feed.input_size != size and (scale := whole_scale(feed.input_size, unit.shape[:2])):
        unit = resize(unit, (size[0] * scale, size[1] * scale))
    return Reply(np.ascontiguousarray(levels.from_unit(unit)), notes)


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
    """H×W×C, from whichever layout gives a whole multiple of the size that was `sent`."""
    image = output[0] if output.ndim == 4 and len(output) == 1 else output
    image = image[None] if image.ndim == 2 else image
    shape = f"a tensor of shape {list(output.shape)}"
    if image.ndim != 3:
        raise Unusable(f"answered with {shape}", "an answer must be a picture or a list of scores")
    first = image.transpose(1, 2, 0)
    layouts = [image, first] if feed.layout == "NHWC" else [first, image]
    fitting = [each for each in layouts if whole_scale(sent, each.shape[:2])]
    image = fitting[0] if fitting else image if axes_of(image.shape) == "HWC" else first
    if image.shape[2] > MAX_CHANNELS:
        raise Unmeasured(shape, "a segmentation mask for each class" if fitting else "a detector's or a feature map")
    if not fitting and image.shape[2] == 1 and max(image.shape[:2]) > 8 * min(image.shape[:2]) * max(sent) / min(sent):
        raise Unmeasured(shape, "a detector's table of boxes")
    return _finite(image)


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
        kind = ", like a depth map or the logits of a mask, which have no measure" * (image.shape[2] not in (3, 4))
        raise OutOfRange(
            f"answered with values from {image.min():.4g} to {image.max():.4g}, "
            f"where black is {low:g} and white is {high:g}{kind}",
            "if it is a picture, give its range with --output-range LO:HI, and check --input-range",
        )
    if share > FEW and levels.dtype != "float32":
        return (CLIPPED,)
    dark = not feed.output_range and high > 4 and image.max() <= 2 and asked.mean() > 0.1
    return (DARK,) * bool(dark)


def _check_not_classes(image: NDArray[Any], query: Pixels) -> None:
    if query.shape[2] != 1 or len(np.unique(image)) <= min(MAX_CHANNELS, len(np.unique(query)) // 4):
        raise Unmeasured("a whole number for each pixel", "a segmentation mask")


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise Unusable("answered with NaN or infinity", "check the model's precision and --input-range")
    return values
