"""A model served with the Open Inference Protocol: KServe, Triton, MLServer."""

import threading
from collections.abc import Callable
from dataclasses import replace

import httpx
from pydantic import BaseModel, ValidationError

from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.targets.base import Profile, Reply
from copyrisk.targets.http.client import Client, Refused
from copyrisk.targets.http.faults import Fault, Unreadable
from copyrisk.targets.http.oip_tensors import described, from_tensor, to_tensor
from copyrisk.targets.http.oip_wire import DTYPES, Spec, choose, pack, unpack
from copyrisk.targets.http.options import OIP_PATH, Endpoint


class ModelMetadata(BaseModel):
    inputs: list[Spec] | None = None
    outputs: list[Spec] | None = None


class ServerMetadata(BaseModel):
    extensions: list[str]


class Oip:
    def __init__(self, endpoint: Endpoint, client: Client) -> None:
        self._endpoint, self._client = endpoint, client
        path = OIP_PATH.fullmatch(client.url.raw_path.decode().partition("?")[0])
        assert path, "Endpoint checks this"
        self._server, self._model = path["server"], path["server"] + path["model"]
        self._lock = threading.Lock()
        self._known: tuple[Spec, bool] | None = None

    def describe(self, profile: Profile) -> Profile:
        channels, feed = described(self._metadata()[0], self._endpoint.feed)
        return replace(profile, channels=channels, size=feed.input_size, feed=feed)

    def prepare(self, query: Pixels, ranges: Ranges) -> Callable[[], Reply]:
        """A function that makes one attempt at the query."""
        spec, binary = self._metadata()
        feed, output = described(spec, self._endpoint.feed)[1], self._endpoint.answer_path
        request = pack(spec, to_tensor(query, ranges, spec, feed), output, binary)

        def attempt() -> Reply:
            response = self._client.send("POST", self._url(f"{self._model}/infer"), **request)
            return from_tensor(unpack(response, output), query, ranges.of(query), feed)

        return attempt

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
            choose([spec.name for spec in model.outputs], self._endpoint.answer_path, "output", "--answer-path")
        if not model.inputs:
            return Spec(self._endpoint.field or "input", "FP32", (-1, -1, -1, -1))
        names = [spec.name for spec in model.inputs]
        spec = model.inputs[choose(names, self._endpoint.field, "input", "--field")]
        if spec.datatype not in DTYPES or (spec.datatype != "BYTES" and len(spec.shape) not in (3, 4)):
            raise Fault("does not take an image", f"its input is {spec.datatype} {list(spec.shape)}")
        return spec

    def _takes_binary(self) -> bool:
        """A gateway may expose the model's routes alone. JSON works everywhere."""
        try:
            server = ServerMetadata.model_validate_json(self._client.send("GET", self._url(self._server)).body)
        except (Refused, ValidationError):
            return False
        return "binary_tensor_data" in server.extensions
