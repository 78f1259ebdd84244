"""EDSR's baseline model (Lim et al. 2017, https://arxiv.org/abs/1707.02921): 16 blocks, 64 wide."""

from torch import Tensor, nn

from copyrisk.networks.layers import Residual
from copyrisk.papers.single_query.networks.layers import conv, shuffle_factors
from copyrisk.tasks.image.networks.geometry import Geometry

WIDTH, BLOCKS = 64, 16


class EDSR(nn.Module):
    reach = 2 * BLOCKS + 5

    def __init__(self, geometry: Geometry) -> None:
        super().__init__()
        self.stem = conv(geometry.inputs, WIDTH)
        blocks = (Residual(conv(WIDTH, WIDTH), nn.ReLU(), conv(WIDTH, WIDTH)) for _ in range(BLOCKS))
        self.body = Residual(*blocks, conv(WIDTH, WIDTH))
        stages = ((conv(WIDTH, WIDTH * n**2), nn.PixelShuffle(n)) for n in shuffle_factors(geometry.scale))
        self.enlarge = nn.Sequential(*(layer for stage in stages for layer in stage))
        self.head = conv(WIDTH, geometry.outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.enlarge(self.body(self.stem(x - 0.5)))) + 0.5
