"""Restormer (Zamir et al. 2022, https://arxiv.org/abs/2111.09881), from spandrel's extra architectures."""

from importlib.util import find_spec

from torch import nn

from copyrisk.errors import InputError
from copyrisk.papers.single_query.networks.adapter import Adapted
from copyrisk.tasks.image.networks.geometry import Geometry

DEPTHS, REFINEMENT = (4, 6, 6, 8), 4


def check_installed(student: str = "restormer") -> None:
    if find_spec("spandrel_extra_arches") is None:
        raise InputError(
            f"the student {student!r} comes from a package whose licence bars commercial use, so it is an extra: "
            "run pip install '.[restormer]' in a clone of copyrisk"
        )


def _network(channels: int, scale: int) -> nn.Module:
    check_installed()
    from spandrel_extra_arches.architectures.Restormer import Restormer

    return Restormer(inp_channels=channels, out_channels=channels, num_blocks=DEPTHS, num_refinement_blocks=REFINEMENT)


def restormer(geometry: Geometry) -> Adapted:
    # Its attention pools the whole image, so tiles are as large as memory allows.
    return Adapted(geometry, _network, reach=64, multiple=8, tile=512)
