"""The published networks. Sizes are counted on the real ones, and the rest is tried on slimmer ones."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import timm
import torch
from material import Counted, budget, curved, picture, pictures, training_set
from torch import nn
from torch.nn import functional as F
from torch.optim.optimizer import register_optimizer_step_post_hook

import copyrisk
from copyrisk.images.pixels import Ranges
from copyrisk.papers.single_query import recipe as paper
from copyrisk.papers.single_query.networks.adapter import Adapted
from copyrisk.registry import KINDS, load
from copyrisk.tasks.image.attack import fast
from copyrisk.tasks.image.copy import Depths, ImageCopy
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.linear import Filter

PUBLISHED = {name: load(student.build) for name, student in KINDS["image"].students.items() if student.build}
DEPTHS = Depths(inputs=Ranges(), outputs=Ranges(), types={})
SLIM = {
    "swinir": {"DEPTHS": (2,)},
    "srgan": {"WIDTH": 4, "BLOCKS": 1},
    "bsrgan": {"BLOCKS": 1},
    "scunet": {"DEPTHS": (0, 2, 0, 0, 0, 0, 0)},
    "uformer": {"WIDTH": 2, "DEPTHS": (0, 0, 2, 1, 1, 1, 0, 0, 0)},
    "restormer": {"DEPTHS": (1, 0, 0, 0), "REFINEMENT": 0},
    "deblurgan": {"WIDTH": 2, "BLOCKS": 1},
    "deblurgan-v2": {"WIDTH": 4},
    "derain-cyclegan": {"WIDTH": 2, "ROUNDS": 2},
    "pix2pix": {"WIDTH": 2},
}


@pytest.fixture
def name(request):
    if request.param == "restormer" and not find_spec("spandrel_extra_arches"):
        pytest.skip("needs copyrisk[restormer]")
    return request.param


@pytest.fixture
def slim(name, monkeypatch):
    def shallow(*args, create=timm.create_model, **options):
        with torch.device("meta"):
            net = create(*args, **options)
        net.repeat = net.repeat_1 = net.repeat_2 = net.block8 = net.conv2d_7b = net.classif = nn.Identity()
        for layer in net.to_empty(device="cpu").modules():
            getattr(layer, "reset_parameters", lambda: None)()
        return net

    monkeypatch.setattr(timm, "create_model", shallow)
    for constant, value in SLIM[name].items():
        monkeypatch.setattr(sys.modules[PUBLISHED[name].__module__], constant, value)
    torch.manual_seed(0)
    return PUBLISHED[name]


def count(net):
    return sum(tensor.numel() for tensor in net.parameters())


# docs/students.md says where each figure comes from.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "geometry", "published"),
    [
        ("srcnn", Geometry(1, 1, 4), 57_281),
        ("edsr", Geometry(3, 3, 4), 1_517_571),
        ("dncnn", Geometry(1, 1), 557_057),
        ("dncnn-plain", Geometry(1, 1), 555_137),
        ("swinir", Geometry(3, 3, 4), 11_900_199),
        ("srgan", Geometry(3, 3, 4), 1_549_462),
        ("bsrgan", Geometry(3, 3, 4), 16_697_987),
        ("scunet", Geometry(3, 3), 17_946_072),
        ("uformer", Geometry(3, 3), 50_880_946),
        ("restormer", Geometry(3, 3), 26_126_644),
        ("deblurgan", Geometry(3, 3), 11_378_179),
        ("derain-cyclegan", Geometry(3, 3), 6_244_362 - 10_374),  # less two side outputs that feed nothing
        ("pix2pix", Geometry(3, 3), pytest.approx(54.414e6, abs=500)),
    ],
    indirect=["name"],
)
def test_parameter_counts_are_the_published_ones(monkeypatch, name, geometry, published):
    linspace = torch.linspace  # spandrel reads numbers from it, and the meta device holds none
    monkeypatch.setattr(torch, "linspace", lambda *args: linspace(*args, device="cpu"))
    with torch.device("meta" if name in SLIM else "cpu"):
        assert count(PUBLISHED[name](geometry)) == published


def test_deblurgan_v2_is_the_authors_network_less_the_layers_that_it_never_runs():
    with torch.device("meta"):
        net, backbone = PUBLISHED["deblurgan-v2"](Geometry(3, 3)), timm.create_model("inception_resnet_v2")
    unused = sum(count(backbone.get_submodule(layer)) for layer in ("repeat_2", "block8", "conv2d_7b", "classif"))
    assert count(net) + unused == 60_929_291


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "geometry"), [(paper.PaperRecipe, Geometry(3, 1, 2)), (fast.FastRecipe, Geometry(1, 2))]
)
@pytest.mark.parametrize("name", SLIM, indirect=True)
def test_each_trains_on_odd_sizes_and_reloads(tmp_path, name, slim, recipe, geometry):
    x, y = (
        torch.rand(1, geometry.inputs, 9, 11),
        torch.rand(1, geometry.outputs, 9 * geometry.scale, 11 * geometry.scale),
    )
    trained = []
    with register_optimizer_step_post_hook(
        lambda optimiser, *_: trained.extend(p for group in optimiser.param_groups for p in group["params"])
    ):
        fitted = recipe(student=name).fit(training_set(x, y, 1 / 255), budget(tmp_path, steps=1))
    assert len(trained) == len(list(fitted.model.parameters())) and all(tensor.isfinite().all() for tensor in trained)
    assert np.mean([bool(tensor.grad.any()) for tensor in trained]) > 0.9

    # After one step the fast recipe may trust its filter alone, and would then not run the network.
    blueprint = fitted.blueprint.model_copy(update={"views": (0,)})
    if recipe is fast.FastRecipe:
        fitted.model.views = (0,)
        fitted.model.trust.fill_(1)
    ImageCopy(fitted.model, geometry, DEPTHS, blueprint).save(tmp_path / "copy.safetensors")
    image = picture(0, (5, 13), geometry.inputs).astype(np.float32) / 255
    answer = ImageCopy.load(tmp_path / "copy.safetensors")(image)
    assert answer.shape == (5 * geometry.scale, 13 * geometry.scale, geometry.outputs)
    assert np.allclose(answer, ImageCopy(fitted.model, geometry, DEPTHS)(image), atol=1e-4)


@pytest.mark.parametrize("geometry", [Geometry(2, 3, 5), Geometry(6, 2, 3), Geometry(1, 1)])
def test_adapter_pads_crops_and_loses_no_channel(geometry):
    class Strict(nn.Module):
        def forward(self, x):
            assert x.shape[2] == x.shape[3] and x.shape[2] % 16 == 0
            return x

    x = torch.rand(2, geometry.inputs, 7, 19)
    y = Adapted(geometry, lambda *_: Strict(), reach=0, multiple=16, square=True, signed=True)(x)
    large = Filter.bicubic(Geometry(geometry.inputs, geometry.inputs, geometry.scale))(x)
    assert torch.allclose(y, large[:, torch.arange(geometry.outputs) % geometry.inputs], atol=1e-6)


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize("name", ["srgan", "derain-cyclegan", "pix2pix"], indirect=True)
def test_reach_is_exact_for_the_plain_convolutional_ones(slim, scale):
    """A NaN spreads to all that can see it, however faintly."""
    net = slim(Geometry(1, 1, scale)).eval()
    tile = -(-net.reach // net.multiple) * net.multiple
    x = torch.rand(1, 1, 4, 3 * tile)
    x[..., tile : 2 * tile] = torch.nan
    x = F.pad(x, [net.multiple, net.multiple])
    with torch.no_grad():
        spoilt = net(x).isnan().any(2).flatten()
    assert spoilt.any() and not spoilt[: net.multiple * scale].any() and not spoilt[-net.multiple * scale :].any()


@pytest.mark.parametrize("name", ["pix2pix", "deblurgan"], indirect=True)
def test_a_long_image_is_answered_as_if_whole(name, slim):
    """pix2pix by tiles that keep to its stride, and DeblurGAN, with instance norm, by not being cut."""
    copy = ImageCopy(slim(Geometry(1, 1)), Geometry(1, 1), DEPTHS)
    image = picture(0, (9, 1500 if name == "deblurgan" else 2500), 1).astype(np.float32) / 255
    with torch.no_grad():
        whole = copy.model.cpu()(torch.from_numpy(image).permute(2, 0, 1)[None])[0].permute(1, 2, 0).numpy()
    assert np.abs(ImageCopy(copy.model, copy.geometry, DEPTHS)(image) - whole).max() < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["swinir"], indirect=True)
def test_a_network_that_cannot_be_exported_says_so_and_still_applies(tmp_path, cli, name, slim):
    copyrisk.audit(curved, pictures(3, size=(9, 11)), student=name, recipe="paper", steps=1, out=tmp_path / "run")
    said = cli("export", tmp_path / "run", tmp_path / "copy.onnx")
    assert said.code == 2 and said.err.count("\n") == 1 and "SwinIR's code fixes the input's shape" in said.err
    assert not (tmp_path / "copy.onnx").exists()
    assert copyrisk.apply(tmp_path / "run", pictures(1, size=(9, 11)), tmp_path / "out")[0].exists()


def test_missing_extra_is_named_before_any_query(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "spandrel_extra_arches", None)
    target = Counted(curved)
    with pytest.raises(copyrisk.InputError, match=r"licence bars commercial use.*pip install '\.\[restormer\]'"):
        copyrisk.audit(target, pictures(3), student="restormer", out=tmp_path)
    assert not target.images


@pytest.mark.slow
def test_listing_and_a_plain_audit_import_no_library_of_networks(tmp_path):
    code = (
        "import sys, numpy, copyrisk; print(*copyrisk.available('students'));"
        "images = numpy.random.default_rng(0).integers(256, size=(3, 16, 16, 3), dtype='uint8');"
        "copyrisk.audit(lambda x: x**2, images, steps=1, out=sys.argv[1]); print(*sys.modules)"
    )
    said = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True)
    listed, imported = (set(line.split()) for line in said.stdout.splitlines())
    assert PUBLISHED.keys() <= listed
    assert not imported & {"spandrel", "spandrel_extra_arches", "timm"}
