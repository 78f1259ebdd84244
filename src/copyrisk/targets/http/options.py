"""How to reach a model over HTTP."""

import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args
from urllib.parse import parse_qsl, urlsplit

from copyrisk.errors import InputError
from copyrisk.targets.feed import Feed
from copyrisk.targets.http.origin import is_http_url
from copyrisk.targets.http.secrets import is_credential, public_url

ProtocolName = Literal["auto", "bytes", "oip", "multipart", "json"]

MAX_CONCURRENCY = 256
OIP_PATH = re.compile(r"(?P<server>.*/v2)(?P<model>/models/[^/]+(/versions/[^/]+)?)(/infer)?/?")
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"[\t -~]*")


@dataclass(frozen=True, repr=False)
class Endpoint:
    """A model behind a URL. `COPYRISK_TOKEN`, if set, goes to its origin as a bearer token.

    Attributes:
        protocol: `auto` is `oip` for a path with /v2/models/NAME, `multipart` given a `field`, else `bytes`.
        field: What gets the image: a multipart field, a dotted path in a JSON body, or an OIP input.
        answer_path: Dotted path to the answer in a JSON reply (`results.0.image`), or an OIP output.
        rate: Most requests a second, retries included.
        concurrency: Most requests at a time.
        timeout: Seconds to wait for a reply.
        retries: Further attempts at one query after passing faults.
        backoff: Seconds before the first retry. Each later one waits twice as long.
        feed: How a model that takes tensors is fed.
    """

    url: str
    protocol: ProtocolName = "auto"
    field: str | None = None
    answer_path: str | None = None
    headers: Mapping[str, str] = dataclasses.field(default_factory=dict)
    rate: float | None = None
    concurrency: int = 4
    timeout: float = 120
    retries: int = 5
    backoff: float = 0.5
    feed: Feed = dataclasses.field(default_factory=Feed)

    def __post_init__(self) -> None:
        if not is_http_url(self.url):
            raise InputError("the URL must look like https://host/path, with any password percent-encoded")
        if self.protocol not in get_args(ProtocolName):
            raise InputError(f"--protocol must be one of {', '.join(get_args(ProtocolName))}")
        if self.resolved_protocol == "oip" and not OIP_PATH.fullmatch(urlsplit(self.url).path):
            raise InputError("--protocol oip needs a URL that ends in /v2/models/NAME")
        if self.resolved_protocol == "bytes" and self.field:
            raise InputError("--protocol bytes sends the image alone, so it takes no --field")
        if self.resolved_protocol != "oip" and (given := self.feed.options()):
            raise InputError(f"{given[0]} applies to a model that takes tensors, and this service takes image files")
        for name in ("rate", "timeout", "backoff"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} must be a positive number, not {value}")
        if self.concurrency not in range(1, MAX_CONCURRENCY + 1):
            raise InputError(f"--concurrency must be from 1 to {MAX_CONCURRENCY}, not {self.concurrency}")
        if self.retries < 0:
            raise InputError(f"--retries must be 0 or more, not {self.retries}")
        for name, value in self.headers.items():
            if not (HEADER_NAME.fullmatch(name) and HEADER_VALUE.fullmatch(value.strip())):
                raise InputError("each --header must be 'Name: value', in ASCII and on one line")
            if name.lower() in ("content-length", "transfer-encoding"):
                raise InputError(f"--header cannot set {name}, which follows from each image")

    @property
    def resolved_protocol(self) -> ProtocolName:
        if self.protocol != "auto":
            return self.protocol
        if OIP_PATH.fullmatch(urlsplit(self.url).path):
            return "oip"
        return "multipart" if self.field else "bytes"

    @property
    def fingerprint(self) -> str:
        """Covers what affects answers, and no credential, so that a run resumes after a key is rotated."""
        headers = [(name.lower(), value.strip()) for name, value in self.headers.items()]
        settings = [pair for pair in parse_qsl(urlsplit(self.url).query) + headers if not is_credential(*pair)]
        place = public_url(self.url).rstrip("/")
        if self.resolved_protocol == "oip":
            place = place.removesuffix("/infer")
        facts = [place, self.resolved_protocol, self.field, self.answer_path, _feed_facts(self.feed), sorted(settings)]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def __repr__(self) -> str:
        return f"Endpoint({public_url(self.url)!r}, protocol={self.resolved_protocol!r})"


def _feed_facts(feed: Feed) -> list[float | str]:
    """Stored runs know a range that starts at 0 by its upper end alone."""
    facts: list[float | str] = []
    for name in ("input_range", "output_range"):
        low, high = span if isinstance(span := getattr(feed, name), tuple) else (None, 0)
        facts.append(float(high if low == 0 else 0))
        feed = dataclasses.replace(feed, **{name: None if low == 0 else span})
    return [*facts, *feed.options()]


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    """Lines of `Name: value`, as --header gives them."""
    split = [line.partition(":") for line in lines]
    if not all(colon for _, colon, _ in split):
        raise InputError("each --header must be 'Name: value'")
    return {name.strip(): value.strip() for name, _, value in split}
