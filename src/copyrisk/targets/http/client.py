"""A polite HTTP client: it names itself, waits its turn, retries passing faults and stops on the rest."""

import json
import logging
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from email.utils import formatdate, parsedate_to_datetime
from functools import cached_property
from importlib.metadata import version
from typing import Any, TypeVar

import httpx
import tenacity

from copyrisk.errors import InputError, RefusedQuery, TargetError
from copyrisk.targets.http.faults import Busy, Exhausted, Fault, Gone, Passing, Refused, Rejected
from copyrisk.targets.http.gate import Gate
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.origin import Origin, is_http_url
from copyrisk.targets.http.secrets import Secrets, basic_credentials, is_credential, public_url
from copyrisk.targets.http.token import bearer_token, token_for

MAX_REPLY_BYTES = 256 << 20
MAX_ERROR_BYTES = 64 << 10
MAX_RETRY_AFTER = 900
MAX_BACKOFF = 60
MAX_REDIRECTS = 5
LOGGERS = ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy")
OWN_HEADERS = {"User-Agent": f"copyrisk/{version('copyrisk')}", "Accept-Encoding": "gzip"}
CREDENTIALS_HINT = "check COPYRISK_TOKEN, COPYRISK_TOKEN_ORIGIN and --header"
HINTS = {
    401: CREDENTIALS_HINT,
    402: "check the account's quota",
    403: CREDENTIALS_HINT,
    404: "check the URL",
    405: "check the URL and --protocol: a Gradio app needs --protocol gradio",
    406: "try --header 'Accept: image/png'",
    409: "it is busy: raise --retries, or try later",
    413: "try a smaller --query-size",
    429: "lower --rate or --concurrency",
}
FAULTS: dict[int, type[Fault]] = {
    **dict.fromkeys((400, 413, 415, 422), Rejected),
    **dict.fromkeys((404, 410), Gone),
    **dict.fromkeys((408, 425, 429), Passing),
    409: Busy,
}

Result = TypeVar("Result")


