"""Uformer-B (Wang et al. 2022, https://arxiv.org/abs/2106.03106), from spandrel."""

from torch import nn

from copyrisk.papers.single_query.networks.adapter import Adapted
from copyrisk.tasks.image.networks.geometry import Geometry

WIDTH, DEPTHS = 32, (1, 2, 8, 8, 2, 8, 8, 2, 1)


def _network(channels: int, scale: int) -> nn.Module:
    from spandrel.architectures.Uformer import Uformer

    return Uformer(in_chans=channels, dd_in=channels, embed_dim=WIDTH, depths=DEPTHS, drop_path_rate=0, modulator=True)


def uformer(geometry: Geometry) -> Adapted:
    return Adapted(geometry, _network, reach=128, multiple=128, tile=512, square=True, exports=False)
