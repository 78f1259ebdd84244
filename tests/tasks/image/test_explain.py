"""`explain`, on targets whose receptive fields are known."""

import json
from collections import Counter

import numpy as np
import onnx.helper as graphs
import pytest
import torch
from browser import needs_browser, opened
from material import Counted, pictures, save
from onnx import TensorProto
from servers import Service, serve
from torch.nn import functional as F

import copyrisk
from copyrisk.images.pixels import Range
from copyrisk.tasks.image.explain.receptive_field import nudged, receptive_field, response

IMAGES = pictures(4, size=(48, 48))
HOSTILE = "<img src=x onerror=alert(1)> & {{ 7*7 }} " + "long" * 30
QUICK = {"steps": 1, "probes": 4}


def box(x):
    return F.avg_pool2d(x, 5, 1, 2)


@pytest.fixture(scope="module")
def boxed(tmp_path_factory):
    """An explanation, the model that counted its queries, and the arguments."""
    model = Counted(box)
    images = {f"{HOSTILE}{index}": image for index, image in enumerate(IMAGES)}
    options = {"images": images, "degrade": "noise:9", "probes": 16, "out": tmp_path_factory.mktemp("explained")}
    return copyrisk.explain(model, steps=1, **options), model, options


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """An audit of a pair, whose copy may be set beside any target."""
    out = tmp_path_factory.mktemp("audit")
    return copyrisk.audit(pair=([IMAGES[0]], [255 - IMAGES[0]]), align=False, steps=1, out=out)


@pytest.mark.slow
def test_a_known_field_is_found_in_target_and_copy(boxed):
    found, model, _ = boxed
    field = found.target_field
    assert (field.low, field.width, field.high, field.extent, field.open_ended) == (5, 5, 5, 5, False)
    assert found.copy_field.width == 5 and found.least_pixels == 75
    assert (found.query_sizes[0].overlapping, found.query_sizes[0].separate) == (124**2, 25**2)
    with np.load(found.folder / "fields.npz") as maps:
        assert maps["target"].sum() == pytest.approx(1, abs=0.05)
    assert (found.probe_queries, found.copy_queries, found.sent, len(model.images)) == (21, 3, 24, 24 + 1)
    assert len(found.candidates) == 4 and all(4 < each.entropy < 6 for each in found.candidates)


@pytest.mark.slow
def test_the_same_call_only_checks_the_model_and_another_is_refused(boxed):
    found, model, options = boxed
    assert copyrisk.explain(model, steps=1, **options) == found.model_copy(update={"sent": 0})
    with pytest.raises(copyrisk.InputError, match="explanation with different probes"):
        copyrisk.explain(model, steps=1, **options | {"probes": 5})
    with pytest.raises(copyrisk.InputError, match="holds an audit"):
        copyrisk.explain(model, steps=1, **options | {"out": found.folder / "audit"})
    assert len(model.images) == found.sent + 2


@pytest.mark.slow
def test_an_audits_copy_and_degradation_are_taken_over(boxed, tmp_path):
    found, _, options = boxed
    given = {"images": options["images"], "run": found.folder / "audit", "probes": 16, "out": tmp_path}
    with pytest.raises(copyrisk.InputError, match="another model"):
        copyrisk.explain(torch.sqrt, **given)
    again = copyrisk.explain(Counted(box), **given)
    assert (again.target_field, again.copy_field) == (found.target_field, found.copy_field)
    assert (again.sent, again.copy_queries) == (21, 0) and "--degrade noise:9" in again.command


def test_rounding_does_not_hide_a_faint_tail():
    """Each pixel of the tail moves by a twentieth of a step, and together they are 40 % of the change."""
    rng, levels, maps = np.random.default_rng(0), Range(), []
    weights = torch.full((1, 1, 11, 11), 1 / 640)
    weights[..., 5, 5] = 9 / 32
    for image in rng.integers(256, size=(200, 25, 25, 1), dtype=np.uint8):
        queries = levels.to_unit(np.stack([image, nudged(image, levels, np.array([1, -1]))]))
        answers = F.conv2d(torch.from_numpy(queries).movedim(3, 1), weights, padding=5).movedim(1, 3).numpy()
        answers = levels.to_unit(levels.from_unit(answers))
        maps.append(response(queries[1] - queries[0], answers[1] - answers[0], 10))
    field = receptive_field(np.array(maps))
    assert field.shares[0] == pytest.approx(0.6, abs=0.02)
    assert (field.core, field.width, field.extent) == (1, 11, 11)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda x: x + 5 * (x.mean((2, 3), keepdim=True) - 0.5), "reaches the rim"),
        (lambda x: x + 0.01 * torch.randn_like(x), "answered the same image differently"),
        (torch.zeros_like, "No answer changed"),
    ],
)
def test_no_query_size_is_claimed_without_a_local_field(model, words, run, tmp_path):
    found = copyrisk.explain(model, IMAGES, run=run, probes=4, out=tmp_path)
    assert words in found.summary and found.least_pixels is None and not found.query_sizes


