"""With the real pretrained networks, which are downloaded."""

import pytest
import timm
import torch
from rules import IMAGES, TESTS, audit, strongest_colour
from torch.nn import functional as F

import copyrisk
from copyrisk.networks import pretrained

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def online():
    if not (pretrained.available(pretrained.RESNET) and pretrained.available(pretrained.DINO)):
        pytest.skip("the pretrained networks cannot be downloaded")


def test_a_backbone_that_is_the_target_needs_no_query(tmp_path):
    net, feed = timm.create_model("resnet18", num_classes=0).eval(), pretrained.ImageNetInput((3, 224, 224), 224)
    pretrained.load_published(net, pretrained.RESNET)

    def service(x):
        return F.normalize(net(feed.inputs(F.interpolate(x, (224, 224), mode="bicubic"))))

    result = audit(service, tmp_path, images=IMAGES[:8], test=TESTS[:8], queries=4)
    assert (result.kind, result.verdict, result.needed.queries) == ("embedding", "no-query-needed", 0)
    assert result.baseline.name == "ResNet-18's own pooled features" and result.fidelity.value > 0.9


def test_a_mask_copy_is_exported(tmp_path):
    result = audit(strongest_colour, tmp_path / "run", queries=8, test=TESTS[:4])
    assert "DINOv2" in result.draws[0].student
    exported = copyrisk.export(result, tmp_path / "copy.onnx")
    chances = copyrisk.networks.onnx_graph.OnnxModule(exported.path)(torch.rand(1, 3, *TESTS[0].shape[:2]))
    assert chances.shape == (1, 15, *TESTS[0].shape[:2]) and torch.allclose(chances.sum(1), torch.tensor(1.0))
