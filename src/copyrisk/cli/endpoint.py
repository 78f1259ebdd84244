"""The options for a URL, which several commands have."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any, Literal

import copyrisk
from copyrisk.cli.app import about
from copyrisk.cli.feed import feed_options
from copyrisk.errors import InputError
from copyrisk.settings import flag
from copyrisk.targets.feed import Feed


def _options(
    protocol: Annotated[Literal["bytes", "oip", "multipart", "json"] | None, about("URL: how to ask.")] = None,
    field: Annotated[str | None, about("URL: the form field or JSON path for the image.", "NAME")] = None,
    answer_path: Annotated[str | None, about("URL: where a JSON reply has the answer.", "PATH")] = None,
    header: Annotated[list[str] | None, about("URL: an extra header. Repeatable.", "'NAME: VALUE'")] = None,
    rate: Annotated[float | None, about("URL: most requests a second.", "R")] = None,
    concurrency: Annotated[int | None, about("URL: most requests at a time. Default: 4.", "N")] = None,
    timeout: Annotated[float | None, about("URL: seconds to wait for a reply. Default: 120.", "S")] = None,
    retries: Annotated[int | None, about("URL: further tries after a fault. Default: 5.", "N")] = None,
    backoff: Annotated[float | None, about("URL: seconds before the first retry. Default: 0.5.", "S")] = None,
) -> None:
    """Only its signature is used."""


def with_url_options(command: Callable[..., None]) -> Callable[..., None]:
    """The options take the place of the command's `**url`."""
    *own, _ = inspect.signature(command).parameters.values()
    added = [*inspect.signature(feed_options).parameters.values(), *inspect.signature(_options).parameters.values()]
    command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return command


def with_endpoint(target: str | None, given: dict[str, Any]) -> "str | copyrisk.Endpoint | None":
    from copyrisk.targets.http.options import parse_headers

    names = [option.name for option in fields(copyrisk.Endpoint) if option.name not in ("url", "headers", "feed")]
    chosen = {name: given[name] for name in names if given[name] is not None}
    feed = Feed.of(given)
    if target and "://" in target:
        return copyrisk.Endpoint(target, headers=parse_headers(given["header"] or ()), feed=feed, **chosen)
    if chosen or given["header"]:
        raise InputError(f"{flag(next(iter(chosen), 'header'))} applies only to a URL")
    if feed.options():
        raise InputError(f"{feed.options()[0]} applies only to a URL")
    return target
