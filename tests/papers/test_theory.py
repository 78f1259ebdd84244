"""The first paper's theorem 1 and figure 8, and the measures of its figure 9."""

import runpy
import sys
from itertools import combinations

import numpy as np
import pytest
import torch
from material import ROOT, picture
from torch.nn import functional as F

import copyrisk
from copyrisk.tasks.image.explain.patches import entropy, similarity
from copyrisk.tasks.image.explain.receptive_field import least_pixels


def filter_error(width, channels, size):
    """How far from a random filter gradient flow ends. From zero, that is the smallest exact fit."""
    torch.manual_seed(0)
    weights = torch.randn(1, channels, width, width, dtype=torch.float64)
    query = torch.rand(1, channels, *size, dtype=torch.float64)
    patches, answer = F.unfold(query, width, padding=width // 2)[0].T, F.conv2d(query, weights, padding="same").ravel()
    found = patches.pinverse() @ answer
    assert torch.allclose(patches @ found, answer)  # on the query itself, every copy is perfect
    return float((found - weights.ravel()).norm())


@pytest.mark.parametrize(("width", "channels"), [(3, 1), (5, 1), (7, 1), (3, 3)])
def test_a_linear_filter_is_recovered_once_the_query_is_large_enough_and_not_before(width, channels):
    for size in np.ndindex(5, 5):
        rows, columns = np.add(size, width - 1).tolist()
        error = filter_error(width, channels, (rows, columns))
        assert error < 1e-8 if rows * columns >= least_pixels(width, channels) else error > 1e-3


def test_area_alone_is_not_enough():
    """A strip never meets the filter's outer rows, which the theorem as printed leaves out."""
    assert filter_error(5, 1, (2, 100)) > 0.1


@pytest.mark.slow
def test_an_audit_recovers_a_filter_from_a_large_query_alone(tmp_path):
    rng = np.random.default_rng(0)
    weights = torch.from_numpy(rng.normal(1 / 81, 0.03, (1, 1, 9, 9))).float()
    small, large, *tests = (rng.random((side, side, 1), np.float32) for side in (8, 64, 32, 32))

    def fidelity(query):
        options = {"test": tests, "steps": 1, "out": tmp_path / str(len(query))}
        return copyrisk.audit(lambda x: F.conv2d(x, weights, padding=4), [query], **options).fidelity.value

    assert small.size < least_pixels(9, 1) < large.size
    assert fidelity(small) < 30 and fidelity(large) > 60


def test_four_answers_give_a_cubic_away(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["polynomial.py", str(tmp_path / "chart.png")])
    runpy.run_path(str(ROOT / "examples/polynomial.py"))
    counts, training, copying = np.loadtxt(capsys.readouterr().out.splitlines(), skiprows=1).T
    assert copying[counts < 4].min() > 1e-3 and copying[counts >= 4].max() < 1e-20
    assert training.min() > 1e-5 and (np.diff(training[counts >= 4]) < 0).all()
    assert (tmp_path / "chart.png").stat().st_size


def test_entropy_counts_bits_within_patches():
    levels = np.arange(64).reshape(8, 8, 1)
    assert entropy(np.tile(levels, (2, 3, 3)) / 255) == pytest.approx(6)
    assert entropy(np.tile(levels % 4, (2, 3, 1)) / 255) == pytest.approx(2)
    assert entropy(levels.repeat(8, axis=0).repeat(8, axis=1) / 255) == 0


def test_similarity_is_the_mean_correlation_of_pairs():
    image = picture(0, (35, 26), 1) / 255
    patches = [image[top : top + 8, left : left + 8].ravel() for top in range(0, 32, 8) for left in range(0, 24, 8)]
    assert similarity(image) == pytest.approx(np.mean([np.corrcoef(a, b)[0, 1] for a, b in combinations(patches, 2)]))
    assert similarity(np.tile(image[:8, :8], (3, 3, 1))) == pytest.approx(1)
    assert similarity(np.zeros((16, 16, 5))) == pytest.approx(1)
