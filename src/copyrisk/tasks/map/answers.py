"""Maps in any range, in grey or in false colour."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from torch import Tensor

from copyrisk.errors import TargetError
from copyrisk.images.pixels import Pixels, without_alpha
from copyrisk.runs.store import Exchange
from copyrisk.settings import Size
from copyrisk.targets.base import Flag, Reply
from copyrisk.tasks.transfer.answers import TransferFormat, as_planes, from_planes, planes_in
from copyrisk.tasks.transfer.inputs import resized

COLOUR_MAPS = ("gray", "inferno", "magma", "plasma", "viridis", "cividis", "turbo", "jet", "Spectral", "hot")
ON_THE_MAP = 4  # levels by which a colour may typically miss its colour map, as after JPEG


class MapFormat(TransferFormat):
    """Answers as N×planes×H×W in the model's own units. A known false colour is read as its place from 0 to 255."""

    colour_map: str | None = None

    def logits(self, reply: Reply, size: Size | None = None) -> Tensor:
        answer = _without_alpha(reply)
        if self.colour_map and answer.shape[2] == 3:
            answer = _nearest_colours(self.colour_map, answer)[1][..., None]
        if answer.shape[2] not in (1, len(self.columns)):
            raise TargetError("the target's maps do not all have the same number of planes")
        planes = as_planes(answer).expand(len(self.columns), -1, -1)
        return resized(planes, size or planes.shape[1:])

    def to_tensor(self, exchanges: Sequence[Exchange]) -> Tensor:
        return self._batch(exchanges)

    def to_replies(self, values: Tensor, exchanges: Sequence[Exchange]) -> list[Reply]:
        return [Reply(from_planes(planes), flags=frozenset([Flag.RAW])) for planes in values]

    def _learn_form(self, replies: Sequence[Reply]) -> None:
        answers = list(map(_without_alpha, replies))
        planes = max(answer.shape[2] for answer in answers)
        if planes == 3 and answers[0].dtype == np.uint8:
            colours = np.concatenate([one[::8, ::8].reshape(-1, 3) for one in answers if one.shape[2] == 3])
            misses = {name: _nearest_colours(name, colours)[0].mean() for name in COLOUR_MAPS}
            if min(misses.values()) < ON_THE_MAP:
                self.colour_map, planes = min(misses, key=misses.__getitem__), 1
        self.columns = list(map(str, range(planes)))


def _without_alpha(reply: Reply) -> Pixels:
    return without_alpha(planes_in(reply)) if Flag.ALPHA in reply.flags else planes_in(reply)


def _nearest_colours(name: str, colours: Pixels) -> tuple[Pixels, Pixels]:
    """Each colour's distance from the colour map, and its place on it."""
    _, first, places = np.unique(colours @ [2**16, 2**8, 1], return_index=True, return_inverse=True)
    distances, levels = _tree(name).query(colours.reshape(-1, 3)[first])
    return distances[places].reshape(colours.shape[:-1]), levels[places].reshape(colours.shape[:-1])


@cache
def _tree(name: str) -> Any:
    from matplotlib import colormaps
    from scipy.spatial import KDTree

    return KDTree(colormaps[name](np.arange(256), bytes=True)[:, :3])
