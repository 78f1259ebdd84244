"""CSV that a spreadsheet shows as text."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from copyrisk.atomic import replacing

FORMULA = re.compile(r"(?!-\d+\Z)(\s*[=+\-@]|[\t\r\n])")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    """Text that would be read as a formula gets an apostrophe in front."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerows(map(_guarded, row) for row in [header, *rows])
    return path


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
