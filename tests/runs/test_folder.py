"""Resuming, reusing and protecting a run folder."""

import json
import shutil

import numpy as np
import pytest
import torch
from classifier_helpers import read_csv
from material import ROOT, Counted, curved, picture, pictures
from safetensors.torch import load_file

import copyrisk
from copyrisk.images.read import read_pages
from copyrisk.runs.store import Store

IMAGES = pictures(8, size=(40, 40))
EXAMPLES = ROOT / "tests/stored_runs"


@pytest.mark.parametrize("options", [{"recipe": "fast"}, {"recipe": "paper", "student": "srcnn"}])
def test_interrupted_fit_goes_on_from_its_checkpoint_to_the_same_copy(tmp_path, monkeypatch, options):
    monkeypatch.setattr("copyrisk.attacks.budget.CHECKPOINT_SECONDS", 0)
    seen = []

    def watch(stage, done):
        if stage == "Fitting":
            seen.append(done)
            if len(seen) == 12:
                raise KeyboardInterrupt

    model = Counted(curved)
    with pytest.raises(KeyboardInterrupt):
        copyrisk.audit(model, IMAGES, steps=20, out=tmp_path / "a", progress=watch, **options)
    copyrisk.audit(model, IMAGES, steps=20, out=tmp_path / "a", progress=watch, **options)
    assert len(model.images) == 5
    assert seen[12] > 0
    copyrisk.audit(model, IMAGES, steps=20, out=tmp_path / "b", **options)
    resumed, straight = (load_file(tmp_path / name / "copy.safetensors") for name in "ab")
    assert all(torch.equal(resumed[key], straight[key]) for key in straight)


def test_finished_run_asks_nothing_and_another_audit_is_refused(tmp_path):
    model = Counted(curved)
    first = copyrisk.audit(model, IMAGES, steps=2, out=tmp_path)
    assert copyrisk.audit(model, IMAGES, steps=2, out=tmp_path) == first
    for changed, target, images, steps in (
        ("steps", model, IMAGES, 3),
        ("images", model, IMAGES[1:], 2),
        ("target", lambda x: x, IMAGES, 2),
    ):
        with pytest.raises(copyrisk.InputError, match=f"different {changed}"):
            copyrisk.audit(target, images, steps=steps, out=tmp_path)
    assert len(model.images) == 5
    assert copyrisk.load(tmp_path) == first


def test_stored_answers_serve_another_recipe(tmp_path):
    model = Counted(curved)
    first = copyrisk.audit(model, IMAGES, degrade="noise:5", steps=2, out=tmp_path / "a")
    alone = copyrisk.audit(reuse=tmp_path / "a", recipe="paper", student="srcnn", steps=2, out=tmp_path / "b")
    named = copyrisk.audit(model, IMAGES, degrade="noise:5", reuse=tmp_path / "a", steps=2, out=tmp_path / "c")
    assert len(model.images) == 5
    assert (alone.recipe, alone.baseline, named.fidelity) == ("paper", first.baseline, first.fidelity)
    with pytest.raises(copyrisk.InputError, match="another --degrade"):
        copyrisk.audit(reuse=tmp_path / "a", degrade="noise:9", out=tmp_path / "d")


@pytest.mark.parametrize("name", ["thesis.tex", "run.json", "result.json", ".git"])
def test_folder_with_other_files_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"format": 1}')
    with pytest.raises(copyrisk.InputError, match="holds other files"):
        copyrisk.audit(curved, IMAGES, out=tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, '{"format": 1}')]


def test_full_disk_gets_one_line_and_loses_no_answer(tmp_path, monkeypatch):
    """SQLite's page limit gives the error of a full disk, here while the third answer is stored."""
    model, answer = Counted(curved), Store.answer

    def on_a_full_disk(store, part, replies):
        if store.answered() == 2:
            store._db.execute("PRAGMA max_page_count = 1")
        answer(store, part, replies)

    with monkeypatch.context() as patch, pytest.raises(copyrisk.InputError, match="free some space"):
        patch.setattr(Store, "answer", on_a_full_disk)
        patch.setattr("copyrisk.runs.ledger.BATCH_PIXELS", 1)
        copyrisk.audit(model, IMAGES, steps=2, out=tmp_path)
    assert copyrisk.audit(model, IMAGES, steps=2, out=tmp_path).total_queries == 5
    assert len(model.images) == 6


def test_stored_example_of_format_1_opens_whole(tmp_path):
    run = shutil.copytree(EXAMPLES / "format-1-image", tmp_path / "run")
    result = copyrisk.load(run)
    assert result.model_dump(mode="json", exclude_unset=True) == json.loads((run / "result.json").read_text())
    assert result.summary.split(":")[0] in copyrisk.report(run).read_text()
    assert copyrisk.answers(run, tmp_path / "answers") == result.total_queries
    applied = copyrisk.apply(run, tmp_path / "answers/test/input", tmp_path / "applied")
    errors = [
        np.mean((read_pages(path)[0] / 255 - read_pages(tmp_path / "answers/test/output" / path.name)[0] / 255) ** 2)
        for path in applied
    ]
    assert np.mean(-10 * np.log10(errors)) == pytest.approx(result.fidelity.value, abs=0.02)
    assert copyrisk.audit(reuse=run, steps=1, out=tmp_path / "again").total_queries == result.total_queries


def test_stored_classifier_of_format_1_opens_whole(tmp_path):
    run = shutil.copytree(EXAMPLES / "format-1-classifier", tmp_path / "run")
    result = copyrisk.load(run)
    assert result.model_dump(mode="json", exclude_unset=True) == json.loads((run / "result.json").read_text())
    assert result.summary.split(":")[0] in copyrisk.report(run).read_text()
    assert copyrisk.answers(run, tmp_path / "answers") == result.total_queries
    (labels,) = copyrisk.apply(run, tmp_path / "answers/test", tmp_path / "labels.csv")
    target = [json.loads(row[2])[0] for row in read_csv(tmp_path / "answers/test/answers.csv")[1:]]
    assert np.mean(np.array(read_csv(labels))[1:, 1] == target) == result.fidelity.value


def test_newer_format_and_damaged_copy_get_a_message(tmp_path):
    run = shutil.copytree(EXAMPLES / "format-1-image", tmp_path / "run")
    (run / "copy.safetensors").write_bytes(b"damaged")
    with pytest.raises(copyrisk.InputError, match="cannot read the copy"):
        copyrisk.apply(run, [picture(0)], tmp_path / "out")
    (run / "run.json").write_text((run / "run.json").read_text().replace('format": 1', 'format": 99'))
    with pytest.raises(copyrisk.InputError, match="newer copyrisk"):
        copyrisk.load(run)
