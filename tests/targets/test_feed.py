"""The feed as a value, and the code that applies it to queries and outputs."""

import numpy as np
import pytest
from material import picture
from pydantic import TypeAdapter

from copyrisk import Endpoint, InputError
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Range, Ranges
from copyrisk.targets.base import Flag
from copyrisk.targets.feed import Feed
from copyrisk.targets.padding import crop_back
from copyrisk.targets.postprocessing import CLIPPED, OutOfRange, Unmeasured, to_reply
from copyrisk.targets.preprocessing import to_input

CAFFE = {"input_range": "0:255", "mean": "124,117,104", "std": 2, "channel_order": "BGR", "output_range": "input"}


@pytest.mark.parametrize("options", [{}, CAFFE, {"standardise": "image", "input_size": (8, 9), "output": 1}])
def test_feed_survives_json_and_its_own_options(options):
    feed, adapter = Feed.of(options), TypeAdapter(Feed)
    assert adapter.validate_json(adapter.dump_json(feed)) == feed
    words = feed.options()
    assert Feed.of({a[2:].replace("-", "_"): b for a, b in zip(words[::2], words[1::2], strict=True)}) == feed


@pytest.mark.parametrize(
    "options",
    [
        {"input_range": "255"},
        {"input_range": "1:0"},
        {"output_range": "0:inf"},
        {"mean": "a,b"},
        {"mean": "124,117,104"},
        {"std": 0},
        {"channel_order": "grb"},
        {"percentiles": "1:101"},
        {"standardise": "image", "mean": 0.5},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        Feed.of(options)


def test_given_scaling_replaces_all_of_the_stated_one():
    stated = Feed((0, 1), mean=(0.5,), std=(0.5,), channel_order="bgr")
    assert Feed((0, 255)).over(stated) == Feed((0, 255), channel_order="bgr")
    assert Feed(output="1").over(stated).mean == (0.5,)


def test_mean_is_in_rgb_order_and_output_undoes_input():
    image, feed = picture(0), Feed.of(CAFFE)
    x = to_input([image], Ranges(), feed)
    np.testing.assert_allclose(x[0, 0], (image[..., 2] - 104.0) / 2, atol=1e-4)
    assert np.array_equal(to_reply(x, image, Range(), feed).answer, image)


def test_standardising_and_percentiles_are_for_each_image():
    images = [picture(0), picture(1) // 3]
    x = to_input(images, Ranges(), Feed(standardise="channel"))
    np.testing.assert_allclose([x.mean((2, 3)) + 1, x.std((2, 3))], 1, atol=1e-3)
    x = to_input(images, Ranges(), Feed(percentiles=(0, 100)))
    np.testing.assert_allclose([x.min((2, 3)) + 1, x.max((2, 3))], 1, atol=1e-3)


def test_output_out_of_range_is_refused_or_noted():
    image = picture(0)
    output = np.linspace(-1, 1, image.size, dtype=np.float32).reshape(image.shape)
    with pytest.raises(OutOfRange, match="from -1 to 1"):
        to_reply(output, image, Range(), Feed())
    assert to_reply(output, image, Range(), Feed(output_range=(0, 1))).notes == (CLIPPED,)
    assert to_reply(output, image, Range(), Feed(output_range=(-1, 1))).notes == ()


@pytest.mark.parametrize("shape", [(1, 3549, 85), (1, 512, 8, 8), (1, 75, 2, 2)])
def test_kinds_without_a_measure_are_named(shape):
    with pytest.raises(Unmeasured, match="detector"):
        to_reply(np.zeros(shape, np.float32), picture(0, (32, 32)), Range(), Feed())


@pytest.mark.parametrize(
    ("shape", "dtype", "kept"),
    [
        ((1, 32, 32, 21), np.float32, (32, 32, 21)),
        ((1, 21, 9, 9), np.float32, (9, 9, 21)),
        ((1, 32, 32), np.int64, (32, 32, 1)),
        ((1, 1, 32, 32), np.float32, (32, 32, 1)),
    ],
)
def test_what_is_no_picture_keeps_its_values_and_its_size(shape, dtype, kept):
    reply = to_reply(np.full(shape, 7, dtype), picture(0, (32, 32)), Range(), Feed())
    assert reply.flags == {Flag.RAW} and reply.answer.shape == kept and (reply.answer == 7).all()


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize(("size", "before"), [((50, 45), (0, 0)), ((50, 45), (7, 9)), ((63, 64), (0, 0))])
def test_padded_answer_is_cropped_but_a_resized_one_is_not(size, before, scale):
    def model(image):
        return (255 - image // 2).repeat(scale, 0).repeat(scale, 1)

    query = picture(0, size)
    padded = np.pad(query, [*((lead, 64 - side - lead) for side, lead in zip(size, before, strict=True)), (0, 0)])
    assert np.array_equal(crop_back(model(padded), query), model(query))
    resized = model(resize(query.astype(np.float32), (64, 64)))
    assert crop_back(resized, query) is resized


def test_endpoint_keeps_the_fingerprint_of_stored_runs():
    def fingerprint(**options):
        return Endpoint("http://127.0.0.1/v2/models/m", feed=Feed.of(options)).fingerprint[:16]

    assert (fingerprint(), fingerprint(input_range="0:255", output_range="0:1")) == (
        "0d3a82f79b5a4702",
        "18e53ad58a14e679",
    )
    assert len({fingerprint(input_range=span) for span in (None, "0:1", "-1:1", "-2:1")}) == 4
