"""Finding a watermark or JPEG in answers, and learning past them."""

from io import BytesIO

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from material import answer, curved, lopsided, picture, pictures
from PIL import Image
from scipy.stats import norm
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

import copyrisk
from copyrisk.attacks import budget as loop
from copyrisk.defences.specs import parse
from copyrisk.images.pixels import Range
from copyrisk.tasks.image.artefacts.jpeg import Jpeg
from copyrisk.tasks.image.artefacts.quantisation import expected
from copyrisk.tasks.image.artefacts.watermarks import find_mark
from copyrisk.tasks.image.attack.windows import Sampler
from copyrisk.tasks.image.task import ImageTask
from copyrisk.tensors import to_tensor

SIZE = 128, 160


def tensor(image):
    return to_tensor(Range().to_unit(np.atleast_3d(image)))


def compressed(image, quality, **options):
    file = BytesIO()
    Image.fromarray(image.squeeze()).save(file, "JPEG", quality=quality, **options)
    return np.atleast_3d(np.asarray(Image.open(file)))


def marked(image, spec="watermark"):
    unit = Range().to_unit(image)
    return Range().from_unit(parse(spec, ImageTask.catalogue, "").changed(unit))


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(5, 92), st.integers(0, 15), st.integers(0, 15), st.sampled_from([1, 3]), st.sampled_from([0, 2]))
def test_jpeg_is_recognised_in_a_cropped_picture(quality, top, left, channels, subsampling):
    image = compressed(picture(0, SIZE, channels), quality, subsampling=subsampling)[top:, left:]
    found = Jpeg.find(tensor(image))
    assert (found.quality, found.offset) == (quality, (-top % 8, -left % 8))
    if channels == 3 and quality > 30:
        assert found.chroma == (((-top % 16, -left % 16), True) if subsampling else (found.offset, False))


