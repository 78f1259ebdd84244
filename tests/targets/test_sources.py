"""TorchScript, exported programs, TFLite, Hugging Face, and functions that stray from the contract."""

import sys
from collections import namedtuple

import numpy as np
import pytest
import torch
from material import Counted, answer, picture, pictures
from model_files import ask, inverter, onnx_file, tflite_file
from PIL import Image
from torch import nn
from torch.nn import functional as F

from copyrisk import InputError, TargetError
from copyrisk.images.pixels import Ranges
from copyrisk.targets.fingerprint import of_object
from copyrisk.targets.load import open_target

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def network(channels=3):
    return nn.Sequential(nn.Conv2d(channels, 3, 3, padding=1), nn.BatchNorm2d(3), nn.Sigmoid()).eval()


def close(one, other):
    return np.abs(one.astype(int) - other).max() <= 1


@pytest.mark.parametrize("channels", [1, 3])
def test_torchscript_file(tmp_path, channels):
    model, image = network(channels), picture(0, channels=channels)
    torch.jit.script(model).train().save(tmp_path / "m.pt")
    profile = open_target(tmp_path / "m.pt").profile
    assert (profile.channels, profile.exact) == (channels, True)
    assert close(ask(tmp_path / "m.pt", image), answer(model, image))


@pytest.mark.parametrize("compiled", [torch.jit.script, lambda model: torch.jit.freeze(torch.jit.script(model))])
def test_torchscript_module_is_run_and_known_by_its_weights(compiled):
    model = network()
    target = open_target(compiled(model))
    assert target.module is None and not target.profile.exact
    assert close(ask(compiled(model), picture(0)), answer(model, picture(0)))
    assert of_object(compiled(model)) == target.profile.fingerprint != of_object(compiled(network()))


@pytest.mark.slow
def test_exported_program_as_file_and_as_module(tmp_path):
    model, image = network(), picture(0, (24, 32))
    program = torch.export.export(model, (torch.rand(2, 3, 24, 32),))
    torch.export.save(program, tmp_path / "m.pt2")
    for source in (tmp_path / "m.pt2", program, program.module()):
        assert open_target(source).profile.size == (24, 32)
        assert close(ask(source, image), answer(model, image))
    assert of_object(program.module()) == of_object(program.module())
    with pytest.raises(InputError, match=r"name it \.pt2"):
        open_target((tmp_path / "m.pt2").rename(tmp_path / "m.pt"))


def test_tflite_in_floats_and_quantised(tmp_path):
    image = picture(0, (16, 24))
    assert close(ask(tflite_file(tmp_path / "f.tflite", (16, 24)), image // 2), image // 2 * 2)
    quantised = tflite_file(tmp_path / "q.tflite", (16, 24), [1 / 128, 0])
    assert open_target(quantised).profile.feed.input_range == (-1, 1)
    assert close(ask(quantised, image, output_range="-2:2"), image)


@pytest.mark.parametrize(
    ("target", "library"), [("m.tflite", "ai_edge_litert.interpreter"), ("hf:a/b", "transformers")]
)
def test_missing_extra_is_named(tmp_path, monkeypatch, target, library):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.tflite").touch()
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=r"pip install '\.\[(tflite|hf)\]'"):
        open_target(target)


@pytest.mark.slow
def test_hugging_face_model_gets_its_own_preprocessing(tmp_path):
    import transformers

    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], num_labels=5)
    model = transformers.ResNetForImageClassification(config).eval()
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    for part in (model, processor):
        part.save_pretrained(tmp_path)
    expected = model(**processor(Image.fromarray(picture(0)), return_tensors="pt")).logits[0].detach()
    np.testing.assert_allclose(ask(f"hf:{tmp_path}", picture(0)).scores, expected, atol=1e-6)
    assert open_target(f"hf:{tmp_path}").profile.feed.mean == tuple(processor.image_mean)
    with pytest.raises(InputError, match="write hf:"):
        open_target(tmp_path)
    with pytest.raises(InputError, match="takes no --mean"):
        ask(f"hf:{tmp_path}", picture(0), mean=0.5)


