"""Each protocol carries queries without loss, and each usual form of answer is read."""

# ruff: noqa: F811

import base64
from io import BytesIO

import numpy as np
import pytest
from endpoint_helpers import ask, picture, running, site  # noqa: F401
from fastapi import Response
from fastapi.responses import PlainTextResponse
from PIL import Image
from servers import JSON_LENGTH, LABELS, ROUTES, colours, enlarge, read_tensor, tensor_response

from copyrisk.errors import TargetError
from copyrisk.images.read import decode
from copyrisk.images.write import encode_png
from copyrisk.targets.base import Flag, Prediction
from copyrisk.targets.feed import Feed
from copyrisk.targets.http.files import COMPRESSES
from copyrisk.targets.http.predictions import UNREAD_SCORES
from copyrisk.targets.http.target import CROPPED
from copyrisk.targets.postprocessing import DARK


@pytest.mark.parametrize("protocol", ROUTES)
def test_image_model_and_classifier(site, protocol):
    path, options = ROUTES[protocol]
    reply = ask(site.target(f"{path}/image", **options), picture())
    np.testing.assert_array_equal(reply.answer, enlarge(picture()), strict=True)
    assert reply.notes == ()
    prediction = ask(site.target(f"{path}/classifier", **options), picture()).answer
    scores = dict(zip(prediction.labels or LABELS, prediction.scores, strict=True))
    assert [scores[label] for label in LABELS] == pytest.approx(colours(picture()))
    assert len(site.service.log) == 2


@pytest.mark.parametrize(
    ("channels", "dtype", "kind"),
    [(1, np.uint8, "png"), (3, np.uint16, "png"), (3, np.float32, "tiff"), (6, np.uint16, "tiff")],
)
def test_depth_and_channels_survive(site, channels, dtype, kind):
    query = picture(shape=(12, 20, channels), dtype=dtype)
    np.testing.assert_array_equal(ask(site.target(), query).answer, enlarge(query), strict=True)
    assert site.service.log[0].headers["content-type"] == f"image/{kind}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "labels", "scores"),
    [
        ([{"label": "b", "score": 0.25}, {"label": "a", "score": 0.5}], ("a", "b"), [0.5, 0.25]),
        ([[{"label": "a", "score": 1}]], ("a",), [1]),
        ({"b": 0.25, "a": 0.75}, ("a", "b"), [0.75, 0.25]),
        ({"class_id": 3, "confidence": 0.5}, ("3",), [0.5]),
        ({"labels": ["a", "b"], "scores": [2, -1]}, ("a", "b"), [2, -1]),
        ([["a", 0.5]], ("a",), [0.5]),
        ([0, 1, 0], None, [0, 1, 0]),
        ([[-1.5, 2]], None, [-1.5, 2]),
        (0.75, None, [0.25, 0.75]),
        ("BMW", ("BMW",), None),
        (7, ("7",), None),
        (["chat", "éléphant"], ("chat", "éléphant"), None),
        ({"label": "cat"}, ("cat",), None),
        (PlainTextResponse("tabby cat\n"), ("tabby cat",), None),
        (PlainTextResponse("0.75"), None, [0.25, 0.75]),
        ({"b": 0.25, "a": 0.75, "inferenceTime": 0.875, "request_id": 7}, ("a", "b"), [0.75, 0.25]),
        ({"id": 0.75, "passport": 0.25}, ("id", "passport"), [0.75, 0.25]),
        ({"error": 0.75, "fine": 0.25}, ("error", "fine"), [0.75, 0.25]),
        ({"name": "a", "confidence": 0.5}, ("a",), [0.5]),
        ({"label": "a", "probabilities": {"a": 0.75, "b": 0.25}}, ("a", "b"), [0.75, 0.25]),
        ({"status": "failed", "label": "scratch"}, ("scratch",), None),
        ({"predictions": [[0.25, 0.75]], "took_ms": 3}, None, [0.25, 0.75]),
        ([[281, 0.5], [7, 0.25]], ("281", "7"), [0.5, 0.25]),
        ("/m/01yrx", ("/m/01yrx",), None),
    ],
)
def test_classifier_answers(site, body, labels, scores):
    site.answers(body)
    prediction = ask(site.target(), picture()).answer
    assert prediction.labels == labels
    assert (None if prediction.scores is None else prediction.scores.tolist()) == scores


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "path", "says"),
    [
        (Response("<html>Sign in</html>", media_type="text/html"), None, "Sign in.*--protocol"),
        (Response(), None, "an empty body"),
        ({"output": "x", "took": 3}, None, "keys output, took.*--answer-path"),
        ({"output": ["x"]}, "output.1", "no '1'.*--answer-path"),
        ({"error": "no GPU"}, None, "no GPU"),
        ({"job": 17}, None, "keys job"),
        ([], None, "--answer-path"),
        ([{"label": "a", "score": "high"}], None, "not a number"),
        ({"prediction": 0.93}, None, "keys prediction.*--answer-path"),
        ({"nsfw": 0.93}, None, "--answer-type scores"),
        ({"age": 31.5, "male": 0.9}, None, "--answer-path"),
        ({"cat": 0.75, "dog": 0.25, "t": 0.02}, None, "--answer-path"),
        ({"name": "operations/1"}, None, "keys name"),
        ({"timings": [0.5, 0.25]}, None, "keys timings"),
        ({"image": base64.b64encode(encode_png(picture())).decode(), "boxes": []}, None, "regions.*--answer-path"),
        ("123e4567-e89b-12d3-a456-426614174000", None, "an identifier.*--poll"),
        ([16, 10], None, "--answer-type labels"),
        ([{"label": "cat", "score": 0.9, "box": {"xmin": 1}}], None, "a detector"),
        ([[1.0, 2, 8, 9, 0.9], [3.0, 2, 8, 9, 0.8]], None, r"a table of shape \[2, 5\]"),
        ([[0.5, 0.5, 0.5], [0.5]], None, "unequal lengths"),
        ("A" * 1000, None, "neither an image nor a label"),
        (Response(encode_png(picture())[:200]), None, "the image"),
        (Response("[NaN, 1.0]"), None, "NaN"),
    ],
)
def test_unreadable_first_answer_stops_at_once(site, body, path, says):
    site.answers(body)
    target = site.target(answer_path=path)
    for _ in range(2):
        with pytest.raises(TargetError, match=says):
            ask(target, picture())
    assert len(site.requests) == 1


