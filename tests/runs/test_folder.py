"""Resuming, reusing and protecting a run folder."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from importlib.metadata import version

import pytest
import torch
from material import Counted, curved, pictures
from safetensors.torch import load_file

import copyrisk
from copyrisk.runs.store import Store

IMAGES = pictures(8, size=(40, 40))
QUICK = {"steps": 2, "recipe": "paper", "student": "srcnn"}


def interrupt_fit(stage, done):
    if stage == "Fitting":
        raise KeyboardInterrupt


@pytest.mark.slow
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
        copyrisk.audit(model, IMAGES, queries=1, steps=20, out=tmp_path / "a", progress=watch, **options)
    copyrisk.audit(model, IMAGES, queries=1, steps=20, out=tmp_path / "a", progress=watch, **options)
    assert len(model.images) == 5 + 2
    assert seen[12] > 0
    copyrisk.audit(model, IMAGES, queries=1, steps=20, out=tmp_path / "b", **options)
    resumed, straight = (load_file(tmp_path / name / "copy.safetensors") for name in "ab")
    assert all(torch.equal(resumed[key], straight[key]) for key in straight)


@pytest.mark.slow
def test_finished_run_only_checks_the_model_and_another_audit_is_refused(tmp_path):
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
    assert len(model.images) == 5 + 2
    assert copyrisk.load(tmp_path) == first


@pytest.mark.slow
def test_stored_answers_serve_another_recipe(tmp_path):
    model = Counted(curved)
    first = copyrisk.audit(model, IMAGES, degrade="noise:5", steps=2, out=tmp_path / "a")
    alone = copyrisk.audit(reuse=tmp_path / "a", recipe="paper", student="srcnn", steps=2, out=tmp_path / "b")
    named = copyrisk.audit(model, IMAGES, degrade="noise:5", reuse=tmp_path / "a", steps=2, out=tmp_path / "c")
    assert len(model.images) == 5 + 1
    assert (alone.recipe, alone.baseline, named.fidelity) == ("paper", first.baseline, first.fidelity)
    with pytest.raises(copyrisk.InputError, match="another --degrade"):
        copyrisk.audit(reuse=tmp_path / "a", degrade="noise:9", out=tmp_path / "d")


@pytest.mark.parametrize("name", ["thesis.tex", "run.json", "result.json", ".git"])
def test_folder_with_other_files_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"format": 1}')
    with pytest.raises(copyrisk.InputError, match="holds other files"):
        copyrisk.audit(curved, IMAGES, out=tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, '{"format": 1}')]


@pytest.mark.slow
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
    assert len(model.images) == 5 + 2 + 1


def damage(run, part):
    with closing(sqlite3.connect(run / "ledger.sqlite")) as db, db:
        db.execute("UPDATE answers SET data = substr(data, 1, 99) WHERE part = ? AND position = 0", [part])


@pytest.mark.slow
@pytest.mark.parametrize("part", ["test", "draw-1"])
def test_a_damaged_answer_is_named_and_an_unfinished_run_buys_it_again(tmp_path, part):
    whole = copyrisk.audit(curved, IMAGES, out=tmp_path / "whole", **QUICK)
    with pytest.raises(KeyboardInterrupt):
        copyrisk.audit(curved, IMAGES, out=tmp_path / "cut", progress=interrupt_fit, **QUICK)
    damage(tmp_path / "cut", part)
    resumed = copyrisk.audit(curved, IMAGES, out=tmp_path / "cut", **QUICK)
    assert resumed.fidelity == whole.fidelity and "damaged" in resumed.warnings[0]

    damage(whole.run, part)
    with pytest.raises(copyrisk.InputError, match="damaged"):
        copyrisk.answers(whole, tmp_path / "answers")
    with pytest.raises(copyrisk.InputError, match="damaged"):
        copyrisk.audit(reuse=whole, out=tmp_path / "reused", **QUICK)


@pytest.mark.slow
def test_a_fit_resumes_with_other_threads_and_another_precision(tmp_path, monkeypatch):
    """With these, a new plan would choose a deeper network, which the checkpoint does not fit."""
    monkeypatch.setattr("copyrisk.attacks.budget.CHECKPOINT_SECONDS", 0)
    seen, steps = [], []

    def stop_after_two_steps(stage, done):
        seen.extend([done] * (stage == "Fitting"))
        if stage == "Fitting" and len(seen) % 3 == 0:
            raise KeyboardInterrupt

    for threads in (1, 8):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        monkeypatch.setattr("copyrisk.tasks.image.attack.plan.native_bf16", lambda device, fast=threads > 1: fast)
        with pytest.raises(KeyboardInterrupt):
            copyrisk.audit(
                curved, IMAGES, queries=1, student="unet", seconds=100, out=tmp_path, progress=stop_after_two_steps
            )
        steps.append(torch.load(tmp_path / "fitting/1/1/local/checkpoint.pt")["step"])
    assert steps[1] > steps[0]


def test_a_run_records_its_version_its_date_its_feed_and_the_order_of_its_answers(tmp_path):
    began = datetime.now(UTC).replace(microsecond=0)
    copyrisk.audit(curved, IMAGES, out=tmp_path, **QUICK)
    stored = json.loads((tmp_path / "result.json").read_text())
    assert (stored["format"], stored["version"]) == (3, version("copyrisk")) and stored["feed"] is not None
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as db:
        parts, times = zip(*db.execute("SELECT part, time FROM answers ORDER BY sequence"), strict=True)
    assert (parts[0], parts[-1]) == ("test", "draw-1") and list(times) == sorted(times)
    assert began <= datetime.fromisoformat(times[0]) and began <= datetime.fromisoformat(stored["created"])
