"""The papers' tables and figures, each a sweep file in this folder."""

import tomllib
from pathlib import Path

FOLDER = Path(__file__).parent


def files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("[!_]*.toml"))}


def descriptions() -> dict[str, str]:
    return {name: tomllib.loads(path.read_text(encoding="utf-8"))["title"] for name, path in files().items()}


def supplies() -> dict[str, str]:
    """What each path that a study names must hold."""
    return tomllib.loads((FOLDER / "_supplies.toml").read_text(encoding="utf-8"))
