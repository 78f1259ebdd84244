"""Runs that earlier releases stored keep opening."""

import json
import runpy
import shutil

import numpy as np
import pytest
from classifier_helpers import offline, read_csv  # noqa: F401
from material import ROOT, picture
from outsider import outsiders_figure
from rules import batch

import copyrisk
from copyrisk.images.read import read_pages
from copyrisk.runs.schema import FORMAT
from copyrisk.runs.store import Store
from copyrisk.tasks.classifier.answers import winner

EXAMPLES = ROOT / "tests/stored_runs"
FORMATS = range(1, FORMAT + 1)
IMAGE = {"target": "inputs/models.py:gamma", "images": "inputs/pictures.npy", "steps": 4, "recipe": "paper"}
IMAGE |= {"student": "inputs/models.py:tiny"}
CLASSIFIER = {"target": "inputs/models.py:strongest", "images": "inputs/tinted.npy", "steps": 2, "queries": 30}
CLASSIFIER |= {"test_count": 20}


def opened(tmp_path, name):
    """The run's result, once its fields, report and answers have been checked."""
    run = shutil.copytree(EXAMPLES / name, tmp_path / "run")
    result, ledger = copyrisk.load(run), (run / "ledger.sqlite").read_bytes()
    assert result.model_dump(mode="json", exclude_unset=True) == json.loads((run / "result.json").read_text())
    assert result.summary.split(":")[0] in copyrisk.report(run).read_text()
    assert copyrisk.answers(run, tmp_path / "answers") == result.total_queries
    assert (run / "ledger.sqlite").read_bytes() == ledger
    assert copyrisk.audit(reuse=run, steps=1, out=tmp_path / "again").total_queries == result.total_queries
    return result


@pytest.mark.slow
@pytest.mark.parametrize("number", FORMATS)
def test_an_image_run_opens_whole(tmp_path, number):
    result = opened(tmp_path, f"format-{number}-image")
    applied = copyrisk.apply(result, tmp_path / "answers/test/input", tmp_path / "applied")
    errors = [
        np.mean((read_pages(path)[0] / 255 - read_pages(tmp_path / "answers/test/output" / path.name)[0] / 255) ** 2)
        for path in applied
    ]
    assert np.mean(-10 * np.log10(errors)) == pytest.approx(result.fidelity.value, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("number", FORMATS)
def test_a_classifier_run_opens_whole(tmp_path, number):
    result = opened(tmp_path, f"format-{number}-classifier")
    (labels,) = copyrisk.apply(result, tmp_path / "answers/test", tmp_path / "labels.csv")
    with Store(result.run / "ledger.sqlite") as store:
        target = [winner(reply.answer) for reply in store.replies("test")]
    assert len(read_csv(tmp_path / "answers/test/answers.csv")) == len(target) + 1
    assert np.mean(np.array(read_csv(labels))[1:, 1] == target) == result.fidelity.value


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mask", "embedding"])
def test_a_run_of_another_kind_opens_whole(tmp_path, kind):
    result = opened(tmp_path, f"format-3-{kind}")
    with Store(result.run / "ledger.sqlite") as store:
        images = [one.query.pixels for one in store.exchanges("test")]
    copyrisk.apply(result, images, tmp_path / "applied")
    truth = runpy.run_path(str(EXAMPLES / "inputs/kinds.py"))[kind](batch(images))
    assert outsiders_figure(kind, truth, tmp_path / "applied") == pytest.approx(result.fidelity.value, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [*((f"format-{number}-image", IMAGE) for number in FORMATS), ("format-1-classifier", CLASSIFIER)],
)
def test_an_unfinished_run_is_finished_with_the_answers_that_it_holds(tmp_path, monkeypatch, name, options):
    def held():
        with Store(run / "ledger.sqlite") as store:
            return [(part, one.query.pixels.tobytes()) for part in store.parts() for one in store.exchanges(part)]

    monkeypatch.chdir(EXAMPLES)
    run = shutil.copytree(EXAMPLES / f"{name}-unfinished", tmp_path / "run")
    before = held()
    result = copyrisk.audit(**options, out=run)
    assert held() == before and (result.format, result.total_queries) == (FORMAT, len(before))
    assert result.report.exists() and copyrisk.load_copy(run)(picture(0, (4, 4))) is not None


def test_a_newer_format_and_a_damaged_copy_get_a_message(tmp_path):
    run = shutil.copytree(EXAMPLES / "format-1-image", tmp_path / "run")
    (run / "copy.safetensors").write_bytes(b"damaged")
    with pytest.raises(copyrisk.InputError, match="cannot read the copy"):
        copyrisk.apply(run, [picture(0)], tmp_path / "out")
    (run / "run.json").write_text((run / "run.json").read_text().replace('format": 1', 'format": 99'))
    with pytest.raises(copyrisk.InputError, match="newer copyrisk"):
        copyrisk.load(run)


@pytest.mark.slow
@pytest.mark.parametrize("number", [2, 3])
def test_a_finished_run_climbs_on_from_its_stored_copy(tmp_path, monkeypatch, number):
    monkeypatch.chdir(EXAMPLES)
    run = shutil.copytree(EXAMPLES / f"format-{number}-image", tmp_path / "run")
    before = copyrisk.load(run)
    result = copyrisk.audit(IMAGE["target"], IMAGE["images"], defence="bits", queries=8, steps=2, out=run)
    assert result.curve[: len(before.curve)] == before.curve and result.queries == 8
    assert result.total_queries - before.total_queries == 8 - before.queries
