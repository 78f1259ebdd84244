"""An `Endpoint`'s options as words on a command line, in both directions."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, fields
from typing import Any

from copyrisk.errors import InputError
from copyrisk.settings import flag
from copyrisk.targets.http.options import Endpoint, is_json
from copyrisk.targets.http.paths import leaves
from copyrisk.targets.http.secrets import is_secret, public_url

HIDDEN = "..."


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    """Lines of `Name: value`, as --header gives them."""
    split = [line.partition(":") for line in lines]
    if not all(colon for _, colon, _ in split):
        raise InputError("each --header must be 'Name: value'")
    return {name.strip(): value.strip() for name, _, value in split}


def parse_send(lines: Iterable[str]) -> dict[str, str]:
    """Lines of `NAME=VALUE`, as --send gives them."""
    split = [line.partition("=") for line in lines]
    if not all(equals for _, equals, _ in split):
        raise InputError("each --send must be NAME=VALUE")
    if len(constants := {name.strip(): value for name, _, value in split}) < len(split):
        raise InputError("--send gives one name twice")
    return constants


def typed(text: str) -> Any:
    """What is valid JSON is that value, and the rest is a string."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return value if is_json(value) else text


def shown_constants(endpoint: Endpoint) -> Iterator[str]:
    """Each as `NAME=VALUE`, with no secret."""
    for name, value in endpoint.send.items():
        is_plain = isinstance(value, str) and (endpoint.resolved_protocol == "multipart" or typed(value) == value)
        hidden = any(is_secret(*leaf) for leaf in leaves({name: value}))
        yield f"{name}={HIDDEN if hidden else value if is_plain else json.dumps(value)}"


def endpoint_words(endpoint: Endpoint) -> Iterator[str]:
    """The target and the options that repeat an audit, with no secret. The feed is left to its own `options`."""
    yield public_url(endpoint.url)
    for option in fields(endpoint):
        if option.default is not MISSING and (value := getattr(endpoint, option.name)) != option.default:
            yield from (flag(option.name), str(value))
    for constant in shown_constants(endpoint):
        yield from ("--send", constant)
    for host in endpoint.allow_hosts:
        yield from ("--allow-host", host)
    for header in endpoint.headers:
        yield from ("--header", f"{header}: {HIDDEN}")
