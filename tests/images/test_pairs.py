import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage

from copyrisk.errors import InputError
from copyrisk.images.align import align
from copyrisk.images.pairs import match_pairs
from copyrisk.images.write import write_image

pytestmark = pytest.mark.filterwarnings("error")


def put(path, *values):
    pages = [np.full((4, 4, 1), value, np.uint8) for value in values]
    return write_image(path.with_suffix(""), pages, len(pages), tiff=False).rename(path)


def values(pairs):
    return [(before.load().max(), after.load().max()) for before, after in pairs]


def test_two_files_pair_page_by_page(tmp_path):
    pairs = match_pairs(put(tmp_path / "a.tif", 1, 2), put(tmp_path / "b.tif", 11, 12))
    assert values(pairs) == [(1, 11), (2, 12)]


def test_folders_pair_by_stem(tmp_path):
    put(tmp_path / "in/a.v2.png", 1)
    put(tmp_path / "out/a.v2.TIF", 11)
    put(tmp_path / unicodedata.normalize("NFD", "in/sub/é.tif"), 2, 3)
    put(tmp_path / unicodedata.normalize("NFC", "out/sub/é.tiff"), 12, 13)
    assert values(match_pairs(tmp_path / "in", str(tmp_path / "out"))) == [(1, 11), (2, 12), (3, 13)]


@pytest.mark.parametrize(
    ("extra", "pages", "message"),
    [
        ("in/b.png", 1, r"b\.png has no partner .*out$"),
        ("out/b.png", 1, r"b\.png has no partner .*in$"),
        ("out/a.jpg", 1, r"a\.jpg and .*a\.tif share a stem"),
        ("out/a.tif", 2, r"1 in .*a\.png, 2 in .*a\.tif"),
    ],
)
def test_the_odd_one_out_is_named(tmp_path, extra, pages, message):
    put(tmp_path / "in/a.png", 1)
    put(tmp_path / "out/a.tif", 1)
    put(tmp_path / extra, *range(pages))
    with pytest.raises(InputError, match=message):
        match_pairs(tmp_path / "in", tmp_path / "out")


def test_a_file_does_not_pair_with_a_folder(tmp_path):
    with pytest.raises(InputError, match="two files or two folders"):
        match_pairs(put(tmp_path / "a.png", 1), tmp_path)


def scene(seed):
    """Overlapping discs, 256×256."""
    rng, image = np.random.default_rng(seed), Image.new("RGB", (256, 256))
    for _ in range(500):
        colour = tuple(rng.integers(0, 256, 3).tolist())
        ImageDraw.Draw(image).circle(rng.integers(0, 256, 2).tolist(), int(rng.integers(3, 16)), colour)
    return np.asarray(image)


def resized(image, height, width):
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))


def stained(image):
    """One 12-bit channel whose tones say nothing of the image's, though its edges do."""
    tones = np.random.default_rng(0).integers(0, 4096, 766).astype(np.uint16)
    return tones[image.sum(axis=2, keepdims=True)]


def shaken(image):
    """Motion blur that lingers at one end of its path, so that edges seem to have moved."""
    return ndimage.convolve1d(image, np.array([5, 0, 0, 1, 2, 2, 2, 2, 2]) / 16, axis=1)


SCENE = scene(0)
ALIGNED = {
    "same": SCENE,
    "noisy": (SCENE + np.random.default_rng(0).normal(0, 50, SCENE.shape)).astype(np.float32),
    "blurred": ndimage.uniform_filter(SCENE, (9, 9, 1)),
    "shaken": shaken(SCENE),
    "reduced": resized(SCENE, 64, 64),
    "decimated": SCENE[::4, ::4],
    "stained": stained(SCENE),
    "unrelated": scene(1),
    "flat": SCENE * 0,
    "one pixel": SCENE[:1, :1],
}


@pytest.mark.parametrize("case", ALIGNED)
def test_an_aligned_pair_is_left_alone(case):
    before, after, note = align(ALIGNED[case], SCENE, "x")
    assert before is ALIGNED[case] and after is SCENE and note is None


def test_a_repeating_pattern_is_no_evidence():
    tiles = np.tile(SCENE[:8, :8], (17, 17, 1))
    assert align(tiles[:128, :128], tiles[3:131, :128], "x")[2] is None


@pytest.mark.slow
@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.lists(st.integers(0, 6), min_size=8, max_size=8), st.booleans())
def test_sloppy_crops_are_registered_exactly(cuts, other_stain):
    def crop(image, top, left, bottom, right):
        return image[top : 256 - bottom, left : 256 - right]

    change = stained if other_stain else np.copy
    before, after, note = align(crop(change(SCENE), *cuts[:4]), crop(SCENE, *cuts[4:]), "x")
    shared = crop(SCENE, *np.maximum(cuts[:4], cuts[4:]))
    np.testing.assert_array_equal(after, shared)
    np.testing.assert_array_equal(before, change(shared))
    assert (note is None) == (cuts[:4] == cuts[4:])


def test_a_shift_at_x4_is_found_to_one_output_pixel():
    small = ALIGNED["reduced"]
    before, after, note = align(small[2:62, :60], SCENE[1:241, 6:246], "x")
    assert "7 pixels down and 6 pixels left" in note
    np.testing.assert_array_equal(before, small[2:60, 2:60])
    np.testing.assert_array_equal(after, SCENE[8:240, 8:240])


@pytest.mark.parametrize("change", [np.copy, stained])
@pytest.mark.parametrize(("size", "side"), [((248, 251), 256), ((266, 266), 256), ((125, 125), 128)])
def test_a_rescaled_input_is_resampled_and_the_output_kept(size, side, change):
    before, after, note = align(resized(SCENE, *size), change(SCENE), "x")
    assert f"rescaled to {side}×{side}" in note
    np.testing.assert_array_equal(after, change(SCENE))
    assert np.abs(before.astype(int) - resized(SCENE, side, side)).mean() < 6


def test_an_output_that_is_no_whole_multiple_is_trimmed():
    before, after, _ = align(resized(SCENE[:252, :252], 63, 63), SCENE[:255, :253], "x")
    assert before.shape == (63, 63, 3)
    np.testing.assert_array_equal(after, SCENE[:252, :252])


def test_without_shift_only_sizes_are_corrected():
    assert align(SCENE[3:], SCENE[:-3], "x", shift=False)[2] is None
    before, after, _ = align(SCENE, SCENE[6:-6, 6:-6], "x", shift=False)
    np.testing.assert_array_equal(before, after)


def test_without_evidence_the_centres_are_kept_and_the_note_says_so():
    before, _, note = align(SCENE, scene(1)[:250], "x")
    assert "no clear match" in note
    np.testing.assert_array_equal(before, SCENE[3:253])


@pytest.mark.parametrize("size", [(128, 128), (384, 384), (256, 512)])
def test_sizes_that_do_not_fit_are_both_named(size):
    with pytest.raises(InputError, match=f"x: .*256×256.*{size[0]}×{size[1]}"):
        align(SCENE, resized(SCENE, *size), "x")
