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
    protocol: Annotated[ProtocolName | None, about("How the service is asked. By default it is guessed.")] = None,
    field: Annotated[str | None, about("The form field or JSON path that takes the image.", "NAME")] = None,
    encoding: Annotated[Encoding | None, about("How the image is written in JSON. The default is base64.")] = None,
    send: Annotated[
        list[str] | None, about("Send this form field or JSON value too. You can give several.", "NAME=VALUE")
    ] = None,
    api_name: Annotated[str | None, about("The function to call in a Gradio app.", "NAME")] = None,
    answer_path: Annotated[str | None, about("Where the answer lies in a JSON reply.", "PATH")] = None,
    answer_type: Annotated[AnswerType | None, about("What an answer's numbers are, if that is in doubt.")] = None,
    poll: Annotated[str | None, about("Where to ask about a job, as in '/jobs/{id}'.", "TEMPLATE")] = None,
    allow_host: Annotated[
        list[str] | None, about("Follow links to this host too. You can give several.", "HOST")
    ] = None,
    header: Annotated[list[str] | None, about("Send this header too. You can give several.", "'NAME: VALUE'")] = None,
    rate: Annotated[float | None, about("Send at most this many requests a second.", "R")] = None,
    concurrency: Annotated[int | None, about("Send at most this many requests at once. The default is 4.", "N")] = None,
    timeout: Annotated[float | None, about("Wait this many seconds for a reply. The default is 120.", "S")] = None,
    retries: Annotated[int | None, about("Try again this often after a fault. The default is 5.", "N")] = None,
    backoff: Annotated[float | None, about("Wait this long before the first retry. The default is 0.5.", "S")] = None,
) -> None:
    """Only its signature is used."""


URL_OPTIONS = tuple(inspect.signature(_options).parameters)


def with_url_options(command: Callable[..., None]) -> Callable[..., None]:
    """The options for a URL and for the feed take the place of the command's `**url`."""
    *own, _ = inspect.signature(command).parameters.values()
    added = [*inspect.signature(feed_options).parameters.values(), *inspect.signature(_options).parameters.values()]
    command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return command


def with_endpoint(target: str | None, given: dict[str, Any]) -> str | Endpoint | None:
    chosen = {name: given[name] for name in URL_OPTIONS if given[name] not in (None, [])}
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
