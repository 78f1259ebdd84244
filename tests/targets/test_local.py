"""ONNX files, checkpoints, Python files and modules as targets, sound and broken."""

import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from material import answer, picture, pictures, save
from model_files import ask
from onnx import TensorProto, helper
from torch import nn
from torch.nn import functional as F

import copyrisk
from copyrisk.targets.fingerprint import of_object
from copyrisk.targets.load import open_target


def mixer(path, shape, axis, dtype=TensorProto.FLOAT):
    """Reverses the channels."""
    order = helper.make_tensor("order", TensorProto.INT64, [3], [2, 1, 0])
    x, y = (helper.make_tensor_value_info(name, dtype, shape) for name in "xy")
    graph = helper.make_graph([helper.make_node("Gather", ["x", "order"], ["y"], axis=axis)], "g", [x], [y], [order])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [
        (["n", 3, "h", "w"], 1, TensorProto.FLOAT),
        (["n", "h", "w", 3], 3, TensorProto.FLOAT),
        ([1, 40, 48, 3], 3, TensorProto.UINT8),
        ([4, 3, 40, 48], 1, TensorProto.FLOAT16),
    ],
)
def test_onnx_layouts(tmp_path, shape, axis, dtype):
    image = picture(0, (40, 48))
    assert np.array_equal(ask(mixer(tmp_path / "m.onnx", shape, axis, dtype), image), image[..., ::-1])


@pytest.mark.slow
def test_fixed_size_onnx_gets_crops_and_its_copy_takes_any_size(tmp_path):
    model = mixer(tmp_path / "m.onnx", [1, 3, 40, 48], 1)
    result = copyrisk.audit(model, pictures(8), steps=2, out=tmp_path / "run")
    assert result.verdict == "copied"
    image = picture(50, (33, 91))
    assert np.abs(copyrisk.load_copy(result)(image).astype(int) - image[..., ::-1]).max() <= 1
    small = copyrisk.audit(model, pictures(8, size=(32, 20)), steps=2, out=tmp_path / "small")
    assert small.verdict == "copied" and "enlarged" in " ".join(small.warnings)


def test_model_that_needs_multiples_is_padded_and_cropped():
    image = picture(0, (37, 43))
    assert np.array_equal(ask(lambda x: F.pixel_shuffle(F.pixel_unshuffle(x, 8), 8), image), image)


def test_module_runs_in_eval_mode_and_its_own_precision_and_is_left_as_it_was():
    model = nn.Sequential(nn.Conv2d(3, 1, 1), nn.Dropout(0.5), nn.Sigmoid()).double()
    got = ask(model, picture(0))
    assert model.training
    assert np.array_equal(got, answer(lambda x: model.eval()(x.double()), picture(0)))


@pytest.mark.slow
def test_checkpoint_is_audited_with_its_own_architecture(tmp_path):
    from spandrel.architectures.Compact import Compact

    torch.save(
        {"params": Compact(num_in_ch=1, num_out_ch=1, num_feat=8, num_conv=2, upscale=2).state_dict()},
        tmp_path / "m.pth",
    )
    result = copyrisk.audit(tmp_path / "m.pth", pictures(8), recipe="paper", steps=3, out=tmp_path / "run")
    assert (result.draws[0].student, result.images.input_channels, result.images.scale) == ("same", 1, 2)
    (tmp_path / "m.pth").unlink()
    assert copyrisk.load_copy(result)(picture(0, (21, 30))).shape == (42, 60, 1)


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickled_code_is_never_run(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    (tmp_path / "m.pth").write_bytes(pickle.dumps(Bomb(tmp_path / "ran"), protocol=2))
    with pytest.raises(copyrisk.InputError, match="pickled code"):
        open_target(tmp_path / "m.pth")
    assert not (tmp_path / "ran").exists()


def test_fingerprint_follows_weights_and_constants_but_not_counters():
    def scaled(factor):
        calls = 0

        def model(x):
            nonlocal calls
            calls += 1
            return x * factor

        return model

    used = scaled(0.5)
    used(1)
    assert of_object(used) == of_object(scaled(0.5)) != of_object(scaled(0.6))
    assert of_object(nn.Conv2d(1, 1, 1)) != of_object(nn.Conv2d(1, 1, 1))


MODELS = """
import torch
def fine(x): print("chatter"); return 1 - x
def quiet(x): return 1 - x
def nan(x): return x / 0 * 0
def cropping(x): return x[:, :, 1:-1, 1:-1]
def raising(x): raise ValueError("out of\\norder")
def logits(x): return x[:, :1] - x[:, 1:2]
def nothing(x): return None
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "images", pictures(8, size=(40, 40)))
    (tmp_path / "empty").mkdir()
    (tmp_path / "m.py").write_text(MODELS)
    for name in ("text.onnx", "text.pth", "text.pt2", "text.tflite"):
        (tmp_path / name).write_text("no model")
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("m.py:nan --images images", 3, "NaN"),
        ("m.py:cropping --images images", 3, "whole multiple"),
        ("m.py:raising --images images", 3, "out of order"),
        ("m.py:logits --images images", 3, "--kind mask or --kind map"),
        ("m.py:fine --images images --input-range 255", 2, "LOW:HIGH"),
        ("--pair images images --mean 0.5", 2, "--pair has none"),
        ("m.py:nothing --images images", 3, "NoneType"),
        ("m.py:absent --images images", 2, "'absent'"),
        ("m.py --images images", 2, "m.py:model"),
        ("text.onnx --images images", 2, "no ONNX model"),
        ("text.pth --images images", 2, "not a checkpoint"),
        ("gone.onnx --images images", 2, "does not exist"),
        ("microsoft/resnet-50 --images images", 2, "hf:microsoft/resnet-50"),
        ("text.pt2 --images images", 2, "no torch.export program"),
        ("text.tflite --images images", 2, "no TFLite model"),
        ("m.py:fine --images empty", 2, "holds no images"),
        ("m.py:fine", 2, "--images"),
        ("m.py:fine --images images --degrade snow:3", 2, "noise:S"),
        ("m.py:fine --images images --query-size 12", 2, "HEIGHTxWIDTH"),
        ("m.py:quiet --images images --query-size 4x4", 2, "8×8"),
        ("m.py:fine --images images --student same", 2, "--student same"),
        ("m.py:fine --images images --student big", 2, "no student 'big'"),
        ("m.py:fine --images images --seconds 1 --steps 1", 2, "not both"),
        ("m.py:fine --images images --queries 0", 2, "positive"),
        ("m.py:fine --images images --recipe slow", 2, "--recipe"),
        ("m.py:fine --images images --rate 2", 2, "only to a URL"),
    ],
)
def test_bad_input_gets_one_line_and_does_not_spoil_the_folder(here, cli, words, code, cause):
    said = cli("audit", *words.split(), "--out", "run")
    assert (said.code, said.out, len(said.err.splitlines())) == (code, "", 1)
    assert cause in said.err
    if code == 3 and "nan" in words:
        assert cli("audit", "m.py:fine", "--images", "images", "--steps", 1, "--out", "run").code == 0


@pytest.mark.slow
def test_json_and_gate(here, cli):
    words = ("audit", "m.py:fine", "--images", "images", "--steps", 1, "--out", "run")
    said = cli(*words, "--json", "--fail-on", "partly-copied")
    assert said.code == 1
    assert json.loads(said.out) == json.loads((here / "run/result.json").read_text())
    assert json.loads(said.out)["command"] == "copyrisk audit m.py:fine --steps 1 --images images --out run"
    assert "Verdict: copied" in cli(*words).out
