"""The images in a file, a folder or memory, listed in a fixed order and loaded on demand."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from copyrisk.errors import InputError
from copyrisk.images.arrays import array_pages
from copyrisk.images.datasets import PUBLISHED_NAMES, Labelled, read_npz, read_published
from copyrisk.images.decoding import Loader, reading
from copyrisk.images.idx import read_idx
from copyrisk.images.pixels import Pixels
from copyrisk.images.read import file_format, from_pillow, open_pages

Item = str | os.PathLike[str] | NDArray[Any] | Image.Image
Source = Item | Iterable[Item] | Mapping[str, NDArray[Any] | Image.Image]

READABLE = re.compile(r"\.(png|jpe?g|jpe|jfif|mpo|webp|avif|hei[cf]|bmp|p[bgpn]m|tiff?|dcm|np[yz])", re.IGNORECASE)
UNREADABLE = re.compile(
    r"\.(gif|jxl|jp2|j2k|psd|tga|exr|hdr|pfm|nii|czi|nd2|lif|dng|cr[23]|nef|arw|orf|raf|rw2)",
    re.IGNORECASE,
)
STRAYS = re.compile(r"\..*|__MACOSX|@eaDir|DICOMDIR|Thumbs\.db|.*(~|\.bak|\.tmp|\.part|\.crdownload)", re.IGNORECASE)
DATA_SETS: dict[str, Callable[[Path, str], Labelled]] = {"npz": read_npz, "idx": read_idx}
RUN_FILES = {"run.json", "ledger.sqlite"}


@dataclass(frozen=True)
class Entry:
    """One image. `page` counts from 0; the number after "#" in `name` counts from 1."""

    name: str
    path: Path | None
    stem: str
    page: int
    pages: int
    label: str | None
    load: Loader = field(repr=False, compare=False)


def list_images(source: Source) -> list[Entry]:
    """The images in a file, a folder, an array, a sequence of paths, arrays and Pillow images, or a dict by name."""
    if isinstance(source, str | os.PathLike):
        return _path_entries(Path(source))
    if isinstance(source, Image.Image):
        return _item_entries([source])
    if hasattr(source, "__array__"):
        pages = array_pages(np.asarray(source), "the array")
        return [_in_memory(index, load) for index, load in enumerate(pages)]
    if isinstance(source, Mapping):
        if not all(isinstance(name, str) and re.fullmatch(r"[^./\\:][^/\\:]*", name) for name in source):
            raise InputError("the keys of a dict of images must be plain file names")
        entries = _item_entries(list(source.values()))
        return [replace(entry, name=name, stem=name) for name, entry in zip(source, entries, strict=True)]
    if not isinstance(source, Iterable):
        raise InputError(f"images must be a path, an array or a list of these, not {type(source).__name__}")
    return _item_entries(list(source))


def in_memory(name: str, load: Loader) -> Entry:
    return Entry(name, None, name, 0, 1, None, load)


def _in_memory(index: int, load: Loader) -> Entry:
    return in_memory(f"image-{index + 1}", load)


def _item_entries(items: list[Any]) -> list[Entry]:
    if not items:
        raise InputError("the list of images is empty")
    groups = []
    for index, item in enumerate(items):
        name = f"image {index + 1} of the list"
        if isinstance(item, str | os.PathLike):
            groups.append(_path_entries(Path(item)))
        elif isinstance(item, Image.Image):
            groups.append([_in_memory(index, partial(from_pillow, item, name))])
        elif hasattr(item, "__array__"):
            pages = array_pages(np.asarray(item), name, single=True)
            if len(pages) > 1:
                raise InputError(f"{name} is a batch of {len(pages)} images: pass it alone, not in a list")
            groups.append([_in_memory(index, pages[0])])
        else:
            raise InputError(f"{name} is a {type(item).__name__}, not a path, an array or a Pillow image")
    entries = [entry for group in groups for entry in group]
    if len({entry.name for entry in entries}) == len(entries):
        return entries
    return [  # Files from different folders may share a name: their place in the list tells them apart.
        replace(entry, name=f"{place}/{entry.name}", stem=f"{place}/{entry.stem}")
        for place, group in enumerate(groups, 1)
        for entry in group
    ]


def _path_entries(path: Path) -> list[Entry]:
    path = path.expanduser()
    with reading(str(path)):
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if not path.is_dir():
            return _file_entries(path, path.name)
        files = {file.relative_to(path).as_posix(): file for file in _walk(path, set()) if _holds_images(file)}
    if not files:
        raise InputError(f"{path} holds no images")
    return [entry for name in sorted(files, key=_natural) for entry in _file_entries(files[name], name)]


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    """Links to folders are followed, except those that lead back to a folder `above`."""
    real, children = folder.resolve(), list(folder.iterdir())
    if real in above or (above and {child.name for child in children} >= RUN_FILES):
        return
    for child in children:
        if not STRAYS.fullmatch(child.name):
            yield from _walk(child, above | {real}) if child.is_dir() else [child]


def _holds_images(path: Path) -> bool:
    """A file that claims to be an image counts even if it is not, so that it gets a message."""
    if READABLE.fullmatch(path.suffix) or UNREADABLE.fullmatch(path.suffix) or PUBLISHED_NAMES.fullmatch(path.name):
        return True
    if path.suffix == ".gz" and path.with_suffix("").is_file():  # It was unpacked beside itself.
        return False
    return path.is_file() and os.access(path, os.R_OK) and file_format(path) is not None


def _natural(name: str) -> tuple[list[list[str | int]], str, str]:
    """Sorts "img2" before "img10". The extension only breaks ties."""
    stem = unicodedata.normalize("NFC", _stem(name))
    parts = [re.split(r"([0-9]+)", part) for part in stem.casefold().split("/")]
    return [[int(run) if odd % 2 else run for odd, run in enumerate(part)] for part in parts], stem, name


def _stem(name: str) -> str:
    return name.removesuffix(PurePosixPath(name).suffix)


def _file_entries(path: Path, name: str) -> list[Entry]:
    name = os.fsencode(name).decode(errors="backslashreplace")
    kind = file_format(path)
    if kind in (None, "tiff") and UNREADABLE.fullmatch(path.suffix):  # Raw photographs start like TIFF.
        raise InputError(f"{path} is in the {path.suffix[1:].upper()} format: convert it to PNG or TIFF")
    found = DATA_SETS[kind](path, str(path)) if kind in DATA_SETS else None if kind else read_published(path)
    pages, labels = found or (open_pages(path), None)
    stem, folder, count = _stem(name), PurePosixPath(name).parent.name or None, len(pages)
    if count == 1 and kind:  # A large folder must not keep every file's header or data in memory.
        pages = [partial(_only_page, path)]
    names = [name] if count == 1 else [f"{name}#{page + 1}" for page in range(count)]
    return [
        Entry(names[page], path, stem, page, count, labels[page] if labels else folder, load)
        for page, load in enumerate(pages)
    ]


def _only_page(path: Path, *, alpha: bool = False) -> Pixels:
    return open_pages(path)[0](alpha=alpha)
