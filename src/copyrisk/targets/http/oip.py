"""A model served with the Open Inference Protocol: KServe, Triton, MLServer."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import httpx
from pydantic import BaseModel, ValidationError

from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.images.read import SIGNATURES
from copyrisk.targets.base import Profile, Reply
from copyrisk.targets.http.answers import AnswerReader
from copyrisk.targets.http.client import Client, Response
from copyrisk.targets.http.faults import Refused, Unreadable
from copyrisk.targets.http.jobs import Poller
from copyrisk.targets.http.oip_tensors import described, from_tensor, to_tensor
from copyrisk.targets.http.oip_wire import Spec, check_takes_image, choose, pack, unpack
from copyrisk.targets.http.options import OIP_PATH, Endpoint
from copyrisk.targets.postprocessing import is_vector


class ModelMetadata(BaseModel):
    inputs: list[Spec] | None = None
    outputs: list[Spec] | None = None


class ServerMetadata(BaseModel):
    extensions: list[str]


class Oip:
    def __init__(self, endpoint: Endpoint, client: Client, poller: Poller) -> None:
        self._endpoint, self._client, self._poller = endpoint, client, poller
        path = OIP_PATH.fullmatch(client.url.raw_path.decode().partition("?")[0])
        assert path, "Endpoint checks this"
        self._server, self._model = path["server"], path["server"] + path["model"]
        self._lock = threading.Lock()
        self._known: tuple[Spec, bool] | None = None

    def describe(self, profile: Profile) -> Profile:
        channels, feed = described(self._metadata()[0], self._endpoint.feed)
        return replace(profile, channels=channels, size=feed.input_size, feed=feed)

    def prepare(self, query: Pixels, ranges: Ranges, reader: AnswerReader) -> Callable[[], Reply]:
        spec, binary = self._metadata()
        feed, output = described(spec, self._endpoint.feed)[1], self._endpoint.output
        request = pack(spec, to_tensor(query, ranges, spec, feed), output, binary, self._endpoint.send)

        def read(response: Response) -> Reply:
            tensor = unpack(response, output)
            if tensor.dtype.kind == "O":
                return reader.from_value([as_value(string) for string in tensor.flat], response.url, None)
            if tensor.dtype.kind != "f" and is_vector(tensor) and self._endpoint.answer_type:
                return reader.from_value(tensor.ravel().tolist(), response.url, None)
            return from_tensor(tensor, query, ranges.of(query), feed, reader.raw)

        send = partial(self._client.send, "POST", self._url(f"{self._model}/infer"), **request)
        return self._poller.prepare(query, send, read)

    def _url(self, path: str) -> httpx.URL:
        return self._client.url.copy_with(path=path)

    def _metadata(self) -> tuple[Spec, bool]:
        with self._lock:
            if self._known is None:
                self._known = self._client.persist(self._input), self._client.persist(self._takes_binary)
            return self._known

    def _input(self) -> Spec:
        body = self._client.send("GET", self._url(self._model)).body
        try:
            model = ModelMetadata.model_validate_json(body)
        except ValidationError:
            raise Unreadable(f"not a model's metadata: {body[:4096].decode(errors='replace')}") from None
        if model.outputs:  # a wrong choice shows here, before an answer is paid for
            choose([spec.name for spec in model.outputs], self._endpoint.output, "output", "--answer-path")
        if not model.inputs:
            return Spec(self._endpoint.field or "input", "FP32", (-1, -1, -1, -1))
        names = [spec.name for spec in model.inputs]
        spec = model.inputs[choose(names, self._endpoint.field, "input", "--field")]
        check_takes_image(spec)
        return spec

    def _takes_binary(self) -> bool:
        """A gateway may expose the model's routes alone. JSON works everywhere."""
        try:
            server = ServerMetadata.model_validate_json(self._client.send("GET", self._url(self._server)).body)
        except (Refused, ValidationError):
            return False
        return "binary_tensor_data" in server.extensions


def as_value(string: Any) -> Any:
    """An element of a BYTES tensor: an image file, a JSON object or list, or else text."""
    if isinstance(string, bytes) and not SIGNATURES.match(string):
        string = string.decode(errors="replace")
    if isinstance(string, str) and string.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(string)
    return string
