"""Writing where the user says, without replacing a file of the user's own.

A file may be replaced if copyrisk wrote it and it has not changed since. What was written is noted in the user's
cache folder, so that output folders hold nothing but outputs. Losing those notes only makes copyrisk more careful.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from copyrisk.errors import InputError


def check_replaceable(paths: Iterable[Path], overwrite: bool) -> None:
    """Call this before the first file is written, so that a refusal leaves nothing half done."""
    known: dict[Path, set[str]] = {}
    for path in () if overwrite else filter(Path.exists, paths):
        if path.parent not in known:
            known[path.parent] = set()
            with suppress(OSError):
                known[path.parent] = set(_notes(path).read_text().split())
        if _state(path) not in known[path.parent]:
            raise InputError(f"{path} exists and may be yours: choose another place, or give --overwrite to replace it")


def written(path: Path) -> Path:
    """Note that copyrisk has written this file."""
    with suppress(OSError):  # A service account may have no home folder.
        notes = _notes(path)
        notes.parent.mkdir(parents=True, exist_ok=True)
        with notes.open("a") as file:
            print(_state(path), file=file)
    return path


def _notes(path: Path) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111 (Path raises)
    return cache / "copyrisk" / "written" / _digest(bytes(path.parent.resolve()))


def _state(path: Path) -> str:
    status = path.stat()
    return _digest(b"%b %d %d" % (os.fsencode(path.name), status.st_size, status.st_mtime_ns))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]
