"""Which public models an audit gets, and what it says of the others."""

import shlex

import numpy as np
import onnx
import pytest
import torch
from material import Counted, curved, pictures
from model_files import inverter, onnx_file
from sweep_helpers import project  # noqa: F401
from torch import nn

import copyrisk
from copyrisk.errors import InputError
from copyrisk.public import defaults
from copyrisk.public.models import PublicModels
from copyrisk.public.signature import Signature
from copyrisk.targets.download import from_hub
from copyrisk.targets.feed import only_feed

PHOTOS = pictures(6, size=(32, 32))
IMAGES = torch.from_numpy(np.stack(PHOTOS)).permute(0, 3, 1, 2) / 255
QUICK = {"queries": 1, "steps": 2, "recipe": "paper", "student": "srcnn", "test_count": 4}
LISTED = """
[[model]]
task = "inverting"
repository = "makers/{name}"
files = ["{name}.onnx"]
signature = {{ inputs = 3, outputs = 3, scale = {scale} }}
licence = "MIT"
credit = "Its makers"
"""


def same_size(signature):
    return signature == Signature(3, 3, 1)


def outcomes(trials):
    return {trial.name: trial.outcome for trial in trials}


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """A list of three defaults, and a hub that holds one of them."""
    listed = [("there", 1), ("gone", 1), ("larger", 4)]
    (tmp_path / "list.toml").write_text("".join(LISTED.format(name=name, scale=scale) for name, scale in listed))
    monkeypatch.setenv(defaults.VARIABLE, str(tmp_path / "list.toml"))
    asked, hub = [], {"there.onnx": inverter(tmp_path / "there.onnx", 1)}
    monkeypatch.setattr(defaults, "from_hub", lambda repository, file: asked.append(file) or hub.get(file))
    return asked


def test_only_defaults_that_suit_are_downloaded_and_only_once(downloads):
    models = PublicModels()
    assert not downloads
    assert models(IMAGES, same_size) is models(IMAGES, same_size)
    assert downloads == ["there.onnx", "gone.onnx"]
    assert outcomes(models.trials) == {"makers/there": "used", "makers/gone": "unavailable"}
    assert (models.trials[0].licence, models.trials[0].credit) == ("MIT", "Its makers")


def test_a_default_may_have_a_feed_and_weights_behind_links(tmp_path, monkeypatch, downloads):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    model = onnx.load(onnx_file(tmp_path / "m.onnx", [("Sub", "white x", "y")], {"white": 7}))
    onnx.save(model, tmp_path / "blobs" / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for name in ("m.onnx", "m.data"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    entry = LISTED.format(name="m", scale=1).replace('"m.onnx"', '"m.onnx", "m.data"')
    (tmp_path / "list.toml").write_text(entry + 'feed = { input_range = "0:7", output_range = "0:7" }')
    monkeypatch.setattr(defaults, "from_hub", lambda repository, file: tmp_path / "snapshot" / file)
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *names: tmp_path)
    (found,) = PublicModels()(IMAGES, same_size)
    torch.testing.assert_close(found(IMAGES), 1 - IMAGES)


def test_none_switches_off_only_the_defaults(downloads):
    assert [model.name for model in PublicModels(["none", curved])(IMAGES, same_size)] == ["curved"]
    assert not downloads


def test_the_shipped_list_is_sound(monkeypatch):
    monkeypatch.delenv(defaults.VARIABLE)
    listed = defaults.defaults()
    assert {0, 1, 2, 4} <= {each.signature.scale for each in listed}
    assert all(only_feed(each.feed).scaled for each in listed if each.files[0].endswith(".onnx"))
    assert all(each.files[0].endswith((".safetensors", ".onnx")) for each in listed)


def test_nothing_is_downloaded_offline(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert from_hub("makers/gone", "gone.onnx") is None


def test_a_folder_is_sifted(tmp_path):
    (tmp_path / "deeper").mkdir()
    inverter(tmp_path / "deeper" / "good.onnx", 1)
    onnx_file(tmp_path / "scores.onnx", [("ReduceMean", "x", "y", {"axes": [2, 3]})])
    (tmp_path / "broken.onnx").write_text("not a graph")
    (tmp_path / "script.py").write_text("raise SystemExit")
    models = PublicModels([tmp_path])
    models.check(IMAGES)
    assert [model.name for model in models(IMAGES, same_size)] == ["deeper/good.onnx"]
    assert outcomes(models.trials) == {
        "broken.onnx": "failed",
        "deeper/good.onnx": "used",
        "scores.onnx": "unsuitable",
        "script.py": "no-model",
    }


def test_two_files_of_one_name_stay_apart(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    models = PublicModels([inverter(tmp_path / folder / "m.onnx", 1) for folder in "ab"])
    assert [model.name for model in models(IMAGES, same_size)] == ["m.onnx", "m.onnx (2)"]


def test_a_model_that_no_feed_suits_is_not_used():
    models = PublicModels([lambda x: torch.full_like(x, 1000)])
    assert not models(IMAGES, same_size)
    assert list(outcomes(models.trials).values()) == ["failed"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("missing.onnx", "--public: missing.onnx does not exist"),
        ("http://127.0.0.1/model.onnx", "download it and give its file"),
        (".", "holds no model"),
        (nn.Conv2d(5, 5, 1), "--public: Conv2d failed on an image"),
        (lambda x: x.mean((1, 2, 3)), "neither a picture nor a score for each class"),
        (3, "public must be"),
    ],
)
def test_a_bad_model_is_found_before_any_query(tmp_path, monkeypatch, model, message):
    monkeypatch.chdir(tmp_path)
    target = Counted(curved)
    with pytest.raises(InputError, match=message):
        copyrisk.audit(target, PHOTOS, public=model, out=tmp_path / "run", **QUICK)
    assert not target.images


def test_a_dry_run_finds_a_missing_model():
    with pytest.raises(InputError, match="does not exist"):
        copyrisk.dry_run(curved, PHOTOS, public="missing.onnx")


@pytest.mark.slow
def test_it_is_part_of_a_run_and_may_change_on_reuse(tmp_path):
    path = onnx_file(tmp_path / "scores.onnx", [("ReduceMean", "x", "y", {"axes": [2, 3]})])
    result = copyrisk.audit(curved, PHOTOS, public=[path, "none"], out=tmp_path / "run", **QUICK)
    assert shlex.join(["--public", str(path), "--public", "none"]) in result.command
    assert outcomes(copyrisk.load(tmp_path / "run").public) == {"scores.onnx": "unsuitable"}
    assert any("scores.onnx was not used" in warning for warning in result.warnings)
    assert "Does not suit this task" in result.report.read_text()
    assert not copyrisk.audit(reuse=result, out=tmp_path / "reused", **QUICK).public

    inverter(path, 1)
    with pytest.raises(InputError, match="different public models"):
        copyrisk.audit(curved, PHOTOS, public=[path, "none"], out=tmp_path / "run", **QUICK)


@pytest.mark.slow
def test_a_sweep_finds_them_beside_its_file(project):  # noqa: F811
    (project.folder / "models").mkdir()
    inverter(project.folder / "models" / "m.onnx", 1)
    copyrisk.sweep(project.file('public = ["models", "none"]\nqueries = 1'), out=project.out)
    (result,) = project.out.rglob("result.json")
    assert [trial.name for trial in copyrisk.load(result.parent).public] == ["m.onnx"]
