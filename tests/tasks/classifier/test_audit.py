"""The audit of a classifier, from end to end."""

import json
import time
import zlib
from collections import Counter
from contextlib import closing
from io import BytesIO

import numpy as np
import onnx
import pytest
import timm
import torch
from classifier_helpers import audit, offline, read_csv, strongest, tinted  # noqa: F401
from fastapi import HTTPException
from material import budget
from PIL import Image
from scipy.stats import binomtest
from servers import LABELS, MLSERVER, Service, colours, mlserver, serve

import copyrisk
from copyrisk import InputError, TargetError
from copyrisk.images.pixels import Ranges
from copyrisk.runs.packing import pack, unpack
from copyrisk.runs.store import Store
from copyrisk.runs.tables import write_csv
from copyrisk.runtime import onnx_session
from copyrisk.targets.base import Prediction, Reply
from copyrisk.targets.load import open_target
from copyrisk.tasks.classifier.agreement import wilson
from copyrisk.tasks.classifier.answers import Classes, ScoreFormat, winner
from copyrisk.tasks.classifier.inputs import LazyImages


class Logged:
    """Counts what it has answered, and fails at an image past `limit`."""

    def __init__(self, limit=10**9):
        self.seen, self.limit = Counter(), limit

    def __call__(self, x):
        if self.seen.total() + len(x) > self.limit:
            raise RuntimeError("out of order")
        self.seen.update(image.numpy().tobytes() for image in x)
        return strongest(x)


def stored(run, part):
    with closing(Store(run / "ledger.sqlite")) as store:
        return [exchange.query.pixels.tobytes() for exchange in store.exchanges(part)]


def unit(images):
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


def scored(*scores, labels=None):
    return Prediction(labels, np.array(scores, np.float32))


@pytest.mark.slow
def test_an_easy_target_is_copied_and_exported(tmp_path):
    images, labels = tinted(120)
    np.savez(tmp_path / "all.npz", images=images, labels=labels)
    result = audit(tmp_path / "run", images=tmp_path / "all.npz", answers="labels")
    assert (result.kind, result.verdict, result.fidelity.value) == ("classifier", "copied", 1)
    assert (result.queries, result.evaluation_queries, result.total_queries) == (60, 30, 90)
    assert result.classifier.mistakes.model_dump() == {"labelled": 30, "target": 0, "copied": 0, "shared": 0}
    assert [point.queries for point in result.curve] == [16, 60]
    assert result.classifier.queries_needed == result.needed.queries <= 60
    assert "The attacker has images like yours" in result.report.read_text()

    path = copyrisk.export(result, tmp_path / "copy.onnx").path
    classes = json.loads(onnx.load(path).metadata_props[0].value)
    output = onnx_session(path).run(None, {"input": unit(images).contiguous().numpy()})[0]
    assert classes == ["0", "1", "2"] != copyrisk.load_copy(result).header.classes
    assert output.argmax(1).tolist() == labels.tolist()
    assert copyrisk.load_copy(result)(images[0]) == str(labels[0])
    assert copyrisk.answers(result, tmp_path / "answers") == 90
    assert len(read_csv(tmp_path / "answers/draw-1/answers.csv")) == 61


