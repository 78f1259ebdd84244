"""Pretrained heads and public models, as baselines and as members of the copy."""

import json

import numpy as np
import onnx
import pytest
import torch
from classifier_helpers import audit, offline, read_csv, tinted  # noqa: F401
from torch import nn

import copyrisk
from copyrisk.networks.onnx_graph import export_onnx
from copyrisk.runtime import onnx_session
from copyrisk.tasks.classifier.attack.job import Answered
from copyrisk.tasks.classifier.attack.naming import imagenet_spellings, naming
from copyrisk.tasks.classifier.networks import backbones


def named(winners, names=None, outputs=1000, own=None, chosen=None):
    """Of a head that gives `chosen` outputs where the target gave `winners`. `names` are all the target's classes."""
    classes = names or list(dict.fromkeys(winners))
    labels, images = torch.tensor([classes.index(name) for name in winners]), torch.zeros(len(winners), 1, 1, 1)
    answered = Answered(images, labels, labels, labels, None, classes, complete=bool(names))
    return naming(answered, outputs, own, lambda x: torch.eye(outputs)[chosen[: len(x)]])


def numbers(count):
    return list(map(str, range(count)))


def test_classes_by_number():
    assert named(["7"], numbers(1000)) == numbers(1000)
    assert named(["8", "501"], numbers(1001), chosen=[7, 500]) == numbers(1001)[1:]
    assert named(["7", "500"], numbers(1001), chosen=[7, 500]) == numbers(1000)
    assert named(["7", "500"], chosen=[7, 500]) == numbers(1000)
    assert named(["LABEL_8", "LABEL_501"], chosen=[7, 500])[999] == "LABEL_1000"
    assert named(["7", "500"], numbers(1000), 1001, chosen=[8, 501]) == [None, *numbers(1000)]


def test_other_classes_are_not_taken_for_imagenets():
    assert not named(["7"], numbers(10)) and not named(["7"], numbers(100))
    assert not named(["3", "9"]) and not named(["cat", "dog", "truck"])
    assert not named(["7", "99"], chosen=[300, 500])


@pytest.mark.parametrize(
    ("seen", "unseen"),
    [
        (("tench", "great white shark"), "tiger shark"),
        (("tench", "great_white_shark"), "tiger_shark"),
        (("Tench", "Great White Shark"), "Tiger Shark"),
        (("n01440764", "n01484850"), "n01491361"),
        (("tench, Tinca tinca", "White Shark"), "tiger shark, Galeocerdo cuvieri"),
    ],
)
def test_classes_that_no_query_won_are_spelt_as_the_target_spells(seen, unseen):
    found = named(list(seen), chosen=[0, 2])
    assert (found[0], found[2], found[3]) == (*seen, unseen)


def test_a_head_keeps_to_the_targets_classes_once_those_are_known():
    for found in (
        named(["tench"], ["goldfish", "tench"], chosen=[0]),
        named(["tench", "goldfish"] * 50, chosen=[0, 1] * 50),
    ):
        assert found[:2] == ["tench", "goldfish"] and not any(found[2:])


def test_a_public_model_is_matched_by_its_names_or_else_by_their_order():
    assert named(["b", "a"], outputs=3, own=("A", "B", "C")) == ["a", "b", "c"]
    assert named(["b"], ["b", "a"], outputs=2, chosen=[0]) == ["b", "a"]
    assert named(["tench"], outputs=1001, own=("background", *imagenet_spellings()[1]))[1] == "tench"


class Wide(nn.Module):
    """So many classes that most tests get one which no query won."""

    def __init__(self, classes=1000):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(192, classes, generator=torch.Generator().manual_seed(0)))

    def forward(self, x):
        return (x - x.mean((2, 3), keepdim=True)).flatten(1) @ self.weight


@pytest.mark.slow
@pytest.mark.parametrize(("answers", "background"), [("scores", 0), ("labels", 1)])
def test_the_imagenet_head_is_a_baseline_that_the_copy_keeps_up_with(tmp_path, monkeypatch, answers, background):
    class Tiny(backbones.ResNet):
        """Its head gives the target's scores, but for a fifth of the classes."""

        width = 192

        def __init__(self, shape, side):
            backbones.Backbone.__init__(self, shape, side)
            self.net = nn.ModuleDict({"fc": nn.Linear(192, 1000)})

        def forward(self, x):
            return (x - x.mean((2, 3), keepdim=True)).flatten(1)

    weights = {"fc.weight": Wide().weight.T * (torch.arange(1000) % 5 > 0)[:, None], "fc.bias": torch.zeros(1000)}
    monkeypatch.setitem(backbones.BACKBONES, "resnet", Tiny)
    monkeypatch.setattr("copyrisk.networks.pretrained.downloaded", {Tiny.repository: weights}.get)
    wide = Wide()
    result = audit(
        tmp_path, lambda x: nn.functional.pad(wide(x), [background, 0], value=-99), answers=answers, kind="classifier"
    )
    assert result.baseline.name == "ResNet-18's own ImageNet head" and 0.6 < result.baseline.value < 1
    assert all(point.value >= result.baseline.value for point in result.curve)
    assert any(one.fidelity == 1 for one in result.classifier.classes if not one.queries)


@pytest.mark.slow
def test_a_copy_on_the_target_itself_needs_no_query_and_no_public_file(tmp_path):
    path, target = tmp_path / "public.onnx", Wide(40)
    export_onnx(target, torch.rand(2, 3, 8, 8), path, free_size=False)
    result = audit(tmp_path / "run", target, public=[path, lambda x: -target(x)], answers="labels")
    assert (result.verdict, result.baseline.name, result.baseline.value) == ("no-query-needed", "public.onnx", 1)
    assert result.fidelity.value == 1

    path.unlink()
    images = tinted(20, seed=5)[0]
    x = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous() / 255
    expected = list(map(str, target(x).argmax(1).tolist()))
    assert [label for _, label in read_csv(copyrisk.apply(result, images, tmp_path / "out.csv")[0])[1:]] == expected
    exported = copyrisk.export(result, tmp_path / "copy.onnx").path
    classes = np.array(json.loads(onnx.load(exported).metadata_props[0].value))
    assert classes[onnx_session(exported).run(None, {"input": x.numpy()})[0].argmax(1)].tolist() == expected


@pytest.mark.slow
def test_a_public_model_with_its_classes_in_another_order_is_learned(tmp_path):
    target = Wide(6)
    result = audit(tmp_path, target, tinted(200)[0], public=lambda x: target(x).roll(1, 1), queries=100)
    assert result.baseline.value < 0.5 and result.fidelity.value > 0.9
