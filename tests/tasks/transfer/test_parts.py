"""The measures, the readers of masks, and the attack's closed forms."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from sklearn.metrics import jaccard_score

from copyrisk.attacks.ridge import ridge
from copyrisk.targets.base import Flag, Reply
from copyrisk.tasks.mask.answers import MaskFormat
from copyrisk.tasks.mask.overlap import MEAN_IOU, Overlap, boundary_score
from copyrisk.tasks.transfer.attack.queries import most_telling

FIELD = gaussian_filter(np.random.default_rng(0).normal(size=(40, 50, 1)), 4).astype(np.float32) * 200
CHANCE, YES = 1 / (1 + np.exp(-FIELD)), FIELD > 0
RAW, ALPHA = frozenset([Flag.RAW]), frozenset([Flag.ALPHA])
FORMS = {
    "logits": Reply(FIELD, flags=RAW),
    "chances": Reply(CHANCE, flags=RAW),
    "chances to 255": Reply(255 * CHANCE, flags=RAW),
    "8 bits": Reply(np.uint8(np.rint(255 * CHANCE))),
    "16 bits": Reply(np.uint16(65535 * YES)),
    "numbers": Reply(np.uint8(YES), flags=RAW),
    "two logits": Reply(np.dstack([-FIELD, FIELD]), flags=RAW),
    "two chances": Reply(np.dstack([1 - CHANCE, CHANCE]), flags=RAW),
    "alpha": Reply(np.uint8(np.dstack([0 * YES + 9, np.rint(255 * CHANCE)])), flags=ALPHA),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_mask_reads_alike(form):
    answers = MaskFormat(None)
    answers.meet([FORMS[form]])
    assert answers.columns == ["0", "1"]
    assert np.array_equal(answers.classes(FORMS[form], (40, 50)), YES[..., 0])
    assert np.array_equal(answers.logits(FORMS[form]).argmax(0), YES[..., 0])


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 2**32 - 1), st.integers(1, 6))
def test_mean_iou_pools_pixels_over_the_targets_classes(seed, classes):
    rng = np.random.default_rng(seed)
    truths, guesses = rng.integers(0, classes, (5, 6, 7)) * 40, rng.integers(0, classes + 1, (5, 6, 7)) * 40
    wanted = jaccard_score(truths.ravel(), guesses.ravel(), labels=np.unique(truths), average="macro")
    assert Overlap().compare(truths, guesses).mean == pytest.approx(wanted)


def test_the_interval_of_a_pooled_measure_is_that_of_a_bootstrap():
    rng = np.random.default_rng(0)
    truths = rng.random((60, 8, 8)) < rng.random((60, 1, 1))
    guesses = truths ^ (rng.random(truths.shape) < rng.random((60, 1, 1)) / 2)
    tallies = list(map(Overlap().tally, np.uint8(truths), np.uint8(guesses)))
    scores = Overlap().scores(tallies)
    found = MEAN_IOU.interval(scores.mean, scores.samples)
    again = [Overlap().scores([tallies[row] for row in rng.integers(60, size=60)]).mean for _ in range(100)]
    assert found.high - found.low == pytest.approx(4 * np.std(again), rel=0.2)


def test_boundaries_may_lie_a_pixel_apart():
    mask = np.uint8(np.arange(40) > 20).repeat(30).reshape(40, 30)
    assert boundary_score([(mask[1:], mask[:-1])]) == 1 and boundary_score([(mask[9:], mask[:-9])]) == 0


@pytest.mark.parametrize("count", [24, 400])
def test_ridge_finds_a_rule_and_does_not_flatter_noise(count):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(count, 4, generator=generator).repeat(1, 10)
    found = ridge(x, 3 * x[:, :1] + 5, torch.arange(count) % 8)
    torch.testing.assert_close(found.unseen, 3 * x[:, :1] + 5, atol=0.05, rtol=0)
    torch.testing.assert_close(x @ found.weight.T + found.bias, found.unseen, atol=0.05, rtol=0)
    # Each row has a twin in its own fold, which a fit that left out single rows would learn from.
    x, y = (torch.randn(count // 2, width, generator=generator).repeat_interleave(2, 0) for width in (40, 20))
    assert (ridge(x, y, torch.arange(count) // 2 % 8).unseen - y).square().mean() > 0.95 * y.var(0).mean()


def test_queries_cover_the_pool():
    groups = torch.arange(40) // 10
    features = torch.eye(4)[groups] + 0.01 * torch.randn(40, 4, generator=torch.Generator().manual_seed(0))
    order = list(most_telling(features, [3], 0))
    assert sorted([3, *order]) == list(range(40)) and len({0, *groups[order[:2]].tolist()}) == 3