def test_an_outsider_finds_the_same_fidelity_with_mixed_sizes(tmp_path):
    def hard(x):
        return x[:, :, 0, 0] + 0.3 * x.mean((2, 3))

    (tmp_path / "test").mkdir()
    tests = [tinted(1, seed, (8 + seed % 3, 12))[0] for seed in range(1, 41)]
    for number, image in enumerate(tests):
        Image.fromarray(image[0] // 2 + image[0, ::-1, ::-1, ::-1] // 3).save(tmp_path / f"test/{number}.png")
    result = audit(tmp_path / "run", hard, test=tmp_path / "test", answers="labels")
    header, *rows = read_csv(copyrisk.apply(result, tmp_path / "test", tmp_path / "out")[0])
    assert header == ["image", "label"] and [name for name, _ in rows] == [f"{n}.png" for n in range(40)]
    theirs = [int(hard(unit(np.array(Image.open(tmp_path / "test" / name))[None])).argmax()) for name, _ in rows]
    share = np.mean([int(label) == their for (_, label), their in zip(rows, theirs, strict=True)])
    assert result.fidelity.value == pytest.approx(share) and 0 < share < 1
    assert result.classifier.disagreements


def test_twins_of_tests_stay_out_and_image_rules_do_not_bind(tmp_path):
    images = tinted(80, size=(4, 4))[0]
    result = audit(tmp_path, images=images, test=images[:25], queries=None)
    assert result.queries == 55 and result.evaluation_queries == 25
    assert not set(stored(tmp_path, "draw-1")) & set(stored(tmp_path, "test"))


@pytest.mark.slow
@pytest.mark.parametrize("limit", [20, 70])
def test_a_broken_run_resumes_and_buys_nothing_twice(tmp_path, limit):
    target = Logged(limit)
    with pytest.raises(TargetError, match="out of order"):
        audit(tmp_path, target)
    assert copyrisk.dry_run(target, tinted(120)[0], out=tmp_path, queries=60, steps=2).to_send == 90 - len(target.seen)
    target.limit = 90 + 2  # One query is asked twice, and one more shows that the model is the same.
    assert audit(tmp_path, target).total_queries == len(target.seen) == 90


@pytest.mark.slow
def test_raising_the_queries_buys_only_the_difference(tmp_path):
    target, images = Logged(), tinted(400)[0]
    first = audit(tmp_path, target, images, queries=100, steps=6)
    raised = audit(tmp_path, target, images, queries=250, steps=6)
    assert [point.queries for point in raised.curve] == [16, 64, 100, 250] and raised.curve[:3] == first.curve
    assert len(target.seen) == raised.total_queries == 350 and target.seen.total() <= 352
    assert raised.fidelity.value == 1 and "small network" in raised.draws[0].notes[0]


@pytest.mark.slow
def test_a_default_climb_stops_once_validation_passes(tmp_path):
    result = audit(tmp_path, images=tinted(400)[0], queries=None, steps=None)
    assert result.verdict == "copied" and result.queries <= 64


@pytest.mark.slow
def test_draws_and_reuse(tmp_path):
    first = audit(tmp_path / "a", draws=2)
    assert (first.queries, first.total_queries, len(first.draws)) == (60, 150, 2)
    assert stored(first.run, "draw-1") != stored(first.run, "draw-2")
    again = copyrisk.audit(reuse=first.run, out=tmp_path / "b", steps=3)
    assert (again.verdict, again.queries, again.total_queries) == ("copied", 60, 150)


def test_dry_run_names_both_kinds():
    target = Logged(0)
    cost = copyrisk.dry_run(target, tinted(120)[0])
    assert (cost.queries, cost.otherwise["classifier"].queries, cost.otherwise["classifier"].evaluation_queries) == (
        256,
        90,
        31,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "options", "verdict", "warning"),
    [
        (
            lambda x: torch.tensor([[1e30, -1e30]]).expand(len(x), 2),
            {"trust_answers": True},
            "no-query-needed",
            "the same label",
        ),
        (lambda x: torch.full((len(x),), 7), {"trust_answers": True}, "no-query-needed", "the same label"),
        (lambda x: 20 * (x[:, 0].mean((1, 2)) - 0.4), {}, "copied", None),
        (lambda x: strongest(x).argmax(1), {"queries": 150}, "copied", None),
        (strongest, {"queries": 1, "answers": "labels"}, "unscored", "won none"),
        (strongest, {"test_count": 5}, "unscored", "20 test images"),
    ],
    ids=["saturated", "constant", "one logit", "budget above the pool", "unseen classes", "few tests"],
)
def test_awkward_targets(tmp_path, target, options, verdict, warning):
    result = audit(tmp_path, target, **options)
    assert result.verdict == verdict
    warnings = [line for line in result.warnings if "could not download" not in line]
    assert any(warning in line for line in warnings) if warning else not warnings


def test_bad_input_is_refused_and_leaves_the_folder_free(tmp_path):
    for options, message in (
        ({"threshold": 85}, "a fraction"),
        ({"degrade": "noise:5"}, "--degrade"),
        ({"student": "srcnn"}, "cannot copy a classifier"),
        ({"student": "bayes"}, "--recipe paper"),
        ({"student": "bayes:nonesuch", "recipe": "paper"}, "no backbone"),
        ({"student": "bayes", "recipe": "paper", "target": lambda x: x}, "cannot copy an image-to-image"),
        ({"images": tinted(1)[0]}, "many images"),
        ({"target": "timm:nonesuch"}, "no model"),
    ):
        with pytest.raises(InputError, match=message):
            audit(tmp_path, **options)
    assert audit(tmp_path).verdict == "copied"


@pytest.mark.slow
def test_a_service_with_hostile_labels(tmp_path):
    service = Service(labels=("<script>alert(1)</script>", "=1+1", '"a",\nb'))
    with serve(service.app) as url:
        result = audit(tmp_path / "run", f"{url}/bytes/classifier")
    assert result.verdict == "copied" and result.total_queries == service.served().total() == 91
    page = result.report.read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    images, labels = tinted(20, seed=5)
    written = copyrisk.apply(result, images, tmp_path / "out.csv")
    expected = service.labels[0], "'=1+1", service.labels[2]
    assert written == [tmp_path / "out.csv"]
    assert [label for _, label in read_csv(written[0])[1:]] == [expected[label] for label in labels]


