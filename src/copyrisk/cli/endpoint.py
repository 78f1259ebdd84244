"""The options for a URL, which several commands have."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any

from copyrisk.cli.app import about
from copyrisk.cli.feed import feed_options
from copyrisk.errors import InputError
from copyrisk.settings import flag
from copyrisk.targets.http.arguments import parse_headers, parse_send, typed
from copyrisk.targets.http.options import AnswerType, Encoding, Endpoint, ProtocolName


def _options(
    protocol: Annotated[ProtocolName | None, about("URL: how to ask. Default: auto.")] = None,
    field: Annotated[str | None, about("URL: the form field or JSON path for the image.", "NAME")] = None,
    encoding: Annotated[Encoding | None, about("URL: how the image is written in JSON. Default: base64.")] = None,
    send: Annotated[
        list[str] | None, about("URL: a constant form field or JSON value. Repeatable.", "NAME=VALUE")
    ] = None,
    api_name: Annotated[str | None, about("URL: the function of a Gradio app.", "NAME")] = None,
    answer_path: Annotated[str | None, about("URL: where a JSON reply has the answer.", "PATH")] = None,
    answer_type: Annotated[AnswerType | None, about("URL: what an answer's numbers are, if in doubt.")] = None,
    poll: Annotated[str | None, about("URL: a job's address, if none is given: '/jobs/{id}'.", "TEMPLATE")] = None,
    allow_host: Annotated[list[str] | None, about("URL: follow links to this host too. Repeatable.", "HOST")] = None,
    header: Annotated[list[str] | None, about("URL: an extra header. Repeatable.", "'NAME: VALUE'")] = None,
    rate: Annotated[float | None, about("URL: most requests a second.", "R")] = None,
    concurrency: Annotated[int | None, about("URL: most requests at a time. Default: 4.", "N")] = None,
    timeout: Annotated[float | None, about("URL: seconds to wait for a reply. Default: 120.", "S")] = None,
    retries: Annotated[int | None, about("URL: further tries after a fault. Default: 5.", "N")] = None,
    backoff: Annotated[float | None, about("URL: seconds before the first retry. Default: 0.5.", "S")] = None,
) -> None:
    """Only its signature is used."""


def with_url_options(command: Callable[..., None]) -> Callable[..., None]:
    """The options for a URL and for the feed take the place of the command's `**url`."""
    *own, _ = inspect.signature(command).parameters.values()
    added = [*inspect.signature(feed_options).parameters.values(), *inspect.signature(_options).parameters.values()]
    command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return command


def with_endpoint(target: str | None, given: dict[str, Any]) -> str | Endpoint | None:
    chosen = {name: given[name] for name in inspect.signature(_options).parameters if given[name] not in (None, [])}
    if target and "://" in target:
        return _endpoint(target, **chosen)
    if chosen:
        raise InputError(f"{flag(next(iter(chosen)))} applies only to a URL")
    return target


def _endpoint(
    url: str, header: Sequence[str] = (), send: Sequence[str] = (), allow_host: Sequence[str] = (), **options: Any
) -> Endpoint:
    endpoint = Endpoint(url, headers=parse_headers(header), send=parse_send(send), allow_hosts=allow_host, **options)
    if endpoint.resolved_protocol == "multipart":  # A form holds text alone.
        return endpoint
    return replace(endpoint, send={name: typed(text) for name, text in endpoint.send.items()})
