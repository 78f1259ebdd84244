"""Real HTTP servers on loopback, for tests.

    service = Service(faults=0.2, seed=1, latency=0.05)
    with serve(service.app) as url:
        copyrisk.audit(f"{url}/bytes/image", ...)
    assert max(service.served().values()) == 1

`Service` serves two models. MODEL is `image` (default: `enlarge`) or `classifier` (default: `colours`).

    /bytes/MODEL      the image file           ->  PNG or base64, by Accept; top five [{label, score}]
    /multipart/MODEL  form field `upload`      ->  PNG; {label: score}
    /json/MODEL       base64 at `input.image`  ->  at `results.0`, a data URI; a list of scores
    /v2/models/MODEL  Open Inference Protocol, JSON or binary, with float NCHW colour tensors

`ROUTES` has the path and the `Endpoint` options for each. `mlserver()` runs the real MLServer, and
`gradio_app()` a real Gradio app.
"""

import asyncio
import base64
import hashlib
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import numpy as np
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from copyrisk.images.read import decode
from copyrisk.images.write import encode_png, encode_tiff, fits_png

MLSERVER = Path(__file__).parents[1] / ".venv-mlserver/bin/mlserver"
FAULTS = ("drop", "429", "503", "cut", "size")
LABELS = ("red", "green", "blue")
JSON_LENGTH = "Inference-Header-Content-Length"
ROUTES = {
    "bytes": ("/bytes", {}),
    "multipart": ("/multipart", {"field": "upload"}),
    "json": ("/json", {"protocol": "json", "field": "input.image", "answer_path": "results.0"}),
    "oip": ("/v2/models", {}),
}


def enlarge(pixels):
    """Inverts an image and doubles its size."""
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    return (white - pixels).repeat(2, axis=0).repeat(2, axis=1)


def colours(pixels):
    """The probabilities of `LABELS`: the stronger a channel, the likelier its colour."""
    odds = np.exp(np.resize(pixels.mean(axis=(0, 1)), 3) / 16)
    return (odds / odds.sum()).astype(np.float32)


def digest(pixels) -> str:
    return hashlib.sha256(str(pixels.shape).encode() + pixels.tobytes()).hexdigest()


@dataclass
class Call:
    """One request with an image."""

    image: str  # its `digest`
    headers: dict[str, str]
    time: float  # `time.monotonic()` on arrival
    fault: str | None
    served: bool = False  # a good answer left, though the client may have died meanwhile


