"""`--student file.py:name`."""

import pytest
import torch
from material import Counted, curved, picture, pictures
from torch.nn import functional as F

import copyrisk
from copyrisk.plugins import Reference
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.own import Own, in_file

IMAGES = pictures(3, size=(17, 19))
NETS = """
import pathlib
import torch
from torch import nn

pathlib.Path(__file__).with_suffix(".ran").touch()

def halving(inputs, outputs, scale):
    return nn.Sequential(nn.Conv2d(inputs, outputs * (2 * scale) ** 2, 2, 2), nn.PixelShuffle(2 * scale))

class Plain(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 3, 3, padding=1)

class Moody(Plain):
    def forward(self, x):
        return super().forward(x) if x.mean() > 0.5 else x * self.bias[0]

class Detached(Plain):
    def forward(self, x):
        return super().forward(x).detach()

module, number = Plain(), lambda: 3
weightless, shrinking = lambda: nn.ReLU(), nn.Conv2d(3, 3, 3)
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "nets.py").write_text(NETS)
    return tmp_path / "nets.py"


def grey_and_larger(x):
    return F.interpolate(curved(x)[:, :1], scale_factor=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "name", "target", "shape"),
    [("paper", "halving", grey_and_larger, (42, 66, 1)), ("fast", "module", curved, (21, 33, 3))],
)
def test_run_opens_without_the_file_and_refuses_a_changed_one(tmp_path, file, recipe, name, target, shape):
    def audit():
        return copyrisk.audit(
            target, IMAGES, student=f"{file}:{name}", recipe=recipe, queries=1, steps=8, out=tmp_path / "run"
        )

    result = audit()
    assert result.draws[0].student == f"nets.py:{name}"
    file.with_suffix(".ran").unlink()
    assert copyrisk.load_copy(result)(picture(0, (21, 33))).shape == shape
    assert copyrisk.export(result, tmp_path / "copy.onnx").difference == 0
    assert not file.with_suffix(".ran").exists()
    if recipe == "fast":
        file.write_text(NETS.replace("3, padding=1", "5, padding=2"))
        with pytest.raises(copyrisk.InputError, match="different student file"):
            audit()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "complaint"),
    [
        ("", "name the student's module or factory too"),
        ("/gone.py:Plain", "does not exist"),
        (":absent", "no module or function called 'absent'"),
        (":number", "must make a torch.nn.Module, not int"),
        (":weightless", "no parameters to train"),
        (":shrinking", "at its input's size"),
        (":Detached", "cannot be trained"),
        (":Moody", "must work as ONNX at any size"),
    ],
)
def test_a_bad_network_costs_no_query(tmp_path, file, ending, complaint):
    target = Counted(curved)
    with pytest.raises(copyrisk.InputError, match=complaint) as caught:
        copyrisk.audit(target, IMAGES, student=f"{file}{ending}", out=tmp_path / "run")
    assert not target.images and "\n" not in str(caught.value)


def test_a_module_lends_no_weights_and_must_suit_the_target(file):
    own = Own(Reference.parse(f"{file}:module"))
    assert not torch.equal(own.build(Geometry(3, 3)).net.weight, own.source.weight)
    with pytest.raises(copyrisk.InputError, match=r"does not map 3 channels to 3 at ×4.*--reuse"):
        own.build(Geometry(3, 3, 4))


def test_a_file_is_never_taken_for_a_classifiers_student():
    assert not in_file("bayes:resnet18")
    assert all(in_file(name) for name in ("bayes.py:resnet18", "bayes:v2/net.py:Net", r"C:\net.py:Net"))
