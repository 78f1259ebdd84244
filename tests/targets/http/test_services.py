"""Ordinary FastAPI apps, and servers with the documented shapes of Cog, TF Serving and Triton."""

# ruff: noqa: F811

import base64
import json
from typing import Annotated
from urllib.request import urlopen

import numpy as np
import pytest
from endpoint_helpers import ask, picture, running, site  # noqa: F401
from fastapi import Body, FastAPI, Form, Response, UploadFile
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, StrictInt
from servers import JSON_LENGTH, colours, enlarge, read_tensor, tensor_response

from copyrisk.errors import InputError, RefusedQuery, TargetError
from copyrisk.images.read import decode
from copyrisk.images.write import encode_png
from copyrisk.targets.feed import Feed


def data_uri(pixels):
    return "data:image/png;base64," + base64.b64encode(encode_png(pixels)).decode()


class Input(BaseModel):
    image: str = Field(pattern="^data:image/png;base64,")
    divisor: StrictInt = 1

    def answer(self):
        return decode(urlopen(self.image).read(), "the image") // self.divisor


def assert_quartered(target):
    np.testing.assert_array_equal(ask(target, picture()).answer, picture() // 4, strict=True)


@pytest.fixture
def app(site):
    site.app = FastAPI()
    return site.app


def test_a_form_with_constants(site, app):
    @app.post("/dim")
    async def dim(file: UploadFile, divisor: Annotated[int, Form()], exact: Annotated[bool, Form()]):
        return Response(encode_png(decode(await file.read(), "the image") // divisor * exact))

    assert_quartered(site.target("/dim", send={"divisor": 4, "exact": True}))
    with pytest.raises(RefusedQuery, match=r"422.*divisor.*--send"):
        ask(site.target("/dim", field="file"), picture())


@pytest.mark.parametrize("send", [{"job.divisor": 4}, {"job": {"divisor": 4}}])
def test_json_with_a_data_uri_and_constants(site, app, send):
    @app.post("/dim")
    def dim(job: Annotated[Input, Body(embed=True)]):
        return {"name": "out.png", "image": data_uri(job.answer())}

    assert_quartered(site.target("/dim", field="job.image", encoding="data-uri", send=send, answer_path="image"))


def test_a_constant_does_not_replace_the_image(site):
    with pytest.raises(InputError, match="collides"):
        ask(site.target(protocol="json", field="a.b", send={"a": 1}), picture())
    assert site.service.log == []


def test_json_with_numbers(site, app):
    @app.post("/dim")
    def dim(pixels: Annotated[list[list[list[StrictInt]]], Body(embed=True)]):
        return {"output": (np.array(pixels) // 4).tolist(), "time_ms": 3}

    assert_quartered(site.target("/dim", field="pixels", encoding="numbers", feed=Feed((0, 255))))


def test_cog(site, app):
    @app.post("/predictions")
    def predict(input: Annotated[Input, Body(embed=True)]):
        if input.divisor == 0:
            return {"status": "failed", "output": None, "error": "division by zero"}
        echo = input.model_dump()
        return {"status": "succeeded", "input": echo, "output": [data_uri(input.answer())], "error": None}

    assert_quartered(site.target("/predictions", send={"divisor": 4}))
    assert_quartered(
        site.target("/predictions", send={"input.divisor": 4}, field="input.image", answer_path="output.0")
    )
    with pytest.raises(RefusedQuery, match="division by zero"):
        ask(site.target("/predictions", send={"divisor": 0}), picture())


def test_cogs_hosted_form(site, app):
    started, states = [], ["succeeded", "processing", "starting"]

    def prediction():
        output = f"{site.url}/files/out.png" if len(states) == 1 else None
        return {"id": "p", "status": states.pop(), "output": output, "urls": {"get": f"{site.url}/v1/predictions/p"}}

    @app.post("/v1/predictions", status_code=201)
    def create(version: Annotated[str, Body()], input: Input):
        started.append((version, input.answer()))
        return prediction()

    app.get("/v1/predictions/p")(prediction)
    app.get("/files/out.png")(lambda: Response(encode_png(started[0][1])))
    assert_quartered(site.target("/v1/predictions", send={"version": "5c7d", "divisor": 4}))
    assert [version for version, _ in started] == ["5c7d"]


def tf_serving(site, dtype, shape, model, outputs=("y",)):
    """`model` maps the one instance to its prediction. Without a `dtype`, there is no metadata."""

    async def handle(request):
        if request.method == "POST":
            (instance,) = (await request.json())["instances"]
            return {"predictions": [model(instance)]}
        if dtype is None or request.url.path != "/v1/models/m/metadata":
            return JSONResponse({"error": "not found"}, 404)
        tensor = {"dtype": dtype, "tensor_shape": {"dim": [{"size": str(size), "name": ""} for size in shape]}}
        signature = {"inputs": {"x": tensor}, "outputs": dict.fromkeys(outputs, tensor)}
        return {"metadata": {"signature_def": {"signature_def": {"serving_default": signature}}}}

    site.answers(handle)


@pytest.mark.parametrize(
    ("dtype", "shape", "sent", "white"),
    [
        ("DT_FLOAT", [-1, -1, -1, 3], (12, 20, 3), 1),
        ("DT_FLOAT", [1, 3, 12, 20], (3, 12, 20), 1),
        ("DT_UINT8", [-1, -1, -1, -1], (12, 20, 3), 255),
        (None, [], (12, 20, 3), 1),
    ],
)
def test_tf_serving_with_numbers(site, dtype, shape, sent, white):
    seen, query = [], picture()
    query[0, 0] = 255
    tf_serving(site, dtype, shape, lambda x: seen.append(np.array(x)) or (white - seen[0]).tolist())
    np.testing.assert_array_equal(ask(site.target("/v1/models/m:predict"), query).answer, 255 - query, strict=True)
    assert (seen[0].shape, seen[0].max()) == (sent, white)


@pytest.mark.parametrize(
    ("path", "options"),
    [("/v1/models/m:predict", {}), ("/invocations", {"protocol": "tf-serving", "encoding": "base64"})],
)
def test_tf_serving_with_files(site, path, options):
    def model(instance):
        return {"b64": base64.b64encode(encode_png(enlarge(decode(base64.b64decode(instance["b64"]), "x")))).decode()}

    tf_serving(site, "DT_STRING", [-1], model)
    np.testing.assert_array_equal(ask(site.target(path, **options), picture()).answer, enlarge(picture()))


def test_tf_serving_with_several_outputs_and_a_fixed_size(site):
    def model(instance):
        return {"classes": 2, "scores": colours(255 * np.array(instance["x"])).tolist()}

    tf_serving(site, "DT_FLOAT", [-1, 12, 20, 3], model, ("classes", "scores"))
    with pytest.raises(TargetError, match=r"classes, scores.*--answer-path"):
        ask(site.target("/v1/models/m:predict"), picture())
    assert [request.method for request in site.requests] == ["GET"]
    target = site.target("/v1/models/m:predict", field="x", answer_path="scores")
    assert (target.describe().channels, target.describe().size) == (3, (12, 20))
    assert ask(target, picture()).answer.scores == pytest.approx(colours(picture()), abs=1e-5)


def test_triton_is_asked_for_a_named_output_in_binary(site):
    heads = []

    async def handle(request):
        if request.method == "GET":
            tensor = {"datatype": "FP32", "shape": [-1, 3, -1, -1]}
            return {"extensions": ["binary_tensor_data"], "inputs": [{"name": "x", **tensor}]}
        heads.append(json.loads((await request.body())[: int(request.headers[JSON_LENGTH])]))
        return tensor_response({"y": (await read_tensor(request))[0]}, True)

    site.answers(handle)
    target = site.target("/v2/models/m", answer_path="y", send={"parameters.priority": 1})
    np.testing.assert_array_equal(ask(target, picture()).answer, picture())
    assert heads[0]["outputs"] == [{"name": "y", "parameters": {"binary_data": True}}]
    assert heads[0]["parameters"] == {"binary_data_output": True, "priority": 1}
