"""DeblurGAN-v2's generator (Kupyn et al. 2019, https://arxiv.org/abs/1908.03826): a pyramid on Inception-ResNet-v2."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.papers.single_query.networks.adapter import Adapted
from copyrisk.papers.single_query.networks.layers import conv, instance_normed
from copyrisk.tasks.image.networks.geometry import Geometry

WIDTH = 128
# timm's names for the layers of each stage, which halves the size, and the channels that it gives.
STAGES = {
    ("conv2d_1a",): 32,
    ("conv2d_2a", "conv2d_2b", "maxpool_3a"): 64,
    ("conv2d_3b", "conv2d_4a", "maxpool_5a"): 192,
    ("mixed_5b", "repeat", "mixed_6a"): 1088,
    ("repeat_1", "mixed_7a"): 2080,
}


def _backbone(channels: int) -> nn.Module:
    import timm

    backbone = timm.create_model("inception_resnet_v2", in_chans=channels)
    # Unpadded, as it comes, its levels do not line up and small images vanish.
    for layer in backbone.modules():
        if isinstance(layer, nn.Conv2d):
            layer.padding = tuple(side // 2 for side in layer.kernel_size)
        elif isinstance(layer, nn.MaxPool2d):
            layer.padding = 1
    return backbone


def _head() -> nn.Module:
    return nn.Sequential(conv(2 * WIDTH, WIDTH, bias=False), nn.ReLU(), conv(WIDTH, WIDTH, bias=False), nn.ReLU())


def _larger(x: Tensor, factor: int = 2) -> Tensor:
    return F.interpolate(x, scale_factor=factor)


class Generator(nn.Module):
    def __init__(self, channels: int, scale: int) -> None:
        super().__init__()
        backbone = _backbone(channels)
        self.stages = nn.ModuleList(nn.Sequential(*map(backbone.get_submodule, names)) for names in STAGES)
        self.sideways = nn.ModuleList(
            conv(found, 2 * WIDTH if level else WIDTH, 1, bias=False) for level, found in enumerate(STAGES.values())
        )
        self.downward = nn.ModuleList(instance_normed(conv(2 * WIDTH, 2 * WIDTH)) for _ in range(3))
        self.heads = nn.ModuleList(_head() for _ in range(4))
        self.join = instance_normed(conv(4 * WIDTH, WIDTH))
        self.smooth = instance_normed(conv(WIDTH, WIDTH // 2))
        self.last = conv(WIDTH // 2, channels)

    def forward(self, x: Tensor) -> Tensor:
        h, levels = x, []
        for stage, sideways in zip(self.stages, self.sideways, strict=True):
            h = stage(h)
            levels.append(sideways(h))
        pyramid = [levels.pop()]
        for downward in self.downward:
            pyramid.insert(0, downward(levels.pop() + _larger(pyramid[0])))
        quarter = [_larger(head(pyramid[level]), 2**level) for level, head in enumerate(self.heads)]
        half = _larger(self.join(torch.cat(quarter, 1))) + levels.pop()
        return x + self.last(_larger(self.smooth(half))).tanh()


def deblurgan_v2(geometry: Geometry) -> Adapted:
    # Instance norm pools the whole image, so tiles are large. Batch norm needs two pixels a side at the smallest level.
    return Adapted(geometry, Generator, reach=128, multiple=64, tile=1024, signed=True)