def test_other_pictures_are_not_taken_for_jpeg():
    blocks = picture(0, (16, 20)).repeat(8, 0).repeat(8, 1)
    stripes = np.tile(np.uint8([0, 0, 255, 255]), (64, 16))
    for image in (picture(0, SIZE), picture(1, SIZE) // 32 * 32, blocks, stripes, np.full(SIZE, 128, np.uint8)):
        assert Jpeg.find(tensor(image)) is None


def test_a_guess_and_jpeg_together_beat_either():
    clean = picture(0, SIZE)
    y, seen = tensor(clean), tensor(compressed(clean, 75))
    guess = y + 0.03 * torch.randn(y.shape, generator=torch.manual_seed(0))
    errors = [float((image - y).square().mean()) for image in (Jpeg.find(seen)(seen, guess), guess, seen)]
    assert errors[0] < 0.95 * min(errors[1:])


def test_what_was_changed_after_compression_is_kept():
    seen = tensor(compressed(picture(0, SIZE, 1), 50))
    edited = seen.clone()
    edited[..., 16:32, 16:32] = tensor(picture(1, (16, 16), 1))
    mended = Jpeg.find(edited)(edited, seen)
    assert (mended - edited).abs().max() < 1.5 / 255


def test_expected_value_is_near_the_truncated_normal_mean():
    generator = torch.manual_seed(0)
    guess = 10 * torch.rand(400, 64, generator=generator)
    rounded = (guess + 0.4 * torch.randn(guess.shape, generator=generator)).round()
    a, b = ((rounded + half - guess).numpy() / 0.4 for half in (-0.5, 0.5))
    exact = guess.numpy() + 0.4 * (norm.pdf(a) - norm.pdf(b)) / (norm.cdf(b) - norm.cdf(a))
    assert np.abs(expected(rounded, 1.0, guess).numpy() - exact).mean() < 0.02


@pytest.mark.parametrize("style", ["place=centre,opacity=0.3", "tiles=2,size=0.1", "place=top-left,opacity=1"])
def test_a_mark_is_found_beside_an_imperfect_guess(style):
    clean = data.chelsea()
    spec = f"watermark:{style}"
    guess = tensor(clean) + 0.01 * torch.randn(tensor(clean).shape, generator=torch.manual_seed(0))
    mask, truth = (
        find_mark(guess, tensor(marked(clean, spec)), guess).numpy(),
        parse(spec, ImageTask.catalogue, "").mask(*clean.shape[:2]),
    )
    assert mask[truth].mean() > 0.9 and mask.mean() < 0.2
    assert find_mark(guess, tensor(clean), guess) is None


def test_sparse_work_of_the_model_is_no_mark():
    clean = tensor(data.chelsea())
    streaked = clean.clone()
    streaked[..., 40:200, 30::50] += 0.4
    streaked[..., 40:200, 31::50] += 0.4
    assert find_mark(streaked, clean, streaked) is None  # removed, which the guess has not learned yet
    assert find_mark(streaked, streaked, clean) is None  # left alone, where the guess removes it
    assert find_mark(clean, streaked, clean) is not None


@pytest.mark.slow
def test_a_clean_pair_has_nothing_found(tmp_path):
    result = copyrisk.audit(
        curved, pictures(2, size=SIZE), test=pictures(4, first=9), queries=1, steps=20, out=tmp_path
    )
    assert (result.draws[0].marked, result.draws[0].jpeg, result.warnings) == (0, None, [])


@pytest.mark.slow
def test_a_published_pair_with_both_is_reported(tmp_path):
    before = picture(0, (192, 256))
    after = compressed(marked(answer(lopsided, before), "watermark:place=left,opacity=1"), 85)
    result = copyrisk.audit(pair=(before, after), queries=1, steps=20, align=False, out=tmp_path)
    said = " ".join(result.warnings)
    assert "found a watermark" in said and "JPEG of quality 85" in said


@pytest.mark.slow
def test_a_mark_in_the_held_out_region_does_not_pass_for_a_poor_copy(tmp_path):
    before = picture(0, (128, 384))
    after = marked(answer(lopsided, before), "watermark:place=right,size=0.02,opacity=1")
    result = copyrisk.audit(pair=(before, after), steps=4, align=False, out=tmp_path)
    assert result.images.unmarked > 50 > result.threshold > result.fidelity.value
    assert result.verdict == "unscored"


@pytest.mark.slow
def test_a_fit_to_cleaned_answers_resumes_exactly(tmp_path, monkeypatch):
    before = picture(0, SIZE)
    options = {"pair": (before, compressed(answer(curved, before), 60)), "steps": 12, "align": False}
    whole = copyrisk.audit(out=tmp_path / "whole", **options)

    def interrupt(stage, done):
        if stage == "Fitting" and done > 0.55:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        copyrisk.audit(out=tmp_path / "cut", progress=interrupt, **options)
    assert copyrisk.audit(out=tmp_path / "cut", **options).fidelity == whole.fidelity


@pytest.mark.slow
@pytest.mark.parametrize("spoil", [lambda image: image, lambda image: compressed(image, 70)], ids=["plain", "JPEG"])
def test_every_given_pair_is_fitted(tmp_path, monkeypatch, spoil):
    drawn, training = set(), Sampler.training

    def noted(sampler, count, **options):
        windows = training(sampler, 50 * count, **options)
        drawn.update((windows.x[:, 0, 0, 0] * 255).round().tolist())
        return training(sampler, count, **options)

    before = pictures(24, size=(48, 48))
    for number, image in enumerate(before):
        image[..., 0] = 100 + number
    monkeypatch.setattr(Sampler, "training", noted)
    after = [spoil(answer(curved, image)) for image in before]
    result = copyrisk.audit(pair=(before[:20], after[:20]), test_pair=(before[20:], after[20:]), steps=12, out=tmp_path)
    assert result.queries == 20 and drawn == set(range(100, 120))


@pytest.mark.slow
def test_what_the_copy_gets_wrong_is_never_left_out_as_a_watermark(tmp_path):
    def blacks_out(x):
        x = x.clone()
        x[..., 40:70, 50:90] = 0
        return x

    tests = pictures(4, first=50, size=SIZE)
    result = copyrisk.audit(blacks_out, pictures(2, size=SIZE), test=tests, queries=1, steps=5, out=tmp_path)
    copy = copyrisk.load_copy(result)
    outside = np.mean([peak_signal_noise_ratio(answer(blacks_out, image), copy(image)) for image in tests])
    assert result.fidelity.value == pytest.approx(outside, abs=0.01) and result.verdict != "copied"
