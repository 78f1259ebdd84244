"""Frozen networks that turn an image into one vector of features.

timm is slow to import, and every audit loads this file to check its options, so timm is imported only where it is used.
"""

from functools import cache
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.targets.download import from_hub
from copyrisk.tasks.classifier.networks.convnet import whitening
from copyrisk.tasks.classifier.networks.resize import Resize


class Backbone(nn.Module):
    title: str
    own_title = ""
    repository = ""
    width: int  # of the features
    net: Any
    mean: Tensor
    deviation: Tensor

    def __init__(self, shape: tuple[int, int, int], side: int) -> None:
        from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

        super().__init__()
        self.side, self.resize = side, Resize(shape, side)
        for name, values in (("mean", IMAGENET_DEFAULT_MEAN), ("deviation", IMAGENET_DEFAULT_STD)):
            self.register_buffer(name, torch.tensor(values)[:, None, None], persistent=False)

    @property
    def description(self) -> str:
        return f"{self.title} at {self.side} pixels"

    @property
    def own(self) -> tuple[Tensor, Tensor] | None:
        """The weight and bias of the head that it was published with, which reads its last features."""
        return None

    @classmethod
    def available(cls) -> bool:
        return bool(downloaded(cls.repository))

    @staticmethod
    def flops(side: int) -> float:
        """For one image."""
        raise NotImplementedError

    def start(self, sample: Tensor) -> None:
        """Set the weights. `sample` is some images from the pool."""
        self.net.load_state_dict(self.published())

    def published(self) -> dict[str, Tensor]:
        return dict(downloaded(self.repository))

    def inputs(self, x: Tensor) -> Tensor:
        colour = x[:, :3] if x.shape[1] >= 3 else x[:, :1]
        return ((self.resize(colour) - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)


class ResNet(Backbone):
    """The last stage's features come last, where ImageNet's own head can read them."""

    title, repository, width = "ResNet-18", "timm/resnet18.a1_in1k", 128 * 4 + 256 * 4 + 512
    own_title, outputs, full_side = "ResNet-18's own ImageNet head", 1000, 224

    def __init__(self, shape: tuple[int, int, int], side: int) -> None:
        super().__init__(shape, side)
        self.net = _empty("resnet18")

    @property
    def own(self) -> tuple[Tensor, Tensor]:
        return self.net.fc.weight, self.net.fc.bias

    @staticmethod
    def flops(side: int) -> float:
        return 3.7e9 * (side / 224) ** 2

    def forward(self, x: Tensor) -> Tensor:
        *early, last = self.net.forward_intermediates(self.inputs(x), indices=3, intermediates_only=True)
        return torch.cat([*map(_quarters, early), last.mean((2, 3))], 1)


class Dino(Backbone):
    """DINOv2-small (https://arxiv.org/abs/2304.07193): the class token and the mean patch of some blocks."""

    BLOCKS = (5, 8, 11)
    title, repository, width = "DINOv2-small", "timm/vit_small_patch14_dinov2.lvd142m", 384 * 2 * len(BLOCKS)

    def __init__(self, shape: tuple[int, int, int], side: int) -> None:
        super().__init__(shape, side)
        self.net = _empty("vit_small_patch14_dinov2", img_size=side, depth=self.BLOCKS[-1] + 1)

    @staticmethod
    def flops(side: int) -> float:
        tokens = (side // 14) ** 2 + 1
        return (Dino.BLOCKS[-1] + 1) * tokens * (24 * 384**2 + 4 * 384 * tokens)

    def published(self) -> dict[str, Tensor]:
        from timm.layers import resample_abs_pos_embed

        weights = super().published()
        weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"], [self.side // 14] * 2)
        return {name: weights[name] for name in self.net.state_dict()}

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


@cache
def downloaded(repository: str) -> dict[str, Tensor]:
    """Published weights, or none if they are neither on this machine nor within reach."""
    path = from_hub(repository, "model.safetensors")
    return load_file(path) if path else {}


def _empty(name: str, **options: int) -> nn.Module:
    """Random weights would take a good part of a short budget to draw, only to be overwritten."""
    import timm

    with torch.device("meta"):
        net: nn.Module = timm.create_model(name, **options)  # type: ignore[arg-type]
    return net.to_empty(device="cpu")


def _quarters(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, x.shape[2] // 2).flatten(1)
