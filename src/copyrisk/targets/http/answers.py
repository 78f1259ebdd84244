"""Finding the answer in a service's reply, or behind the links in it, and telling its form."""

import re
from dataclasses import dataclass
from typing import Any

import httpx

from copyrisk.images.pixels import Pixels, Range
from copyrisk.images.read import SIGNATURES
from copyrisk.targets.base import Prediction, Reply
from copyrisk.targets.http.client import Client, Response, resolved
from copyrisk.targets.http.faults import PATH_HINT, NoAnswer, Unreadable, outline
from copyrisk.targets.http.files import embedded_file, from_file
from copyrisk.targets.http.json_tensors import from_numbers
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.paths import follow
from copyrisk.targets.http.predictions import PredictionReader, is_number, is_pair, without_bookkeeping

MAX_LINKS = 3
ENVELOPES = re.compile(r"(output|result|prediction|image|embedding|feature|vector|mask|tag)s?|data|depth")
# `/m/01yrx` is a class in Open Images.
LINK = re.compile(r"https?://\S+|/(?![mg]/\w+$)\S+|\S+\.(png|jpe?g|webp|tiff?|bmp|npy|json)(\?\S*)?", re.IGNORECASE)
MAX_LINK_LENGTH = 8192


@dataclass(frozen=True)
class AnswerReader:
    """Reads the answer to one query. `earlier` is a prediction that the service gave before."""

    endpoint: Endpoint
    client: Client
    query: Pixels
    levels: Range
    earlier: Prediction | None
    raw: bool = False  # whether numbers keep their own values, and a list of labels may be empty

    def from_response(self, response: Response, path: str | None) -> Reply:
        """A file or plain text is the whole answer, so `path` does not apply to it."""
        if (text := plain_text(response)) is not None:
            return self.from_value(text, response.url, None)
        return self.from_value(content(response), response.url, path)

    def from_value(self, value: Any, base: httpx.URL, path: str | None) -> Reply:
        """`path` may lead on through a link. Where it ends, what merely wraps the answer is taken off."""
        keys, links = path.split(".") if path else [], 0
        while not isinstance(value, bytes):
            if isinstance(value, str) and (file := embedded_file(value)):
                value = file
            elif self._is_link(value) and links < MAX_LINKS:
                response = self.client.fetch(resolved(base, value))
                value, base, links = content(response), response.url, links + 1
            elif self.raw and value == [] and not keys and self._lists_labels:
                return Reply(Prediction())
            elif is_refusal(value):
                raise NoAnswer(outline(value), PATH_HINT)
            elif keys:
                value = step(value, keys.pop(0))
            elif (inner := self._unwrapped(value)) is not value:
                value = inner
            elif is_grid(value):
                return from_numbers(value, self.query, self.levels, self.endpoint.feed, self.raw)
            else:
                return PredictionReader(self.endpoint.answer_type, self.earlier, self.raw).read(value)
        return from_file(value)

    @property
    def _lists_labels(self) -> bool:
        """Whether an empty list can mean that no label applies, and not that there is no vector to give."""
        return self.earlier is None or self.earlier.scores is None or bool(self.earlier.labels)

    def _is_link(self, value: Any) -> bool:
        if not isinstance(value, str) or len(value) > MAX_LINK_LENGTH or self.endpoint.answer_type == "labels":
            return False
        return bool(LINK.fullmatch(value))

    def _unwrapped(self, value: Any) -> Any:
        """The only member of a list or an object, if the key cannot mean that it is something else than the answer."""
        match value:
            case [str() | dict() | bytes() as only]:
                return only
            case dict() if len(members := without_bookkeeping(value)) == 1:
                ((key, only),) = members.items()
                is_file = isinstance(only, str) and (embedded_file(only) or self._is_link(only))
                if is_file or (ENVELOPES.fullmatch(key) and isinstance(only, list | dict)):
                    return only
        return value


def plain_text(response: Response) -> str | None:
    """The body, unless it is a file or JSON that is merely declared to be text."""
    is_text = response.headers.get("Content-Type", "").startswith("text/plain")
    is_data = SIGNATURES.match(response.body) or response.body.lstrip().startswith((b"{", b"[", b'"'))
    return response.body.decode(errors="replace").strip() if is_text and not is_data else None


def content(response: Response) -> Any:
    """An image file's bytes, or a JSON value."""
    if SIGNATURES.match(response.body):
        return response.body
    if response.json is None:
        start = response.body[:4096].decode(errors="replace")
        raise Unreadable(f"neither an image nor JSON: {start or 'an empty body'}")
    return response.json


def is_refusal(value: Any) -> bool:
    """Many services say with status 200 that they found nothing in an image, or failed on it."""
    error = value.get("error") if isinstance(value, dict) else None
    return value in (None, []) or (bool(error) and not is_number(error))


def step(value: Any, key: str) -> Any:
    try:
        return follow(value, key)
    except KeyError:
        raise Unreadable(f"no '{key}' in {outline(value)}", "check --answer-path") from None


def is_grid(value: Any) -> bool:
    """Whether it is lists of lists of numbers, and not a batch of one list or pairs of a class and its score."""
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not (isinstance(value, list) and value and isinstance(value[0], list)) or all(map(is_pair, value)):
        return False
    while isinstance(value, list) and value:
        value = value[0]
    return is_number(value)
