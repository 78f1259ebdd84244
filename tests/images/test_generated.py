import numpy as np
import pytest

from copyrisk.images.generated import MadePictures
from copyrisk.images.pixels import Range, Ranges, digest


def made(count, size=(24, 32), channels=3, levels=Range(), seed=0):  # noqa: B008
    return MadePictures(size, channels, levels, seed, range(count))


def test_picture_depends_on_its_number_and_the_seed_alone():
    few, many = made(10), made(10**9)
    assert [digest(one.load()) for one in few[1::3]] == [digest(many[index].load()) for index in (1, 4, 7)]
    assert few[1::3].names() == [many[index].name for index in (1, 4, 7)]
    assert len({digest(one.load()) for one in [*few, *made(10, seed=1)]}) == 20


@pytest.mark.parametrize(
    ("size", "channels", "levels"),
    [((1, 1), 3, Range()), ((3, 70), 1, Range("uint16", 0, 4095)), ((70, 66), 5, Range("float32", 0, 1))],
)
def test_pictures_take_any_form(size, channels, levels):
    pictures = made(24, size, channels, levels)
    images = np.stack([one.load() for one in pictures])
    assert (images.shape[1:], images.dtype) == ((*size, channels), levels.dtype)
    assert images.min() >= 0 and 0.8 * levels.high < images.max() <= levels.high
    assert Ranges.measure([pictures.specimen().load()]).known == {levels.dtype: levels}


def test_even_a_few_dozen_range_widely():
    images = np.stack([one.load() for one in made(64)]) / 255
    brightness, colour = images.mean((1, 2, 3)), images.std(3).mean((1, 2))
    detail = np.abs(np.diff(images, axis=1)).mean((1, 2, 3)) / brightness
    assert np.sum(brightness < 0.1) >= 4 and np.sum(brightness > 0.6) >= 4
    assert colour.min() < 0.005 and colour.max() > 0.15
    assert detail.max() > 10 * detail.min()
