"""A finished copy, whatever its kind: what `apply`, `export` and `load_copy` need of one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from torch import nn

from copyrisk.errors import InputError
from copyrisk.images.pixels import Pixels
from copyrisk.images.sources import Entry
from copyrisk.progress import Progress
from copyrisk.targets.base import Reply

Shapes = list[tuple[int, ...]]


def image_files(entries: list[Entry], out: Path) -> list[Path]:
    """An answer is `<stem>.png` or `<stem>.tif`, and no two may share a stem."""
    owners: dict[str, Entry] = {}
    for entry in entries:
        owner = owners.setdefault(entry.stem.casefold(), entry)
        if owner.path != entry.path:
            raise InputError(f"{owner.name} and {entry.name} would be written to the same file: rename one")
    return [out / f"{entry.stem}{suffix}" for entry in owners.values() for suffix in (".png", ".tif")]


class Copy(ABC):
    """Call it with an H×W×C array to get what the target would answer."""

    model: nn.Module

    @abstractmethod
    def __call__(self, image: Pixels) -> Any: ...

    @abstractmethod
    def save(self, path: Path) -> None:
        """Store it so that loading runs no code. A network of unknown architecture goes beside it as ONNX."""

    @classmethod
    @abstractmethod
    def load(cls, path: Path) -> Self: ...

    @abstractmethod
    def destinations(self, entries: list[Entry], out: Path) -> list[Path]:
        """Every file that `write_answers` may write."""

    @abstractmethod
    def write_answers(self, entries: list[Entry], out: Path, progress: Progress) -> Iterator[Path]:
        """Yield each file once it is complete."""

    @abstractmethod
    def write_onnx(self, path: Path) -> tuple[nn.Module, Shapes]:
        """Returns the module that the file must agree with, and the shapes of the inputs to try it on."""

    def replies(self, images: Sequence[Pixels]) -> list[Reply]:
        """What a service would answer that ran it. Only a kind with a mark needs this."""
        return [Reply(self(image)) for image in images]

    def limit_views(self, most: int) -> None:
        raise InputError("--views is for copies that average flipped views of a picture, and this one does not")
