"""How to reach a model over HTTP."""

import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args
from urllib.parse import parse_qsl, urlsplit

from copyrisk.errors import InputError
from copyrisk.settings import flag
from copyrisk.targets.feed import Feed
from copyrisk.targets.http.origin import is_http_url
from copyrisk.targets.http.paths import leaves
from copyrisk.targets.http.secrets import identifies_caller, is_credential, public_url

ProtocolName = Literal["auto", "bytes", "oip", "multipart", "json", "cog", "tf-serving", "gradio"]
Encoding = Literal["base64", "data-uri", "numbers"]
AnswerType = Literal["labels", "scores"]

MAX_CONCURRENCY = 256
OIP_PATH = re.compile(r"(?P<server>.*/v2)(?P<model>/models/[^/]+(/versions/[^/]+)?)(/infer)?/?")
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"[\t -~]*")
HOST = re.compile(r"(\*\.)?[\w.-]+(:\d+)?|\[[\da-fA-F:]+\](:\d+)?")
CHOICES = {"protocol": ProtocolName, "encoding": Encoding, "answer_type": AnswerType}
# The protocols to which an option applies, if not to all.
APPLIES = {
    "field": ("oip", "multipart", "json", "cog", "tf-serving", "gradio"),
    "send": ("oip", "multipart", "json", "cog", "tf-serving", "gradio"),
    "encoding": ("json", "tf-serving"),
    "poll": ("bytes", "oip", "multipart", "json", "cog", "tf-serving"),
    "api_name": ("gradio",),
}


@dataclass(frozen=True, repr=False)
class Endpoint:
    """A model behind a URL. `COPYRISK_TOKEN`, if set, goes to its origin as a bearer token.

    Attributes:
        protocol: How to ask. `auto` goes by the URL's path, then by the other options.
        field: What gets the image: a form field, a dotted path in a JSON body, or the name of a model's input.
        answer_path: Dotted path to the answer in a JSON reply (`results.0.image`), or the name of a model's output.
        rate: Most requests a second, retries included.
        concurrency: Most requests at a time.
        timeout: Seconds to wait for a reply.
        retries: Further attempts at one query after passing faults.
        backoff: Seconds before the first retry. Each later one waits twice as long.
        feed: How a model that takes tensors is fed.
        send: Constants that go with each image: form fields, values at dotted paths in JSON, or Gradio's parameters.
        encoding: How the image is written in JSON. The default is `base64`.
        answer_type: What the numbers in an answer are, where their form leaves it open.
        poll: A job's address, for a service that gives none: `/jobs/{id}`, where `id` is a path in the first reply.
        allow_hosts: Other hosts whose links may be followed. They get neither the token nor the headers.
        api_name: The function of a Gradio app that has several.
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
    send: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    encoding: Encoding | None = None
    answer_type: AnswerType | None = None
    poll: str | None = None
    allow_hosts: Sequence[str] = dataclasses.field(default_factory=tuple)
    api_name: str | None = None

    def __post_init__(self) -> None:
        if not is_http_url(self.url):
            raise InputError("the URL must look like https://host/path, with any password percent-encoded")
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (*get_args(choices), None):
                raise InputError(f"{flag(name)} must be one of {', '.join(get_args(choices))}")
        self._check_lists()
        self._check_protocol()
        self._check_pace()

    def _check_protocol(self) -> None:
        protocol = self.resolved_protocol
        if protocol == "oip" and not OIP_PATH.fullmatch(urlsplit(self.url).path):
            raise InputError("--protocol oip needs a URL that ends in /v2/models/NAME")
        for name, protocols in APPLIES.items():
            if getattr(self, name) and protocol not in protocols:
                raise InputError(f"--protocol {protocol} takes no {flag(name)}: it is for {', '.join(protocols)}")
        if protocol == "tf-serving" and self.encoding == "data-uri":
            raise InputError("--protocol tf-serving takes --encoding base64 or numbers")
        if protocol == "multipart" and (self.field or "file") in self.send:
            raise InputError("--send names the field that gets the image")
        # A service that takes a file may still answer with numbers.
        if not self.takes_tensors and (given := dataclasses.replace(self.feed, output_range=None).options()):
            raise InputError(f"{given[0]} applies to a model that takes tensors, and this service takes image files")

    def _check_pace(self) -> None:
        for name in ("rate", "timeout", "backoff"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{flag(name)} must be a positive number, not {value}")
        if self.concurrency not in range(1, MAX_CONCURRENCY + 1):
            raise InputError(f"--concurrency must be from 1 to {MAX_CONCURRENCY}, not {self.concurrency}")
        if self.retries < 0:
            raise InputError(f"--retries must be 0 or more, not {self.retries}")

    def _check_lists(self) -> None:
        if not isinstance(self.send, Mapping) or not all(name and isinstance(name, str) for name in self.send):
            raise InputError("each --send must have a name and a value")
        if not is_json(dict(self.send)):
            raise InputError("each value of --send must be one that JSON can hold")
        if isinstance(self.allow_hosts, str):
            raise InputError("allow_hosts must be a list of hosts")
        if not all(HOST.fullmatch(host) and is_http_url(f"http://{host}") for host in self.allow_hosts):
            raise InputError("each --allow-host must be HOST or HOST:PORT, such as files.example.com or *.example.com")
        for name, value in self.headers.items():
            if not (HEADER_NAME.fullmatch(name) and HEADER_VALUE.fullmatch(value.strip())):
                raise InputError("each --header must be 'Name: value', in ASCII and on one line")
            if name.lower() in ("content-length", "transfer-encoding"):
                raise InputError(f"--header cannot set {name}, which follows from each image")

    @property
    def resolved_protocol(self) -> ProtocolName:
        if self.protocol != "auto":
            return self.protocol
        path = urlsplit(self.url).path
        if OIP_PATH.fullmatch(path):
            return "oip"
        if path.endswith(":predict"):
            return "tf-serving"
        if self.api_name:
            return "gradio"
        if path.endswith("/predictions") and not self.encoding and (self.field or "input.").startswith("input."):
            return "cog"
        if self.encoding or any("." in name for name, _ in leaves(self.send)):
            return "json"
        return "multipart" if self.field or self.send else "bytes"

    @property
    def takes_tensors(self) -> bool:
        return self.resolved_protocol in ("oip", "tf-serving") or self.encoding == "numbers"

    @property
    def output(self) -> str | None:
        """The output of a served model that is the answer."""
        return self.answer_path or self.feed.output

    @property
    def fingerprint(self) -> str:
        """Covers what affects answers, and no credential, so that a run resumes after a key is rotated."""
        headers = [(name.lower(), value.strip()) for name, value in self.headers.items()]
        settings = [pair for pair in parse_qsl(urlsplit(self.url).query) + headers if not is_credential(*pair)]
        place = public_url(self.url).rstrip("/")
        if self.resolved_protocol == "oip":
            place = place.removesuffix("/infer")
        facts = [place, self.resolved_protocol, self.field, self.answer_path, _feed_facts(self.feed), sorted(settings)]
        constants = {name: value for name, value in leaves(self.send) if not identifies_caller(name, value)}
        # These count only where they are given, so that stored runs keep their fingerprints.
        if any(optional := [constants, self.encoding, self.answer_type, self.api_name]):
            facts.append(json.dumps(optional, sort_keys=True))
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


def is_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True
