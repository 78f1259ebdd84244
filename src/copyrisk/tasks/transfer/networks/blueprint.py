"""All that is needed to build a student again, offline."""

from collections.abc import Sequence

from pydantic import BaseModel

from copyrisk.settings import Size
from copyrisk.tasks.transfer.measure import Link
from copyrisk.tasks.transfer.networks.backbones import BACKBONES, Backbone, Publication, Published
from copyrisk.tasks.transfer.networks.planes import PlaneStudent
from copyrisk.tasks.transfer.networks.vectors import Prior, VectorStudent


class Blueprint(BaseModel):
    shape: tuple[int, int, int]
    backbones: dict[str, Size]  # each one's name, and the size that it sees
    public: list[Publication] = []  # which follow the backbones
    link: Link
    columns: int
    size: Size  # that the trained network sees
    common: list[int] | None = None  # for planes, the columns that are refined
    prior: Prior | None = None  # for vectors
    refines: bool = False

    def build(self, backbones: Sequence[Backbone] | None = None) -> PlaneStudent | VectorStudent:
        """Without `backbones`, it waits for a `state_dict`."""
        if backbones is None:
            own = (BACKBONES[name](self.shape, size) for name, size in self.backbones.items())
            backbones = [*own, *map(Published, self.public)]
        student: PlaneStudent | VectorStudent
        if self.common is None:
            student = VectorStudent(backbones, self.shape, self.size, self.columns, self.prior)
        else:
            student = PlaneStudent(backbones, self.shape, self.size, self.link, self.columns, self.common)
        student.refines = self.refines
        return student.eval()
