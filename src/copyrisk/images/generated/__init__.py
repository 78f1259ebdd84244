"""Made pictures, for an attacker who has no data: `--images generated`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, overload

import numpy as np

from copyrisk.images.generated.mix import picture
from copyrisk.images.pixels import Pixels, Range
from copyrisk.images.sources import Entry, in_memory
from copyrisk.settings import Size

GENERATED = "generated"


def means_generated(images: object) -> bool:
    """Only the bare word does. `./generated` and a `Path` name a file or folder."""
    return isinstance(images, str) and images == GENERATED


def path_text(path: str | os.PathLike[str]) -> str:
    """A path as text that is not taken for that word."""
    return f"./{GENERATED}" if os.fspath(path) == GENERATED else os.fspath(path)


@dataclass(frozen=True)
class MadePictures(Sequence[Entry]):
    """Each is made when it is loaded, and is the same however many there are."""

    size: Size
    channels: int
    levels: Range
    seed: int
    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, index: int) -> Entry: ...

    @overload
    def __getitem__(self, index: slice) -> Self: ...

    def __getitem__(self, index: int | slice) -> Entry | Self:
        if isinstance(index, slice):
            return replace(self, numbers=self.numbers[index])
        return in_memory(_name(self.numbers[index]), partial(self._pixels, self.numbers[index]))

    def names(self) -> list[str]:
        return list(map(_name, self.numbers))

    def specimen(self) -> Entry:
        """An image of their form that spans their whole range, so that the form is known without making any."""
        unit = np.zeros((*self.size, self.channels), np.float32)
        unit[: -(-self.size[0] // 2), :, 0] = 1
        return in_memory("a made picture", lambda alpha=False: self.levels.from_unit(unit))

    def _pixels(self, number: int, *, alpha: bool = False) -> Pixels:
        return self.levels.from_unit(picture(number, self.size, self.channels, self.seed))


def fingerprint_pictures() -> MadePictures:
    """A few small ones, by which a resumed run sees that pictures are still made in the same way."""
    return MadePictures((16, 16), 3, Range(), 0, range(8))


def _name(number: int) -> str:
    return f"generated-{number + 1}"
