"""The protocols that post an image once: as the body, in a multipart form, or in JSON."""

import base64
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.targets.base import Profile, Reply
from copyrisk.targets.http.answers import AnswerReader
from copyrisk.targets.http.client import Client
from copyrisk.targets.http.files import as_file
from copyrisk.targets.http.jobs import Poller
from copyrisk.targets.http.json_tensors import ANY_IMAGE, channels_last, to_numbers
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.paths import merged, nested


class Upload:
    """Posts the image file as the body. A subclass gives another `request`, or another `answer_path`."""

    def __init__(self, endpoint: Endpoint, client: Client, poller: Poller) -> None:
        self.endpoint, self.client, self._poller = endpoint, client, poller

    def describe(self, profile: Profile) -> Profile:
        return profile

    def prepare(self, query: Pixels, ranges: Ranges, reader: AnswerReader) -> Callable[[], Reply]:
        send = partial(self.client.send, "POST", self.client.url, **self.request(query, ranges))
        return self._poller.prepare(query, send, partial(reader.from_response, path=self.answer_path))

    def request(self, query: Pixels, ranges: Ranges) -> dict[str, Any]:
        data, kind = as_file(query)
        return {"content": data, "headers": {"Content-Type": f"image/{kind}"}}

    @property
    def answer_path(self) -> str | None:
        return self.endpoint.answer_path


class Multipart(Upload):
    def request(self, query: Pixels, ranges: Ranges) -> dict[str, Any]:
        data, kind = as_file(query)
        fields = {
            name: text if isinstance(text, str) else json.dumps(text) for name, text in self.endpoint.send.items()
        }
        return {"files": {self.endpoint.field or "file": (f"query.{kind}", data, f"image/{kind}")}, "data": fields}


class Json(Upload):
    def describe(self, profile: Profile) -> Profile:
        if not self.endpoint.takes_tensors:
            return profile
        return replace(profile, size=self.endpoint.feed.input_size, feed=channels_last(self.endpoint.feed))

    def request(self, query: Pixels, ranges: Ranges) -> dict[str, Any]:
        if self.endpoint.takes_tensors:
            image = to_numbers(query, ranges, ANY_IMAGE, channels_last(self.endpoint.feed))
        else:
            image = as_text(query, data_uri=self.endpoint.encoding == "data-uri")
        return {"json": merged(nested(self.endpoint.field or "inputs", image), self.endpoint.send)}


class Cog(Upload):
    """Cog's own server, and the service that hosts its models."""

    def request(self, query: Pixels, ranges: Ranges) -> dict[str, Any]:
        """Cog ignores what is not under `input`. Only the hosted service's `version` belongs outside it."""

        def path(name: str) -> str:
            return name if name.partition(".")[0] == "input" else f"input.{name}"

        constants = {name if name == "version" else path(name): value for name, value in self.endpoint.send.items()}
        return {"json": merged(nested(path(self.endpoint.field or "image"), as_text(query, data_uri=True)), constants)}

    @property
    def answer_path(self) -> str:
        path = self.endpoint.answer_path or "output"
        return path if path.partition(".")[0] == "output" else f"output.{path}"


def as_text(query: Pixels, *, data_uri: bool = False) -> str:
    data, kind = as_file(query)
    return f"data:image/{kind};base64," * data_uri + base64.b64encode(data).decode()
