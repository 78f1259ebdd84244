"""The share of the effect and the perceptual distance: known answers, and what an outsider computes."""

import numpy as np
import pytest
from material import answer, curved, picture, pictures, save
from PIL import Image
from torch import nn
from torch.nn import functional as F

import copyrisk
from copyrisk.cli.output import show_result
from copyrisk.tasks.image.likeness import as_seen, effect, flip

evaluate = pytest.importorskip("flip_evaluator").evaluate

IMAGES, TESTS = pictures(2), pictures(4, first=100)


def audit(model, images=IMAGES, test=TESTS, **options):
    return copyrisk.audit(model, images, test=test, **{"queries": 1, "steps": 2} | options)


def share(answers, guesses, plain):
    def rmse(images):
        return np.sqrt(np.mean([np.mean((a.astype(float) - b) ** 2) for a, b in zip(answers, images, strict=True)]))

    return 1 - rmse(guesses) / rmse(plain)


def test_share_is_pooled_over_images_and_averaged_over_draws():
    found = effect([0.08, 0], [[0, 0], [0.02, 0]], [0.16, 0.16])
    assert (found.size, found.copied, found.baseline) == pytest.approx((0.2, 0.75, -1))


@pytest.mark.slow
def test_effect_at_half_strength_is_half_copied(tmp_path):
    class Halfway(nn.Module):
        def forward(self, x):
            return 0.9 * x

    def recipe(oracle, pool, budget):
        oracle(pool[:1])
        return Halfway()

    result = audit(lambda x: 0.8 * x, recipe=recipe, out=tmp_path)
    assert result.images.effect.copied == pytest.approx(0.5, abs=0.01)


@pytest.mark.slow
def test_figures_are_what_an_outsider_computes_from_applied_files(tmp_path, capsys):
    tests = [picture(7, (40, 300)), *TESTS]
    result = audit(curved, test=save(tmp_path / "tests", tests), out=tmp_path / "run")
    copyrisk.apply(result, tmp_path / "tests", tmp_path / "applied")
    guesses = [np.asarray(Image.open(tmp_path / f"applied/{index}.png")) for index in range(len(tests))]
    answers = [answer(curved, image) for image in tests]

    def centre(image):
        return np.float32((image[:, 22:278] if image.shape[1] == 300 else image) / 255)

    distances = [evaluate(centre(a), centre(b), "LDR")[1] for a, b in zip(answers, guesses, strict=True)]
    scores = copyrisk.load(result.run).images
    assert scores.effect.copied == pytest.approx(share(answers, guesses, tests), abs=1e-4)
    assert scores.flip.copied == pytest.approx(np.mean(distances), abs=1e-4)
    assert scores.effect.copied > scores.effect.baseline and scores.flip.copied < scores.flip.baseline

    show_result(result)
    shown = [f"{100 * scores.effect.copied:.1f} %", f"{100 * scores.effect.baseline:.1f} %"]
    shown += [f"{scores.flip.copied:.3f}", f"{scores.flip.baseline:.3f}", "beyond handing back the input"]
    for text in (capsys.readouterr().out, result.report.read_text()):
        assert all(each in text for each in shown)


@pytest.mark.slow
def test_upscalers_effect_is_what_it_adds_to_bicubic(tmp_path):
    def model(x):
        return F.interpolate(x, scale_factor=2)

    enlarged = [np.asarray(Image.fromarray(image).resize((128, 128), Image.Resampling.BICUBIC)) for image in TESTS]
    errors = np.stack([answer(model, image) for image in TESTS]) / 255 - np.stack(enlarged) / 255
    found = audit(model, out=tmp_path).images.effect
    assert found.size == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.02)
    assert found.copied > 0.9 and 0 <= found.baseline < 0.5


@pytest.mark.slow
def test_identity_has_no_effect_to_share(tmp_path):
    deep = [image.astype(np.uint16) * 16 for image in pictures(6, size=(9, 9), channels=1)]
    result = audit(lambda x: x, deep[:2], deep[2:], out=tmp_path)
    assert dict(result.images.effect) == {"size": 0, "copied": None, "baseline": None}
    assert result.images.flip.baseline == 0
    assert "no share of it to copy" in result.report.read_text()


@pytest.mark.slow
def test_two_channels_have_a_share_but_no_look(tmp_path):
    images = pictures(6, channels=2)
    result = audit(lambda x: x.flip(1), images[:2], images[2:], out=tmp_path)
    assert result.images.effect.copied > 0.95 and result.images.flip is None
    assert "FLIP" not in result.report.read_text()


def test_colours_under_full_transparency_are_not_seen():
    one, other = (np.float32(picture(seed, channels=4) / 255) for seed in (1, 2))
    hidden = [image * np.float32([1, 1, 1, 0]) for image in (one, other)]
    found = flip([as_seen(hidden[0], True)], [[as_seen(hidden[1], True)]], [as_seen(one, True)])
    assert found.copied == 0 and found.baseline > 0.1
