"""Small pictures for the report."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, Range, Ranges, within
from copyrisk.images.write import write_image
from copyrisk.tasks.transfer.details import Picture

SIDE = 320


def photograph(image: Pixels, ranges: Ranges, side: int = SIDE) -> Pixels:
    """In colour, as floats from 0 to 1, with its longer side at most `side`."""
    unit = ranges.to_unit(image[..., :3] if image.shape[2] >= 3 else image[..., :1])
    small = resize(unit, within(unit.shape[:2], side)).clip(0, 1)
    return np.broadcast_to(small, (*small.shape[:2], 3))


def nearest(planes: Pixels, size: tuple[int, ...]) -> Pixels:
    """At another size, without mixing values."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip(size, planes.shape, strict=False)
    )
    return planes[rows[:, None], columns]


def draw(unit: Pixels, stem: Path) -> None:
    write_image(stem, [Range().from_unit(unit)], 1, tiff=False)


@dataclass
class Sheet:
    """The pictures of one sample, as they are written."""

    stem: Path
    pictures: list[Picture] = field(default_factory=list)

    def add(self, unit: Pixels, caption: str) -> None:
        stem = self.stem.with_name(f"{self.stem.name}-{len(self.pictures) + 1}")
        draw(unit, stem)
        self.pictures.append(Picture(file=stem.name, caption=caption))
