"""A Gradio app, asked through gradio_client. Our own client signs and paces its requests, and fetches the files."""

import os
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from copyrisk.errors import TargetError
from copyrisk.extras import needing_extra
from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.targets.base import Profile, Reply
from copyrisk.targets.http.answers import AnswerReader
from copyrisk.targets.http.client import Client, transport_faults
from copyrisk.targets.http.faults import Fault, Passing, Refused, Rejected
from copyrisk.targets.http.files import as_file
from copyrisk.targets.http.jobs import Poller
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.origin import Origin

FILE_COMPONENTS = ("Image", "File")
HEARTBEAT_SECONDS = 20  # An app's event stream may be silent for almost this long.


@dataclass(frozen=True)
class Route:
    """One function of an app, and its parameter that takes the image."""

    api_name: str
    parameter: str


class Manners(httpx.Auth):
    """gradio_client never holds a secret: each request gets them here, and only if it goes to the app."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        self._client.authorise(request)
        if request.url.path.endswith("/queue/data") or "/heartbeat/" in request.url.path:
            # These streams run in threads of their own, and bring answers that are already paid for.
            with suppress(TargetError):
                self._client.wait_turn()
            yield request
            return
        self._client.wait_turn()
        response = yield request
        if not response.is_success:
            raise self._client.status_fault(response)


class Gradio:
    def __init__(self, endpoint: Endpoint, client: Client, poller: Poller) -> None:
        """A call lives and dies with its connection, so there is no job for `poller` to keep."""
        with needing_extra("gradio", "--protocol gradio"):
            import gradio_client
        self._library, self._endpoint, self._client = gradio_client, endpoint, client
        self._lock = threading.Lock()
        self._app: Any = None
        self._route: Route | None = None

    def describe(self, profile: Profile) -> Profile:
        self._connected()
        return profile

    def prepare(self, query: Pixels, ranges: Ranges, reader: AnswerReader) -> Callable[[], Reply]:
        route, (data, kind) = self._connected(), as_file(query)

        def attempt() -> Reply:
            with tempfile.TemporaryDirectory(prefix="copyrisk-") as folder, faults():
                (file := Path(folder, f"query.{kind}")).write_bytes(data)
                arguments = {**self._endpoint.send, route.parameter: self._library.handle_file(file)}
                result = self._wait(self._app.submit(api_name=route.api_name, **arguments))
            return reader.from_value(with_links(result), self._client.url, self._endpoint.answer_path)

        return attempt

    def _wait(self, job: Any) -> Any:
        try:
            return job.result(self._endpoint.timeout)
        except TimeoutError:
            with suppress(Fault, httpx.HTTPError):
                job.cancel()
            raise Passing("did not answer in time", hint="raise --timeout") from None

    def _connected(self) -> Route:
        with self._lock:
            self._route = self._route or self._client.persist(self._connect)
            return self._route

    def _connect(self) -> Route:
        os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # Without this, `analytics_enabled=False` is ignored.
        url = self._client.url
        options = self._client.connection_options(Origin.of(str(url)))
        options |= {"auth": Manners(self._client), "timeout": self._endpoint.timeout + HEARTBEAT_SECONDS}
        with faults():
            self._app = self._library.Client(
                str(url.copy_with(query=None)),
                token=False,
                max_workers=self._endpoint.concurrency,
                verbose=False,
                httpx_kwargs=options | ({"params": url.params} if url.params else {}),
                download_files=False,
                analytics_enabled=False,
            )
            self._client.resources.callback(self._app.close)
            api = self._app.view_api(print_info=False, return_format="dict")
            return choose_route(api["named_endpoints"], self._endpoint)


@contextmanager
def faults() -> Iterator[None]:
    """gradio_client's exceptions as ours."""
    from gradio_client.exceptions import AppError

    try:
        with transport_faults():
            yield
    except AppError as error:
        raise Rejected("failed on the image", str(error), "check --field and --send") from None
    except CancelledError:
        raise Passing("broke off its reply") from None
    except (ValueError, LookupError, TypeError) as error:
        raise Refused("could not be asked as a Gradio app", str(error), "check the URL and --protocol") from None


def choose_route(functions: dict[str, Any], endpoint: Endpoint) -> Route:
    """A wrong option shows here, before an answer is paid for."""
    routes = [
        Route(name, parameter["parameter_name"])
        for name, function in functions.items()
        for parameter in function["parameters"]
        if parameter["component"] in FILE_COMPONENTS and function["returns"]
    ]
    wanted = endpoint.api_name and "/" + endpoint.api_name.lstrip("/")
    fitting = [each for each in routes if wanted in (None, each.api_name) and endpoint.field in (None, each.parameter)]
    if len(fitting) != 1:
        choices = "; ".join(f"--api-name {each.api_name} --field {each.parameter}" for each in fitting or routes)
        raise Refused("has not exactly one function for an image", choices, "choose one" if routes else "")
    route, function = fitting[0], functions[fitting[0].api_name]
    others = {each["parameter_name"]: each for each in function["parameters"]}
    del others[route.parameter]
    needed = {name for name, each in others.items() if not each["parameter_has_default"]}
    if wrong := sorted((endpoint.send.keys() - others.keys()) | (needed - endpoint.send.keys())):
        detail = f"beside the image, {route.api_name} takes {', '.join(others) or 'nothing'}"
        raise Refused(f"{'needs' if wrong[0] in needed else 'has no'} --send {wrong[0]}=VALUE", detail)
    if len(function["returns"]) > 1 and not endpoint.answer_path:
        outputs = ", ".join(f"{place}: {each['label']}" for place, each in enumerate(function["returns"]))
        raise Refused("has several outputs", outputs, "give the number of the answer with --answer-path")
    return route


def with_links(result: Any) -> Any:
    """The result as JSON, with each file replaced by its link."""
    match result:
        case {"path": _, "url": str(url)}:
            return url
        case dict():
            return {key: with_links(value) for key, value in result.items()}
        case list() | tuple():
            return [with_links(value) for value in result]
    return result
