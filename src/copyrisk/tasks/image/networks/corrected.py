"""The fast recipe's student: a linear filter plus a network's correction, averaged over views."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tasks.image.networks.same import Same
from copyrisk.tasks.image.networks.unet import CODE
from copyrisk.tasks.image.networks.views import turn, turn_back, view_code
from copyrisk.tensors import run_padded


class Difference(nn.Module):
    """Any student as a correction: what it adds to plain enlargement. It cannot read a code."""

    def __init__(self, student: nn.Module, geometry: Geometry) -> None:
        super().__init__()
        self.student, self.base = student, Filter.bicubic(geometry)
        self.reach, self.multiple = getattr(student, "reach", Same.reach), getattr(student, "multiple", 1)

    def forward(self, x: Tensor, code: Tensor | None = None) -> Tensor:
        return self.student(x) - self.base(x)


class Corrected(nn.Module):
    """`trust` weighs the correction. With no views, the network is not run at all."""

    trust: Tensor

    def __init__(self, base: Filter, net: nn.Module, views: Sequence[int] = (0,), trust: float = 1) -> None:
        super().__init__()
        self.base, self.net, self.views = base, net, tuple(views)
        self.register_buffer("trust", torch.tensor(float(trust)))
        self.multiple: int = getattr(net, "multiple", 1)
        self.reach: int = max(getattr(net, "reach", 0), base.reach)

    def forward(self, x: Tensor) -> Tensor:
        if not self.views:
            return self.base(x)
        return self.base(x) + self.trust * run_padded(self.correction, x, self.multiple, self.base.scale)

    def correction(self, x: Tensor) -> Tensor:
        """The network is told each view, so the mean is sound even for a target that is not symmetric."""
        each = []
        for view in self.views:
            code = x.new_tensor([view_code(view) + [0] * (CODE - 3)])
            turned = turn(x, view).contiguous(memory_format=torch.channels_last)
            each.append(turn_back(self.net(turned, code), view))
        return sum(each[1:], each[0]) / len(each)
