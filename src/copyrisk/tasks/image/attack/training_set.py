"""An attack's queries and answers as tensors. However many there are, all of them are kept."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from copyrisk.attacks.oracle import Oracle
from copyrisk.images.pixels import Pixels, Range
from copyrisk.tasks.image.answers import StoredImages
from copyrisk.tasks.image.attack.mapped import MappedImages
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tensors import to_tensor

Pair = tuple[Tensor, Tensor]  # a query and its answer, each 1×C×H×W


def as_unit(image: Tensor) -> Tensor:
    return image / 255 if image.dtype == torch.uint8 else image


def mean_colour(answers: Iterable[Tensor]) -> Tensor:
    # Small tensors that outlive large ones keep the allocator from reusing their space, so only numbers are kept.
    return torch.tensor([as_unit(y).mean((0, 2, 3)).tolist() for y in answers]).mean(0)


@dataclass(frozen=True)
class TrainingSet:
    """8-bit images stay `uint8` in `stored`, and all others are floats in [0, 1]."""

    stored: list[Pair]
    geometry: Geometry
    colour: Tensor  # the mean of the answers
    quantum: float  # the step between two stored values of an answer; 0 for floats, which are not clipped
    origins: Sequence[str | None] = ()  # the digest of the user's image that each query was made from
    note_reads: Callable[[int], None] = lambda count: None  # to be told how many pairs have been read

    @classmethod
    def of(cls, oracle: Oracle, folder: Path) -> Self:
        answers = oracle.answers
        assert isinstance(answers, StoredImages)
        layout, origins, colours = answers.layout, [], []

        def sides() -> Iterator[Pixels]:
            for exchange in oracle.exchanges():
                x, y = exchange.query.pixels, answers.pixels(exchange)
                x, y = _compact(x, layout.depths.inputs.of(x)), _compact(y, answers.levels(y))
                origins.append(exchange.query.origin)
                colours.append(mean_colour([to_tensor(y.copy())]).tolist())
                yield from (x, y)

        mapped = MappedImages(sides(), folder)
        images = list(map(to_tensor, mapped.images))
        levels = layout.depths.of_answer(next(oracle.exchanges()).query.pixels)
        quantum = 0 if levels.dtype == "float32" else 1 / levels.high
        pairs = list(zip(images[::2], images[1::2], strict=True))
        return cls(pairs, layout.geometry, torch.tensor(colours).mean(0), quantum, origins, mapped.note_reads)

    def pairs(self, most: int | None = None) -> Iterator[Pair]:
        """The first ones in [0, 1], made one at a time."""
        return ((as_unit(x), as_unit(y)) for x, y in self.stored[:most])


def _compact(image: Pixels, levels: Range) -> Pixels:
    return image if image.dtype == np.uint8 else levels.to_unit(image)