@dataclass
class Service:
    """An app with a log and seeded faults. Every field may be changed while it runs.

    The faults are a dropped connection, 429 with Retry-After, 503, a cut-off body, and an image of the
    wrong size (another one each time; a classifier drops the connection instead).
    """

    image: Callable = enlarge  # H×W×C pixels to pixels; 8-bit over OIP
    classifier: Callable = colours  # pixels to one score for each of `labels`
    labels: tuple[str, ...] = LABELS
    latency: float = 0
    faults: float = 0  # share of requests that fail, drawn from the seed, the image and its attempt
    kinds: tuple[str, ...] = FAULTS
    seed: int = 0
    script: list[str | None] = field(default_factory=list)  # the faults of the next requests, in order
    retry_after: str = "0"
    token: str | None = None  # 401 without it
    binary: bool = True  # whether /v2 lists the binary extension
    log: list[Call] = field(default_factory=list)
    most_at_once: int = 0

    def __post_init__(self):
        self._attempts, self._at_once = Counter(), 0
        self.app = FastAPI()
        self.app.add_route("/v2", self._server_metadata)
        self.app.add_route("/v2/models/{model}", self._model_metadata)
        self.app.add_route("/v2/models/{model}/infer", self._infer, ["POST"])
        self.app.add_route("/{protocol}/{model}", self._upload, ["POST"])

    def served(self) -> Counter:
        """Good answers by image digest."""
        return Counter(call.image for call in self.log if call.served)

    async def _server_metadata(self, request):
        return JSONResponse({"name": "test", "extensions": ["binary_tensor_data"] * self.binary})

    async def _model_metadata(self, request):
        tensor = {"datatype": "FP32", "shape": [-1, 3, -1, -1]}
        return JSONResponse({"name": request.path_params["model"], "inputs": [{"name": "x", **tensor}]})

    async def _infer(self, request):
        tensor, binary = await read_tensor(request)

        def respond(answer):
            output = answer if answer.ndim == 1 else answer.transpose(2, 0, 1) / 255
            return tensor_response({"y": output[None].astype(np.float32)}, binary)

        return await self._answer(request, np.rint(tensor[0].transpose(1, 2, 0) * 255).astype(np.uint8), respond)

    async def _upload(self, request):
        protocol = request.path_params["protocol"]
        if protocol == "multipart":
            async with request.form() as form:
                data = await form["upload"].read()
        elif protocol == "json":
            data = base64.b64decode((await request.json())["input"]["image"])
        else:
            data = await request.body()

        def respond(answer):
            if answer.ndim == 1:
                return self._scores_response(protocol, answer.tolist())
            file, kind = (encode_png(answer), "png") if fits_png(answer) else (encode_tiff(answer), "tiff")
            if protocol == "multipart" or request.headers["accept"] == "image/png":
                return Response(file, media_type=f"image/{kind}")
            text = base64.b64encode(file).decode()
            return JSONResponse({"results": [f"data:image/{kind};base64,{text}"]} if protocol == "json" else text)

        return await self._answer(request, decode(data, "the upload"), respond)

    def _scores_response(self, protocol, scores):
        table = dict(zip(self.labels, scores, strict=True))
        best = sorted(table, key=table.get, reverse=True)[:5]
        top = [{"label": label, "score": table[label]} for label in best]
        return JSONResponse({"bytes": top, "multipart": table, "json": {"results": [scores]}}[protocol])

    async def _answer(self, request, pixels, respond):
        image = digest(pixels)
        self._attempts[image] += 1
        call = Call(image, dict(request.headers), time.monotonic(), self._draw_fault(image))
        self.log.append(call)
        if self.token and request.headers.get("authorization") != f"Bearer {self.token}":
            return JSONResponse({"error": "bad token"}, 401)
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        await asyncio.sleep(self.latency)
        self._at_once -= 1
        if call.fault and call.fault.isdigit():
            headers = {"Retry-After": self.retry_after} if call.fault == "429" else {}
            return JSONResponse({"error": "injected"}, int(call.fault), headers)
        answer = getattr(self, request.path_params["model"])(pixels)
        if call.fault == "size" and answer.ndim == 3:
            return respond(np.pad(answer, [(0, self._attempts[image]), (0, 0), (0, 0)]))
        response = respond(answer)
        if call.fault:
            head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(response.body)
            half = response.body[: len(response.body) // 2]
            return await hang_up(request, head + half if call.fault == "cut" else b"")
        call.served = True
        return response

    def _draw_fault(self, image):
        if self.script:
            return self.script.pop(0)
        draw = random.Random(f"{self.seed} {image} {self._attempts[image]}")
        return draw.choice(self.kinds) if draw.random() < self.faults else None


async def hang_up(request: Request, last_bytes: bytes) -> Response:
    """ASGI has no way to close a connection, so this goes to uvicorn's transport."""
    transport = request.receive.__self__.transport
    transport.write(last_bytes)
    transport.close()
    await request.receive()
    return Response()


def datatype(dtype: np.dtype) -> str:
    return "BYTES" if dtype.kind == "O" else dtype.name.upper().replace("FLOAT", "FP")


async def read_tensor(request: Request) -> tuple[np.ndarray, bool]:
    """An inference request's input, and whether it asks for binary outputs."""
    body = await request.body()
    at = int(request.headers.get(JSON_LENGTH, len(body)))
    document = json.loads(body[:at])
    entry, raw = document["inputs"][0], body[at:]
    assert entry.get("parameters", {}).get("binary_data_size", 0) == len(raw)
    if entry["datatype"] == "BYTES":
        assert not raw or int.from_bytes(raw[:4], "little") == len(raw) - 4
        values = np.array([raw[4:] or base64.b64decode(entry["data"][0])], object)
    else:
        dtype = entry["datatype"].lower().replace("fp", "float")
        values = np.frombuffer(raw, dtype) if raw else np.array(entry["data"], dtype)
    return values.reshape(entry["shape"]), document.get("parameters", {}).get("binary_data_output", False)


def tensor_response(tensors: dict[str, np.ndarray], binary: bool) -> Response:
    """An inference response. BYTES tensors are object arrays of str."""
    outputs, tail = [], b""
    for name, tensor in tensors.items():
        outputs.append({"name": name, "datatype": datatype(tensor.dtype), "shape": tensor.shape})
        if not binary:
            outputs[-1]["data"] = tensor.ravel().tolist()
            continue
        raw = tensor.tobytes()
        if tensor.dtype.kind == "O":
            raw = b"".join(len(text.encode()).to_bytes(4, "little") + text.encode() for text in tensor.flat)
        outputs[-1]["parameters"] = {"binary_data_size": len(raw)}
        tail += raw
    head = json.dumps({"outputs": outputs}).encode()
    return Response(head + tail, headers={JSON_LENGTH: str(len(head))} if binary else {})


@contextmanager
def serve(app) -> Iterator[str]:
    """Runs an ASGI app under uvicorn, in a thread, on a free port. Gives `http://127.0.0.1:PORT`."""
    config = uvicorn.Config(app, host="127.0.0.1", port=0, lifespan="off", log_config=None, log_level="error")
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        while not server.started:
            assert thread.is_alive(), "uvicorn did not start"
            time.sleep(0.005)
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = server.force_exit = True
        thread.join()


@contextmanager
def mlserver() -> Iterator[str]:
    """Runs `MLSERVER` with `mlserver_models/`, and gives the URL that `/enlarge` or `/classify` completes.

    `classify` takes 32×32 images, and has the outputs `scores` and `label`.
    """
    http, grpc, metrics = free_ports(3)
    settings = {"HOST": "127.0.0.1", "HTTP_PORT": http, "GRPC_PORT": grpc, "METRICS_PORT": metrics}
    settings |= {"PARALLEL_WORKERS": 0, "DEBUG": "false"}
    environment = {f"MLSERVER_{name}": str(value) for name, value in settings.items()}
    command = [MLSERVER, "start", Path(__file__).with_name("mlserver_models")]
    url = f"http://127.0.0.1:{http}/v2/models"
    with started(command, environment, [f"{url}/{model}/ready" for model in ("enlarge", "classify")]):
        yield url


@contextmanager
def gradio_app() -> Iterator[str]:
    """Runs `gradio_app.py`, and gives its URL."""
    (port,) = free_ports(1)
    command = [sys.executable, Path(__file__).with_name("gradio_app.py"), str(port)]
    environment = {"GRADIO_ANALYTICS_ENABLED": "False", "HF_HUB_OFFLINE": "1", "GRADIO_TEMP_DIR": "files"}
    with started(command, environment, [f"http://127.0.0.1:{port}/gradio_api/startup-events"]):
        yield f"http://127.0.0.1:{port}"


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [bound.getsockname()[1] for bound in sockets]


@contextmanager
def started(command: list, environment: dict[str, str], probes: list[str]) -> Iterator[None]:
    """Runs a server in a folder of its own, from when each of the `probes` answers."""
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=os.environ | environment) as process,
        httpx.Client(trust_env=False) as client,
    ):
        try:
            deadline = time.monotonic() + 120
            while not all(is_ready(client, url) for url in probes):
                assert process.poll() is None and time.monotonic() < deadline, f"{command} did not start"
                time.sleep(0.1)
            yield
        finally:
            process.kill()


def is_ready(client: httpx.Client, url: str) -> bool:
    try:
        return client.get(url).is_success
    except httpx.TransportError:
        return False
