"""What a mark serves, and how far its p-values can be trusted."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from material import curved, lopsided, pictures
from rules import batch, scenes, sketch
from scipy.stats import binom
from torch.nn import functional as F

import copyrisk
from copyrisk.defences.evidence import Changes, Disagreement, Pattern, changed_label
from copyrisk.defences.keys import Secret
from copyrisk.tasks.image import pyramid
from copyrisk.tasks.image.quality import psnr

X = batch(pictures(4))
SMALL = batch(scenes(60))


def marked(model, spec="mark", key="key", customer="Acme", **options):
    return copyrisk.defend(model, spec, key=key, customer=customer, **options)


@pytest.mark.parametrize("x", [X, X[:, :1, :37, :53], X[..., :3, :2], 0 * X])
def test_a_marked_picture_stays_45_db_from_the_clean_one(x):
    served, clean = ((255 * each).round().numpy() / 255 for each in (marked(curved)(x), curved(x)))
    assert min(map(psnr, served, clean)) >= 45
    assert x.shape[2] < 9 or not x.any() or max(map(psnr, served, clean)) < 46


@pytest.mark.parametrize(("model", "x"), [(lopsided, X), (lambda x: 9 * x.mean((2, 3)), SMALL), (sketch, SMALL)])
def test_a_mark_follows_from_key_customer_and_image_alone(model, x):
    served = marked(model)(x)
    torch.testing.assert_close(marked(model, customer=" Acme")(x[1:2]), served[1:2], atol=1e-6, rtol=0)
    for other in (marked(model, key="another"), marked(model, customer="acme")):
        assert (other(x) - served).abs().max() > 1e-3


def test_marked_scores_keep_every_label():
    def close_calls(x):
        return x.mean(3)[:, :, ::6].flatten(1).softmax(1)

    served = marked(close_calls)(SMALL)
    assert torch.equal(served.argmax(1), close_calls(SMALL).argmax(1))
    torch.testing.assert_close(served.sum(1), torch.ones(len(SMALL)))


def test_half_a_per_cent_of_labels_change():
    def labels(x):
        return x.flatten(1).argmax(1)

    x = torch.rand(4000, 3, 1, 2, generator=torch.Generator().manual_seed(0))
    served = marked(labels)(x)
    assert 8 <= (served != labels(x)).sum() <= 35 and served.max() < 6
    assert torch.equal(marked(lambda x: x.flatten(1), "mark:labels")(x).argmax(1), served)


def test_no_mark_is_made_without_a_kept_key(monkeypatch):
    for key in (None, "", " \n"):
        with pytest.raises(copyrisk.InputError, match="COPYRISK_KEY"):
            marked(lopsided, key=key)
    monkeypatch.setenv("COPYRISK_KEY", "key\n")
    assert torch.equal(marked(lopsided, key=None)(X), marked(lopsided)(X))
    assert copyrisk.commitment() == copyrisk.commitment("key") != copyrisk.commitment("another")
    with pytest.raises(copyrisk.InputError, match="customer="):
        copyrisk.defend(lopsided, "jpeg", customer="Acme")


SECRETS = [Secret.of(b"key", str(number)) for number in range(2000)]


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=60))
def test_p_values_are_no_smaller_than_chance_for_any_weights(weights):
    pattern = Pattern(name="", purpose="test", weights=weights)
    values = np.array([pattern.p_value(secret) for secret in SECRETS])
    assert all(np.mean(values <= level) <= 1.1 * level + 0.002 for level in (0.5, 0.1, 0.01, 0.001))


@pytest.mark.parametrize("agreeing", [10, 21, 25, 30, 35, 40])
def test_the_bound_is_never_below_the_exact_chance(agreeing):
    weights = SECRETS[0].signs("test", 40) * np.where(np.arange(40) < agreeing, 1, -1)
    bound = Pattern(name="", purpose="test", weights=weights.tolist()).p_value(SECRETS[0])
    assert binom.sf(agreeing - 1, 40, 0.5) <= bound <= (1e-9 if agreeing == 40 else 1)


def test_changed_labels_convict_only_their_customer():
    labels = ((str(image), changed_label(SECRETS[0], str(image), 7)) for image in range(2000))
    found = [Disagreement(image=image, label=7, suspect=label) for image, label in labels if label != 7]
    found += [Disagreement(image=f"other {image}", label=3, suspect=image % 3) for image in range(100)]
    changes = Changes(name="", disagreements=found)
    assert changes.p_value(SECRETS[0]) < 1e-9 and min(map(changes.p_value, SECRETS[1:200])) > 1e-4


@pytest.mark.slow
def test_an_audit_says_what_a_mark_costs_and_whether_its_copy_carries_it(tmp_path):
    result = copyrisk.audit(
        lopsided, pictures(4, size=(96, 96)), test=pictures(6, 50), queries=2, steps=2, defence="mark", out=tmp_path
    )
    (mark,) = result.defences
    assert 45 <= mark.served < 46 and mark.traced.p_value < 1e-6 < mark.traced.customers
    assert "carries it" in result.recommendation and "worth it" not in result.recommendation


@pytest.mark.parametrize("channels", [1, 3])
def test_the_quick_filter_is_the_plain_one(channels, monkeypatch):
    monkeypatch.setattr(pyramid, "STRIP_PIXELS", 1)
    generator = torch.Generator().manual_seed(0)
    x, kernels = (
        torch.rand(1, channels, 296, 32, generator=generator),
        torch.randn(2, channels, channels, 81, generator=generator),
    )
    kernels[0, :, 1:], change = 0, 0
    for level, band in reversed(list(enumerate(pyramid.bands(x)))):
        own = F.conv2d(band, kernels[level].unflatten(2, (9, 9)), padding=4)
        change = own + (F.interpolate(change, scale_factor=2, mode="bilinear") if level < 1 else 0)
    wanted = torch.einsum("oc,nohw->nchw", pyramid.OPPONENTS, change) if channels == 3 else change
    torch.testing.assert_close(pyramid.PyramidFilter(kernels)(x), wanted, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "model", [curved, lambda x: F.pixel_shuffle(F.pixel_unshuffle(x, 8), 8), lambda x: x.permute(0, 2, 3, 1)]
)
def test_later_answers_are_served_like_the_first(model):
    served = marked(model)
    for x in (X[:1], X[:1], X, X[:1, :, :50, :61], X[:1]):
        torch.testing.assert_close(served(x), marked(model)(x))
