"""A network from the user's own file, named as `file.py:name`."""

import inspect
from dataclasses import asdict

from torch import nn

from copyrisk.errors import InputError, brief
from copyrisk.plugins import Reference
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.same import Same, reinitialised


def in_file(student: str | None) -> bool:
    return Reference.parse(student) is not None


class Own(nn.Module):
    """Stands in for the network until the first answer has shown the geometry. Making one runs the file."""

    def __init__(self, reference: Reference) -> None:
        super().__init__()
        self.path, self.name, self.source = reference.path, str(reference), reference.load()

    def network(self, geometry: Geometry) -> nn.Module:
        """A module lends its architecture alone. A factory is given those fields of `geometry` that it names."""
        try:
            if isinstance(self.source, nn.Module):
                return reinitialised(self.source)
            wanted = inspect.signature(self.source).parameters
            net = self.source(**{name: value for name, value in asdict(geometry).items() if name in wanted})
        except (Exception, SystemExit) as error:
            raise InputError(f"the student {self.name} could not be built: {brief(error)}") from error
        if not isinstance(net, nn.Module):
            raise InputError(f"the student {self.name} must make a torch.nn.Module, not {type(net).__name__}")
        return net.float().cpu()

    def build(self, geometry: Geometry) -> Same:
        net = self.network(geometry)
        try:
            return Same(net, geometry)
        except InputError:
            raise InputError(
                f"the student {self.name} does not map {geometry.inputs} channels to {geometry.outputs} at "
                f"×{geometry.scale}, as the target does: mend it, and fit to the stored answers with --reuse"
            ) from None


def as_student(own: nn.Module, geometry: Geometry) -> Same:
    """`own` is the user's network, or the target's architecture."""
    return own.build(geometry) if isinstance(own, Own) else Same(own, geometry)
