"""A public model answers as its source does, and can be tuned and exported where its source allows."""

import copy

import numpy as np
import onnx
import pytest
import torch
from material import curved, pictures
from model_files import ask, inverter, onnx_file, tflite_file
from torch import nn
from torch.nn import functional as F

from copyrisk.networks.onnx_graph import OnnxModule, export_onnx
from copyrisk.public.models import PublicModels
from copyrisk.public.signature import Signature
from copyrisk.targets.feed import Feed
from copyrisk.targets.probing.trial import Candidate, Outcome

IMAGES = torch.from_numpy(np.stack(pictures(4, size=(40, 56)))).permute(0, 3, 1, 2) / 255
ODD = IMAGES[:3, :, :37, :53]
UNIT = {"Image.NominalPixelRange": "Normalized_0_1"}
BLUR = np.float32(np.eye(3).repeat(4, 0)[..., None, None] * np.ones((3, 3)) / 9)


def public(model, images=IMAGES):
    (found,) = PublicModels([model])(images, lambda signature: True)
    return found


def upscaler(path, **options):
    nodes = [("Conv", "x w", "c", {"pads": [1] * 4}), ("DepthToSpace", "c", "y", {"blocksize": 2, "mode": "CRD"})]
    return onnx_file(path, nodes, {"w": BLUR}, **options)


class Twice(nn.Module):
    """Uses the public model in two places, as a copy that averages views does."""

    def __init__(self, model):
        super().__init__()
        self.model, self.gain = model, nn.Parameter(torch.tensor(0.5))

    def forward(self, x):
        return (self.model(x) + self.model(x.mT).mT) * self.gain


@pytest.mark.slow
@pytest.mark.parametrize("batch", ["n", 1])
def test_tuned_onnx_weights_are_the_ones_exported(tmp_path, batch):
    source = upscaler(tmp_path / "up.onnx", shape=(batch, 3, "h", "w"))
    model = public(source)
    assert (model.name, model.signature, model.trainable) == ("up.onnx", Signature(3, 3, 2), True)
    before, tuned = model(ODD), Twice(copy.deepcopy(model))
    tuned(ODD).mean().backward()
    torch.optim.SGD(tuned.model.parameters(), 0.5).step()
    assert (tuned.model(ODD) - before).abs().mean() > 0.05
    assert torch.equal(model(ODD), before)

    export_onnx(tuned, IMAGES[:2], tmp_path / "copy.onnx")
    source.unlink()
    onnx.checker.check_model(tmp_path / "copy.onnx")
    assert [entry.domain for entry in onnx.load(tmp_path / "copy.onnx").opset_import] == [""]
    torch.testing.assert_close(OnnxModule(tmp_path / "copy.onnx")(ODD), tuned(ODD))
    again = public(tmp_path / "copy.onnx")
    assert again.exportable
    torch.testing.assert_close(again(ODD), tuned(ODD))
    model.load_state_dict(tuned.model.state_dict())
    assert torch.equal(model(ODD), tuned.model(ODD))


@pytest.mark.slow
def test_a_graph_that_cannot_be_converted_is_still_exported(tmp_path):
    nodes = [("Cast", "x", "h", {"to": 10}), ("Conv", "h w", "c", {"pads": [1] * 4}), ("Cast", "c", "y", {"to": 1})]
    path = onnx_file(tmp_path / "half.onnx", nodes, {"w": np.float16(BLUR[::4])})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("onnx2pytorch.ConvertModel", None)
        model = public(path)
    assert (model.trainable, model.exportable) == (False, True)
    torch.testing.assert_close(copy.deepcopy(model)(ODD), F.avg_pool2d(ODD, 3, 1, 1), atol=2e-3, rtol=0)


def test_a_stated_feed_is_built_in(tmp_path):
    metadata = {"Image.NominalPixelRange": "NominalRange_0_255", "Image.BitmapPixelFormat": "Bgr8"}
    path = onnx_file(
        tmp_path / "m.onnx",
        [("Add", "x lift", "y")],
        {"lift": np.float32([25.5, 0, 0])},
        ("n", "h", "w", 3),
        metadata=metadata,
    )
    x = ODD.clone().requires_grad_()
    y = public(path)(x)
    assert y.requires_grad
    torch.testing.assert_close(y, ODD + torch.tensor([0, 0, 0.1])[:, None, None])


def test_an_unstated_feed_is_worked_out(tmp_path):
    torch.testing.assert_close(public(inverter(tmp_path / "m.onnx", 255))(ODD), 1 - ODD)


@pytest.mark.slow
def test_a_fixed_size_is_resized_to_as_for_a_target(tmp_path):
    path = upscaler(tmp_path / "up.onnx", shape=(1, 3, 24, 32))
    model, image = public(path), ODD[0].permute(1, 2, 0).numpy()
    np.testing.assert_allclose(model(ODD)[0].detach().permute(1, 2, 0), ask(path, image), atol=1e-4)
    assert model.exportable


