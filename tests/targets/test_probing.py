"""Working out the feed of a model that does not state it."""

import numpy as np
import pytest
import torch
from material import answer, curved, lopsided, picture, pictures
from PIL import Image
from torch.nn import functional as F

from copyrisk import InputError
from copyrisk.images.pixels import Ranges
from copyrisk.targets.conventions import BYTES, IMAGENET, PLAIN, SIGNED
from copyrisk.targets.feed import Feed
from copyrisk.targets.load import open_target
from copyrisk.targets.probing.probe import work_out_feed

MEAN, STD = (torch.tensor(values).view(3, 1, 1) for values in (IMAGENET.mean, IMAGENET.std))
COLOURS = torch.tensor([[0.8, 0.3, 0.2], [0.7, 0.7, 0.2], [0.3, 0.6, 0.3], [0.5, 0.4, 0.4], [0.2, 0.2, 0.3]])
TO_UNIT = {
    PLAIN: lambda x: x,
    SIGNED: lambda x: x / 2 + 0.5,
    BYTES: lambda x: x / 255,
    IMAGENET: lambda x: x * STD + MEAN,
}


def probed(model, images, tmp_path, **options):
    target = open_target(model, Feed.of(options))
    target.feed_in_doubt = True  # as for a file
    work_out_feed(target, images, tmp_path / "sheet.png")
    return target


def restorer(x):
    """Like a trained network, it breaks on values that it never saw."""
    return (curved(x.clamp(0, 1)).sqrt() - 0.05).relu() + 9 * torch.sin(9999 * (x - x.clamp(0, 1)))


def nearest_colour(x):
    return -40 * (x.mean((2, 3))[:, None] - COLOURS).square().sum(2)


def swatches(count=64):
    rng = np.random.default_rng(0)
    colours = COLOURS.numpy()[rng.integers(len(COLOURS), size=count)][:, None, None]
    return list((255 * (colours + rng.normal(0, 0.05, (count, 8, 8, 3)))).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize(
    ("model", "found"),
    [
        (lambda x: restorer(x / 255) * 255, "--input-range 0:255"),
        (lambda x: restorer(x / 255), "--input-range 0:255 --output-range 0:1"),
        (lambda x: restorer(x) * 255, "--input-range 0:1 --output-range 0:255"),
        (lambda x: restorer(x) * 2 - 1, "--input-range 0:1 --output-range -1:1"),
    ],
)
def test_clear_winner_is_taken_and_named(tmp_path, model, found):
    (reply,) = probed(model, pictures(4), tmp_path).ask([picture(9)], Ranges())
    assert np.abs(reply.answer.astype(int) - answer(restorer, picture(9))).max() <= 1
    assert f": {found}. " in reply.notes[0]


@pytest.mark.parametrize(
    "model",
    [
        restorer,
        curved,
        lopsided,
        lambda x: x / 2,
        lambda x: x / 4 + 0.5,
        lambda x: x + 0.1,
        lambda x: (x > 0.5).float(),
    ],
)
def test_model_that_follows_the_contract_keeps_its_answers_without_a_word(tmp_path, model):
    (reply,) = probed(model, pictures(4), tmp_path).ask([picture(9)], Ranges())
    assert np.array_equal(reply.answer, answer(model, picture(9)))
    assert reply.notes == ()


@pytest.mark.parametrize("feed", [SIGNED, BYTES, IMAGENET])
def test_output_range_is_worked_out_for_a_given_input(tmp_path, feed):
    options = {"input_range": feed.input_range, "mean": feed.mean, "std": feed.std}
    target = probed(lambda x: restorer(TO_UNIT[feed](x).clamp(0, 1)) - 0.01, pictures(4), tmp_path, **options)
    assert target.feed == Feed(output_range=(0, 1)).over(feed)


@pytest.mark.parametrize("options", [{}, {"input_range": "0:1"}])
def test_overexposed_answers_are_clipped_with_a_warning(tmp_path, options):
    (reply,) = probed(lambda x: 3 * x, pictures(4), tmp_path, **options).ask([picture(9)], Ranges())
    assert np.array_equal(reply.answer, answer(lambda x: 3 * x, picture(9)))
    assert "clipped" in reply.notes[0]


@pytest.mark.parametrize(
    ("model", "right"),
    [
        (lambda x: restorer(x / 2 + 0.5) * 2 - 1, {"input_range": "-1:1", "output_range": "-1:1"}),
        (lambda x: (1 - x, restorer(x)), {"output": "1", "output_range": "0:1"}),
    ],
)
def test_doubt_stops_with_a_sheet_and_options_that_end_it(tmp_path, model, right):
    with pytest.raises(InputError, match=r"sheet\.png.* or .*" + " ".join(Feed.of(right).options())):
        probed(model, pictures(4), tmp_path)
    assert Image.open(tmp_path / "sheet.png").getcolors() is None  # It shows pictures, and so many colours.
    (reply,) = probed(model, pictures(4), tmp_path, **right).ask([picture(9)], Ranges())
    assert np.abs(reply.answer.astype(int) - answer(restorer, picture(9))).max() <= 1


def test_enlargement_that_strays_from_its_query_is_doubted(tmp_path):
    def model(x):
        error = 0.1 * torch.sin(torch.arange(x.shape[3]) / 2)  # a tenth of a level, if x runs to 255
        return F.interpolate(x + error, scale_factor=2)

    with pytest.raises(InputError, match="--input-range 0:255"):
        probed(model, pictures(4), tmp_path)


@pytest.mark.parametrize("feed", [PLAIN, BYTES, IMAGENET])
def test_classifiers_scaling(tmp_path, feed):
    assert probed(lambda x: nearest_colour(TO_UNIT[feed](x)), swatches(), tmp_path).feed == feed


def test_feed_that_gives_the_same_labels_is_named(tmp_path):
    target = probed(lambda x: nearest_colour(TO_UNIT[SIGNED](x)), swatches(), tmp_path)
    labels = [reply.answer.scores.argmax() for reply in target.ask(swatches(), Ranges())]
    assert labels == nearest_colour(torch.tensor(np.array(swatches())).permute(0, 3, 1, 2) / 255).argmax(1).tolist()
    assert "--input-range -1:1" in " ".join(target.notes)


def test_classifiers_channel_order(tmp_path):
    target = probed(lambda x: nearest_colour(x.flip(1) / 255).softmax(1), swatches(), tmp_path)
    assert target.feed == Feed((0, 255), channel_order="bgr")


@pytest.mark.parametrize(
    "model", [lambda x: x.mean((2, 3)), lambda x: 20 * x.mean((2, 3)), lambda x: nearest_colour(x) / 40]
)
def test_classifier_is_not_fed_otherwise_for_more_confidence(tmp_path, model):
    assert probed(model, swatches(), tmp_path).feed in (PLAIN, Feed())


def test_model_that_checks_its_range_is_not_blamed_for_the_probes(tmp_path):
    def model(x):
        assert 0 <= x.min() <= x.max() <= 1
        return nearest_colour(x)

    assert probed(model, swatches(), tmp_path).feed == PLAIN
