"""The deraining half of DerainCycleGAN (Wei et al. 2021, https://arxiv.org/abs/1912.07015).

A recurrent detector marks the rain, and a U-Net with dilated convolutions redraws the image.
"""

import torch
from torch import Tensor, nn

from copyrisk.networks.layers import Residual
from copyrisk.papers.single_query.networks.adapter import Adapted
from copyrisk.papers.single_query.networks.layers import conv
from copyrisk.tasks.image.networks.geometry import Geometry

WIDTH, ROUNDS = 32, 6


def _rectified(*layers: nn.Module) -> nn.Sequential:
    """A ReLU after each."""
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))


def _up(inputs: int, outputs: int) -> nn.Module:
    """The average takes out the transposed convolution's chequerboard."""
    smooth = nn.ReflectionPad2d((1, 0, 1, 0)), nn.AvgPool2d(2, 1)
    return nn.Sequential(nn.ConvTranspose2d(inputs, outputs, 4, 2, 1), *smooth)


class Detector(nn.Module):
    """A convolutional LSTM and five residual blocks, which refine a mask round by round."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.read = _rectified(conv(channels + 1, WIDTH))
        self.gates = conv(2 * WIDTH, 4 * WIDTH)
        blocks = (Residual(*_rectified(conv(WIDTH, WIDTH), conv(WIDTH, WIDTH))) for _ in range(5))
        self.mark = _rectified(*blocks).append(conv(WIDTH, 1))

    def forward(self, x: Tensor) -> Tensor:
        mask = torch.full_like(x[:, :1], 0.5)
        hidden = cell = torch.zeros_like(mask).repeat(1, WIDTH, 1, 1)
        for _ in range(ROUNDS):
            seen = self.read(torch.cat([x, mask], 1))
            admit, keep, new, show = self.gates(torch.cat([seen, hidden], 1)).chunk(4, 1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * new.tanh()
            hidden = show.sigmoid() * cell.tanh()
            mask = self.mark(hidden)
        return mask


class Generator(nn.Module):
    def __init__(self, channels: int, scale: int) -> None:
        super().__init__()
        full, half, quarter = 2 * WIDTH, 4 * WIDTH, 8 * WIDTH
        self.detector = Detector(channels)
        dilated = (nn.Conv2d(quarter, quarter, 3, padding=n, dilation=n) for n in (1, 1, 2, 4, 8, 16, 1, 1))
        inner = Residual(*_rectified(conv(half, quarter, stride=2), *dilated, _up(quarter, half)))
        down, up = (
            _rectified(conv(full, half, stride=2), conv(half, half)),
            _rectified(conv(half, half), _up(half, full)),
        )
        self.redraw = nn.Sequential(
            _rectified(conv(channels + 1, full, 5)),
            Residual(down, inner, up),
            _rectified(conv(full, WIDTH)),
            conv(WIDTH, channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.redraw(torch.cat([x, self.detector(x)], 1))


def derain_cyclegan(geometry: Geometry) -> Adapted:
    return Adapted(geometry, Generator, reach=13 * ROUNDS + 160, multiple=4, tile=768, signed=True)