@pytest.mark.slow
def test_widths_are_in_pixels_of_the_query_at_any_scale_and_depth(tmp_path):
    deep = (image.astype(np.uint16) * 16 for image in pictures(2, size=(64, 80), channels=1))
    found = copyrisk.explain(
        lambda x: F.interpolate(box(x), scale_factor=2), deep, degrade="bicubic:2", out=tmp_path, **QUICK
    )
    assert found.target_field.extent == found.copy_field.width == 5 and found.least_pixels == 25
    assert (found.query_sizes[0].sent, found.candidates[0].size) == ((64, 64), (32, 40))


@pytest.mark.slow
def test_a_fixed_size_is_kept(cli, run, tmp_path):
    ends = [[graphs.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, 32, 40])] for name in "xy"]
    pool = graphs.make_node("AveragePool", ["x"], ["y"], kernel_shape=[3, 3], pads=[1] * 4)
    opsets = [graphs.make_opsetid("", 17)]
    model = graphs.make_model(graphs.make_graph([pool], "box", *ends), opset_imports=opsets, ir_version=9)
    (tmp_path / "box.onnx").write_bytes(model.SerializeToString())
    words = "explain", tmp_path / "box.onnx", "--images", save(tmp_path / "images", IMAGES), "--run", run.run
    assert "takes only 32x40" in cli(*words, "--probe-size", 20, "--out", tmp_path / "out").err
    said = json.loads(cli(*words, "--probes", 2, "--json", "--out", tmp_path / "out").out)
    assert said == json.loads((tmp_path / "out/explain.json").read_text())
    assert said["target_field"]["width"] == 3 and [row["sent"] for row in said["query_sizes"]] == [[32, 40]]


@pytest.mark.slow
def test_a_service_is_resumed_and_its_secrets_are_kept(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COPYRISK_TOKEN", "hush-token")
    service = Service(token="hush-token", script=[None] * 4 + ["503"])
    with serve(service.app) as url:
        words = [f"{url}/bytes/image?key=hush-key", "--images", save(tmp_path / "images", IMAGES[:2])]
        words += ["--header", "X-Api-Key: hush-header", "--rate", 500, "--concurrency", 1, "--retries", 0]
        words += ["--probes", 6, "--probe-size", 32, "--steps", 1, "--out", tmp_path / "out"]
        assert cli("explain", *words).code == 3
        said = cli("explain", *words)
    assert "within 1×1 pixels" in said.out and "sent by this command: 8\n" in said.out
    # The probes and the audit each ask one image again, and resuming asks one of those once more.
    assert Counter(service.served().values()) == {1: 8, 2: 1, 3: 1}
    assert all(call.headers["x-api-key"] == "hush-header" for call in service.log)
    assert "--rate 500" in (tmp_path / "out/report.html").read_text()
    assert not any(b"hush-" in file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("m.py:classify", "is a classifier"),
        ("m.py:keep --out images", "holds other files"),
        ("m.py:keep --run images", "not a copyrisk run"),
        ("m.py:keep --run images --steps 2", "cannot go with --run"),
        ("m.py:keep --probes 0", "positive"),
        ("m.py:keep --probe-size 4", "16 or more"),
        ("m.py:keep --degrade bicubic:4", "16×16"),
        ("m.py:keep --degrade snow:4", "noise:S"),
        ("m.py:keep --rate 2", "only to a URL"),
    ],
)
def test_bad_input_gets_one_line(cli, words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.py").write_text("def keep(x): return x\ndef classify(x): return x.mean((2, 3))")
    images = save(tmp_path / "images", IMAGES[:1])
    said = cli("explain", "--images", "images", "--out", "out", *words.split())
    assert (said.code, said.out, len(said.err.splitlines())) == (2, "", 1)
    assert cause in said.err and [file.name for file in images.iterdir()] == ["0.png"]


@pytest.mark.slow
@needs_browser
def test_page_on_a_phone(boxed):
    found = boxed[0]
    with opened(found.report, 360) as page:
        assert page.inner_text("h1") == found.summary and page.inner_text("pre") == found.command
        assert page.locator(".field img").count() == 2
        page.click("summary")
        assert page.inner_text("details").count(HOSTILE) == 4
