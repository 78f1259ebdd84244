"""`compare` on functions, stored answers and services, and the example from serving to tracing."""

import json
import runpy
from io import BytesIO

import numpy as np
import pytest
from browser import needs_browser, opened
from fastapi import FastAPI
from material import ROOT, Counted, answer, curved, lopsided, pictures, save
from PIL import Image
from rules import scenes, sketch
from servers import serve
from torch.nn import functional as F

import copyrisk
from copyrisk.defences.evidence import corrected
from copyrisk.defences.keys import Secret
from copyrisk.networks import pretrained

KEY, HOSTILE = "a secret that is kept", '<b>=Müller, "Söhne"'
CUSTOMERS = [HOSTILE, *(f"customer {number}" for number in range(199))]
IMAGES, SMALL = pictures(8, 100), scenes(150)


def compare(model, suspect, out, images=IMAGES, **options):
    return copyrisk.compare(
        model, suspect, images, **{"customers": CUSTOMERS, "key": KEY, "out": out, "steps": 0} | options
    )


def blurred(model):
    """Stands in for a copy: it has errors of its own."""
    return lambda x: model(x).lerp(F.avg_pool2d(model(x), 3, 1, 1, count_include_pad=False), 0.3) * 0.97


def marked(model, key=KEY, spec="mark"):
    return copyrisk.defend(model, spec, key=key, customer=HOSTILE)


def test_a_copy_is_traced_and_the_record_can_be_checked(tmp_path):
    suspect = Counted(blurred(marked(curved)))
    found = compare(curved, suspect, tmp_path, public=blurred(curved))
    assert (found.finding, found.customer, len(found.traced)) == ("marked", HOSTILE, 1) and found.p_value < 1e-6
    assert found.requests == len(suspect.images) == len(IMAGES) and found.commitment == copyrisk.commitment(KEY)
    assert len(found.likeness) == 2 and len(found.evidence) == 6

    stored = type(found).model_validate_json((tmp_path / "compare.json").read_bytes())
    assert corrected(stored.evidence, Secret.of(KEY.encode(), HOSTILE), 200) == found.p_value
    secrets = KEY.encode(), Secret.of(KEY.encode(), HOSTILE).seed.hex().encode()
    assert not any(secret in path.read_bytes() for secret in secrets for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "suspect", [blurred(curved), blurred(marked(curved, "another key")), lambda x: curved(x) + 0.004]
)
def test_likeness_accuses_nobody(tmp_path, suspect):
    found = compare(curved, suspect, tmp_path)
    assert (found.finding, found.customer, found.likeness) == ("no-evidence", None, []) and found.p_value > 0.01
    assert "does not clear it" in found.summary


def test_an_upscaler_is_compared_too(tmp_path):
    def larger(x):
        return F.interpolate(curved(x), scale_factor=2, mode="bilinear")

    assert compare(larger, larger, tmp_path / "same").finding == "same-model"
    assert compare(larger, blurred(marked(larger)), tmp_path / "copy").customer == HOSTILE


def test_each_new_test_of_a_suspect_is_counted_and_buys_nothing(tmp_path):
    suspect = Counted(blurred(marked(curved)))
    first = compare(curved, suspect, tmp_path / "one")
    assert compare(curved, suspect, tmp_path / "one").times_tested == 1
    assert compare(curved, suspect, tmp_path / "one", key="another").times_tested == 2
    assert first.times_tested == 1 and len(suspect.images) == len(IMAGES) + 2  # Each repeat checks one answer.


def saved_as(image, kind, **options):
    Image.fromarray(image).save(file := BytesIO(), kind, **options)
    return np.array(Image.open(file))


def resized(image):
    return np.array(Image.fromarray(image).resize((50, 45), Image.Resampling.LANCZOS))


SERVINGS = {
    "as they are": lambda image: image,
    "compressed as JPEG of quality 62": lambda image: saved_as(image, "JPEG", quality=62),
    "compressed as WEBP of quality 80": lambda image: saved_as(image, "WEBP"),
    "resized": resized,
    "resized and compressed as JPEG of quality 85": lambda image: saved_as(resized(image), "JPEG", quality=85),
}


@pytest.mark.parametrize("way", SERVINGS)
def test_the_model_itself_is_known_from_stored_answers(tmp_path, way):
    inputs = save(tmp_path / "pairs/input", IMAGES)
    outputs = save(tmp_path / "pairs/output", [SERVINGS[way](answer(curved, image)) for image in IMAGES])
    found = copyrisk.compare(curved, tmp_path / "pairs", out=tmp_path / "found")
    assert (found.finding, found.served_again, found.p_value) == ("same-model", way, None)
    save(outputs, [SERVINGS[way](answer(blurred(curved), image)) for image in IMAGES])
    assert compare(curved, outputs, tmp_path / "other", inputs).finding == "no-evidence"


