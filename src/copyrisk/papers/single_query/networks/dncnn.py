"""DnCNN (Zhang et al. 2017, https://arxiv.org/abs/1608.03981), with spandrel's layers."""

from torch import Tensor, nn

from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.linear import Filter


class DnCNN(nn.Module):
    """17 layers that predict what to take away. To enlarge, they work on a bicubic enlargement."""

    reach = 19

    def __init__(self, geometry: Geometry, batch_norm: bool = True) -> None:
        from spandrel.architectures.DnCNN import DnCNN as Published

        super().__init__()
        self.enlarge = Filter.bicubic(Geometry(geometry.inputs, geometry.inputs, geometry.scale))
        self.base = Filter.bicubic(geometry)
        mode = "BR" if batch_norm else "R"
        self.layers = Published(in_nc=geometry.inputs, out_nc=geometry.outputs, act_mode=mode, mode="FDnCNN")

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) - self.layers(self.enlarge(x))


def plain_dncnn(geometry: Geometry) -> DnCNN:
    return DnCNN(geometry, batch_norm=False)
