"""The usual ways to scale a model's input."""

import numpy as np

from copyrisk.targets.feed import UNIT, Feed, Span
from copyrisk.targets.preprocessing import normalisation

SIGNED_RANGE: Span = (-1.0, 1.0)
BYTE_RANGE: Span = (0.0, 255.0)

PLAIN = Feed(UNIT)
SIGNED = Feed(SIGNED_RANGE)
BYTES = Feed(BYTE_RANGE)
IMAGENET = Feed(UNIT, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
CAFFE = Feed(BYTE_RANGE, mean=(123.68, 116.78, 103.94))
MNIST = Feed(UNIT, mean=(0.1307,), std=(0.3081,))


def conventions(channels: int) -> list[Feed]:
    """The narrowest comes first."""
    return [PLAIN, SIGNED, *{1: [MNIST, BYTES], 3: [IMAGENET, BYTES, CAFFE]}.get(channels, [BYTES])]


def extent(feed: Feed) -> Span:
    """The least and the greatest value that a model can get."""
    mean, std = normalisation(feed, max(len(feed.mean or ()), len(feed.std or ())))
    values = (np.array(feed.input_range or UNIT)[:, None] - mean) / std
    return float(values.min()), float(values.max())