class Halving(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop = nn.BatchNorm2d(12), nn.Dropout()

    def forward(self, x):
        return {"loss": x.mean(), "picture": F.pixel_shuffle(self.drop(self.norm(F.pixel_unshuffle(x, 2))), 2)}


def test_a_module_is_padded_for_and_never_changed():
    own = Halving().requires_grad_(False)
    weights, model = copy.deepcopy(own.state_dict()), public(own).train()
    torch.testing.assert_close(model(ODD), ODD, atol=1e-4, rtol=0)
    assert model.trainable
    model(ODD).sum().backward()
    torch.optim.SGD(model.parameters(), 1).step()
    assert own.training
    torch.testing.assert_close(own.state_dict(), weights)


class Rebuilding(nn.Module):
    """Folds its weights anew at each call."""

    def __init__(self):
        super().__init__()
        self.halves, self.conv = nn.Parameter(torch.tensor(BLUR[::4]) / 2), nn.Conv2d(3, 3, 3, padding=1, bias=False)

    def forward(self, x):
        self.conv.weight.data = self.halves.data * 2
        return self.conv(x)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("form", ["module", "rebuilding", "script"])
def test_tuned_pytorch_weights_are_the_ones_exported(tmp_path, form):
    source = Rebuilding()
    source(ODD)
    model = public({"module": source.conv, "rebuilding": source, "script": torch.jit.script(source.conv)}[form])
    assert model.trainable
    assert form != "module" or model.exportable
    tuned = copy.deepcopy(model)
    tuned(ODD).mean().backward()
    torch.optim.SGD(tuned.parameters(), 0.5).step()
    export_onnx(tuned, IMAGES[:2], tmp_path / "copy.onnx")
    torch.testing.assert_close(OnnxModule(tmp_path / "copy.onnx")(ODD), tuned(ODD))
    assert (tuned(ODD) - source(ODD)).abs().mean() > 0.05


def test_a_numpy_function_is_only_a_baseline():
    model = public(lambda x: np.sqrt(x.numpy()))
    assert (model.trainable, model.exportable) == (False, False)
    torch.testing.assert_close(model(ODD), ODD.sqrt())


def test_a_tflite_file_is_only_a_baseline(tmp_path):
    model = PublicModels([tflite_file(tmp_path / "m.tflite", (40, 56))])(IMAGES / 2, lambda signature: True)[0]
    assert (model.trainable, model.exportable) == (False, False)
    torch.testing.assert_close(model(IMAGES / 2), IMAGES)


def test_grey_and_colour_models_serve_for_each_other(tmp_path):
    grey = public(onnx_file(tmp_path / "grey.onnx", [("Mul", "x x", "y")], shape=("n", 1, "h", "w"), metadata=UNIT))
    colour = public(onnx_file(tmp_path / "colour.onnx", [("Mul", "x x", "y")], metadata=UNIT), IMAGES[:, :1])
    assert (grey.signature, colour.signature) == (Signature(3, 3, 1), Signature(1, 1, 1))
    torch.testing.assert_close(grey(ODD), ODD**2)
    torch.testing.assert_close(colour(ODD[:, :1]), ODD[:, :1] ** 2)


def test_each_plausible_feed_is_a_model_of_its_own(tmp_path, monkeypatch):
    feeds = [Candidate(Feed((0, high), output_range=(0, high))) for high in (1, 2)]
    monkeypatch.setattr("copyrisk.public.building.plausible_feeds", lambda target, images: Outcome(feeds))
    one, other = PublicModels([inverter(tmp_path / "m.onnx", 1)])(IMAGES, lambda signature: True)
    assert (one.name, other.name) == ("m.onnx (feed 1)", "m.onnx (feed 2)")
    torch.testing.assert_close((one(ODD), other(ODD)), (1 - ODD, 0.5 - ODD))


def test_a_function_that_takes_one_image_is_given_batches():
    def one(x):
        (image,) = x
        return curved(image)

    torch.testing.assert_close(public(one)(ODD), curved(ODD))


@pytest.mark.slow
def test_a_hub_classifier_keeps_its_crop_and_its_class_names(tmp_path):
    import transformers

    torch.manual_seed(0)
    names = dict(enumerate(["ant", "bee", "cat"]))
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], id2label=names)
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 28}, crop_pct=0.875)
    for part in (transformers.ResNetForImageClassification(config), processor):
        part.save_pretrained(tmp_path)
    model, image = public(tmp_path), pictures(1, size=(48, 96))[0]
    assert (model.signature, model.classes, model.trainable) == (Signature(3, 3), ("ant", "bee", "cat"), True)
    scores = model(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)[0].detach()
    np.testing.assert_allclose(scores, ask(f"hf:{tmp_path}", image).scores, atol=0.01 * float(scores.std()))