@dataclass(frozen=True)
class Response:
    url: httpx.URL
    status: int
    headers: httpx.Headers
    body: bytes

    @cached_property
    def json(self) -> Any:
        """None if the body is not JSON."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self.secrets = Secrets(endpoint.url, endpoint.headers, bearer_token(), endpoint.send)
        self._endpoint = endpoint
        self._name = public_url(endpoint.url)
        try:
            self.url = httpx.URL(endpoint.url).copy_with(userinfo=b"", fragment=None)
        except httpx.InvalidURL:
            raise InputError(f"{self._name} is not a valid URL") from None
        self._headers = standing_headers(endpoint, token_for(endpoint))
        self._tls = httpx.create_ssl_context()
        # A pool per slot: httpcore polls every connection of a shared pool twice for each request.
        self.resources = ExitStack()  # closed with the client
        pools = [self._pool(Origin.of(endpoint.url)) for _ in range(endpoint.concurrency)]
        self._gate = Gate(map(self.resources.enter_context, pools), endpoint.rate)
        for name in LOGGERS:
            logging.getLogger(name).addFilter(self.secrets)

    def persist(self, attempt: Callable[[], Result]) -> Result:
        """`retry`, with its fault explained. All but the refusal of one image stop every thread."""
        try:
            return self.retry(attempt)
        except Rejected as fault:
            error: TargetError = RefusedQuery(self._explain(fault))
        except Fault as fault:
            error = TargetError(self._gate.shut(self._explain(fault)))
        # Raised out here, so that no exception with a secret in it is chained to this one.
        raise error

    def retry(self, attempt: Callable[[], Result]) -> Result:
        """Repeats `attempt` through passing faults. An enclosing call does not repeat what this one gives up on."""
        attempts, backoff = self._endpoint.retries + 1, self._endpoint.backoff
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Passing),
            stop=tenacity.stop_after_attempt(attempts),
            wait=tenacity.wait_exponential(backoff, MAX_BACKOFF) + tenacity.wait_random(0, backoff / 2),
            sleep=self.sleep,
            reraise=True,
        )
        try:
            return retrying(attempt)
        except Passing as fault:
            raise Exhausted(fault.event, fault.detail, fault.hint) from None

    def send(self, method: str, url: httpx.URL, headers: Mapping[str, str] = {}, **body: Any) -> Response:
        """One attempt. `body` is httpx's `content`, `data`, `files` or `json`."""
        for _ in range(MAX_REDIRECTS + 1):
            with self._gate.turn() as pool:
                deadline = time.monotonic() + self._endpoint.timeout
                with transport_faults(), self._stream(pool, method, url, headers, body) as response:
                    # After 303 the image has been taken, and the answer is to be fetched elsewhere.
                    if response.is_success or (response.status_code == 303 and method == "POST"):
                        content = read(response, MAX_REPLY_BYTES, deadline)
                        return Response(url, response.status_code, response.headers, content)
                    if response.next_request is None:
                        raise self.status_fault(response)
                    to = response.next_request.url
                    url = to if method == "GET" else redirected(response, to)
        raise Refused(f"redirected more than {MAX_REDIRECTS} times", hint="check the URL")

    def fetch(self, url: httpx.URL) -> Response:
        """Gets a link that the service gave. Passing faults are retried here, so that they buy no second answer."""
        if same_origin(url, self.url):
            keys = {name: value for name, value in self.url.params.items() if is_credential(name, value)}
            lacking = {name: value for name, value in keys.items() if name not in url.params}
            url = url.copy_merge_params(lacking) if lacking else url
        try:
            return self.retry(lambda: self.send("GET", url, {"Accept": "*/*"}))
        except Fault as fault:
            fault.event = f"gave the link {self.secrets.label(public_url(str(url)))}, which {fault.event}"
            raise

    def authorise(self, request: httpx.Request) -> None:
        """Gives another library's request to the service the headers that ours have."""
        if not same_origin(request.url, self.url):
            raise Refused("sent its client to another origin, where nothing was sent", public_url(str(request.url)))
        request.headers.update(self._headers)

    def wait_turn(self) -> None:
        """Counts another library's request towards the rate."""
        with self._gate.turn():
            return

    def sleep(self, seconds: float) -> None:
        """Returns early once the client is stopped."""
        self._gate.sleep(seconds)

    def stop(self) -> None:
        self._gate.shut(f"the queries to {self._name} were stopped")

    def close(self) -> None:
        self.stop()
        self.resources.close()
        for name in LOGGERS:
            logging.getLogger(name).removeFilter(self.secrets)

    def status_fault(self, response: httpx.Response) -> Fault:
        """For a response that is no success, and has not been read. Its Retry-After holds back every thread."""
        status = response.status_code
        event = f"answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
        kind = FAULTS.get(status, Refused if status < 500 else Passing)
        detail = error_text(response, time.monotonic() + self._endpoint.timeout)
        if not issubclass(kind, Passing):
            return kind(
                event, detail, HINTS.get(status, "check --protocol, --field, --encoding, --send and --query-size")
            )
        wait = retry_after(response.headers)
        if wait > MAX_RETRY_AFTER:
            return Fault(f"{event} and asked for a pause of {wait:.0f} s", hint="repeat the command after that")
        self._gate.pause(wait)
        return kind(event, detail, HINTS.get(status, "raise --retries, or try later"))

    def connection_options(self, origin: Origin) -> dict[str, Any]:
        """httpx's options. A proxy would take what is meant for this machine to another, token included."""
        return {"timeout": self._endpoint.timeout, "trust_env": not origin.is_loopback}

    def _pool(self, origin: Origin) -> httpx.Client:
        return httpx.Client(verify=self._tls, **self.connection_options(origin))

    @contextmanager
    def _stream(
        self, pool: httpx.Client, method: str, url: httpx.URL, headers: Mapping[str, str], body: dict[str, Any]
    ) -> Iterator[httpx.Response]:
        """Another origin gets a connection of its own, so that neither the user's headers nor cookies reach it."""
        merged = httpx.Headers({"Accept": "application/json", **headers})
        with ExitStack() as stack:
            if same_origin(url, self.url):
                merged.update(self._headers)
            else:
                merged.update(OWN_HEADERS)
                pool = stack.enter_context(self._pool(self._allowed(url)))
            yield stack.enter_context(pool.stream(method, url, headers=merged, **body))

    def _allowed(self, url: httpx.URL) -> Origin:
        if not is_http_url(str(url)):
            raise Refused("is no http or https address")
        origin = Origin.of(str(url))
        if not any(map(origin.matches, self._endpoint.allow_hosts)):
            hint = f"to fetch from there, without your token or headers, pass --allow-host {origin.authority}"
            raise Refused("leads to another origin, where nothing was sent", hint=hint)
        return origin

    def _explain(self, fault: Fault) -> str:
        message = f"{self._name} {fault.event}"
        if detail := self.secrets.excerpt(fault.detail):
            message += f" ({detail})"
        if isinstance(fault, Exhausted) and self._endpoint.retries:
            message += f" on the last of {self._endpoint.retries + 1} attempts"
        return f"{message}; {fault.hint}" if fault.hint else message


