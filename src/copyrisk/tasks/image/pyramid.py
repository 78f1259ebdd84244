"""A Laplacian pyramid of brightness and colours, and filters on its levels that are fast enough to serve."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

LEVELS, REACH = 2, 4  # of the pyramid, and of a filter on each. A quick copy learns no coarser level.
SIDE = 2 * REACH + 1
BLOCK = REACH
STRIP_PIXELS, OVERLAP = 2**18, 16  # A large picture is filtered in strips, since fresh memory is slow.
OPPONENTS = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]))  # brightness, and two colour differences


def opponents(picture: Tensor) -> Tensor:
    return _mixed(_basis(picture.shape[1]), picture)


def bands(picture: Tensor) -> Iterator[Tensor]:
    """The detail of a grey or colour 1×C×H×W picture at each scale, from the finest."""
    planes = opponents(_padded(picture))
    for _ in range(LEVELS):
        half = _halved(planes)
        yield planes - F.interpolate(half, scale_factor=2, mode="bilinear")
        planes = half


class PyramidFilter:
    """Filters each of the `bands` and sums them up again. `kernels` is levels×targets×sources×taps.

    PyTorch's convolutions and resizing are many times slower on three channels than on a few dozen. So each block of
    4×4 pixels becomes channels, and each step a convolution over 3×3 blocks. The finest level reads only brightness.
    """

    def __init__(self, kernels: Tensor) -> None:
        channels, kernels = kernels.shape[1], kernels.unflatten(3, (SIDE, SIDE))
        self.basis = _basis(channels)
        in_colours = torch.einsum("oc,loihw->lcihw", self.basis, kernels)
        coarse = torch.einsum("lcihw,ij->lcjhw", in_colours[1:], self.basis)
        self.kernels = [_on_blocks(kernel) for kernel in (in_colours[0, :, :1], *coarse)]

    def __call__(self, picture: Tensor) -> Tensor:
        height, rows = picture.shape[2], max(STRIP_PIXELS // picture.shape[3] // OVERLAP, 8) * OVERLAP
        if height <= 2 * rows:
            return self._filtered(picture)
        change = torch.empty(picture.shape)
        for top in range(0, height, rows):
            above = min(top, OVERLAP)
            strip = self._filtered(picture[:, :, top - above : top + rows + OVERLAP])
            change[:, :, top : top + rows] = strip[:, :, above : above + rows]
        return change

    def _filtered(self, picture: Tensor) -> Tensor:
        levels = [_padded(picture)]
        for _ in range(LEVELS):
            levels.append(_halved(levels[-1]))
        pairs = list(pairwise(levels))
        pairs[0] = _mixed(self.basis[:1], levels[0]), _mixed(self.basis[:1], levels[1])
        change = None
        for (planes, half), kernel in zip(reversed(pairs), reversed(self.kernels), strict=True):
            band = _blocks(planes).sub_(_doubled(half))
            own = F.conv2d(band.flatten(3).permute(0, 3, 1, 2), kernel, padding=1).permute(0, 2, 3, 1)
            own = own.unflatten(3, (-1, BLOCK * BLOCK))
            change = _pixels(own if change is None else own.add_(_doubled(change)))
        assert change is not None
        return change[..., : picture.shape[2], : picture.shape[3]]


def _basis(channels: int) -> Tensor:
    return OPPONENTS if channels == 3 else torch.ones(1, 1)


def _mixed(matrix: Tensor, picture: Tensor) -> Tensor:
    return (matrix @ picture[0].flatten(1)).view(1, len(matrix), *picture.shape[2:])


def _padded(picture: Tensor) -> Tensor:
    """So that the coarsest level is whole blocks."""
    rim = [-side % (BLOCK * 2 ** (LEVELS - 1)) for side in picture.shape[2:]]
    return F.pad(picture, [0, rim[1], 0, rim[0]], mode="replicate") if any(rim) else picture


def _halved(planes: Tensor) -> Tensor:
    rows = planes[:, :, ::2] + planes[:, :, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


def _blocks(planes: Tensor) -> Tensor:
    """1×rows×columns×C×pixels of a block, in new memory."""
    parts = _by_fours(planes).unflatten(2, (-1, BLOCK)).permute(0, 2, 4, 1, 3)
    return _singly(parts)


def _pixels(blocks: Tensor) -> Tensor:
    return _singly(_by_fours(blocks).permute(0, 3, 1, 4, 2)).flatten(2, 3)


def _by_fours(values: Tensor) -> Tensor:
    """Four floats as one number, which is copied four times as fast."""
    return values.reshape(-1).view(torch.complex128).view(*values.shape[:-1], -1)


def _singly(fours: Tensor) -> Tensor:
    return fours.clone(memory_format=torch.contiguous_format).view(-1).view(torch.float32).view(*fours.shape[:-1], -1)


def _doubled(planes: Tensor) -> Tensor:
    """Bilinearly, as `_blocks` of the doubled planes. Each block follows from 4×4 of their pixels."""
    padded = F.pad(planes, [1] * 4, mode="replicate").transpose(0, 1)
    return F.conv2d(padded, DOUBLING, stride=2).permute(2, 3, 0, 1)[None]


DOUBLING = F.interpolate(torch.eye(16).view(16, 1, 4, 4), scale_factor=2, mode="bilinear")[:, 0, 2:6, 2:6]
DOUBLING = DOUBLING.reshape(16, 16).T.reshape(16, 1, 4, 4).to(memory_format=torch.channels_last)


def _on_blocks(kernel: Tensor) -> Tensor:
    """The same filter as one over 3×3 blocks. Each pixel of a block has the kernel, moved to its own place."""
    moved = [
        F.pad(kernel, [column, BLOCK - 1 - column, row, BLOCK - 1 - row])
        for row in range(BLOCK)
        for column in range(BLOCK)
    ]
    whole = torch.stack(moved, 1).flatten(0, 1)
    return F.pixel_unshuffle(whole, BLOCK).contiguous(memory_format=torch.channels_last)
