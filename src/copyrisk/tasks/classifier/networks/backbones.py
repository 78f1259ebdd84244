"""Frozen networks that turn an image into one vector of features."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.networks import pretrained
from copyrisk.tasks.classifier.networks.convnet import whitening


class Backbone(pretrained.ImageNetInput):
    title: str
    own_title = ""
    repository = ""
    width: int  # of the features
    net: Any

    def __init__(self, shape: tuple[int, int, int], side: int) -> None:
        super().__init__(shape, side)
        self.side = side

    @property
    def description(self) -> str:
        return f"{self.title} at {self.side} pixels"

    @property
    def own(self) -> tuple[Tensor, Tensor] | None:
        """The weight and bias of the head that it was published with, which reads its last features."""
        return None

    @classmethod
    def available(cls) -> bool:
        return pretrained.available(cls.repository)

    @staticmethod
    def flops(side: int) -> float:
        """For one image."""
        raise NotImplementedError

    def start(self, sample: Tensor) -> None:
        """Set the weights. `sample` is some images from the pool."""
        pretrained.load_published(self.net, self.repository)


class ResNet(Backbone):
    """The last stage's features come last, where ImageNet's own head can read them."""

    title, repository, width = "ResNet-18", pretrained.RESNET, 128 * 4 + 256 * 4 + 512
    own_title, outputs, full_side = "ResNet-18's own ImageNet head", 1000, 224

    def __init__(self, shape: tuple[int, int, int], side: int) -> None:
        super().__init__(shape, side)
        self.net = pretrained.empty("resnet18")

    @property
    def own(self) -> tuple[Tensor, Tensor]:
        return self.net.fc.weight, self.net.fc.bias

    @staticmethod
    def flops(side: int) -> float:
        return pretrained.resnet_flops(side, side)

    def forward(self, x: Tensor) -> Tensor:
        *early, last = self.net.forward_intermediates(self.inputs(x), indices=3, intermediates_only=True)
        return torch.cat([*map(_quarters, early), last.mean((2, 3))], 1)


class Dino(Backbone):
    """DINOv2-small (https://arxiv.org/abs/2304.07193): the class token and the mean patch of some blocks."""

    BLOCKS = (5, 8, 11)
    title, repository, width = "DINOv2-small", pretrained.DINO, 384 * 2 * len(BLOCKS)

    def __init__(self, shape: tuple[int, int, int], side: int) -> None:
        super().__init__(shape, side)
        self.net = pretrained.empty("vit_small_patch14_dinov2", img_size=side)

    @staticmethod
    def flops(side: int) -> float:
        return pretrained.dino_flops(side, side)

    def forward(self, x: Tensor) -> Tensor:
        blocks = self.net.forward_intermediates(
            self.inputs(x),
            list(self.BLOCKS),
            return_prefix_tokens=True,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        return torch.cat([tokens.mean(1) for block in blocks for tokens in block], 1)


class Patches(Backbone):
    """Random filters on whitened patches (Coates and Ng, 2011). They need no download."""

    title, width = "random filters", 96 * 2 * 4

    def __init__(self, shape: tuple[int, int, int], side: int) -> None:
        super().__init__(shape, side)
        self.net = nn.Conv2d(3, 96, 6, stride=2, bias=False)

    @staticmethod
    def flops(side: int) -> float:
        return 1.2e4 * side**2  # more than the arithmetic, since memory sets the pace

    def start(self, sample: Tensor) -> None:
        axes = whitening(self.inputs(sample), 6, 32)
        mixes = torch.randn(96, len(axes), generator=torch.Generator().manual_seed(0)) / len(axes) ** 0.5
        self.net.weight.data.copy_(torch.tensordot(mixes, axes, 1))

    def forward(self, x: Tensor) -> Tensor:
        responses = self.net(self.inputs(x))
        return torch.cat([_quarters((sign * responses - 0.5).relu()) for sign in (1, -1)], 1).sqrt()


BACKBONES: dict[str, type[Backbone]] = {"resnet": ResNet, "dino": Dino, "patches": Patches}


def _quarters(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, x.shape[2] // 2).flatten(1)