@pytest.mark.slow
def test_hugging_face_upscaler(tmp_path):
    import transformers

    config = transformers.Swin2SRConfig(embed_dim=4, depths=[1], num_heads=[1], window_size=4)
    model = transformers.Swin2SRForImageSuperResolution(config).eval()
    for part in (model, transformers.Swin2SRImageProcessor()):
        part.save_pretrained(tmp_path)
    image = picture(0, (12, 16))
    assert close(ask(f"hf:{tmp_path}", image), answer(lambda x: model(x).reconstruction, image))


@pytest.mark.parametrize(
    "model",
    [
        lambda x: (1 - x, x.mean()),
        lambda x: [x.mean((2, 3)), 1 - x],
        lambda x: {"features": F.avg_pool2d(x, 4).repeat(1, 8, 1, 1), "picture": (1 - x).numpy()},
        lambda x: namedtuple("Both", "loss picture")(0.5, 1 - x),
    ],
)
def test_the_only_picture_among_several_outputs_is_the_answer(model):
    replies = open_target(model).ask(pictures(3), Ranges())
    assert all(np.array_equal(reply.answer, 255 - image) for reply, image in zip(replies, pictures(3), strict=True))
    assert "--output" in replies[0].notes[0]


def test_several_pictures_need_a_choice():
    def model(x):
        return {"dim": x / 2, "inverse": 1 - x}

    with pytest.raises(InputError, match=r"--output dim .* --output inverse"):
        ask(model, picture(0))
    for output in ("inverse", 1, "-1"):
        assert np.array_equal(ask(model, picture(0), output=output), 255 - picture(0))
    with pytest.raises(InputError, match="one of dim, inverse"):
        ask(model, picture(0), output=2)


def test_logits_beside_their_probabilities_need_no_choice():
    scores = ask(lambda x: (x.mean((2, 3)), x.mean((2, 3)).softmax(1)), picture(0)).scores
    np.testing.assert_allclose(scores, picture(0).mean((0, 1)) / 255, rtol=1e-5)


def test_detector_is_named():
    with pytest.raises(InputError, match="detector"):
        ask(lambda x: [{"boxes": torch.zeros(2, 4), "scores": torch.ones(2)}], picture(0))


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x.view(1, 3, 64 * 64).mean(2),
        lambda x: x[:1].mean((2, 3)),
        lambda x: x.mean((0, 2, 3)),
        lambda x: x[0].mean((1, 2)).tolist(),
    ],
)
def test_function_for_one_image_is_asked_one_at_a_time(model):
    """Three scores without a batch axis must not pass for one score each of three images."""
    replies = open_target(model).ask(pictures(3), Ranges())
    np.testing.assert_allclose([each.answer.scores for each in replies], np.mean(pictures(3), (1, 2)) / 255, rtol=1e-5)


def test_a_failure_that_is_not_about_the_batch_is_not_tried_again():
    model = Counted(lambda x: 1 / 0)
    with pytest.raises(TargetError, match="ZeroDivisionError"):
        open_target(model).ask(pictures(4), Ranges())
    assert len(model.images) == 4


def test_minus_infinity_is_a_probability_of_zero():
    scores = ask(lambda x: torch.tensor([[0.0, 1.0, 0.0]]).log(), picture(0)).scores
    assert torch.from_numpy(scores).softmax(0).tolist() == [0, 1, 0]
    with pytest.raises(TargetError, match="infinity"):
        ask(lambda x: torch.zeros(1, 3).log(), picture(0))


def test_fixed_size_model_answers_at_the_size_that_it_is_asked(tmp_path):
    image = picture(0, (30, 41))
    got = ask(inverter(tmp_path / "m.onnx", 1, shape=[1, 3, 64, 64]), image)
    assert np.abs(got.astype(int) - (255 - image)).mean() < 2


def test_model_that_pads_and_does_not_crop():
    image = picture(0, (50, 45))
    assert np.array_equal(ask(lambda x: F.pad(1 - x, (9, 10, 7, 7), "reflect"), image), 255 - image)


def test_onnx_scores_without_a_batch_axis(tmp_path):
    nodes = [("ReduceMean", "x", "y", {"axes": [0, 2, 3], "keepdims": 0})]
    assert len(ask(onnx_file(tmp_path / "m.onnx", nodes, shape=[1, 3, 64, 64]), picture(0)).scores) == 3
