"""Finding a watermark of any place and style.

A mark is structure in the answer that nothing in the query accounts for. A copy's own errors lie along edges
that its guess has too, are weaker than those, and seldom shift the tone of a whole patch.
"""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from copyrisk.images.pixels import Pixels

LEVEL = 1 / 255
# The least share of pixels with a new edge, or else with a broad shift of tone.
LEAST_NEW, LEAST_SHIFTED = 8e-4, 0.015
MOST_COVERED = 0.45
STANDS_OUT = 6  # the squared error under a mark, over that of the rest


def _box(planes: Tensor, side: int) -> Tensor:
    padded = F.pad(planes, [side // 2] * 4, mode="replicate")
    return F.avg_pool2d(F.avg_pool2d(padded, (side, 1), 1), (1, side), 1)


def _widened(plane: Tensor, reach: int) -> Tensor:
    return torch.from_numpy(ndimage.maximum_filter(plane.numpy(), 2 * reach + 1))


def _edges(image: Tensor) -> Tensor:
    down, across = torch.gradient(_box(image, 3), dim=(2, 3))
    return (down.square() + across.square()).mean((0, 1)).sqrt()


def _usual(values: Tensor, busy: Tensor) -> Tensor:
    """The median of `values` among pixels that are about as busy."""
    stride = max(values.numel() // 20_000, 1) | 1
    order = busy.flatten()[::stride].sort()
    ends = (len(order.values) * torch.tensor([0.2, 0.4, 0.6, 0.75, 0.85, 0.93, 0.98])).long()
    groups = values.flatten()[::stride][order.indices].tensor_split(ends)
    knots = [float(group.median()) for group in order.values.tensor_split(ends)]
    return torch.from_numpy(np.interp(busy.numpy(), knots, [float(group.median()) for group in groups])).float()


def _own_work(query: Tensor, answer: Tensor, guess: Tensor, regions: Pixels) -> Pixels:
    """For each region, whether the model took something out of the query there, or left it as it was."""
    before = F.interpolate(query.cpu().mean(1, keepdim=True), answer.shape[2:], mode="bicubic")
    after, guess = answer.mean(1, keepdim=True), guess.mean(1, keepdim=True)
    error = after - guess

    def total(plane: Tensor) -> Pixels:
        return np.bincount(regions.ravel(), plane.flatten().numpy())

    def likeness(plane: Tensor) -> Pixels:
        return np.asarray(total(error * plane) / np.sqrt(total(error.square()) * total(plane.square()) + 1e-12))

    plainer = total(_edges(after).square()) < total(_edges(before).square())
    # A broad region that has faded is a translucent mark.
    inner = torch.from_numpy(ndimage.minimum_filter(regions > 0, 15)).float()
    thin = total(inner) < 0.2 * total(torch.ones_like(inner))
    return np.asarray(
        (thin & plainer & (likeness(before - _box(before, 15)) < -0.3)) | (likeness(before - guess) > 0.5)
    )


def find_mark(query: Tensor, answer: Tensor, guess: Tensor, *, expected: bool = False) -> Tensor | None:
    """An H×W mask. With `expected`, other answers have shown a mark, and less evidence is needed."""
    if min(answer.shape[2:]) < 24:
        return None
    answer, guess = answer.cpu(), guess.cpu().nan_to_num().clamp(float(answer.min()), float(answer.max()))
    error = answer - guess
    busy, edges = _widened(_edges(guess), 2), _edges(error)
    # The better the guess is on other edges, the less of an error its edges can excuse.
    excused = busy.minimum(16 * _usual(edges, busy))
    newness = edges / (excused + 3 * edges.median() + LEVEL)
    tone = _box(error, 5)
    tone = (tone - tone[..., ::3, ::3].flatten(2).median(2).values[..., None, None]).square().mean((0, 1)).sqrt()
    shifted = (tone > 8 * (_usual(tone, busy) + LEVEL / 2)) & (tone > 1.5 * excused)

    def evident(within: Tensor | bool = True) -> bool:
        shares = ((newness > 2) & within).float().mean() / LEAST_NEW, (shifted & within).float().mean() / LEAST_SHIFTED
        return bool(max(shares) >= (0.25 if expected else 1))

    if not evident():
        return None
    size = _box(error.square().mean(1, keepdim=True), 3)[0, 0].sqrt()
    odd = size / (_usual(size, busy) + LEVEL / 2)
    regions, count = ndimage.label(_widened(odd > 3.5, 1).numpy())
    marked = np.bincount(regions[(shifted | ((newness > 1) & (odd > 6))).numpy()], minlength=count + 1) >= 3
    marked[0] = False
    mask = torch.from_numpy((marked & ~_own_work(query, answer, guess, regions))[regions])
    if not evident(mask) or mask.float().mean() > MOST_COVERED:
        return None
    return mask if size[mask].square().mean() > STANDS_OUT * size[~mask].square().mean() else None
