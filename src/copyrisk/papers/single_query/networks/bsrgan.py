"""BSRGAN's generator (Zhang et al. 2021, https://arxiv.org/abs/2103.14006), which is ESRGAN's, from spandrel."""

from torch import nn

from copyrisk.papers.single_query.networks.adapter import Adapted
from copyrisk.tasks.image.networks.geometry import Geometry

BLOCKS = 23


def _generator(channels: int, scale: int) -> nn.Module:
    from spandrel.architectures.ESRGAN import ESRGAN

    return ESRGAN(in_nc=channels, out_nc=channels, num_blocks=BLOCKS, scale=scale)


def bsrgan(geometry: Geometry) -> Adapted:
    # It can see some 350 pixels away, but tiles that overlapped so far would not fit in memory.
    return Adapted(geometry, _generator, reach=64, enlarges=True)
