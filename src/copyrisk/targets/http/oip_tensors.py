"""Between images and a served model's tensors. Its metadata gives neither layout nor value range."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from copyrisk.images.pixels import Pixels, Range, Ranges
from copyrisk.targets.base import Reply
from copyrisk.targets.feed import Feed
from copyrisk.targets.http.faults import Fault, Unreadable
from copyrisk.targets.http.files import as_file
from copyrisk.targets.http.oip_wire import DTYPES, Spec
from copyrisk.targets.http.predictions import from_scores
from copyrisk.targets.postprocessing import CONVERTED, Unusable, to_reply
from copyrisk.targets.preprocessing import declared, to_input, with_axes


def described(spec: Spec, feed: Feed) -> tuple[int | None, Feed]:
    """The channels that an input insists on, and `feed` with the input's layout and size."""
    return (None, feed) if spec.datatype == "BYTES" else declared(spec.shape, feed)[1:]


def to_tensor(query: Pixels, ranges: Ranges, spec: Spec, feed: Feed) -> NDArray[Any]:
    dtype = DTYPES[spec.datatype]
    if spec.datatype == "BYTES":
        return np.array([as_file(query)[0]], dtype).reshape([1] * len(spec.shape))
    axes, _, feed = declared(spec.shape, feed)
    return with_axes(to_input([query], ranges, feed, dtype), axes)


def from_tensor(tensor: NDArray[Any], query: Pixels, levels: Range, feed: Feed, raw: bool) -> Reply:
    if tensor.size == 0:
        raise Unreadable("an empty tensor")
    if tensor.size == 1 and tensor.dtype.kind == "f" and not raw:
        return Reply(from_scores(tensor.ravel().tolist()), flags=CONVERTED)
    try:
        return to_reply(tensor, query, levels, feed, raw=raw)
    except Unusable as error:
        raise Fault(error.event, hint=error.hint) from None
