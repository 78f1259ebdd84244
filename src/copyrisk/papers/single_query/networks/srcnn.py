"""SRCNN 9-5-5 (Dong et al. 2016, https://arxiv.org/abs/1501.00092)."""

from torch import nn

from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.linear import Filter


class SRCNN(nn.Sequential):
    reach = 10

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(
            Filter.bicubic(Geometry(geometry.inputs, geometry.inputs, geometry.scale)),
            nn.Conv2d(geometry.inputs, 64, 9, padding=4),
            nn.ReLU(),
            nn.Conv2d(64, 32, 5, padding=2),
            nn.ReLU(),
            nn.Conv2d(32, geometry.outputs, 5, padding=2),
        )
