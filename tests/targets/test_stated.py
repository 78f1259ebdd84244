"""Feeds that a model's file, or one beside it, states."""

import hashlib
import json

import numpy as np
import pytest
import torch
import yaml
from material import picture
from model_files import ask, inverter, onnx_file

from copyrisk import InputError
from copyrisk.networks.onnx_graph import export_onnx
from copyrisk.targets.conventions import BYTES, IMAGENET, SIGNED
from copyrisk.targets.feed import Feed
from copyrisk.targets.load import open_target

NCHW = Feed(layout="NCHW")


def feed_of(path, **options):
    return open_target(path, Feed.of(options)).profile.feed


def test_onnx_metadata_gives_way_to_options(tmp_path):
    metadata = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255"}
    path = inverter(tmp_path / "m.onnx", 255, metadata=metadata)
    assert feed_of(path) == Feed((0, 255), channel_order="bgr", layout="NCHW")
    assert np.array_equal(ask(path, picture(0)), 255 - picture(0))
    assert feed_of(path, input_range="0:1") == Feed((0, 1), channel_order="bgr", layout="NCHW")


@pytest.mark.parametrize(
    ("scale", "zero", "expected"), [(1, 0, BYTES), (1 / 127.5, 127, SIGNED), (0.01866, 114, IMAGENET), (0.1, 9, Feed())]
)
def test_onnx_quantiser(tmp_path, scale, zero, expected):
    nodes = [("QuantizeLinear", "x scale zero", "q"), ("DequantizeLinear", "q scale zero", "y")]
    assert feed_of(onnx_file(tmp_path / "m.onnx", nodes, {"scale": scale, "zero": np.uint8(zero)})) == expected.over(
        NCHW
    )


@pytest.mark.slow
def test_exported_graph_states_its_range(tmp_path):
    export_onnx(torch.nn.Sigmoid(), torch.rand(2, 3, 8, 8), tmp_path / "m.onnx")
    assert feed_of(tmp_path / "m.onnx").input_range == (0, 1)


def test_output_that_a_later_stage_uses_is_not_the_answer(tmp_path):
    nodes = [("Sqrt", "x", "light"), ("Mul", "x light", "y")]
    got = ask(onnx_file(tmp_path / "m.onnx", nodes, outputs=["light", "y"]), picture(0))
    assert np.abs(got - 255 * (picture(0) / 255) ** 1.5).max() < 1
    with pytest.raises(InputError, match="--output light"):
        ask(onnx_file(tmp_path / "m.onnx", [nodes[0], ("Sqrt", "light", "y")], outputs=["light", "y"]), picture(0))


def test_preprocessor_above_the_onnx_folder(tmp_path):
    (tmp_path / "onnx").mkdir()
    path, config = inverter(tmp_path / "onnx/m.onnx", 1), tmp_path / "preprocessor_config.json"
    config.write_text(
        json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3, "size": {"height": 32, "width": 48}})
    )
    assert feed_of(path) == Feed(
        (0, 1), (0.5,) * 3, (0.25,) * 3, channel_order="rgb", layout="NCHW", input_size=(32, 48)
    )
    config.write_text("{")
    with pytest.raises(InputError, match=r"preprocessor_config\.json cannot be read"):
        feed_of(path)
    assert feed_of(path, input_range="-1:1") == SIGNED.over(NCHW)


def described(tmp_path, preprocessing, postprocessing=(), weights=None):
    path = inverter(tmp_path / "m.onnx", 1)
    weights = weights or {"source": "weights.onnx", "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    description = {
        "inputs": [{"preprocessing": preprocessing}],
        "outputs": [{"postprocessing": list(postprocessing)}],
        "weights": {"onnx": weights},
    }
    (tmp_path / "rdf.yaml").write_text(yaml.safe_dump(description))
    return path


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"id": "zero_mean_unit_variance", "kwargs": {"axes": ["x", "y"]}}, Feed((0, 1), standardise="channel")),
        ({"name": "zero_mean_unit_variance", "kwargs": {"axes": "cyx"}}, Feed((0, 1), standardise="image")),
        ({"id": "fixed_zero_mean_unit_variance", "kwargs": {"mean": 99, "std": 50}}, Feed((0, 255), (99,), (50,))),
        ({"id": "scale_range", "kwargs": {"max_percentile": 99.8}}, Feed((0, 1), percentiles=(0, 99.8))),
        ({"id": "scale_linear", "kwargs": {"gain": 2, "offset": -1}}, Feed((-1, 509))),
    ],
)
def test_bioimageio_steps(tmp_path, step, expected):
    path = described(tmp_path, [{"id": "ensure_dtype"}, step], [{"id": "sigmoid"}])
    assert feed_of(path) == expected.over(Feed(layout="NCHW", output_range="logits"))


def test_bioimageio_of_another_file_is_ignored_and_an_unknown_step_is_refused(tmp_path):
    assert feed_of(described(tmp_path, [{"id": "binarize"}], weights={"source": "other.onnx"})) == NCHW
    with pytest.raises(InputError, match="binarize"):
        feed_of(described(tmp_path, [{"id": "binarize"}], weights={"source": "m.onnx"}))
