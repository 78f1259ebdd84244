"""Where the fast recipe begins."""

import numpy as np
import pytest
import torch
from material import answer, lopsided, pictures
from skimage import data

import copyrisk
from copyrisk.tasks.image.attack import regularisation as rehearsal
from copyrisk.tasks.image.networks.pretrained import DENOISER, UPSCALER


def audit(noisy, clean, out):
    pair = [image.clip(0, 255).astype(np.uint8) for image in (noisy, clean)]
    return copyrisk.audit(pair=pair, steps=4, align=False, out=out)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_one_hard_texture_does_not_cost_a_denoiser_its_pretrained_start(tmp_path, seed):
    rng = np.random.default_rng(seed)
    clean = data.moon()[:128, :192, None].astype(float)
    clean[:48] += rng.normal(0, 35, (48, 192, 1))  # kept by the target, though it looks like noise
    result = audit(clean + rng.normal(0, 15, clean.shape), clean, tmp_path)
    assert "pretrained network" in result.draws[0].notes[0]


@pytest.mark.slow
def test_the_grey_denoiser_is_a_better_baseline_than_the_restorer_for_noise(tmp_path):
    clean = data.page()[:, :256, None].astype(float)
    result = audit(clean + np.random.default_rng(0).normal(0, 25, clean.shape), clean, tmp_path)
    assert result.baseline.name == "a generic pretrained denoiser"


@pytest.mark.slow
def test_a_query_that_is_all_texture_does_not_unteach_calm_regions(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)

    def pair(clean, removed):
        noisy = (clean + rng.normal(0, 25, clean.shape)).clip(0, 255).astype(np.uint8)[..., None]
        denoised = answer(DENOISER.model(DENOISER.geometry), noisy)
        return noisy, (removed * denoised + (1.0 - removed) * noisy).round().astype(np.uint8)

    options = {
        "pair": pair(np.kron(rng.choice([70, 190], (32, 32)), np.ones((3, 3))), 0.75),
        "test_pair": pair(data.moon()[:96, :96], 1),
        "align": False,
    }
    rehearsed = copyrisk.audit(steps=60, out=tmp_path / "with", **options)
    assert "pretrained network" in rehearsed.draws[0].notes[0]
    monkeypatch.setattr(rehearsal, "ENOUGH", 0)
    assert rehearsed.fidelity.value > copyrisk.audit(steps=60, out=tmp_path / "without", **options).fidelity.value + 2


@pytest.mark.slow
def test_a_linear_filter_is_recovered_from_a_query_that_is_mostly_flat(tmp_path):
    query = np.full((128, 128, 3), 200, np.uint8)
    query[40:90, 30:100] = np.random.default_rng(0).integers(256, size=(50, 70, 3))
    result = copyrisk.audit(lopsided, [query], test=pictures(4), steps=2, out=tmp_path)
    assert result.fidelity.value > 45


@pytest.mark.slow
def test_an_upscaler_that_the_start_hardly_explains_is_still_fitted_with_caution(tmp_path):
    def grainy(x):
        y = UPSCALER.model(UPSCALER.geometry)(x)
        return y + 0.1 * torch.sin(3000 * y)

    result = copyrisk.audit(grainy, pictures(8, size=(24, 24)), steps=2, out=tmp_path)
    assert "began from the pretrained network" in result.draws[0].notes[0]
