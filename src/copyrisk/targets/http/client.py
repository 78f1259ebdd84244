"""A polite HTTP client: it names itself, waits its turn, retries passing faults and stops on the rest."""

import logging
import time
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.utils import formatdate, parsedate_to_datetime
from importlib.metadata import version
from typing import Any, TypeVar

import httpx
import tenacity

from copyrisk.errors import InputError, TargetError
from copyrisk.targets.http.faults import Fault, Passing
from copyrisk.targets.http.gate import Gate
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.origin import Origin
from copyrisk.targets.http.secrets import Secrets, basic_credentials, public_url
from copyrisk.targets.http.token import bearer_token, token_for

MAX_REPLY_BYTES = 256 << 20
MAX_ERROR_BYTES = 64 << 10
MAX_RETRY_AFTER = 900
MAX_BACKOFF = 60
MAX_REDIRECTS = 5
LOGGERS = ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy")
CREDENTIALS_HINT = "check COPYRISK_TOKEN, COPYRISK_TOKEN_ORIGIN and --header"
HINTS = {
    401: CREDENTIALS_HINT,
    402: "check the account's quota",
    403: CREDENTIALS_HINT,
    404: "check the URL",
    405: "check the URL and --protocol",
    406: "try --header 'Accept: image/png'",
    413: "try a smaller --query-size",
}

Result = TypeVar("Result")


class Refused(Fault):
    """A status that another attempt would not change."""


@dataclass(frozen=True)
class Response:
    headers: httpx.Headers
    body: bytes


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self.secrets = Secrets(endpoint.url, endpoint.headers, bearer_token())
        self._endpoint = endpoint
        self._name = public_url(endpoint.url)
        try:
            self.url = httpx.URL(endpoint.url).copy_with(userinfo=b"", fragment=None)
        except httpx.InvalidURL:
            raise InputError(f"{self._name} is not a valid URL") from None
        self._headers = standing_headers(endpoint, token_for(endpoint))
        # A pool per slot: httpcore polls every connection of a shared pool twice for each request.
        tls = httpx.create_ssl_context()
        # A proxy from the environment would take what is meant for this machine to another, token included.
        proxies = not Origin.of(endpoint.url).is_loopback
        self._pools = [
            httpx.Client(verify=tls, timeout=endpoint.timeout, trust_env=proxies) for _ in range(endpoint.concurrency)
        ]
        self._gate = Gate(self._pools, endpoint.rate)
        for name in LOGGERS:
            logging.getLogger(name).addFilter(self.secrets)

    def persist(self, attempt: Callable[[], Result]) -> Result:
        """Repeats `attempt` through passing faults. Any other fault, or one too many, stops every thread."""
        attempts, backoff = self._endpoint.retries + 1, self._endpoint.backoff
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Passing),
            stop=tenacity.stop_after_attempt(attempts),
            wait=tenacity.wait_exponential(backoff, MAX_BACKOFF) + tenacity.wait_random(0, backoff / 2),
            sleep=self._gate.sleep,
            reraise=True,
        )
        try:
            return retrying(attempt)
        except Fault as fault:
            message = self._explain(fault)
        # Raised out here, so that no exception with a secret in it is chained to this one.
        raise TargetError(self._gate.shut(message))

    def send(self, method: str, url: httpx.URL, headers: Mapping[str, str] = {}, **body: Any) -> Response:
        """One attempt. `body` is httpx's `content`, `files` or `json`."""
        merged = httpx.Headers({"Accept": "application/json", **headers})
        merged.update(self._headers)
        for _ in range(MAX_REDIRECTS + 1):
            with self._gate.turn() as pool:
                deadline = time.monotonic() + self._endpoint.timeout
                try:
                    with pool.stream(method, url, headers=merged, **body) as response:
                        if response.is_success:
                            return Response(response.headers, read(response, MAX_REPLY_BYTES, deadline))
                        if response.next_request is None:
                            raise self._status_fault(response, deadline)
                        url = redirected(response, response.next_request.url)
                except httpx.TimeoutException:
                    raise Passing("did not answer in time", hint="raise --timeout") from None
                except httpx.ConnectError as error:
                    raise Passing("could not be reached", str(error), "check the URL") from None
                except (httpx.TransportError, zlib.error) as error:
                    raise Passing("broke off its reply", str(error)) from None
        raise Refused(f"redirected more than {MAX_REDIRECTS} times", hint="check the URL")

    def stop(self) -> None:
        self._gate.shut(f"the queries to {self._name} were stopped")

    def close(self) -> None:
        self.stop()
        for pool in self._pools:
            pool.close()
        for name in LOGGERS:
            logging.getLogger(name).removeFilter(self.secrets)

    def _status_fault(self, response: httpx.Response, deadline: float) -> Fault:
        status = response.status_code
        event = f"answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
        if status not in (408, 429) and status < 500:
            hint = HINTS.get(status, "check --protocol, --field and --query-size")
            return Refused(event, error_text(response, deadline), hint)
        wait = retry_after(response.headers)
        if wait > MAX_RETRY_AFTER:
            return Fault(f"{event} and asked for a pause of {wait:.0f} s", hint="repeat the command after that")
        self._gate.pause(wait)
        hint = "lower --rate or --concurrency" if status == 429 else "raise --retries, or try later"
        return Passing(event, error_text(response, deadline), hint)

    def _explain(self, fault: Fault) -> str:
        message = f"{self._name} {fault.event}"
        if detail := self.secrets.excerpt(fault.detail):
            message += f" ({detail})"
        if isinstance(fault, Passing) and self._endpoint.retries:
            message += f" on the last of {self._endpoint.retries + 1} attempts"
        return f"{message}; {fault.hint}" if fault.hint else message


def standing_headers(endpoint: Endpoint, token: str) -> httpx.Headers:
    headers = httpx.Headers({name: value.strip() for name, value in endpoint.headers.items()})
    if token:
        headers.setdefault("Authorization", f"Bearer {token}")
    if basic := basic_credentials(endpoint.url):
        headers.setdefault("Authorization", f"Basic {basic}")
    headers["User-Agent"] = f"copyrisk/{version('copyrisk')} {headers.get('User-Agent', '')}".strip()
    headers["Accept-Encoding"] = "gzip"
    return headers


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


def redirected(response: httpx.Response, to: httpx.URL) -> httpx.URL:
    """Credentials and images stay with the origin that the user named."""
    here, status = response.url, response.status_code
    if (to.scheme, to.host, to.port) != (here.scheme, here.host, here.port):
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
