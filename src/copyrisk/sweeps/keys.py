"""The keys that describe a cell, and how the value of each is read."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_type_hints

from pydantic import PositiveInt, TypeAdapter, ValidationError

from copyrisk.api.audit import AuditOptions
from copyrisk.errors import InputError
from copyrisk.images.generated import means_generated
from copyrisk.registry import TRAINERS, load
from copyrisk.settings import NO_DEFAULTS, REPEATABLE
from copyrisk.sweeps import work
from copyrisk.sweeps.inputs import LOGO, NAMED, File, Made, changed
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.load import HUBS

# A file cannot hold a function, so its plug-ins are named as FILE.py:NAME.
OPTIONS = get_type_hints(AuditOptions) | {"recipe": str, "defence": str | list[str], "public": str | list[str]}
SET_BY_SWEEP = ("out", "overwrite", "device", "progress", "return")  # a trainer's arguments that a sweep sets
Table = dict[str, Any]
PATHS: dict[str, Any] = {
    "images": str | Table,
    "test": str | Table,
    "pair": tuple[str, str],
    "test_pair": tuple[str, str],
    "truth": str,
    "files": str | list[str],
}
KINDS: dict[str, Any] = {
    "label": str,
    "target": str | Table,
    **PATHS,
    **OPTIONS,
    "queries": int | Literal["all"],
    "from_scratch": bool,
    "memory": bool,
    "reuse": bool,
    "threads": PositiveInt,
}


def check_names(given: Iterable[str], allowed: Collection[str], noun: str = "key") -> None:
    for name in given:
        if name not in allowed:
            near = get_close_matches(name, allowed, 1)
            advice = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(allowed)}"
            raise InputError(f"there is no {noun} {name!r}: {advice}")


def typed(name: str, value: Any, kind: Any) -> Any:
    """The message leaves the value out, since it may be a secret."""
    try:
        return TypeAdapter(kind).validate_json(json.dumps(value, default=lambda date: [[{}]]), strict=True)
    except ValidationError as error:
        reasons = dict.fromkeys(each["msg"].removeprefix("Input should be ") for each in error.errors())
        raise InputError(f"the key {name!r} has a wrong value: expected {', or '.join(reasons)}") from None


@dataclass
class Reader:
    """Reads the values of one sweep file, whose paths lie in one of `folders`."""

    folders: list[Path]
    optional: bool
    _found: dict[File, File] = field(default_factory=dict)  # so that each is hashed once

    def choices(self, name: str, value: Any) -> list[Any]:
        """A list is an axis, unless it is one value of its key, as a pair of paths is."""
        if value == []:
            raise InputError(f"the key {name!r} has an empty list")
        try:
            found = [typed(name, value, KINDS[name])]
        except InputError:
            if not isinstance(value, list):
                raise
            found = [typed(name, each, KINDS[name]) for each in value]
        return [each if name == "images" and means_generated(each) else self._value(name, each) for each in found]

    def _value(self, name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return self._table(name, value)
        if name == "target":
            return Endpoint(value) if "://" in value else value if value.startswith(HUBS) else self._file(value)

        def found(each: Any) -> Any:
            if name == "public":
                return each if each == NO_DEFAULTS or each.startswith(HUBS) else replace(self._file(each), models=True)
            named = name != "label" and isinstance(each, str) and (NAMED.fullmatch(each) or LOGO.fullmatch(each))
            return self._file(each, images=name != "files") if named or name in PATHS else each

        return changed([value] if name in REPEATABLE and isinstance(value, str) else value, found)

    def _file(self, text: str, images: bool = False) -> File:
        if "://" in text or "\0" in text:
            raise InputError("only a target may be a URL: images and other files must be paths")
        file = File.find(text, self.folders, self.optional, images)
        return self._found.setdefault(file, file)

    def _table(self, name: str, table: Table) -> Endpoint | Made:
        if name != "target":
            given = self._checked(table, {"script": str, "file": str}, needed=("script", "file"))
            return Made(given["file"], work.script, {"script": self._file(given["script"])}, given["file"])
        if not (trainer := next((key for key in TRAINERS if key in table), None)):
            return Endpoint(**self._checked(table, get_type_hints(Endpoint), needed=("url",)))
        kinds = list(get_type_hints(load(TRAINERS[trainer])).items())[1:]
        plain = {name: PATHS.get(name, kind) for name, kind in kinds if name not in SET_BY_SWEEP}
        given = self._checked(table, {trainer: str, **plain})
        arguments = {name: self._value(name, value) for name, value in given.items()}
        return Made(given[trainer], work.train, arguments, work.trained_name(given[trainer]))

    def _checked(self, table: Table, kinds: Mapping[str, Any], needed: Iterable[str] = ()) -> Table:
        check_names(table, kinds)
        for name in needed:
            if name not in table:
                raise InputError(f"the key {name!r} is missing beside {', '.join(table) or 'the braces'}")
        return {name: typed(name, value, kinds[name]) for name, value in table.items()}
