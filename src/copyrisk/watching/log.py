"""A request log in JSON Lines or CSV, read one line at a time."""

import csv
import gzip
import json
import math
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import lru_cache
from io import TextIOWrapper
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from dateutil import parser

from copyrisk.errors import InputError

FIELDS = ("time", "client", "image")
SEPARATORS = ",;\t|"

Record = dict[str, Any]


class Request(NamedTuple):
    time: str  # as the log gives it, since a spreadsheet's 01/02/2027 may be in either month
    client: str
    image: str


class BadLine(NamedTuple):
    line: int
    reason: str


def read_log(path: Path) -> Iterator[Request | BadLine]:
    """Each request has one line, so a damaged one spoils no other."""
    lines = _lines(path)
    number, first = next(lines, (0, ""))
    if first.lower().startswith("sep="):  # This is Excel's hint, and the header shows the separator too.
        number, first = next(lines, (0, ""))
    if not first:
        raise InputError(f"{path} is empty")
    parse = _csv_parser(first)
    if parse is None and "{" not in first and path.suffix.lower() in (".csv", ".tsv"):
        raise InputError(f"the first line of {path} must name the columns {', '.join(FIELDS)}")
    for place, line in lines if parse else chain([(number, first)], lines):
        try:
            yield _request((parse or _json_record)(line))
        except (ValueError, csv.Error) as error:
            yield BadLine(place, str(error))


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those that hold anything, numbered from 1."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            text = TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), "replace")
            for number, line in enumerate(text, 1):
                if line.strip(f" \r\n{SEPARATORS}"):
                    yield number, line.strip("\ufeff\r\n")
    except (gzip.BadGzipFile, EOFError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _csv_parser(header: str) -> Callable[[str], Record] | None:
    """None unless the line names the fields."""
    for separator in SEPARATORS:
        names = [
            name.strip().lower() for name in next(csv.reader([header], delimiter=separator, skipinitialspace=True))
        ]
        if set(FIELDS) <= set(names):
            break
    else:
        return None

    def parse(line: str) -> Record:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
        if any(cells[len(names) :]):
            raise ValueError(f"it has {len(cells)} cells, and the header has {len(names)}")
        return dict(zip(names, cells, strict=False))

    return parse


def _json_record(line: str) -> Record:
    try:
        record = json.loads(line.rstrip(" ,"), parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise ValueError("it is no JSON object")
    return record if "client" in record else {name.lower(): value for name, value in record.items()}


def _request(record: Record) -> Request:
    values = []
    for name in FIELDS:
        value = record.get(name)
        if not (isinstance(value, str) and (value := value.strip())):
            raise ValueError(f"it has no {name}")
        if "\ufffd" in value:
            raise ValueError(f"its {name} is not in UTF-8")
        values.append(value)
    if not _is_time(values[0]):
        raise ValueError("its time is no date and no number")
    return Request(*values)


@lru_cache(4096)
def _is_time(text: str) -> bool:
    """The quick readers go first. The last takes a web server's 04/Jan/2027:18:00:00 too."""
    try:
        return bool(datetime.fromisoformat(text))
    except ValueError:
        pass
    try:
        return math.isfinite(float(text.replace(",", ".")))
    except ValueError:
        pass
    try:
        text = text.strip("[]")
        return bool(
            parser.parse(
                text if " " in text.partition(":")[0] or "/" not in text else text.replace(":", " ", 1), ignoretz=True
            )
        )
    except (ValueError, OverflowError):
        return False
