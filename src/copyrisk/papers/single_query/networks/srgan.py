"""SRGAN's generator, SRResNet (Ledig et al. 2017, https://arxiv.org/abs/1609.04802)."""

from torch import nn

from copyrisk.networks.layers import Residual
from copyrisk.papers.single_query.networks.adapter import Adapted
from copyrisk.papers.single_query.networks.layers import conv, shuffle_factors
from copyrisk.tasks.image.networks.geometry import Geometry

WIDTH, BLOCKS = 64, 16


def _normed() -> tuple[nn.Module, nn.Module]:
    return conv(WIDTH, WIDTH), nn.BatchNorm2d(WIDTH)


def _generator(channels: int, scale: int) -> nn.Module:
    layers = nn.Sequential(conv(channels, WIDTH, 9), nn.PReLU())
    layers.append(Residual(*(Residual(*_normed(), nn.PReLU(), *_normed()) for _ in range(BLOCKS)), *_normed()))
    for factor in shuffle_factors(scale):
        layers.extend([conv(WIDTH, WIDTH * factor**2), nn.PixelShuffle(factor), nn.PReLU()])
    return layers.append(conv(WIDTH, channels, 9))


def srgan(geometry: Geometry) -> Adapted:
    return Adapted(geometry, _generator, reach=2 * BLOCKS + 9, enlarges=True, signed=True)
