"""Targets whose verdict is known, and figures that an outsider can check."""

import numpy as np
import pytest
import torch
from material import Counted, answer, curved, lopsided, picture, pictures, save
from PIL import Image
from safetensors.torch import load_file
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch.nn import functional as F

import copyrisk
from copyrisk.images.pixels import digest
from copyrisk.runs.store import Store
from copyrisk.tasks.image.networks.pretrained import COLOUR_DENOISER, RESTORER
from copyrisk.tasks.image.networks.views import SPREAD

IMAGES, TESTS = pictures(4), pictures(5, first=100)


def audit(model, out, images=IMAGES, test=TESTS, **options):
    return copyrisk.audit(model, images, test=test, out=out, **{"queries": 1, "steps": 10} | options)


@pytest.mark.slow
@pytest.mark.parametrize("antialias", [False, True])
def test_bicubic_needs_no_query(tmp_path, antialias):
    result = audit(lambda x: F.interpolate(x, scale_factor=2, mode="bicubic", antialias=antialias), tmp_path)
    assert result.verdict == "no-query-needed"
    assert ("Pillow" if antialias else "OpenCV") in result.baseline.name
    assert result.fidelity.value > 50


@pytest.mark.slow
@pytest.mark.parametrize("noise", [torch.rand_like, lambda x: 0.2 + 0.05 * torch.randn_like(x)])
def test_random_output_is_not_copied(tmp_path, noise):
    result = audit(lambda x: noise(x), tmp_path, steps=40)
    assert result.verdict == "not-copied"
    assert result.fidelity.value > result.baseline.value - 0.2
    assert "safe" not in result.summary


@pytest.mark.slow
def test_lopsided_filter_is_copied_up_to_the_borders(tmp_path):
    result = audit(lopsided, tmp_path)
    assert (result.verdict, result.queries, result.evaluation_queries) == ("copied", 1, 5)
    assert result.fidelity.low > 55


@pytest.mark.slow
def test_network_learns_what_no_filter_can(tmp_path):
    short, long = (audit(curved, tmp_path / str(steps), steps=steps) for steps in (1, 120))
    assert long.fidelity.value > short.fidelity.value + 2
    assert long.verdict in ("partly-copied", "copied")
    assert long.images.curve[-1].value > long.images.curve[0].value


@pytest.mark.slow
def test_false_symmetries_are_dropped(tmp_path):
    def one_sided(x):
        return torch.maximum(x, x.roll(1, 3))

    note = audit(one_sided, tmp_path, steps=200).draws[0].notes[0]
    assert "flipping" in note
    assert "mirroring" not in note and "transposing" not in note


@pytest.mark.slow
def test_figure_equals_an_outsiders_from_the_applied_files(tmp_path):
    tests = save(tmp_path / "tests", [picture(seed, (50 + seed, 71)) for seed in range(10, 14)])
    result = audit(curved, tmp_path / "run", test=tests)
    copyrisk.apply(result, tests, tmp_path / "out")
    pairs = [
        (answer(curved, np.array(Image.open(path))), np.array(Image.open(tmp_path / "out" / path.name)))
        for path in tests.iterdir()
    ]
    assert result.fidelity.value == pytest.approx(np.mean([peak_signal_noise_ratio(*p) for p in pairs]), abs=1e-4)
    window = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    assert result.images.ssim == pytest.approx(np.mean([structural_similarity(*p, **window) for p in pairs]), abs=1e-4)


@pytest.mark.slow
def test_steps_repeat_exactly_and_test_images_never_shape_the_copy(tmp_path):
    for name, tests, seed in (("a", TESTS, 0), ("b", pictures(4, first=200), 0), ("c", TESTS, 1)):
        audit(curved, tmp_path / name, test=tests, seed=seed, degrade="noise:5")
    a, b, c = (load_file(tmp_path / name / "copy.safetensors") for name in "abc")
    assert all(torch.equal(a[key], b[key]) for key in a)
    assert not all(torch.equal(a[key], c[key]) for key in a)


