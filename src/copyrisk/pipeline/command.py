"""The command line that repeats an audit, with no secret in it."""

import os
import shlex
from collections.abc import Iterator
from typing import Any

from copyrisk.images.generated import path_text
from copyrisk.settings import REPEATABLE, Settings, flag
from copyrisk.targets.feed import Feed
from copyrisk.targets.http.arguments import endpoint_words
from copyrisk.targets.http.options import Endpoint


def command_line(target: Any, paths: dict[str, Any], settings: Settings, feed: Feed) -> str:
    """`paths` maps options to what was given for them. What has no path gets a name in capitals."""
    words = ["copyrisk", "audit", *_target(target), *feed.options()]
    defaults = Settings().values()
    for name, value in settings.values().items():
        if value == defaults[name] and not (name in settings.given and paths.get("reuse")):
            continue
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif name in ("recipe", *REPEATABLE):
            plugins = [settings.recipe] if name == "recipe" else getattr(settings, name) or ()
            words += [word for one in plugins for word in (flag(name), _path(one, "FILE.py:NAME"))]
        else:
            words += [
                flag(name),
                "x".join(map(str, value)) if isinstance(value, tuple) else str(value).removesuffix(".0"),
            ]
    for name, given in paths.items():
        if given is not None:
            sides = zip(given, ("input", "output"), strict=True) if "pair" in name else [(given, name)]
            words += [flag(name), *(_path(source, role.upper()) for source, role in sides)]
    return shlex.join(words)


def _path(source: Any, otherwise: str) -> str:
    return source if isinstance(source, str) else path_text(source) if isinstance(source, os.PathLike) else otherwise


def _target(target: Any) -> Iterator[str]:
    if isinstance(target, str) and "://" in target:
        target = Endpoint(target)
    if not isinstance(target, Endpoint):
        yield from [] if target is None else [_path(target, "FILE.py:NAME")]
        return
    yield from endpoint_words(target)
    yield from target.feed.options()
