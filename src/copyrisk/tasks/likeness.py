"""Signs that tell masks and maps from pictures, and from each other."""

import numpy as np

from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, Ranges, without_alpha
from copyrisk.runs.store import Exchange

MOST_CLASSES = 32  # values or colours in a mask that is known by those alone
SAME_COLOURS = 0.03  # mean difference, where white is 1. It allows for resizing and for lossy WebP.


def keeps_colours(exchange: Exchange) -> bool:
    """Whether the answer is its query wherever it is opaque, as a cut-out is."""
    if not isinstance(exchange.reply.answer, np.ndarray):
        return False
    answer = Ranges().to_unit(exchange.reply.answer)
    colours, query = without_alpha(answer), resize(Ranges().to_unit(exchange.query.pixels), answer.shape[:2])
    if colours.shape != query.shape:
        colours, query = colours.mean(2), query.mean(2)
    opaque = np.full(answer.shape[:2], True) if answer.shape[2] in (1, 3) else answer[..., -1] > 0.9
    return not opaque.any() or bool(np.abs(colours - query)[opaque].mean() < SAME_COLOURS)


def is_two_toned(values: Pixels) -> bool:
    """Whether fewer values lie between the two extremes than at the rarer one."""
    margin = np.ptp(values) / 10
    low, high = np.mean(values < values.min() + margin), np.mean(values > values.max() - margin)
    return bool(1 - low - high < min(low, high))


def lies_at_the_ends(unit: Pixels) -> bool:
    """Whether most values are nearly 0 or 1, which those of a depth map are not."""
    return bool(np.mean(np.abs(unit - 0.5) > 0.4) > 0.5)


def holds_class_numbers(answer: Pixels) -> bool:
    """Whether it is one plane of a few whole numbers."""
    if answer.shape[2] > 1 or answer.min() < 0:
        return False
    values = np.unique(answer)
    return len(values) <= MOST_CLASSES and bool((values % 1 == 0).all())
