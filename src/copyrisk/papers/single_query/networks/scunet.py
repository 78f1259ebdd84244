"""SCUNet (Zhang et al. 2023, https://arxiv.org/abs/2203.13278), from spandrel."""

from torch import nn

from copyrisk.papers.single_query.networks.adapter import Adapted
from copyrisk.tasks.image.networks.geometry import Geometry

DEPTHS = (4,) * 7


def _network(channels: int, scale: int) -> nn.Module:
    from spandrel.architectures.SCUNet import SCUNet

    return SCUNet(in_nc=channels, config=DEPTHS)


def scunet(geometry: Geometry) -> Adapted:
    return Adapted(geometry, _network, reach=128, multiple=64, tile=512)
