"""Students, the paper's recipe, tiling and export."""

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from material import budget, curved, picture, pictures, training_set
from PIL import Image
from torch import nn
from torch.nn import functional as F

import copyrisk
from copyrisk.attacks.muon import orthogonalise
from copyrisk.images.pixels import Ranges
from copyrisk.papers.single_query import recipe as paper
from copyrisk.tasks.image import copy as copies
from copyrisk.tasks.image.attack import fast, mapped
from copyrisk.tasks.image.attack.queries import mosaics
from copyrisk.tasks.image.attack.windows import Sampler
from copyrisk.tasks.image.networks.corrected import Corrected
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.linear import Filter
from copyrisk.tasks.image.networks.pretrained import start_for
from copyrisk.tasks.image.networks.same import reinitialised

SMALL = pictures(8, size=(33, 37))


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["paper", "fast"])
@pytest.mark.parametrize("student", ["dncnn", "dncnn-plain", "srcnn", "edsr"])
def test_each_student_fits_other_channels_and_scales(tmp_path, student, recipe):
    def grey_and_larger(x):
        return F.interpolate(curved(x)[:, :1], scale_factor=2)

    images = pictures(3, size=(17, 19))
    result = copyrisk.audit(grey_and_larger, images, student=student, recipe=recipe, steps=2, out=tmp_path)
    assert result.draws[0].student == student
    assert copyrisk.load_copy(result)(SMALL[0]).shape == (66, 74, 1)


@pytest.mark.slow
def test_paper_recipe_is_adam_on_l2_with_its_schedule(tmp_path):
    x, y = torch.rand(2, 1, 1, 12, 12)
    net = nn.Conv2d(1, 1, 3, padding=1)
    plain = nn.Conv2d(1, 1, 3, padding=1)
    plain.load_state_dict(net.state_dict())
    recipe = paper.PaperRecipe(student="same", architecture=lambda: net)
    fitted = recipe.fit(training_set(x, y, 1 / 255), budget(tmp_path, steps=recipe.steps))

    adam = torch.optim.Adam(plain.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.MultiStepLR(adam, [1200, 1800], 0.1)
    for _ in range(2000):
        adam.zero_grad()
        F.mse_loss(plain(x), y).backward()
        adam.step()
        schedule.step()
    assert torch.allclose(fitted.model.cpu()(x), plain(x), atol=1e-5)


class Own(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.gain = nn.Conv2d(3, 3, 3, padding=1), nn.Parameter(torch.rand(3, 1, 1))

    def forward(self, x):
        return x + self.gain * self.conv(x)


def test_same_keeps_none_of_the_targets_weights():
    target = Own().requires_grad_(False)
    for old, new in zip(target.parameters(), reinitialised(target).parameters(), strict=True):
        assert new.isfinite().all() and new.requires_grad and not (old == new).any()


def test_same_keeps_none_of_the_targets_buffers():
    target = nn.Sequential(Own(), nn.BatchNorm2d(3))
    target[0].register_buffer("kernel", torch.rand(3, 3, 3, 3))
    target[0].table = torch.rand(256)
    target.train()(torch.rand(2, 3, 8, 8))
    student = reinitialised(target)
    for name in ("0.kernel", "1.running_mean", "1.running_var"):
        assert not (student.state_dict()[name] == target.state_dict()[name]).any()
    assert not (student[0].table == target[0].table).any()
    assert student[1].num_batches_tracked == 0


@pytest.mark.slow
def test_copy_with_a_users_architecture_opens_without_its_code(tmp_path):
    result = copyrisk.audit(Own(), SMALL, recipe="paper", steps=3, out=tmp_path / "run")
    assert result.draws[0].student == "same"
    assert copyrisk.load_copy(tmp_path / "run")(picture(0, (50, 21))).shape == (50, 21, 3)
    assert copyrisk.export(result, tmp_path / "own.onnx").path.exists()


@pytest.mark.slow
@pytest.mark.parametrize("geometry", [Geometry(3, 3), Geometry(1, 1, 3), Geometry(6, 2)])
def test_tiles_leave_no_seam(monkeypatch, geometry):
    model = Corrected(Filter.bicubic(geometry), start_for(geometry).load(geometry), views=(0, 6))
    copy = copies.ImageCopy(model, geometry, copies.Depths(inputs=Ranges(), outputs=Ranges(), types={}))
    image = picture(0, (101, 147), geometry.inputs).astype(np.float32) / 255
    whole = copy(image)
    monkeypatch.setattr(copies, "TILE", 32)
    assert np.abs(copy(image) - whole).max() < 1e-5


@pytest.mark.parametrize("geometry", [Geometry(1, 1), Geometry(3, 3), Geometry(3, 3, 2), Geometry(1, 1, 4)])
def test_pretrained_start_restores_at_other_geometries(geometry):
    clean = torch.zeros(1, geometry.inputs, 64, 64) + 0.3
    clean[..., 17:45, 22:51] = 0.7
    noise = 0.1 * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0)) * (geometry.scale == 1)
    x = F.interpolate(clean + noise, size=64 // geometry.scale, mode="bicubic", antialias=True)
    plain = Filter.bicubic(geometry)(x)
    assert F.mse_loss(plain + start_for(geometry).load(geometry)(x), clean) < 0.7 * F.mse_loss(plain, clean)


@pytest.mark.slow
def test_export_has_free_sizes_and_matches_apply(tmp_path):
    result = copyrisk.audit(curved, pictures(8), queries=1, steps=30, out=tmp_path / "run")
    session = onnxruntime.InferenceSession(copyrisk.export(result, tmp_path / "copy.onnx").path)
    copy = copyrisk.load_copy(result)
    assert copy.model.views
    for size in ((31, 90), (64, 5)):
        image = picture(77, size)
        (y,) = session.run(None, {"input": image.transpose(2, 0, 1)[None].astype(np.float32) / 255})
        assert np.abs(y[0].transpose(1, 2, 0) * 255 - copy(image)).max() < 0.51
    assert str(tmp_path.home()).encode() not in (tmp_path / "copy.onnx").read_bytes()


@pytest.mark.slow
def test_fewer_views_give_the_same_in_apply_and_export(tmp_path):
    image = picture(77, (32, 40))
    result = copyrisk.audit(
        lambda x: F.avg_pool2d(x, 3, 1, 1) ** 2,
        pictures(8),
        degrade="noise:20",
        student="unet",
        queries=1,
        steps=60,
        out=tmp_path / "run",
    )
    whole, lone = (copyrisk.load_copy(result, views=views) for views in (None, 1))
    assert len(whole.model.views) > 1 and not np.array_equal(whole(image), lone(image))
    session = onnxruntime.InferenceSession(copyrisk.export(result, tmp_path / "copy.onnx", views=1).path)
    (y,) = session.run(None, {"input": image.transpose(2, 0, 1)[None].astype(np.float32) / 255})
    assert np.abs(y[0].transpose(1, 2, 0) * 255 - lone(image)).max() < 0.51
    (written,) = copyrisk.apply(result, [image], tmp_path / "out", views=1)
    assert np.array_equal(Image.open(written), lone(image))
    with pytest.raises(copyrisk.InputError, match="--views must be 1 or more"):
        copyrisk.load_copy(result, views=0)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(8, 70), st.integers(8, 70), st.integers(1, 3))