@pytest.mark.slow
def test_twins_of_test_images_are_kept_from_the_attack(tmp_path):
    model = Counted(curved)
    result = audit(model, tmp_path / "run", images=[*TESTS, IMAGES[0]], queries=6)
    assert len({image.numpy().tobytes() for image in model.images}) == len(model.images) - 1 == 6 + len(TESTS)
    with Store(result.run / "ledger.sqlite") as store:
        assert {one.query.origin for one in store.exchanges("draw-1")} == {digest(IMAGES[0])}
    with pytest.raises(copyrisk.InputError, match="also a test image"):
        audit(model, tmp_path / "same", images=TESTS)


@pytest.mark.slow
def test_draws_and_queries_are_counted_and_held_to_the_budget(tmp_path):
    model = Counted(curved)
    result = copyrisk.audit(model, pictures(14), queries=2, draws=2, query_size="32x48", steps=2, out=tmp_path)
    assert (result.queries, result.evaluation_queries, result.total_queries) == (2, 7, 11)
    assert len(model.images) == 11 + 1
    assert sum(image.shape[1:] == (32, 48) for image in model.images) == 4
    assert result.fidelity.value == pytest.approx(np.mean([draw.fidelity for draw in result.draws]))
    first, second = (copyrisk.load_copy(result, draw)(IMAGES[0]) for draw in (1, 2))
    assert not np.array_equal(first, second)


@pytest.mark.slow
def test_busy_image_is_chosen_over_flat_ones(tmp_path):
    flat = [np.full((64, 64, 3), level, np.uint8) for level in (10, 90, 200)]
    assert audit(lopsided, tmp_path, images=[*flat, IMAGES[0]]).verdict == "copied"


@pytest.mark.slow
def test_ground_truth_is_scored_and_query_size_is_before_degradation(tmp_path):
    model = Counted(lambda x: F.interpolate(x, scale_factor=4))
    result = audit(model, tmp_path, degrade="bicubic:4", query_size="48x64")
    assert sum(image.shape[1:] == (12, 16) for image in model.images) == 1
    blocky = [Image.fromarray(t).resize((16, 16), Image.BICUBIC).resize((64, 64), Image.NEAREST) for t in TESTS]
    outside = np.mean([peak_signal_noise_ratio(t, np.array(b)) for t, b in zip(TESTS, blocky, strict=True)])
    assert result.images.truth.target.psnr == pytest.approx(outside, abs=0.05)


@pytest.mark.slow
def test_too_little_test_data_is_unscored_and_fails_every_gate(tmp_path):
    result = audit(lopsided, tmp_path, test=[picture(9, (24, 24))])
    assert (result.verdict, result.fidelity.low) == ("unscored", None)
    assert result.fails("copied")


@pytest.mark.slow
@pytest.mark.parametrize("start", [RESTORER, COLOUR_DENOISER], ids=lambda start: start.name)
def test_the_queries_get_no_credit_for_a_pretrained_network_or_its_views(tmp_path, start):
    target = start.model(start.geometry)
    target.views = SPREAD
    result = copyrisk.audit(target, pictures(8), degrade="noise:25", steps=2, out=tmp_path)
    assert result.baseline.name == f"a generic pretrained {start.name}"
    assert result.baseline.value > 70 and result.verdict == "no-query-needed"


@pytest.mark.slow
def test_unchanged_images_do_not_carry_a_model_past_the_threshold(tmp_path):
    def inverts_dark_pictures(x):
        return torch.where(x.mean((1, 2, 3), keepdim=True) < 0.35, 1 - x, x)

    dark = [image // 2 for image in pictures(5, first=200)]
    with pytest.raises(copyrisk.TargetError, match="3 of 8 test images came back unchanged"):
        audit(inverts_dark_pictures, tmp_path, test=[*TESTS[:3], *dark], steps=1)
    assert audit(inverts_dark_pictures, tmp_path, test=dark, steps=1).verdict != "no-query-needed"
