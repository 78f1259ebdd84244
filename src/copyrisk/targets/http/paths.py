"""Dotted paths into JSON, such as `results.0.image`. A number is a place in a list."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from copyrisk.errors import InputError


def follow(document: Any, path: str) -> Any:
    """Raises `KeyError` where the path leads nowhere."""
    for key in path.split("."):
        try:
            document = document[int(key)] if isinstance(document, list) else document[key]
        except (LookupError, ValueError, TypeError):
            raise KeyError(key) from None
    return document


def merged(document: Any, constants: Mapping[str, Any]) -> Any:
    """A copy of `document` with each constant at its path. Nothing that is there is replaced."""
    for path, value in constants.items():
        try:
            document = _merged(document, nested(path, value))
        except ValueError:
            raise InputError(f"--send {path} collides with the image's field or with another --send") from None
    return document


def nested(path: str, value: Any) -> Any:
    """`a.1.b` gives `{"a": [None, {"b": value}]}`."""
    for key in reversed(path.split(".")):
        value = [*[None] * int(key), value] if key.isdecimal() and len(key) <= 2 else {key: value}
    return value


def leaves(constants: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each value that is no object, with its whole path."""
    for name, value in constants.items():
        if isinstance(value, Mapping) and value:
            yield from ((f"{name}.{path}", leaf) for path, leaf in leaves(value))
        else:
            yield name, value


def _merged(old: Any, new: Any) -> Any:
    if old is None or new is None:
        return new if old is None else old
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return [_merged(*pair) for pair in zip_longest(old, new)]
    raise ValueError("both hold a value")