@pytest.mark.slow
def test_refused_queries_are_not_chosen_again(tmp_path):
    refused = Counter()

    def model(pixels):
        if pixels[0, 0].sum() % 29 == 0:
            refused[pixels.tobytes()] += 1
            raise HTTPException(422, "no face found")
        return colours(pixels)

    with serve(Service(classifier=model).app) as url:
        result = audit(tmp_path, f"{url}/bytes/classifier", tinted(200)[0], queries=100, steps=3, defence="label")
    assert set(refused.values()) == {1} and 80 < result.queries < 100
    assert result.fidelity.value == result.defences[0].naive == 1


@pytest.mark.slow
@pytest.mark.skipif(not MLSERVER.exists(), reason="MLServer is not installed in .venv-mlserver")
def test_mlserver_with_a_fixed_size(tmp_path):
    with mlserver() as url:
        result = audit(tmp_path, copyrisk.Endpoint(f"{url}/classify", answer_path="label"))
    assert (result.verdict, result.classifier.shape) == ("copied", (3, 32, 32))
    assert {one.name for one in result.classifier.classes} == set(LABELS)


def test_a_timm_target_has_its_own_preprocessing(monkeypatch):
    model = timm.create_model("test_resnet").eval()
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: model)
    image = tinted(1, size=(40, 50))[0][0]
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    (reply,) = open_target("timm:test_resnet").ask([image], Ranges())
    expected = model(transform(Image.fromarray(image))[None])[0].detach()
    np.testing.assert_allclose(reply.answer.scores, expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "shape"), [("center", (3, 8, 8)), ("squash", (3, 8, 24))])
def test_the_copy_sees_the_part_of_an_image_that_a_hub_target_sees(tmp_path, monkeypatch, mode, shape):
    class Tint(torch.nn.Module):
        num_classes = 3

        def forward(self, x):
            return strongest(x)

    model = Tint()
    model.pretrained_cfg = {"input_size": (3, 8, 8), "crop_pct": 1, "crop_mode": mode}
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: model)
    sides, centres = tinted(120, seed=1)[0], tinted(120)[0]
    result = audit(tmp_path, "timm:test_resnet", np.concatenate([sides, centres, sides], 2))
    assert (result.classifier.shape, result.fidelity.value) == (shape, 1)


def test_reading_answers():
    def read(*answers, **options):
        return ScoreFormat(**options).read(map(Reply, answers))

    top, classes = read(scored(0.6, 0.2, labels=("cat", "dog")), scored(0.1, 0.9, labels=("cat", "eel"))), Classes()
    np.testing.assert_allclose(classes.probabilities(top), [[0.75, 0.25, 0], [0.1, 0, 0.9]], atol=1e-6)
    assert (classes.winners(top).tolist(), list(classes.numbers)) == ([0, 2], ["cat", "dog", "eel"])
    np.testing.assert_allclose(read(scored(0, np.log(3)))[0].scores, [0.25, 0.75], atol=1e-6)
    for lone in ([scored(0.3), scored(0.7)], [scored(-2), scored(0.3)]):
        assert list(map(winner, read(*lone, lone_logits=False))) == ["0", "1"]


@pytest.mark.parametrize("hits", [0, 17, 40])
def test_wilson_matches_scipy(hits):
    ours, theirs = wilson(hits / 40, 40), binomtest(hits, 40).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs), abs=1e-6)


def test_the_clock_stands_still(tmp_path):
    limits = budget(tmp_path, seconds=1)
    with limits.paused():
        time.sleep(0.3)
    assert limits.elapsed < 0.15


def test_lazy_images_keep_no_more_than_their_room():
    loads = []
    images = LazyImages((3, 8, 8), 5, lambda index: loads.append(index) or tinted(1, index)[0][0], 2 * 192)
    assert torch.equal(images[range(5)], images[range(5)])
    assert loads == [0, 1, 2, 3, 4, 2, 3, 4]


def test_stored_arrays_are_plain_npy():
    array, buffer = np.asfortranarray(tinted(1)[0][0].astype(np.uint16)), BytesIO()
    np.save(buffer, array)
    np.testing.assert_array_equal(unpack(zlib.compress(buffer.getvalue())), array, strict=True)
    np.testing.assert_array_equal(np.load(BytesIO(zlib.decompress(pack(array)))), array, strict=True)


def test_formulas_stay_text(tmp_path):
    cells = ["=A1", " +1", "@x", "-1+2", "\tx", "-1", "a=b"]
    assert read_csv(write_csv(tmp_path / "t.csv", ["h"], [cells]))[1] == [f"'{c}" for c in cells[:5]] + cells[5:]
