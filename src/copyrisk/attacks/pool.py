"""The images that an attack may ask about. No test image is among them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from copyrisk.errors import InputError
from copyrisk.images.pixels import Range, Ranges, digest
from copyrisk.runs.store import Query


class Pool(ABC):
    """`pool[i]` is a float C×H×W tensor in [0, 1], and a slice is a batch of them."""

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self._handed_out: dict[str, int] = {}

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def query(self, index: int) -> Query:
        """An image as it would be sent. Raises `IndexError` past the end."""

    @abstractmethod
    def names(self) -> list[str]: ...

    def __getitem__(self, index: int | slice) -> Tensor:
        if isinstance(index, slice):
            return torch.stack([self[each] for each in range(len(self))[index]])
        index = int(index) + (len(self) if index < 0 else 0)
        unit = self.ranges.to_unit(self.query(index).pixels)
        self._handed_out[digest(unit)] = index
        return torch.from_numpy(unit).permute(2, 0, 1).contiguous()

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def as_query(self, image: Tensor) -> Query:
        """A pool image is sent as it is stored. Any other is rounded to the pool's depth."""
        unit = np.ascontiguousarray(image.detach().float().cpu().permute(1, 2, 0))
        if (index := self._handed_out.get(digest(unit))) is not None:
            return self.query(index)
        if not np.isfinite(unit).all():
            raise InputError("the recipe asked about an image that holds NaN or infinity")
        deepest = max(self.ranges.known.values(), key=lambda levels: np.dtype(levels.dtype).itemsize, default=Range())
        return Query("", deepest.from_unit(unit))
