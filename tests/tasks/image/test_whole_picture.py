"""Students that see the whole picture, and the choice between students."""

import numpy as np
import pytest
import torch
from material import answer, picture, pictures

import copyrisk
from copyrisk.images.pixels import UNIT
from copyrisk.tasks.image.copy import ImageCopy
from copyrisk.tasks.image.depths import Depths
from copyrisk.tasks.image.networks.blueprint import Blueprint
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.whole import OVERVIEW_SIDE, overview


def half_lit(count, first=0):
    """The left half of each has its own brightness, which no window on the right half can see."""
    images = pictures(count, first, size=(48, 160))
    for number, image in enumerate(images):
        image[:, :80] = image[:, :80] * np.random.default_rng(first + number).uniform(0.05, 1)
    return images


def auto_exposure(x):
    return x * 0.3 / x.mean((1, 2, 3), keepdim=True)


def untrained(student, geometry):
    torch.manual_seed(0)
    model = Blueprint(student=student, geometry=geometry, members=2).build().eval()
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return model


@pytest.mark.slow
def test_a_decision_about_the_whole_picture_is_learned_and_exported(tmp_path):
    options = {"test": half_lit(5, 100), "queries": 24, "steps": 150}
    raced = copyrisk.audit(auto_exposure, half_lit(24), out=tmp_path / "raced", **options)
    windows = copyrisk.audit(reuse=raced, student="unet", steps=150, out=tmp_path / "windows")
    assert raced.draws[0].student == "tone" and raced.fidelity.value > windows.fidelity.value + 6
    assert "had not learned from" in raced.draws[0].notes[1]
    assert copyrisk.export(raced, tmp_path / "copy.onnx").difference < 1e-3


@pytest.mark.slow
def test_the_style_student_can_be_named_and_exported(tmp_path):
    def standardised(x):
        return 0.5 + 0.1 * (x - x.mean((2, 3), keepdim=True)) / x.std((2, 3), keepdim=True)

    images = [image // (1 + seed % 4) for seed, image in enumerate(pictures(16, size=(32, 32)))]
    result = copyrisk.audit(standardised, images, queries=8, steps=60, student="style", out=tmp_path / "run")
    assert result.draws[0].student == "style" and result.gain.low > 1
    assert copyrisk.export(result, tmp_path / "copy.onnx").difference < 1e-3


@pytest.mark.parametrize(
    ("student", "geometry"),
    [("tone", Geometry(3, 3)), ("tone", Geometry(1, 4)), ("style", Geometry(3, 3)), ("style", Geometry(1, 1, 2))],
)
def test_tiles_give_the_answer_to_the_whole_picture(student, geometry):
    model, image = untrained(student, geometry), picture(0, (70, 301), geometry.inputs)
    image[:, :100] //= 4
    tiled = ImageCopy(model, geometry, Depths(inputs=UNIT, outputs=UNIT, types={}), tile=96)(image)
    assert np.abs(tiled.astype(int) - answer(model, image)).max() <= 1


def test_the_overview_of_a_very_large_picture_spans_it_at_full_detail():
    column = np.arange(5000)[:, None, None].repeat(3, 1)
    seen = overview(column)[:, 0, 0]
    assert (len(seen), seen[0], seen[-1]) == (OVERVIEW_SIDE, 0, 4999) and np.median(np.diff(seen)) == 1
