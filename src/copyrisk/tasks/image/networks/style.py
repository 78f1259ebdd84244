"""A student for models that normalise their features over the whole picture, as style transfer and many GANs do."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tasks.image.networks.whole import WholePicture
from copyrisk.tensors import run_padded

WIDTHS, DEPTH = (24, 64), 5


class Style(WholePicture):
    """A U-Net at a half and a quarter of the picture's size, with instance normalisation, added to a filter.

    Its context is the mean and the variance of the features at each normalisation.
    """

    reach, multiple = 4 * DEPTH + 12, 4

    def __init__(self, geometry: Geometry, edges: str = "replicate") -> None:
        super().__init__()
        (narrow, wide), self.base = WIDTHS, Filter(geometry, edges)
        widths = [narrow, *[wide] * DEPTH, narrow]
        self.stem = nn.Conv2d(geometry.inputs, narrow, 6, 2, 2)
        self.norms = nn.ModuleList(nn.GroupNorm(width, width) for width in (narrow, *widths))
        self.blocks = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in widths)
        self.down, self.up = nn.Conv2d(narrow, wide, 2, 2), nn.ConvTranspose2d(wide, narrow, 2, 2)
        self.head = nn.Conv2d(narrow, geometry.outputs * (2 * geometry.scale) ** 2, 3, padding=1)
        for tensor in self.head.parameters():
            nn.init.zeros_(tensor)

    def context(self, x: Tensor) -> list[Tensor]:
        found: list[Tensor] = []
        self.correction(x, found)
        return found

    def forward(self, x: Tensor, context: list[Tensor] | None = None) -> Tensor:
        return self.base(x) + self.correction(x, context)

    def correction(self, x: Tensor, context: list[Tensor] | None = None) -> Tensor:
        return run_padded(lambda padded: self._correction(padded, context), x, self.multiple, self.base.scale)

    def _correction(self, x: Tensor, context: list[Tensor] | None) -> Tensor:
        """What `context` lacks is measured on `x`, and added to it."""

        def normalised(h: Tensor, index: int) -> Tensor:
            norm = self.norms[index]
            assert isinstance(norm, nn.GroupNorm)
            if context is None and self.training:
                return norm(h)
            moments = [] if context is None else context
            if context is None or index == len(moments):
                mean = h.mean((2, 3), keepdim=True)
                moments.append(torch.stack([mean, (h - mean).square().mean((2, 3), keepdim=True)]))
            mean, variance = moments[-1 if context is None else index]
            gain = norm.weight[:, None, None] * (variance + norm.eps).rsqrt()
            return torch.addcmul(norm.bias[:, None, None] - mean * gain, h, gain)

        def block(h: Tensor, index: int) -> Tensor:
            return h + self.blocks[index](F.gelu(normalised(h, index + 1)))

        skip = block(normalised(self.stem(4 * (x - 0.45).contiguous(memory_format=torch.channels_last)), 0), 0)
        h = self.down(skip)
        for index in range(1, DEPTH + 1):
            h = block(h, index)
        return F.pixel_shuffle(self.head(block(self.up(h) + skip, DEPTH + 1)), 2 * self.base.scale) / 5
