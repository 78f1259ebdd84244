"""Sweep files and image lists as text, however an editor saved them."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from copyrisk.errors import InputError, brief


def read_toml(path: Path) -> dict[str, Any]:
    text = _read_text(path, "this file")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"this is not TOML: {brief(error)}{_advice(text, error)}") from None


def read_list(path: Path) -> list[Path]:
    """The files that a list names, one to a line. Windows puts quotes round a copied path."""
    lines = (line.strip().strip('"') for line in _read_text(path, str(path)).splitlines())
    files = [locate(line, [path.parent]) for line in lines if line]
    if not files:
        raise InputError(f"{path} lists no images")
    return files


def locate(name: str, folders: Sequence[Path]) -> Path:
    """`name` in the first of `folders` that has it. Systems differ in their slashes and in how they store accents."""
    name = os.path.expanduser(name)  # noqa: PTH111 (Path raises on ~typo)
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        raise InputError(f"this system's locale cannot spell the path {name!a}: set PYTHONUTF8=1") from None
    spellings = [name, *(unicodedata.normalize(form, name.replace("\\", "/")) for form in ("NFC", "NFD"))]
    places = [folder / spelling for folder in folders for spelling in spellings]
    return next(filter(os.path.exists, places), places[0])


def _read_text(path: Path, name: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{name} is not in the UTF-8 encoding: save it again as UTF-8") from None


def _advice(text: str, error: tomllib.TOMLDecodeError) -> str:
    """For the slips that are hard to see. The line itself is not shown, since it may hold a secret."""
    place = re.search(r"line (\d+), column (\d+)", str(error))
    if not place:
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    found = line[int(place[2]) - 1 :][:1]
    if line.lstrip().startswith("```"):
        return "; remove the ``` lines of the code fence"
    if not found.isascii():
        return f"; the character there is a {unicodedata.name(found, ascii(found))}, so type it again"
    return "; write a path with / or in 'single quotes'" if "\\" in line else ""
