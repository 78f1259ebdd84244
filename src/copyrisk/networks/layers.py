"""Layers that networks of several kinds share."""

from torch import Tensor, nn


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)
