"""Properties of the degradations."""

import numpy as np
import pytest
from material import picture
from PIL import Image
from scipy.ndimage import center_of_mass, gaussian_filter

from copyrisk import InputError, available
from copyrisk.images.degrade import EFFECTS, Degradation
from copyrisk.images.pixels import Range

FLOAT = Range("float32", 0, 1)
FIXED = ["bicubic:2", "blur:1.5", "blur:5:5", "defocus:2.5", "motion:9:30"]
RANDOM = ["noise:25", "noise:0-50", "kernel:2", "kernel:3", "blur:1-3", "defocus:1-4", "motion:9", "motion:3-9:0"]
RAIN = ["rain:30", "rain:20-40:90"]
BLURS = [spec for spec in FIXED + RANDOM if not spec.startswith("noise")]


def spoil(spec, image, seed=0, levels=FLOAT):
    return Degradation.parse(spec)(image, levels, np.random.default_rng(seed))


def spread(spec, seed=0):
    """What becomes of one point of light."""
    point = np.zeros((61, 61, 1), np.float32)
    point[30, 30] = 1
    return spoil(spec, point, seed)[..., 0]


@pytest.mark.parametrize("spec", [*FIXED, *RANDOM, *RAIN, "defocus:2+kernel:2+bicubic:3+noise:1e-05-9"])
def test_seeded_and_true_to_what_it_declares(spec):
    degradation, image = Degradation.parse(spec), picture(0, (36, 48))
    first, again, other = (spoil(spec, image, seed, Range()) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, image)
    assert degradation.random == (spec not in FIXED) == (not np.array_equal(first, other))
    assert (first.shape, first.dtype) == ((36 // degradation.shrink, 48 // degradation.shrink, 3), np.uint8)
    assert str(degradation) == spec
    tiny = np.full((degradation.shrink, degradation.shrink, 5), 900, np.uint16)
    assert spoil(spec, tiny, levels=Range("uint16", 0, 4095)).shape == (1, 1, 5)


def test_plain_specs_match_their_libraries_to_the_pixel():
    """Stored runs are resumed by their spec, so these must never change."""
    image = picture(0, channels=1)
    unit = gaussian_filter(image.astype(np.float32) / 255, 2, axes=(0, 1))
    unit = np.asarray(Image.fromarray(unit[..., 0]).resize((16, 16), Image.Resampling.BICUBIC))[..., None]
    unit = unit + np.random.default_rng(3).standard_normal(unit.shape, np.float32) * np.float32(25 / 255)
    assert np.array_equal(spoil(" Blur:2 + bicubic:4+noise:250e-1", image, 3, Range()), Range().from_unit(unit))


@pytest.mark.parametrize("spec", BLURS)
@pytest.mark.parametrize("seed", range(3))
def test_blurring_and_shrinking_keep_brightness_and_register(spec, seed):
    shrink = Degradation.parse(spec).shrink
    ramps = np.indices((72, 72), np.float32).transpose(1, 2, 0) / 72
    blocks = ramps.reshape(72 // shrink, shrink, 72 // shrink, shrink, 2).mean((1, 3))
    inner = (slice(18 // shrink, -18 // shrink),) * 2
    assert spoil(spec, ramps, seed)[inner] == pytest.approx(blocks[inner], abs=1e-5)


def test_a_range_gives_each_image_its_own_level():
    levels = [255 * spoil("noise:10-50", np.zeros((64, 64, 1), np.float32), seed).std() for seed in range(60)]
    assert 9.5 < min(levels) < 14 and 46 < max(levels) < 52


def test_defocus_is_an_even_disc():
    light = spread("defocus:6")
    distance = np.hypot(*(np.indices(light.shape) - 30))
    assert light[distance < 5.5] == pytest.approx(1 / (np.pi * 36), rel=0.02)
    assert light[distance > 6.5] == pytest.approx(0, abs=1e-9)


def test_the_papers_defocus_kernel():
    taps = np.exp(-0.5 * (np.arange(-2, 3) / 5) ** 2)
    assert spread("blur:5:5") == pytest.approx(np.pad(np.outer(taps, taps) / taps.sum() ** 2, 28), abs=1e-7)


def test_motion_has_its_length_and_direction():
    assert spread("motion:20:0")[30, 21:40] == pytest.approx(1 / 20, rel=0.01)
    assert spread("motion:20:45")[25, 35] > 0.01 > spread("motion:20:45")[35, 35]
    for seed in range(5):
        light = spread("motion:20", seed)
        assert center_of_mass(light) == pytest.approx((30, 30), abs=1e-3)
        assert 5 < np.hypot(*(np.argwhere(light > 1e-4) - 30).T).max() < 12


def test_random_kernels_are_anisotropic():
    shapes = [
        np.cov(np.indices((61, 61)).reshape(2, -1), aweights=spread("kernel:1", s).clip(0).flat) for s in range(9)
    ]
    assert max(np.linalg.cond(shape) for shape in shapes) > 2
    assert min(shape[0, 1] for shape in shapes) < -0.01 and max(shape[0, 1] for shape in shapes) > 0.01


def test_rain_brightens_in_streaks():
    grey = np.full((200, 200, 3), 0.3, np.float32)
    light, heavy = (spoil(f"rain:{count}:90", grey) - grey for count in (10, 40))
    assert light.min() >= 0 and 3 < heavy.mean() / light.mean() < 5
    assert np.abs(np.diff(heavy, axis=1)).mean() > 5 * np.abs(np.diff(heavy, axis=0)).mean()


def test_composition_in_python():
    blur, noise = Degradation.parse("blur:2"), Degradation.parse("noise:5-9")
    assert blur + noise == blur + "noise:5-9" == Degradation() + "blur:2+noise:5-9" != noise + blur
    image, rng = FLOAT.from_unit(picture(0) / 255), np.random.default_rng(0)
    assert np.array_equal(noise(blur(image, FLOAT, rng), FLOAT, rng), spoil(str(blur + noise), image))


def test_every_effect_is_listed():
    assert {name.split(":")[0] for name in available("degradations")} == set(EFFECTS)


@pytest.mark.parametrize(
    ("specs", "cause"),
    [
        ("snow:3 noise noise: noise:x noise:1-2-3 noise:5+ blur:1:3:3", "takes noise:S"),
        ("noise:0 noise:-1 noise:256 noise:nan noise:9-3 noise:0-0 rain:1-inf", "above 0 and up to 255"),
        ("bicubic:1.5 bicubic:2-4 kernel:2-4 kernel:0", "a whole number"),
        ("blur:2:4 blur:2:0 blur:2:nan", "odd width"),
        ("motion:5:200 rain:5:-1", "angle"),
        ("noise:5:5", "nothing after"),
    ],
)
def test_bad_specs(specs, cause):
    for spec in specs.split():
        with pytest.raises(InputError, match=cause):
            Degradation.parse(spec)