@pytest.mark.parametrize(
    ("kind", "options", "lossy"),
    [
        ("JPEG", {}, True),
        ("WEBP", {}, True),
        ("WEBP", {"xmp": b"x"}, True),
        ("WEBP", {"lossless": True}, False),
    ],
)
def test_lossy_answers_are_noted(site, kind, options, lossy):
    file = BytesIO()
    Image.fromarray(picture()).save(file, kind, **options)
    site.answers(Response(file.getvalue()), base64.urlsafe_b64encode(file.getvalue()).decode())
    target = site.target()
    assert [ask(target, picture()).notes for _ in range(2)] == [(COMPRESSES,) * lossy] * 2


@pytest.mark.parametrize(
    ("body", "options", "labels", "scores"),
    [
        ([16, 10], {"answer_type": "labels"}, ("16", "10"), None),
        ([16, 10], {"answer_type": "scores"}, None, [16, 10]),
        ({"a": 2.5, "b": -1.0}, {"answer_type": "scores"}, ("a", "b"), [2.5, -1]),
        ("/pets/cat", {"answer_type": "labels"}, ("/pets/cat",), None),
        ({"prediction": 0.75}, {"answer_path": "prediction"}, None, [0.25, 0.75]),
        ({"state": "running"}, {"answer_path": "state"}, ("running",), None),
    ],
)
def test_an_option_settles_what_is_in_doubt(site, body, options, labels, scores):
    site.answers(body)
    assert ask(site.target(**options), picture()).answer == Prediction(labels, scores)


@pytest.mark.parametrize(("first", "later"), [([0.75, 0.25], [0, 1]), (0.25, 1)])
def test_whole_numbers_after_scores_are_scores(site, first, later):
    site.answers(first, later)
    target = site.target()
    assert [ask(target, picture()).answer.scores.tolist() for _ in range(2)] == [[0.75, 0.25], [0, 1]]


def test_scores_that_were_not_read_are_pointed_out(site):
    site.answers({"label": "cat", "scores": [0.75, 0.25]})
    assert ask(site.target(), picture()).notes == (UNREAD_SCORES,)


def test_alpha_is_kept_though_some_answers_are_opaque(site):
    cut_out = picture(shape=(12, 20, 4))
    file = BytesIO()
    Image.fromarray(cut_out).save(file, "PNG")
    site.answers(Response(encode_png(picture())), Response(file.getvalue()))
    target = site.target()
    assert ask(target, picture()).answer.shape == (12, 20, 3)
    np.testing.assert_array_equal(ask(target, picture()).answer, cut_out)


@pytest.mark.parametrize("margins", [[(0, 14), (0, 19)], [(7, 7), (9, 10)]])
def test_a_padded_answer_is_cropped_back(site, margins):
    site.service.image = lambda pixels: enlarge(np.pad(pixels, [*margins, (0, 0)], mode="reflect"))
    target, textured = site.target(), picture(shape=(50, 45, 3))
    for query in (textured, np.full_like(textured, 9)):
        reply = ask(target, query)
        np.testing.assert_array_equal(reply.answer, enlarge(query))
        assert (reply.notes, reply.flags) == ((CROPPED,), frozenset())
    assert len(site.service.log) == 2


def test_an_answer_resized_to_a_multiple_is_not_cropped(site):
    site.service.image = lambda pixels: np.asarray(Image.fromarray(pixels).resize((64, 64)))
    reply = ask(site.target(), picture(shape=(50, 45, 3)))
    assert (reply.answer.shape, reply.flags) == ((64, 64, 3), {Flag.RESIZED})


