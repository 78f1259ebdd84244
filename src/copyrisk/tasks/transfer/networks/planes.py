"""The student for masks and maps: a linear head on frozen patches, mixed with local colours, and then refined."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.networks.layers import Residual
from copyrisk.networks.resize import Resize
from copyrisk.settings import Size
from copyrisk.tasks.transfer.measure import Link, linked
from copyrisk.tasks.transfer.networks.backbones import Backbone, DinoPatches, Shape
from copyrisk.tasks.transfer.networks.ends import Student

BLURS = (3, 9)  # pixels a side
WIDTHS = (16, 32, 48, 64)


class PlaneStudent(Student):
    """It works on a `grid`, in standardised logits. Only the `common` columns have enough answers to be refined."""

    place: Tensor  # each pixel's row and column, from -1 to 1
    spread: Tensor  # from the common columns to all
    gain: Tensor  # of the head
    trust: Tensor  # in the refiner
    scale: Tensor
    shift: Tensor
    refines = False  # whether the refiner has been found to help

    def __init__(
        self, backbones: Sequence[Backbone], shape: Shape, grid: Size, link: Link, columns: int, common: Sequence[int]
    ) -> None:
        super().__init__(backbones)
        self.grid, self.link, self.shrink = grid, link, Resize(shape, grid)
        self.has_patches = any(isinstance(backbone, DinoPatches) for backbone in backbones)
        self.head = nn.Conv2d(DinoPatches.width, columns, 1) if self.has_patches else None
        public = sum(backbone.width for backbone in backbones[self.has_patches :])
        self.mix = nn.Conv2d(shape[0] * (3 + len(BLURS)) + 4 + public, columns, 1)
        self.refiner = Refiner(shape[0] + 2 + len(common) + 2, len(common))
        place = torch.stack(torch.meshgrid(*(torch.linspace(-1, 1, side) for side in grid), indexing="ij"))
        self.register_buffer("place", place[None], persistent=False)
        self.register_buffer("spread", torch.eye(columns)[:, list(common), None, None], persistent=False)
        for name, value in (("gain", 1.0), ("trust", 0.0), ("scale", 1.0)):
            self.register_buffer(name, torch.tensor(value))
        self.register_buffer("shift", torch.zeros(columns, 1, 1))

    def finish(self, x: Tensor, features: Sequence[Tensor]) -> Tensor:
        x = self.shrink(x)
        start = self.start(x, self.head(features[0]) if self.head else None, features[self.has_patches :])
        return self.in_units(
            self.refined(x, start, self.place.expand(x.shape[0], -1, -1, -1)) if self.refines else start
        )

    def start(self, x: Tensor, coarse: Tensor | None, public: Sequence[Tensor]) -> Tensor:
        """The logits before they are refined. `coarse` are the head's."""
        mixed: Tensor = self.mix(self.local(x, public))
        return mixed if coarse is None else mixed + self.gain * self.enlarged(coarse)

    def local(self, x: Tensor, public: Sequence[Tensor]) -> Tensor:
        """What is known at each pixel: colours, their blurs and slopes, its place, and what public models say."""
        blurs = [F.avg_pool2d(x, side, 1, side // 2, count_include_pad=False) for side in BLURS]
        wider = F.pad(x, [1, 1, 1, 1], mode="replicate")
        slope = torch.cat([wider[..., 2:, 1:-1] - wider[..., :-2, 1:-1], wider[..., 1:-1, 2:] - wider[..., 1:-1, :-2]])
        slope = (slope[: x.shape[0]].square() + slope[x.shape[0] :].square() + 1e-8).sqrt()
        place = self.place.expand(x.shape[0], -1, -1, -1)
        return torch.cat([x, x.square(), *blurs, slope, place, place.square(), *map(self.enlarged, public)], 1)

    def refined(self, x: Tensor, start: Tensor, place: Tensor, mirrored: Tensor | None = None) -> Tensor:
        """The refiner is told each pixel's place and whether it is mirrored, so that no symmetry is assumed."""
        opinion = linked(start, self.link)
        opinions = [F.conv2d(opinion, self.spread.transpose(0, 1)), opinion.amax(1, keepdim=True)]
        told = torch.zeros_like(x[:, :1]) if mirrored is None else mirrored.expand_as(x[:, :1])
        change = self.refiner(torch.cat([4 * x - 2, place, *opinions, told], 1))
        return start + F.conv2d(change * (1 if self.training else self.trust), self.spread)

    def in_units(self, logits: Tensor) -> Tensor:
        return logits * self.scale + self.shift

    def enlarged(self, planes: Tensor) -> Tensor:
        return F.interpolate(planes, self.grid, mode="bilinear")


class Refiner(nn.Module):
    """A small U-Net, which starts by changing nothing."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.stem, self.head = _convolution(inputs, WIDTHS[0]), _convolution(WIDTHS[0], outputs)
        self.down = nn.ModuleList(
            nn.Sequential(_convolution(fine, coarse, 2), _block(coarse)) for fine, coarse in pairwise(WIDTHS)
        )
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(WIDTHS))
        self.merge = nn.ModuleList(map(_block, WIDTHS[:-1]))
        for tensor in self.head.parameters():
            nn.init.zeros_(tensor)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.stem(x.contiguous(memory_format=torch.channels_last))]
        for down in self.down:
            levels.append(down(levels[-1].relu()))
        y = levels.pop()
        for up, merge, skip in zip(self.up[::-1], self.merge[::-1], levels[::-1], strict=True):
            y = merge(skip + F.interpolate(up(y), skip.shape[2:], mode="bilinear"))
        change: Tensor = self.head(y)
        return change


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, 1)


def _block(width: int) -> Residual:
    return Residual(nn.ReLU(), _convolution(width, width), nn.ReLU(), _convolution(width, width))