def test_validation_pixels_never_count_in_training(height, width, scale):
    y = torch.arange(height * width * scale**2).float().view(1, 1, height * scale, width * scale)
    sampler = Sampler(training_set(torch.zeros(1, 1, height, width), y), 24, torch.device("cpu"))
    held, trained = (set(w.y[w.weight > 0].tolist()) for w in (sampler.validation(), sampler.training(60)))
    assert held and trained and not held & trained


def test_muon_evens_out_singular_values():
    matrices = torch.randn(3, 40, 12, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, 1.5, 12)
    values = torch.linalg.svdvals(orthogonalise(matrices))
    assert values.min() > 0.6 and values.max() < 1.25


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_fit_runs_on_the_gpu(tmp_path, recipe):
    torch.cuda.reset_peak_memory_stats()
    result = copyrisk.audit(curved, pictures(8), recipe=recipe, queries=1, steps=200, out=tmp_path)
    assert torch.cuda.max_memory_allocated() > 0
    assert result.images.curve[-1].value > result.images.curve[0].value


@pytest.mark.slow
@pytest.mark.parametrize(("student", "module"), [("unet", "local"), ("style", "style")])
def test_fit_works_in_bfloat16(tmp_path, monkeypatch, student, module):
    monkeypatch.setattr(f"copyrisk.tasks.image.attack.{module}.native_bf16", lambda device: True)
    options = {"images": pictures(8, size=(16, 16)), "student": student, "queries": 1}
    short, long = (copyrisk.audit(curved, steps=steps, out=tmp_path / str(steps), **options) for steps in (1, 12))
    assert long.fidelity.value > short.fidelity.value


@pytest.mark.slow
def test_added_blocks_start_from_the_pretrained_function_and_are_stored(tmp_path, monkeypatch):
    def audit(name):
        return copyrisk.audit(curved, pictures(8), queries=1, steps=6, out=tmp_path / name)

    plain = audit("plain")
    monkeypatch.setattr(fast, "plan_for", lambda *_: fast.Plan(40, 4, (32, 56, 64), (2, 3, 3)))
    grown = audit("grown")
    assert copyrisk.load_copy(grown).model.reach > copyrisk.load_copy(plain).model.reach
    assert grown.fidelity.value == pytest.approx(plain.fidelity.value, abs=0.5)


def test_mosaic_favours_detail_but_keeps_calm_regions():
    rng = np.random.default_rng(0)
    image = (rng.integers(2, size=(640, 640, 1)) * np.repeat([30, 100], 320)[:, None, None]).astype(np.uint8)
    (sheet,) = mosaics([image], (320, 320), 1, 1, rng)
    assert 0.55 < (sheet == 100).sum() / (sheet > 0).sum() < 0.9


def test_answers_keep_their_values_when_their_pages_are_handed_back(tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "RESIDENT_BYTES", 0)
    images = [*pictures(2, size=(33, 35)), np.random.default_rng(0).random((9, 7, 1), np.float32)]
    kept = mapped.MappedImages(images, tmp_path)
    for _ in range(2):
        assert all(np.array_equal(*pair) for pair in zip(kept.images, images, strict=True))
        kept.note_reads(1000)