def serve_model(site, datatype, shape, model, binary=False, outputs=()):
    """An OIP server whose `model` maps the input tensor to one tensor or to several by name."""

    async def handle(request):
        if request.url.path == "/v2":
            return {"extensions": ["binary_tensor_data"]} if binary else Response(status_code=404)
        if request.method == "GET":
            tensor = {"datatype": datatype, "shape": shape}
            return {"inputs": [{"name": "x", **tensor}], "outputs": [{"name": n, **tensor} for n in outputs]}
        assert (JSON_LENGTH in request.headers) == binary
        tensor, binary_output = await read_tensor(request)
        result = model(tensor)
        return tensor_response(result if isinstance(result, dict) else {"y": result}, binary_output)

    site.answers(handle)


@pytest.mark.slow
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("datatype", "shape", "sent", "white", "channels", "size"),
    [
        ("FP32", [-1, -1, -1, -1], (1, 3, 12, 20), 1, None, None),
        ("FP16", [-1, -1, -1, 3], (1, 12, 20, 3), 1, 3, None),
        ("FP64", [3, 12, 20], (3, 12, 20), 1, 3, (12, 20)),
        ("UINT8", [1, 12, 20, 3], (1, 12, 20, 3), 255, 3, (12, 20)),
        ("INT32", [-1, 3, -1, -1], (1, 3, 12, 20), 255, 3, None),
        ("FP32", [-1, -1, -1], (1, 12, 20), 1, 1, None),
    ],
)
def test_oip_layouts_and_types(site, binary, datatype, shape, sent, white, channels, size):
    seen = []
    serve_model(site, datatype, shape, lambda x: seen.append(x) or x, binary)
    target = site.target("/v2/models/m/versions/2/infer")
    assert target.profile.remote and not site.requests
    assert (target.describe().channels, target.describe().size) == (channels, size)
    query = picture(shape=(12, 20, channels or 3))
    query[0, 0] = 255
    np.testing.assert_array_equal(ask(target, query).answer, query, strict=True)
    assert (seen[0].shape, seen[0].max()) == (sent, white)
    paths = [request.url.path for request in site.requests]
    assert paths == ["/v2/models/m/versions/2", "/v2", "/v2/models/m/versions/2/infer"]


@pytest.mark.parametrize("datatype", ["FP32", "UINT16"])
def test_oip_keeps_twelve_bits(site, datatype):
    serve_model(site, datatype, [-1, 3, -1, -1], lambda x: x)
    query = picture(dtype=np.uint16) >> 4
    np.testing.assert_array_equal(ask(site.target("/v2/models/m"), query).answer, query, strict=True)


@pytest.mark.parametrize("binary", [False, True])
def test_oip_image_files_as_bytes(site, binary):
    def model(files):
        return np.array([base64.b64encode(encode_png(enlarge(decode(files[0], "x")))).decode()], object)

    serve_model(site, "BYTES", [-1], model, binary)
    np.testing.assert_array_equal(ask(site.target("/v2/models/m"), picture()).answer, enlarge(picture()))


@pytest.mark.parametrize("binary", [False, True])
def test_oip_classifier_outputs(site, binary):
    outputs = {
        "logits": np.array([1, 3, 2], np.float32).reshape(1, 3, 1, 1),
        "names": np.array([["chat", "éléphant"]], object),
        "top": np.array([[4, 0]]),
    }
    serve_model(site, "FP32", [-1, 3, -1, -1], lambda x: outputs, binary, outputs)
    with pytest.raises(TargetError, match=r"logits, names, top.*--answer-path"):
        ask(site.target("/v2/models/m"), picture())
    assert [request.method for request in site.requests] == ["GET"]
    logits, names, top = (ask(site.target("/v2/models/m", answer_path=n), picture()).answer for n in outputs)
    assert (logits.scores.tolist(), names.labels, top.labels) == ([1, 3, 2], ("chat", "éléphant"), ("4", "0"))


def test_oip_value_ranges_are_never_guessed(site):
    serve_model(site, "FP32", [-1, 3, -1, -1], lambda x: x * 255)
    with pytest.raises(TargetError, match="--output-range"):
        ask(site.target("/v2/models/m"), picture())
    np.testing.assert_array_equal(
        ask(site.target("/v2/models/m", feed=Feed(output_range=(0, 255))), picture()).answer, picture()
    )
    serve_model(site, "FP32", [-1, 3, -1, -1], lambda x: 255 - x)
    answer = ask(site.target("/v2/models/m", feed=Feed((0, 255))), picture()).answer
    np.testing.assert_array_equal(answer, 255 - picture())
    serve_model(site, "FP32", [-1, 3, -1, -1], lambda x: x / 255)
    assert ask(site.target("/v2/models/m", feed=Feed((0, 255))), picture()).notes == (DARK,)


@pytest.mark.parametrize(
    ("shape", "model", "says"),
    [
        ([-1, 3, -1, -1], lambda x: x * np.nan, "NaN"),
        ([-1, 3, -1, -1], lambda x: np.zeros((1, 64, 20, 20)), r"shape \[1, 64, 20, 20\]"),
        ([-1, 784], None, "does not take an image"),
    ],
)
def test_oip_refusals(site, shape, model, says):
    serve_model(site, "FP32", shape, model)
    with pytest.raises(TargetError, match=says):
        ask(site.target("/v2/models/m"), picture())
