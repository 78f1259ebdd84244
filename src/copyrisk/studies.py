"""Sweep files that ship with copyrisk and can be run by name. This file is light enough for `copyrisk list`."""

import tomllib
from pathlib import Path

from copyrisk.registry import STUDY_FOLDERS


def files() -> dict[str, Path]:
    return {path.stem: path for folder in STUDY_FOLDERS for path in sorted(folder.glob("[!_]*.toml"))}


def descriptions() -> dict[str, str]:
    return {name: tomllib.loads(path.read_text(encoding="utf-8"))["title"] for name, path in files().items()}


def supplies() -> dict[str, str]:
    """What each path that a study names must hold."""
    listed = (tomllib.loads((folder / "_supplies.toml").read_text(encoding="utf-8")) for folder in STUDY_FOLDERS)
    return {path: what for table in listed for path, what in table.items()}
