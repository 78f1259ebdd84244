"""TensorFlow Serving's predict API in its row format, which SageMaker, Vertex AI and KServe v1 also speak."""

import threading
from dataclasses import replace
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.targets.base import Profile
from copyrisk.targets.feed import Feed
from copyrisk.targets.http.client import Client
from copyrisk.targets.http.faults import Refused
from copyrisk.targets.http.jobs import Poller
from copyrisk.targets.http.json_tensors import ANY_IMAGE, channels_last, to_numbers
from copyrisk.targets.http.oip_tensors import described
from copyrisk.targets.http.oip_wire import Spec, check_takes_image, choose
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.paths import merged
from copyrisk.targets.http.upload import Upload, as_text
from copyrisk.targets.preprocessing import MAX_CHANNELS

# The other types have the names of the Open Inference Protocol, after `DT_`.
DATATYPES = {"DT_STRING": "BYTES", "DT_HALF": "FP16", "DT_FLOAT": "FP32", "DT_DOUBLE": "FP64"}


class Dimension(BaseModel):
    size: int


class Shape(BaseModel):
    dim: list[Dimension] = []


class TensorInfo(BaseModel):
    dtype: str
    tensor_shape: Shape = Field(Shape(), validation_alias=AliasChoices("tensor_shape", "tensorShape"))

    def spec(self, name: str) -> Spec:
        shape = tuple(dimension.size for dimension in self.tensor_shape.dim) or ANY_IMAGE.shape
        return Spec(name, DATATYPES.get(self.dtype, self.dtype.removeprefix("DT_")), shape)


class Signature(BaseModel):
    inputs: dict[str, TensorInfo] = {}
    outputs: dict[str, TensorInfo] = {}


class Signatures(BaseModel):
    by_name: dict[str, Signature] = Field(validation_alias=AliasChoices("signature_def", "signatureDef"))


class TfServing(Upload):
    def __init__(self, endpoint: Endpoint, client: Client, poller: Poller) -> None:
        super().__init__(endpoint, client, poller)
        self._lock = threading.Lock()
        self._known: tuple[Spec, str | None] | None = None

    def describe(self, profile: Profile) -> Profile:
        spec = self._metadata()[0]
        if spec.datatype == "BYTES":
            return profile
        channels, feed = described(spec, self._feed(spec))
        return replace(profile, channels=channels, size=feed.input_size, feed=feed)

    def request(self, query: Pixels, ranges: Ranges) -> dict[str, Any]:
        spec, name = self._metadata()[0], self.endpoint.field
        image = (
            {"b64": as_text(query)} if spec.datatype == "BYTES" else to_numbers(query, ranges, spec, self._feed(spec))
        )
        return {"json": merged({"instances": [{name: image} if name else image]}, self.endpoint.send)}

    @property
    def answer_path(self) -> str:
        output = self._metadata()[1]
        return f"predictions.0.{output}" if output else "predictions.0"

    def _feed(self, spec: Spec) -> Feed:
        channels_first = len(spec.shape) == 4 and 0 < spec.shape[1] <= MAX_CHANNELS and not 0 < spec.shape[3] <= 4
        return self.endpoint.feed if channels_first else channels_last(self.endpoint.feed)

    def _metadata(self) -> tuple[Spec, str | None]:
        """The input, and the key of the answer in a prediction."""
        with self._lock:
            self._known = self._known or self.client.persist(self._choose)
            return self._known

    def _choose(self) -> tuple[Spec, str | None]:
        signature, output = self._signature(), self.endpoint.output
        if signature.outputs:  # A wrong choice shows here, before an answer is paid for.
            choose(list(signature.outputs), output, "output", "--answer-path")
            output = output if len(signature.outputs) > 1 else None  # A lone output comes without its name.
        if not signature.inputs:
            return replace(ANY_IMAGE, datatype="BYTES" if self.endpoint.encoding == "base64" else "FP32"), output
        specs = [tensor.spec(name) for name, tensor in signature.inputs.items()]
        spec = specs[choose(list(signature.inputs), self.endpoint.field, "input", "--field")]
        check_takes_image(spec)
        return spec, output

    def _signature(self) -> Signature:
        """An empty one where the service has no metadata, as behind SageMaker."""
        model, colon, _ = self.client.url.path.rpartition(":predict")
        if not colon:
            return Signature()
        try:
            document = self.client.send("GET", self.client.url.copy_with(path=f"{model}/metadata")).json
            signatures = Signatures.model_validate(document["metadata"]["signature_def"]).by_name
        except (Refused, ValidationError, LookupError, TypeError):
            return Signature()
        return signatures.get(self.endpoint.send.get("signature_name", "serving_default"), Signature())
