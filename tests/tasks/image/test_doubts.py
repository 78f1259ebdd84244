import numpy as np
import pytest
from material import curved, pictures
from scipy.ndimage import gaussian_filter, gaussian_gradient_magnitude

import copyrisk
from copyrisk.images.pixels import Ranges
from copyrisk.runs import facts
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Query, Store
from copyrisk.targets.base import Reply
from copyrisk.tasks.doubts import Concern
from copyrisk.tasks.image.doubts import doubts

IMAGES = pictures(6, size=(48, 48))
PALETTE = np.random.default_rng(0).integers(0, 256, (256, 3))


def grey(x):
    return x.mean(2, keepdims=True)


def depth(x):
    """A slope that owes nothing to the image's detail."""
    return np.broadcast_to(np.linspace(20, x.mean() + 60, len(x))[:, None, None], (*x.shape[:2], 1))


def regions(x):
    return gaussian_filter(x.astype(float), (4, 4, 0)).argmax(2)


def found(tmp_path, model, source="remote", images=IMAGES):
    with Store(tmp_path / "ledger.sqlite", write=True) as store:
        replies = [Reply(np.clip(model(image), 0, 255).astype(np.uint8)) for image in images]
        store.add(TEST, [Query("", image) for image in images], replies)
        store.set(facts.SOURCE, source)
        store.set(facts.RANGES, Ranges.measure(images))
        return list(doubts(store))


DOUBTFUL = {
    "white": (lambda x: 255 + 0 * x, Concern.FAULT, "flat"),
    "nearly black": (lambda x: x / 200, Concern.FAULT, "flat"),
    "clipped": (lambda x: 9.0 * np.roll(x, 9, 0) - 300, Concern.FAULT, "clipped"),
    "placeholder": (lambda x: IMAGES[0], Concern.FAULT, "same picture"),
    "echo": (lambda x: x, Concern.FAULT, "its own query"),
    "mask": (lambda x: 255 * (regions(x) == 0)[..., None], Concern.KIND, "masks"),
    "class numbers": (lambda x: 7 * regions(x)[..., None], Concern.KIND, "masks"),
    "coloured classes": (lambda x: PALETTE[regions(x)], Concern.KIND, "masks"),
    "class scores": (lambda x: depth(x) * np.linspace(0.5, 1, 8), Concern.KIND, "8 class scores"),
    "depth": (depth, Concern.KIND, "depth"),
    "depth in false colour": (lambda x: PALETTE[depth(x)[..., 0].astype(int)], Concern.KIND, "depth"),
    "edges": (lambda x: 9 * gaussian_gradient_magnitude(grey(x), 1), Concern.KIND, "edges"),
}
PICTURES = {
    "dimmed": lambda x: x // 8,
    "grey": grey,
    "blurred grey": lambda x: gaussian_filter(grey(x), 2),
    "enlarged": lambda x: x.repeat(3, 0).repeat(3, 1),
    "mirrored": lambda x: x[::-1],
    "more bands": lambda x: np.dstack([x, x // 2]),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_what_is_no_picture_is_named(tmp_path, case):
    model, concern, words = DOUBTFUL[case]
    (doubt,) = found(tmp_path, model)
    assert doubt.concern is concern and words in doubt.finding


@pytest.mark.parametrize("case", PICTURES)
def test_pictures_pass(tmp_path, case):
    assert found(tmp_path, PICTURES[case]) == []


def test_a_local_model_may_be_the_identity(tmp_path):
    assert found(tmp_path, lambda x: x, "local") == []


def test_a_cleaned_page_is_no_mask(tmp_path):
    pages = [np.uint8(60 + 120 * (grey(x) > 128) + grey(x) // 16) for x in IMAGES]
    assert found(tmp_path, lambda x: 255 * (x > 128), images=pages) == []


def test_flat_queries_may_get_flat_answers(tmp_path):
    assert found(tmp_path, lambda x: x // 2, images=[0 * x + 99 for x in IMAGES]) == []


@pytest.mark.slow
def test_kind_overrules_a_mask_but_not_a_fault(tmp_path):
    def mask(x):
        return (curved(x)[:, :1] > 0.4).float()

    with pytest.raises(copyrisk.TargetError, match=r"flat.*--trust-answers"):
        copyrisk.audit(lambda x: 0 * x, IMAGES, steps=2, kind="image", out=tmp_path)
    assert "look like masks" in " ".join(copyrisk.audit(mask, IMAGES, steps=2, kind="image", out=tmp_path).warnings)
