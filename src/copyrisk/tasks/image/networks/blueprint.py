"""What rebuilds a copy's network round its weights."""

from pydantic import BaseModel
from torch import nn

from copyrisk.registry import KINDS, load
from copyrisk.tasks.image.networks.corrected import Corrected, Difference
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tasks.image.networks.own import as_student
from copyrisk.tasks.image.networks.unet import UNet


class Blueprint(BaseModel):
    """`edges` and `views` are set by the fast recipe alone."""

    student: str
    geometry: Geometry
    widths: tuple[int, ...] = ()
    depths: tuple[int, ...] = ()
    edges: str | None = None
    views: tuple[int, ...] = ()

    def build(self, own: nn.Module | None = None) -> nn.Module:
        """`own` is the architecture of a student that is not built in."""
        net: nn.Module
        if self.student == "unet":
            net = UNet(self.geometry, self.widths, self.depths)
        else:
            net = named_network(self.student, self.geometry) if own is None else as_student(own, self.geometry)
            net = Difference(net, self.geometry) if self.edges else net
        return Corrected(Filter(self.geometry, self.edges), net, self.views) if self.edges else net


def named_network(student: str, geometry: Geometry) -> nn.Module:
    """Each has a `reach`, which is how many input pixels away an output pixel can look."""
    network: nn.Module = load(KINDS["image"].students[student].build or "")(geometry)
    return network
