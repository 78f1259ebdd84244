"""The files that a sweep names or makes, and what makes two sets of arguments the same."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from copyrisk.errors import InputError
from copyrisk.images.generated import path_text
from copyrisk.images.sources import list_images
from copyrisk.sweeps.text import locate, read_list
from copyrisk.targets.fingerprint import external_data, of_files
from copyrisk.targets.http.arguments import shown_constants
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.secrets import public_url

# Texts with a path in them, as three groups: what comes before it, the path, and what follows.
NAMED = re.compile(r"()(.+\.py)(:\w+)")
LOGO = re.compile(r"(\w+:(?:.*,\s*)?logo=)(.+?)(,\s*\w+=.*|)")
PAGES = re.compile(r"()(.+\.\w+)(#[1-9]\d*(?:-[1-9]\d*)?)")


@dataclass(frozen=True)
class File:
    """A file or folder. `path` is relative to the working folder, which a worker on another machine mirrors."""

    path: Path
    text: str = ""  # as the sweep file has it
    before: str = ""  # the start of a defence's spec
    part: str = ""  # the rest of that, `:name` in a Python file, or `#first-last` of a stack's pages
    optional: bool = False  # a study's: without it a cell is not run, and has not failed
    listing: bool = False  # a text file that names images
    models: bool = False  # whether a folder holds models, and not images

    @classmethod
    def find(cls, text: str, folders: Sequence[Path], optional: bool, images: bool) -> Self:
        """In the first of `folders` that has it."""
        match = NAMED.fullmatch(text) or LOGO.fullmatch(text) or PAGES.fullmatch(text)
        before, name, part = match.groups() if match else ("", text, "")
        path = relative(locate(name, folders))
        return cls(path, text, before, part, optional, images and name.lower().endswith(".txt"))

    @cached_property
    def members(self) -> list[Path]:
        """Every file that is read when this one is used."""
        if not self.path.is_dir():
            weights = external_data(self.path) if self.path.suffix.lower() == ".onnx" else []
            return [self.path, *weights, *self._listed()]
        if self.models:
            return sorted(path for path in self.path.rglob("*") if path.is_file())
        if (self.path / "run.json").exists():
            return [self.path / "run.json", *self.path.glob("ledger.sqlite*")]
        return list(dict.fromkeys(entry.path for entry in list_images(self.path) if entry.path))

    @cached_property
    def digest(self) -> str:
        """Of names and contents, so that files may be moved, and a changed one is noticed."""
        home = self.path if self.path.is_dir() else self.path.parent
        names = [os.path.relpath(path, home) for path in self.members]
        return key([names, of_files(self.members), self.before + self.part])

    def argument(self) -> Any:
        """As `audit` takes it."""
        if not self.part.startswith("#"):
            return self._listed() or f"{self.before}{path_text(self.path)}{self.part}"
        numbers, entries = [int(number) for number in self.part[1:].split("-")], list_images(self.path)
        if not numbers[0] <= numbers[-1] <= len(entries):
            raise InputError(f"{self.text} names pages that the file lacks: it has {len(entries)}")
        return {entry.name: entry.load() for entry in entries[numbers[0] - 1 : numbers[-1]]}

    def _listed(self) -> list[Path]:
        return list(map(relative, read_list(self.path))) if self.listing else []


@dataclass(frozen=True)
class Made:
    """A file that the sweep makes first, by `work(folder, progress, **arguments)`."""

    text: str
    work: Callable[..., Any]
    arguments: dict[str, Any]
    name: str  # of the file in that folder


def relative(path: Path) -> Path:
    """The last name is kept even if it is a link, since a target is known by its extension."""
    return Path(os.path.relpath(path.resolve() if path.name == ".." else path.parent.resolve() / path.name))


def changed(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with `change` applied to all that its dicts, lists and tuples hold."""
    if isinstance(value, dict):
        return {name: changed(member, change) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(changed(member, change) for member in value)
    return change(value)


def files_in(value: Any) -> Iterator[File]:
    """Those that must be supplied, also for what is to be made."""
    if isinstance(value, File):
        yield value
    elif isinstance(value, Made):
        yield from files_in(value.arguments)
    elif isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from files_in(member)


def key(value: Any) -> str:
    """Equal for equal options and contents. No credential goes into it."""

    def known_by(thing: File | Made | Endpoint) -> Any:
        if isinstance(thing, Made):
            return thing.arguments, thing.name
        return thing.digest if isinstance(thing, File) else thing.fingerprint

    return hashlib.sha256(json.dumps(value, sort_keys=True, default=known_by).encode()).hexdigest()[:12]


def shown(value: Any) -> str:
    """As the table has it, with no secret."""
    if isinstance(value, File | Made):
        return value.text
    if isinstance(value, Endpoint):
        return " ".join([public_url(value.url), *filter(None, [value.api_name]), *shown_constants(value)])
    if isinstance(value, list | tuple):
        return ("x" if value and isinstance(value[0], int) else ", ").join(map(shown, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else str(value)