def scores(x):
    return 8 * x.mean(3)[:, :, ::8].flatten(1)


@pytest.mark.parametrize("model", [scores, sketch])
def test_lists_of_numbers(tmp_path, model):
    def noisy(served):
        def suspect(x):
            y = served(x).log() if served is not model and model is scores else served(x)
            return 1.2 * y + 0.1 * y.std(0).mean().nan_to_num() * (x.flatten(1)[:, : y.shape[1]] * 1e4).sin()

        return suspect

    assert compare(model, noisy(marked(model)), tmp_path / "marked", SMALL).customer == HOSTILE
    assert compare(model, noisy(marked(model, "another")), tmp_path / "other", SMALL).finding == "no-evidence"
    assert compare(model, lambda x: model(x).half(), tmp_path / "same", SMALL).finding == "same-model"


def test_changed_labels_are_traced_on_the_customers_own_queries(tmp_path):
    def labels(x):
        return x.flatten(1).argmax(1)

    queries = np.random.default_rng(0).integers(0, 256, (2000, 2, 2, 3), np.uint8)
    assert compare(labels, marked(labels), tmp_path / "marked", queries, queries=2000).customer == HOSTILE
    assert compare(labels, lambda x: labels(x), tmp_path / "same", queries[:200]).finding == "no-evidence"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_customers_as_a_spreadsheet_saves_them(tmp_path, cli, monkeypatch, encoding):
    (tmp_path / "names.csv").write_bytes('Acme \r\n\r\n"<b>=Müller, ""Söhne"""\r\n'.encode(encoding))
    (tmp_path / "m.py").write_text("def model(x): return x ** 2")
    answers = save(tmp_path / "out", [answer(marked(lambda x: x**2), image) for image in IMAGES])
    words = "compare", f"{tmp_path}/m.py:model", answers, "--images", save(tmp_path / "in", IMAGES)
    words += "--customers", tmp_path / "names.csv", "--steps", 0, "--json", "--out", tmp_path / "found"
    assert "COPYRISK_KEY" in cli(*words).err or encoding == "cp1252"
    monkeypatch.setenv("COPYRISK_KEY", KEY)
    said = cli(*words)
    assert "save it as UTF-8" in said.err if encoding == "cp1252" else json.loads(said.out)["customer"] == HOSTILE


def test_a_token_does_not_go_to_two_services(tmp_path, monkeypatch):
    monkeypatch.setenv("COPYRISK_TOKEN", "token")
    with (
        serve(FastAPI()) as own,
        serve(FastAPI()) as other,
        pytest.raises(copyrisk.InputError, match="one service only"),
    ):
        compare(own, other, tmp_path)


@pytest.mark.slow
@needs_browser
def test_the_report_in_a_browser(tmp_path):
    found = compare(curved, blurred(marked(curved)), tmp_path)
    with opened(found.report, 360) as page:
        assert HOSTILE in page.inner_text("h1") and found.commitment in page.inner_text("main")


@pytest.mark.slow
def test_the_example_serves_a_marked_model_whose_copy_is_traced(tmp_path, monkeypatch):
    monkeypatch.setenv("COPYRISK_KEY", KEY)
    service = runpy.run_path(str(ROOT / "examples/serve_marked.py"))["service"]
    with serve(service(lopsided, {"k-1": "Acme", "k-2": HOSTILE}, tmp_path / "logs")) as url:
        endpoint = copyrisk.Endpoint(url, headers={"X-API-Key": "k-2"})
        stolen = copyrisk.audit(endpoint, pictures(4, size=(96, 96)), test=pictures(4, 50), queries=2, steps=2)
    copy = copyrisk.export(stolen, tmp_path / "copy.onnx").path
    found = copyrisk.compare(lopsided, copy, IMAGES, customers=CUSTOMERS, steps=20, out=tmp_path / "found")
    assert sum("against an unmarked copy" in one.name for one in found.evidence) == len(found.evidence) / 2
    assert (found.finding, found.customer) == ("marked", HOSTILE)
    if pretrained.available(pretrained.RESNET):
        (client,) = copyrisk.watch(tmp_path / "logs/requests.jsonl", scenes(40), run=stolen).clients
        assert (client.client, client.requests, client.could_copy) == (HOSTILE, stolen.total_queries, True)
