"""Pieces that several published networks share."""

from torch import nn


def conv(inputs: int, outputs: int, side: int = 3, stride: int = 1, *, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=bias)


def shuffle_factors(scale: int) -> list[int]:
    """A power of two is reached by doubling, and any other scale at once."""
    return [2] * (scale.bit_length() - 1) if scale.bit_count() == 1 else [scale]


def instance_normed(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(layer, nn.InstanceNorm2d(layer.out_channels), nn.ReLU())
