"""The command line that repeats an audit, with no secret in it."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import MISSING, asdict, fields
from typing import Any

from copyrisk.settings import Settings, flag
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.secrets import public_url


def command_line(target: Any, paths: dict[str, Any], settings: Settings) -> str:
    """`paths` maps options to what was given for them. What has no path gets a name in capitals."""
    words = ["copyrisk", "audit", *_target(target)]
    defaults = asdict(Settings())
    for name, value in asdict(settings).items():
        if value is False:
            words.append(flag(f"no_{name}"))
        elif name == "defence":
            words += [word for spec in value or () for word in (flag(name), spec)]
        elif value != defaults[name]:
            text = "x".join(map(str, value)) if isinstance(value, tuple) else str(value).removesuffix(".0")
            words += [flag(name), text]
    for name, given in paths.items():
        if given is not None:
            sides = zip(given, ("input", "output"), strict=True) if "pair" in name else [(given, name)]
            words += [flag(name), *(_path(source, role.upper()) for source, role in sides)]
    return shlex.join(words)


def _path(source: Any, otherwise: str) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else otherwise


def _target(target: Any) -> Iterator[str]:
    if isinstance(target, str) and "://" in target:
        target = Endpoint(target)
    if not isinstance(target, Endpoint):
        yield from [] if target is None else [_path(target, "FILE.py:NAME")]
        return
    yield public_url(target.url)
    for option in fields(target):
        if option.default is not MISSING and (value := getattr(target, option.name)) != option.default:
            yield from (flag(option.name), str(value))
    for header in target.headers:
        yield from ("--header", f"{header}: ...")
