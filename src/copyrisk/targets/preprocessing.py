"""From queries to the tensor that a model takes, for local models and tensor endpoints alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from copyrisk.errors import InputError
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, Range, Ranges
from copyrisk.targets.feed import UNIT, Feed, Span

MAX_CHANNELS = 16  # A longer axis is taken for a side of the image.


def to_input(queries: Sequence[Pixels], ranges: Ranges, feed: Feed, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """One batch of four axes in `feed.layout`, from queries that share a shape and a type."""
    dtype = np.dtype(dtype)
    values = np.stack([_scaled(query, ranges.of(query), feed, dtype) for query in queries])
    return cast(values if feed.layout == "NHWC" else values.transpose(0, 3, 1, 2), dtype)


def cast(values: NDArray[np.float32], dtype: DTypeLike) -> NDArray[Any]:
    """For an integer type, the values are rounded and clipped."""
    wanted: np.dtype[Any] = np.dtype(dtype)
    if wanted.kind != "f":
        values = np.rint(values).clip(np.iinfo(wanted).min, np.iinfo(wanted).max)
    return np.array(values, dtype, order="C")


def _scaled(query: Pixels, levels: Range, feed: Feed, dtype: np.dtype[Any]) -> NDArray[np.float32]:
    unit = levels.to_unit(query)
    if feed.input_size and unit.shape[:2] != feed.input_size:
        unit = resize(unit, feed.input_size).clip(unit.min(), unit.max())
    if feed.percentiles:
        black, white = np.percentile(unit, feed.percentiles, axis=(0, 1)).astype(np.float32)
        unit = (unit - black) / (white - black + 1e-6)
    low, high = feed.input_range or usual_range(dtype, levels)
    values = unit * np.float32(high - low) + np.float32(low)
    if feed.standardise:
        axes = (0, 1) if feed.standardise == "channel" else None
        values = (values - values.mean(axes, float)) / (values.std(axes, float) + 1e-6)
    mean, std = normalisation(feed, unit.shape[2])
    return reordered((values - mean) / std, feed).astype(np.float32)


def usual_range(dtype: np.dtype[Any], levels: Range) -> Span:
    """Floats run from 0 to 1. Integers are the file's own values, unless their type has a convention of its own."""
    if dtype.kind in "fb":
        return UNIT
    if dtype == np.int8:
        return -128, 127
    if dtype == np.uint16 and levels.dtype != "uint16":
        return 0, 65535
    return 0, min(255 if levels.dtype == "float32" else levels.high, np.iinfo(dtype).max)


def normalisation(feed: Feed, channels: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The mean and the deviation, ready to apply to H×W×C."""
    mean, std = np.array(feed.mean or [0], np.float32), np.array(feed.std or [1], np.float32)
    if {len(mean), len(std)} - {1, channels}:
        raise InputError(f"--mean and --std take one number, or one for each of the image's channels ({channels})")
    return mean, std


def reordered(image: NDArray[Any], feed: Feed) -> NDArray[Any]:
    """From RGB to the model's order of channels, or back."""
    if feed.channel_order == "bgr" and image.shape[2] in (3, 4):
        return image[..., [2, 1, 0, 3][: image.shape[2]]]
    return image


def axes_of(shape: Sequence[int | None]) -> str:
    """A letter for each axis of a 3-D or 4-D image tensor. The channels are at the shorter fixed end."""
    first, last = (size if size and 0 < size <= MAX_CHANNELS else np.inf for size in (shape[-3], shape[-1]))
    if len(shape) == 3 and first == last == np.inf:
        return "NHW"
    return ("NHWC" if last < first else "NCHW")[-len(shape) :]


def declared(shape: Sequence[int | None], feed: Feed) -> tuple[str, int | None, Feed]:
    """The axes and the channels of an input of this shape, and `feed` with the layout and the size that it fixes."""
    axes = axes_of(shape)
    if feed.layout and axes != "NHW":
        axes = feed.layout[-len(shape) :]
    sizes = {"C": 1} | {axis: size if size and size > 0 else None for axis, size in zip(axes, shape, strict=True)}
    height, width = sizes["H"], sizes["W"]
    size = (height, width) if height and width else None
    if size and feed.input_size not in (None, size):
        raise InputError("the model takes only {}x{}: give no other --input-size".format(*size))
    return axes, sizes["C"], feed.over(Feed(layout="NHWC" if axes.endswith("C") else "NCHW", input_size=size))


def with_axes(batch: Any, axes: str) -> Any:
    """Without the axis of the batch or of the channels, for an input that has only three."""
    return batch if len(axes) == 4 else batch[:, 0] if axes == "NHW" else batch[0]
