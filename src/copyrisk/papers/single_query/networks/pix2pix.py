"""pix2pix's generator (Isola et al. 2017, https://arxiv.org/abs/1611.07004): a U-Net that halves eight times."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from copyrisk.papers.single_query.networks.adapter import Adapted
from copyrisk.tasks.image.networks.geometry import Geometry

WIDTH, LEVELS = 64, 8


class Generator(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        widths = [width * min(2**level, 8) for level in range(LEVELS)]
        self.down = nn.ModuleList([nn.Conv2d(channels, width, 4, 2, 1, bias=False)])
        self.up = nn.ModuleList([nn.Sequential(nn.ReLU(), nn.ConvTranspose2d(2 * width, channels, 4, 2, 1), nn.Tanh())])
        for level, (outer, inner) in enumerate(pairwise(widths), 2):
            innermost = level == LEVELS  # it has no skip to join, and may be one pixel, which cannot be normalised
            down = nn.Sequential(nn.LeakyReLU(0.2), nn.Conv2d(outer, inner, 4, 2, 1, bias=False))
            self.down.append(down if innermost else down.append(nn.BatchNorm2d(inner)))
            up = nn.ConvTranspose2d(inner if innermost else 2 * inner, outer, 4, 2, 1, bias=False)
            self.up.insert(0, nn.Sequential(nn.ReLU(), up, nn.BatchNorm2d(outer)))

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(x := down(x))
        x = self.up[0](skips.pop())
        for up in self.up[1:]:
            x = up(torch.cat([skips.pop(), x], 1))
        return x


def pix2pix(geometry: Geometry, width: int | None = None) -> Adapted:
    def build(channels: int, scale: int) -> nn.Module:
        return Generator(channels, width or WIDTH)

    return Adapted(geometry, build, reach=2 * 2**LEVELS, multiple=2**LEVELS, tile=1024, signed=True)
