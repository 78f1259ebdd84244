import numpy as np
import pytest

from copyrisk.images.pixels import Range, Ranges

TWELVE = np.random.default_rng(0).integers(200, 4000, (40, 50, 1)).astype(np.uint16)
UNIT = np.float32(TWELVE / 4000)


def with_pixel(image, value):
    changed = image.copy()
    changed[7, 9] = value
    return changed


@pytest.mark.parametrize(
    ("image", "hot", "becomes"), [(TWELVE, 65535, 4095), (TWELVE, 6500, 4095), (UNIT, 1e6, 1), (UNIT, -999, 0)]
)
def test_a_hot_pixel_in_every_image_leaves_the_range_alone(image, hot, becomes):
    spoilt = with_pixel(image, hot)
    ranges = Ranges.measure([spoilt, spoilt[::-1]])
    assert ranges == Ranges.measure([image])
    assert ranges.of(spoilt) == Ranges().of(spoilt) == ranges.of(image)
    np.testing.assert_array_equal(ranges.without_hot_pixels(spoilt), with_pixel(image, becomes), strict=True)


def test_a_hot_pixel_counts_as_white():
    assert Ranges.measure([TWELVE]).to_unit(with_pixel(TWELVE, 65535))[7, 9] == 1


def test_a_large_sensor_may_have_several():
    large = np.tile(TWELVE, (30, 20, 1))
    large[[1, 500, 900], 3] = 65535
    assert Ranges.measure([large]).of(large).high == 4095


@pytest.mark.parametrize("place", [np.s_[7, :], np.s_[:, 9], np.s_[7:9, 9]])
def test_a_bright_line_or_spot_is_part_of_the_picture(place):
    image = TWELVE.copy()
    image[place] = 65535
    for ranges in (Ranges.measure([image]), Ranges.measure([TWELVE])):
        assert ranges.of(image).high == 65535
        assert ranges.without_hot_pixels(image) is image


def test_the_brightest_pixel_counts_where_it_is_near_the_rest_or_the_only_light():
    assert Ranges().of(with_pixel(TWELVE, 4100)).high == 8191
    assert Ranges().of(with_pixel(0 * UNIT, 50)) == Range("float32", 0, 50)


def test_floats_may_overshoot():
    image = with_pixel(UNIT, 1.2)
    assert Ranges.measure([image]).without_hot_pixels(image) is image
