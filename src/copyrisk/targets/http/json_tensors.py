"""Images as nested lists of numbers."""

from typing import Any

import numpy as np

from copyrisk.images.pixels import Pixels, Range, Ranges
from copyrisk.targets.base import Reply
from copyrisk.targets.feed import Feed
from copyrisk.targets.http.faults import PATH_HINT, Unreadable
from copyrisk.targets.http.oip_tensors import from_tensor, to_tensor
from copyrisk.targets.http.oip_wire import Spec

ANY_IMAGE = Spec("image", "FP32", (-1, -1, -1, -1))
LEAST_SIDE = 8  # A table of boxes has fewer columns than this.


def channels_last(feed: Feed) -> Feed:
    """Where nothing says otherwise, a service takes an image as NumPy and TensorFlow hold it."""
    return feed.over(Feed(layout="NHWC"))


def to_numbers(query: Pixels, ranges: Ranges, spec: Spec, feed: Feed) -> Any:
    """One image, without the axis of the batch. Whole values are written as integers, which every service takes."""
    image = to_tensor(query, ranges, spec, feed)[0].astype(float)
    whole = np.rint(image)
    return (whole.astype(int) if np.allclose(image, whole, rtol=1e-6, atol=0) else image.round(8)).tolist()


def from_numbers(lists: list[Any], query: Pixels, levels: Range, feed: Feed, raw: bool) -> Reply:
    try:
        tensor = np.array(lists)
    except ValueError:
        raise Unreadable("lists of numbers of unequal lengths", PATH_HINT) from None
    shape = tensor.squeeze().shape
    is_table = len(shape) == 2 and min(shape) < min(LEAST_SIDE, *query.shape[:2])
    if is_table or tensor.dtype.kind not in "fi":
        raise Unreadable(f"a table of shape {list(tensor.shape)}, which is neither a picture nor scores", PATH_HINT)
    return from_tensor(tensor, query, levels, channels_last(feed), raw)