def standing_headers(endpoint: Endpoint, token: str) -> httpx.Headers:
    headers = httpx.Headers({name: value.strip() for name, value in endpoint.headers.items()})
    if token:
        headers.setdefault("Authorization", f"Bearer {token}")
    if basic := basic_credentials(endpoint.url):
        headers.setdefault("Authorization", f"Basic {basic}")
    headers["User-Agent"] = f"{OWN_HEADERS['User-Agent']} {headers.get('User-Agent', '')}".strip()
    headers["Accept-Encoding"] = OWN_HEADERS["Accept-Encoding"]
    return headers


@contextmanager
def transport_faults() -> Iterator[None]:
    try:
        yield
    except httpx.TimeoutException:
        raise Passing("did not answer in time", hint="raise --timeout") from None
    except httpx.ConnectError as error:
        raise Passing("could not be reached", str(error), "check the URL") from None
    except (httpx.TransportError, zlib.error) as error:
        raise Passing("broke off its reply", str(error)) from None


def read(response: httpx.Response, limit: int, deadline: float) -> bytes:
    """The body, unpacked here because httpx puts no bound on what one compressed chunk expands to."""
    too_large = Fault(f"sent a reply above the limit of {limit >> 20} MiB", hint="try a smaller --query-size")
    if int(response.headers.get("Content-Length", 0)) > limit:
        raise too_large
    packed = response.headers.get("Content-Encoding", "").lower() in ("gzip", "deflate")
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    body = bytearray()
    for chunk in response.iter_raw():
        body += unpacker.decompress(chunk, limit + 1 - len(body)) if packed else chunk
        if len(body) > limit or response.num_bytes_downloaded > limit:
            raise too_large
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("the reply trickled in")
    if packed and not unpacker.eof:
        raise zlib.error("the compressed body ends early")
    return bytes(body)


def error_text(response: httpx.Response, deadline: float) -> str:
    """The status decides what happens next, so a broken or huge error page is only left unquoted."""
    try:
        return read(response, MAX_ERROR_BYTES, deadline).decode(errors="replace")
    except (Fault, httpx.TransportError, zlib.error):
        return ""


def resolved(base: httpx.URL, link: str) -> httpx.URL:
    try:
        return base.join(link).copy_with(userinfo=b"", fragment=None)
    except (httpx.InvalidURL, ValueError):
        raise Refused("gave a link that is no URL", public_url(link)) from None


def same_origin(one: httpx.URL, other: httpx.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def redirected(response: httpx.Response, to: httpx.URL) -> httpx.URL:
    """Credentials and images stay with the origin that the user named."""
    status = response.status_code
    if not same_origin(to, response.url):
        event = "redirected to another origin, where nothing was sent"
    elif status not in (307, 308):
        event = f"redirected with {status}, which would drop the image"
    else:
        return to
    raise Refused(event, public_url(str(to)), "if the model is there, give that URL as the target")


def retry_after(headers: httpx.Headers) -> float:
    """Seconds to wait. A date, always in GMT, counts from the server's own clock."""
    value = headers.get("Retry-After", "").strip()
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    try:
        now = parsedate_to_datetime(headers.get("Date") or formatdate(usegmt=True))
        return (parsedate_to_datetime(value).replace(tzinfo=None) - now.replace(tzinfo=None)).total_seconds()
    except (ValueError, OverflowError):
        return 0
