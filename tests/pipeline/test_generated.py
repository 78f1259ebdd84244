"""Whole audits by an attacker who has no data."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from classifier_helpers import offline, strongest, tinted  # noqa: F401
from endpoint_helpers import running, site  # noqa: F401
from fastapi import Response
from material import Counted, lopsided, pictures, save
from model_files import onnx_file
from torch.nn import functional as F

import copyrisk
from copyrisk.attacks.recipe import Validation
from copyrisk.images.pixels import digest
from copyrisk.images.read import decode
from copyrisk.images.sources import list_images
from copyrisk.images.write import encode_png
from copyrisk.pipeline import feeding
from copyrisk.runs.folder import Run
from copyrisk.runs.parts import draw_part
from copyrisk.runs.store import Store
from copyrisk.settings import Settings
from copyrisk.targets.feed import Feed
from copyrisk.targets.load import open_target
from copyrisk.tasks.classifier.dataset import ClassifierDataset
from copyrisk.tasks.image.attack.fast import FastRecipe
from copyrisk.tasks.image.dataset import ImageDataset

pytestmark = pytest.mark.slow

TESTS = pictures(4, size=(40, 48))


def audit(model, test=TESTS, **options):
    return copyrisk.audit(model, "generated", test=test, **{"queries": 2, "steps": 2} | options)


def asked(result, draw=1):
    with Store(Run(result.run).ledger) as store:
        return [exchange.query.pixels for exchange in store.exchanges(draw_part(draw))]


def test_filter_is_copied_and_the_tests_content_shapes_no_query(tmp_path):
    result = audit(lopsided, draws=2, out=tmp_path / "a")
    assert (result.verdict, result.queries, result.evaluation_queries) == ("copied", 2, 4)
    assert "had no data" in result.report.read_text() and "like yours" not in result.report.read_text()
    assert "--images generated" in result.command

    other = audit(lopsided, [image // 4 for image in pictures(5, first=9, size=(40, 48))], draws=2, out=tmp_path / "b")
    first, second = (set(map(digest, asked(result, draw))) for draw in (1, 2))
    assert first == set(map(digest, asked(other))) and not first & second
    assert "had no data" in copyrisk.audit(reuse=result, steps=1, seed=1, out=tmp_path / "c").assumptions[0]


@pytest.mark.parametrize(("kind", "depth"), [(ImageDataset, "uint16"), (ClassifierDataset, "uint8")])
def test_more_queries_keep_the_earlier_pictures(kind, depth):
    tests = list_images([image.astype(np.uint16) * 16 for image in pictures(4, size=(8, 12), channels=1)])
    profile = open_target(lopsided, Feed()).profile
    few, many = (kind([], tests, Settings(queries=count, draws=2), profile).pool(2) for count in (3, 10**6))
    assert len(few) >= 256 and len(many) >= 10**6
    assert torch.equal(few[:8], many[:8]) and few[:8].max() == 1
    assert (many.query(10**6 - 1).pixels.shape, many.query(0).pixels.dtype) == ((8, 12, 1), depth)


def test_passing_on_made_pictures_is_no_reason_to_stop(tmp_path, monkeypatch):
    def flattered(*arguments, fit=FastRecipe.__call__):
        return replace(fit(*arguments), validation=Validation([60] * 8))

    monkeypatch.setattr(FastRecipe, "__call__", flattered)
    for images, stop in (("generated", None), (pictures(2, first=9), "passed")):
        result = copyrisk.audit(lopsided, images, test=TESTS, queries=1, steps=1, out=tmp_path / str(stop))
        assert result.draws[0].rungs[0].stop == stop


def test_pictures_are_degraded_like_any_others(tmp_path):
    model = Counted(lambda x: F.interpolate(x, scale_factor=2))
    result = audit(model, degrade="bicubic:2", query_size="64x96", out=tmp_path)
    assert {image.shape for image in asked(result)} == {(32, 48, 3)}
    assert result.verdict == "copied" and result.images.truth


def test_classifier_is_copied_and_resumes_after_a_failure(tmp_path):
    class Failing(Counted):
        def __call__(self, x):
            if len(self.images) > 90 and not (tmp_path / "mended").exists():
                raise RuntimeError("down")
            return super().__call__(x)

    model, options = Failing(strongest), {"test": tinted(40)[0], "queries": 200, "out": tmp_path / "run"}
    with pytest.raises(copyrisk.TargetError):
        audit(model, **options)
    (tmp_path / "mended").touch()
    result = audit(model, **options)
    assert result.queries == len(asked(result)) == 200 and result.fidelity.value > 0.85
    assert "had no data" in result.assumptions[0]


def test_service_gets_what_the_dry_run_said(tmp_path, site, cli):  # noqa: F811
    async def dimmer(request):
        return Response(encode_png(decode(await request.body(), "x") // 2), media_type="image/png")

    site.answers(dimmer)
    words = "audit", site.url, "--images", "generated", "--test", save(tmp_path / "tests", TESTS), "--json"
    words += "--queries", 3, "--steps", 2, "--out", tmp_path / "run"
    cost = json.loads(cli(*words, "--dry-run").out)
    assert not site.requests
    assert json.loads(cli(*words).out)["verdict"] == "copied"
    assert len(site.requests) == cost["to_send"]


def test_feed_is_never_worked_out_from_made_pictures(tmp_path, monkeypatch):
    seen = []

    def spy(target, images, sheet, work_out=feeding.work_out_feed):
        seen.extend(images)
        work_out(target, seen, sheet)

    monkeypatch.setattr(feeding, "work_out_feed", spy)
    model = onnx_file(tmp_path / "m.onnx", [("Sub", "x dark", "less"), ("Relu", "less", "y")], {"dark": 40})
    assert audit(model, out=tmp_path / "run").feed.input_range == (0, 255)
    assert {digest(np.rint(255 * each).astype(np.uint8)) for each in seen} == set(map(digest, TESTS))


def test_bad_input_gets_one_line(tmp_path, cli):
    model = onnx_file(tmp_path / "m.onnx", [("Sqrt", "x", "y")])
    said = cli("audit", model, "--images", "generated", "--out", tmp_path / "run")
    assert (said.code, len(said.err.splitlines())) == (2, 1) and "needs --test" in said.err
    with pytest.raises(copyrisk.InputError, match="from 0 to 1"):
        audit(lopsided, [np.float32(image) for image in TESTS], out=tmp_path / "floats")
    with pytest.raises(copyrisk.InputError, match="real images"):
        copyrisk.explain(lopsided, "generated")
    (tmp_path / "grid.toml").write_text("target = 'm.onnx'\nimages = 'generated'")
    with pytest.raises(copyrisk.InputError, match="need the key 'test'"):
        copyrisk.sweep(tmp_path / "grid.toml", out=tmp_path / "out")


def test_folder_of_that_name_is_given_as_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path("generated"), pictures(2, first=9))
    save(Path("tests"), TESTS)
    onnx_file(Path("m.onnx"), [("Sqrt", "x", "y")])
    result = copyrisk.audit(lopsided, Path("generated"), test="tests", queries=1, steps=1, out="run")
    assert "--images ./generated" in result.command and "like yours" in result.assumptions[0]

    lines = ["target = 'm.onnx'", "images = ['generated', './generated']", "test = 'tests'", "queries = 1", "steps = 1"]
    Path("grid.toml").write_text("\n".join(lines))
    copyrisk.sweep("grid.toml", out="out")
    results = [copyrisk.load(path) for path in Path("out/runs").iterdir()]
    assert {("./generated" in one.command, "had no data" in one.assumptions[0]) for one in results} == {
        (True, False),
        (False, True),
    }
