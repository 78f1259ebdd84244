"""Where COPYRISK_TOKEN may go: to one origin, and in clear only to this machine."""

import os
from collections.abc import Iterable

from copyrisk.errors import InputError
from copyrisk.targets.http.options import HEADER_VALUE, Endpoint
from copyrisk.targets.http.origin import Origin, is_http_url

TOKEN = "COPYRISK_TOKEN"
TOKEN_ORIGIN = "COPYRISK_TOKEN_ORIGIN"


def bearer_token() -> str:
    token = os.environ.get(TOKEN, "").strip()
    if not HEADER_VALUE.fullmatch(token):
        raise InputError(f"{TOKEN} must be ASCII and on one line")
    return token


def token_for(endpoint: Endpoint) -> str:
    """The token that goes with this endpoint's requests, or an empty string."""
    token, origin = bearer_token(), Origin.of(endpoint.url)
    has_its_own = "authorization" in map(str.lower, endpoint.headers)
    if not token or has_its_own or _named_origin() not in (None, origin):
        return ""
    if origin.scheme == "http" and not origin.is_loopback:
        raise InputError(
            f"{TOKEN} would travel unencrypted to {origin}: use https, unset it, "
            "or on a network that you trust give it as --header 'Authorization: Bearer ...'"
        )
    return token


def check_one_origin(endpoints: Iterable[Endpoint]) -> None:
    """A command that asks several services calls this before it asks any."""
    origins = sorted({str(Origin.of(endpoint.url)) for endpoint in endpoints if token_for(endpoint)})
    if len(origins) > 1:
        raise InputError(
            f"{TOKEN} goes to one service only, and there are {len(origins)} ({', '.join(origins)}): "
            f"name it, as in {TOKEN_ORIGIN}={origins[0]}"
        )


def _named_origin() -> Origin | None:
    url = os.environ.get(TOKEN_ORIGIN, "").strip()
    if url and not is_http_url(url):
        raise InputError(f"{TOKEN_ORIGIN} must look like https://host or https://host:port")
    return Origin.of(url) if url else None
