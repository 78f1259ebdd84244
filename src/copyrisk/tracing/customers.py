"""The customers whose marks are looked for."""

import csv
import json
import os
from collections.abc import Iterable
from pathlib import Path

from copyrisk.defences.keys import customer_name
from copyrisk.errors import InputError

Customers = str | os.PathLike[str] | Iterable[str]


def customer_names(customers: Customers | None) -> list[str]:
    """A path names a file with one on each line. Without any, there is the one mark that is made for no customer."""
    if customers is None:
        return [""]
    given = _lines(Path(customers).expanduser()) if isinstance(customers, str | os.PathLike) else customers
    if not (names := list(dict.fromkeys(filter(None, map(customer_name, given))))):
        raise InputError("--customers names nobody: give one name on each line")
    return names


def _lines(path: Path) -> list[str]:
    """A spreadsheet puts quotes round a name that holds a comma."""
    data = path.read_bytes()
    try:
        lines = data.decode(json.detect_encoding(data)).splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not in UTF-8, so its names might be misread: save it as UTF-8") from None
    quoted = (len(line.strip()) > 1 and line.strip()[0] == line.strip()[-1] == '"' for line in lines)
    return [
        ",".join(next(csv.reader([line.strip()]))) if each else line for line, each in zip(lines, quoted, strict=True)
    ]
