"""A small network that learns in few epochs, after airbench (https://arxiv.org/abs/2404.00498)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.devices import eigh
from copyrisk.networks.layers import Residual
from copyrisk.networks.resize import Resize

UNKNOWN = -10.0  # the logit of a class that the network has no output for


class Size(NamedTuple):
    side: int
    width: int
    outputs: int

    @property
    def flops(self) -> float:
        """For one image, forwards."""
        return 2 * 9 * (self.side / 2) ** 2 * (90 * self.width + 4.8 * self.width**2)


class ConvNet(nn.Module):
    def __init__(self, shape: tuple[int, int, int], size: Size) -> None:
        super().__init__()
        width = size.width
        self.resize = Resize(shape, size.side)
        # A stem with stride 2 costs less, and agreed with the target on 2 % fewer images in the same time.
        self.stem = nn.Conv2d(shape[0], 8 * shape[0], 2, bias=False)
        self.stem.requires_grad_(False)
        self.entry = nn.Sequential(*_layer(self.stem.out_channels, width, pool=True))
        # The network is told which images are mirrored, so that mirroring does no harm on digits or text.
        self.mirror = nn.Parameter(torch.zeros(width, 1, 1))
        self.body = nn.Sequential(
            Residual(*_layer(width, width)),
            *_layer(width, 2 * width, pool=True),
            Residual(*_layer(2 * width, 2 * width)),
            *_layer(2 * width, 4 * width, pool=True),
            Residual(*_layer(4 * width, 4 * width)),
        )
        self.head = nn.Linear(4 * width, size.outputs)

    def start(self, sample: Tensor) -> None:
        """Fix the stem so that it whitens images like these."""
        axes = whitening(self.resize(sample) - 0.5, 2, self.stem.out_channels // 2)
        self.stem.weight.data.copy_(torch.cat([axes, -axes]))

    def take_over(self, earlier: "ConvNet") -> None:
        """Start from the weights of one that has the same layers, whatever its number of outputs."""
        weights = earlier.state_dict()
        for name, own in self.head.state_dict(prefix="head.").items():
            weights[name] = torch.cat([weights[name][: len(own)].to(own.device), own[len(weights[name]) :]])
        self.load_state_dict(weights)

    def view(self, x: Tensor, mirrored: Tensor | bool = False) -> Tensor:
        """The logits of images that have the network's own size. `mirrored` broadcasts to them."""
        x = self.stem((x - 0.5).contiguous(memory_format=torch.channels_last)).relu()
        return self.head(self.body(self.entry(x) + self.mirror * mirrored).mean((2, 3)))

    def both_views(self, x: Tensor) -> Tensor:
        return (self.view(x) + self.view(x.flip(3), mirrored=True)) / 2

    def forward(self, x: Tensor) -> Tensor:
        return self.both_views(self.resize(x))


def whitening(images: Tensor, side: int, count: int) -> Tensor:
    """Filters for the leading principal components of patches, each scaled to unit variance."""
    patches = F.unfold(images, side, stride=2).mT.flatten(0, 1)
    variances, axes = eigh(patches.T @ patches / len(patches))
    return (axes / (variances.clamp(min=0) + 5e-4).sqrt()).T[-count:].reshape(count, -1, side, side)


def with_classes(logits: Tensor, classes: int) -> Tensor:
    """The network is sized before the last answer, which may bring a new class."""
    return F.pad(logits[:, :classes], [0, max(classes - logits.shape[1], 0)], value=UNKNOWN)


def _layer(before: int, after: int, pool: bool = False) -> list[nn.Module]:
    pooling = [nn.MaxPool2d(2)] if pool else []
    return [nn.Conv2d(before, after, 3, padding=1, bias=False), *pooling, nn.BatchNorm2d(after), nn.ReLU(True)]
