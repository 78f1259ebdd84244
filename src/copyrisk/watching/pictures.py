"""The pictures that a log names, and the owner's usual ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from copyrisk.errors import InputError
from copyrisk.images.pixels import digest
from copyrisk.images.read import open_pages
from copyrisk.images.sources import Source, list_images
from copyrisk.watching.features import Describer, thumbnail

FEWEST_USUAL, MOST_USUAL = 32, 3000
KEPT = 100_000  # pictures' features, which several clients may share


def usual_thumbnails(images: Source) -> Tensor:
    """Of a random sample, without duplicates, which would make every other picture look far away."""
    entries = list_images(images)
    pictures = (entries[index].load() for index in np.random.default_rng(0).permutation(len(entries))[:MOST_USUAL])
    found = {digest(picture): thumbnail(picture) for picture in pictures}
    if len(found) < FEWEST_USUAL:
        raise InputError(f"--images must hold at least {FEWEST_USUAL} of your usual pictures, and holds {len(found)}")
    return torch.stack(list(found.values()))


@dataclass
class LoggedPictures:
    """A relative path is looked for in the log's `folder`, and then in the working one."""

    folder: Path
    describer: Describer
    unreadable: int = 0
    first_fault: str = ""
    _known: dict[str, Tensor | None] = field(default_factory=dict)

    def features(self, paths: Sequence[str]) -> Tensor:
        """Of those that can be read."""
        if len(self._known) > KEPT:
            self._known.clear()
        new = {path: self._thumbnail(path) for path in paths if path not in self._known}
        readable = {path: one for path, one in new.items() if one is not None}
        self._known |= dict.fromkeys(new)
        if readable:
            self._known.update(zip(readable, self.describer.features(readable.values()), strict=True))
        found = [one for path in paths if (one := self._known[path]) is not None]
        return torch.stack(found) if found else torch.empty(0)

    def _thumbnail(self, text: str) -> Tensor | None:
        path = Path(text.replace("\\", "/"))
        try:
            place = next((each for each in (self.folder / path, path) if each.is_file()), None)
            if place is None:
                raise InputError(f"{text} is no file")
            return thumbnail(open_pages(place)[0]())
        except (InputError, OSError) as error:
            self.unreadable, self.first_fault = self.unreadable + 1, self.first_fault or str(error)
            return None
