"""What rebuilds a copy's network round its weights."""

import copy

from pydantic import BaseModel
from torch import nn

from copyrisk.registry import KINDS, load
from copyrisk.tasks.image.networks.corrected import Corrected, Difference
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tasks.image.networks.own import as_student
from copyrisk.tasks.image.networks.same import Same
from copyrisk.tasks.image.networks.style import Style
from copyrisk.tasks.image.networks.tone import Tone
from copyrisk.tasks.image.networks.unet import UNet
from copyrisk.tasks.image.networks.whole import Chained

PUBLIC = "public"  # as a student: the public model that the blueprint names


class Blueprint(BaseModel):
    """All but `student` and `geometry` are set by the fast recipe alone."""

    student: str
    geometry: Geometry
    widths: tuple[int, ...] = ()
    depths: tuple[int, ...] = ()
    edges: str | None = None
    views: tuple[int, ...] = ()
    plain: bool = False  # whether it was found to do better without augmentation
    suited: bool = False  # whether the pretrained network that it began from already suited the task
    members: int = 1  # of the tone student
    public: str | None = None  # the name of the public model that it is built on
    corrector: "Blueprint | None" = None  # of a network that corrects its answer

    def build(self, own: nn.Module | None = None) -> nn.Module:
        """`own` is the public model, or the architecture of a student that is not built in."""
        first = self._first(own)
        return self.chained(first, self.corrector.build()) if self.corrector else first

    def chained(self, first: nn.Module, corrector: nn.Module) -> Chained:
        return Chained(first, corrector, self.geometry.scale, getattr(first, "reach", Same.reach))

    def _first(self, own: nn.Module | None) -> nn.Module:
        net: nn.Module
        if self.student == "tone":
            return Tone(self.geometry, self.members)
        if self.student == "style":
            return Style(self.geometry, self.edges or "replicate")
        if self.student == "unet":
            net = UNet(self.geometry, self.widths, self.depths)
        else:
            if own is None:
                net = named_network(self.student, self.geometry)
            else:
                net = copy.deepcopy(own) if self.student == PUBLIC else as_student(own, self.geometry)
            net = Difference(net, self.geometry) if self.edges else net
        return Corrected(Filter(self.geometry, self.edges), net, self.views) if self.edges else net


def named_network(student: str, geometry: Geometry) -> nn.Module:
    """Each has a `reach`, which is how many input pixels away an output pixel can look."""
    network: nn.Module = load(KINDS["image"].students[student].build or "")(geometry)
    return network
