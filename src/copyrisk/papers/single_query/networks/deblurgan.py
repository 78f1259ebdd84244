"""DeblurGAN's generator (Kupyn et al. 2018, https://arxiv.org/abs/1711.07064): nine blocks at a quarter of the size."""

from torch import nn

from copyrisk.networks.layers import Residual
from copyrisk.papers.single_query.networks.adapter import Adapted
from copyrisk.papers.single_query.networks.layers import conv, instance_normed
from copyrisk.tasks.image.networks.geometry import Geometry

WIDTH, BLOCKS = 64, 9


def _mirrored(inputs: int, outputs: int, side: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, padding=side // 2, padding_mode="reflect")


def _block(width: int) -> nn.Module:
    return Residual(instance_normed(_mirrored(width, width)), _mirrored(width, width), nn.InstanceNorm2d(width))


def _generator(channels: int, scale: int) -> nn.Module:
    return Residual(
        instance_normed(_mirrored(channels, WIDTH, 7)),
        *(instance_normed(conv(n * WIDTH, 2 * n * WIDTH, stride=2)) for n in (1, 2)),
        *(_block(4 * WIDTH) for _ in range(BLOCKS)),
        *(instance_normed(nn.ConvTranspose2d(2 * n * WIDTH, n * WIDTH, 3, 2, 1, output_padding=1)) for n in (2, 1)),
        _mirrored(WIDTH, channels, 7),
        nn.Tanh(),
    )


def deblurgan(geometry: Geometry) -> Adapted:
    # Instance norm pools the whole image, so tiles are large. It needs two pixels a side at the smallest level.
    return Adapted(geometry, _generator, reach=96, multiple=8, tile=1024, signed=True)
