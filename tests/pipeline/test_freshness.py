"""A stored verdict is given only for the model that earned it."""

# ruff: noqa: F811

import numpy as np
import onnx
import pytest
import torch
from classifier_helpers import offline, tinted  # noqa: F401
from material import pictures, save
from onnx import TensorProto, helper, numpy_helper
from servers import Service, serve
from sweep_helpers import project  # noqa: F401

import copyrisk
from copyrisk import InputError, TargetError

IMAGES = pictures(8, size=(24, 24))
QUICK = {"steps": 1, "recipe": "paper", "student": "srcnn"}


class Swappable:
    """What it answers rests on a file, so nothing about the object shows a change."""

    def __init__(self, path):
        self.path = path
        self.set(0.5)

    def set(self, gain):
        self.path.write_text(str(gain))

    def __call__(self, x):
        return x * float(self.path.read_text())

    def served(self, pixels):
        return self(pixels).astype(np.uint8)


@pytest.fixture
def model(tmp_path):
    return Swappable(tmp_path / "gain")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.slow
def test_a_gate_notices_another_model_behind_its_url_and_a_server_that_is_down(tmp_path, cli, model):
    service, run = Service(image=model.served), tmp_path / "run"
    words = "--images", save(tmp_path / "images", IMAGES), "--steps", 1, "--out", run, "--retries", 0
    with serve(service.app) as url:
        gate = "audit", f"{url}/bytes/image", *words
        assert cli(*gate).code == 0
        sent, before = len(service.log), copyrisk.load(run)
        assert (cli(*gate).code, len(service.log)) == (0, sent + 1)

        model.set(0.25)
        said = cli(*gate)
        assert (said.code, said.out, len(service.log)) == (2, "", sent + 2) and "--fresh" in said.err
        assert cli("report", run).code == 0
        assert cli("audit", "--reuse", run, "--steps", 1, "--out", tmp_path / "reused").code == 0
        assert len(service.log) == sent + 2

        held = contents(run)
        assert cli(*gate, "--fresh").code == 0
        assert contents(run / "earlier/1") == held
        assert copyrisk.load(run / "earlier/1").fidelity == before.fidelity
        assert copyrisk.load_copy(run)(IMAGES[0]).mean() == pytest.approx(IMAGES[0].mean() / 4, rel=0.1)
    assert cli(*gate).code == 3


def test_a_change_behind_a_function_stops_a_finished_run_and_a_resumed_one(tmp_path, model):
    def interrupt(stage, done):
        if stage == "Fitting":
            raise KeyboardInterrupt

    copyrisk.audit(model, IMAGES, out=tmp_path / "finished", **QUICK)
    with pytest.raises(KeyboardInterrupt):
        copyrisk.audit(model, IMAGES, out=tmp_path / "unfinished", progress=interrupt, **QUICK)
    model.set(0.49)
    for run in ("finished", "unfinished"):
        with pytest.raises(InputError, match="the model has changed: add --fresh"):
            copyrisk.audit(model, IMAGES, out=tmp_path / run, **QUICK)
    model.set("broken")
    with pytest.raises(TargetError):
        copyrisk.audit(model, IMAGES, out=tmp_path / "finished", **QUICK)


def test_a_change_in_the_weights_beside_an_onnx_file_is_noticed(tmp_path):
    def write(gain):
        (tmp_path / "model.onnx.data").unlink(missing_ok=True)
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, "h", "w"]) for name in "xy")
        weights = numpy_helper.from_array(np.full((3, 1, 1), gain, np.float32), "gain")
        graph = helper.make_graph([helper.make_node("Mul", ["x", "gain"], ["y"])], "dim", [x], [y], [weights])
        made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(made, path, save_as_external_data=True, location="model.onnx.data", size_threshold=0)
        return path.read_bytes()

    path = tmp_path / "model.onnx"
    first = write(0.5)
    copyrisk.audit(path, IMAGES, out=tmp_path / "run", **QUICK)
    assert write(0.7) == first
    with pytest.raises(InputError, match=r"different target.*--fresh"):
        copyrisk.audit(path, IMAGES, out=tmp_path / "run", **QUICK)


def test_a_model_that_answers_at_random_is_not_taken_for_another(tmp_path, model):
    def noisy(x):
        return model(x) + 0.02 * torch.from_numpy(np.random.default_rng().normal(size=x.shape)).float()

    first = copyrisk.audit(noisy, IMAGES, out=tmp_path / "run", **QUICK)
    assert all(copyrisk.audit(noisy, IMAGES, out=tmp_path / "run", **QUICK) == first for _ in range(5))
    model.set(0.7)
    with pytest.raises(InputError, match="--fresh"):
        copyrisk.audit(noisy, IMAGES, out=tmp_path / "run", **QUICK)


def test_a_classifier_with_the_same_winners_and_other_scores_is_noticed(tmp_path, model):
    def classifier(x):
        return 20 * model(x).mean((2, 3))

    options = {"images": tinted(60)[0], "queries": 20, "steps": 1, "out": tmp_path / "run"}
    copyrisk.audit(classifier, **options)
    model.set(0.4)
    with pytest.raises(InputError, match="--fresh"):
        copyrisk.audit(classifier, **options)


@pytest.mark.slow
def test_a_sweep_notices_too(project, model):
    with serve(Service(image=model.served).app) as url:
        file = project.file(f"target = '{url}/bytes/image'\nsteps = [1, 2]")
        first = copyrisk.sweep(file, project.out)
        assert copyrisk.sweep(file, project.out).exit_code == 0
        model.set(0.25)
        stale = copyrisk.sweep(file, project.out)
        assert all(row.status == "failed" and "--fresh" in row.note and not row.figures for row in stale.rows)
        again = copyrisk.sweep(file, project.out, fresh=True)
    assert again.exit_code == 0 and again.rows[0].figures != first.rows[0].figures
    assert len(list((project.out / "earlier").rglob("result.json"))) == 2


@pytest.mark.slow
def test_explain_notices_too(tmp_path, model):
    copyrisk.explain(model, pictures(2), steps=2, out=tmp_path / "run")
    model.set(0.25)
    with pytest.raises(InputError, match="--fresh"):
        copyrisk.explain(model, pictures(2), steps=2, out=tmp_path / "run")
    copyrisk.explain(model, pictures(2), steps=2, out=tmp_path / "run", fresh=True)
    assert (tmp_path / "run/earlier/1/ledger.sqlite").exists()
