"""The part of a URL that says who receives a request."""

import ipaddress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self
from urllib.parse import urlsplit

DEFAULT_PORTS = {"http": 80, "https": 443}


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        return parts.scheme in DEFAULT_PORTS and bool(host) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False


@dataclass(frozen=True)
class Origin:
    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> Self:
        """`url` must pass `is_http_url`."""
        parts = urlsplit(url)
        return cls(parts.scheme, parts.hostname or "", parts.port or DEFAULT_PORTS[parts.scheme])

    @property
    def is_loopback(self) -> bool:
        """No name is looked up, since it could lead elsewhere by the time of the request."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host + f":{self.port}" * (self.port != DEFAULT_PORTS[self.scheme])

    def matches(self, allowed: str) -> bool:
        """`allowed` is `HOST` or `HOST:PORT`, where `*.example.com` stands for the subdomains."""
        parts = urlsplit(f"//{allowed}")
        return fnmatchcase(self.host, parts.hostname or "") and parts.port in (None, self.port)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"
