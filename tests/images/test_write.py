import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, from_dtype

from copyrisk.errors import InputError
from copyrisk.images.read import decode, read_pages
from copyrisk.images.sources import list_images
from copyrisk.images.write import encode_png, encode_tiff, fits_png, write_bands, write_image

GREY = np.arange(12, dtype=np.uint8).reshape(3, 4, 1)


@st.composite
def images(draw):
    dtype = np.dtype(draw(st.sampled_from(["uint8", "uint16", "float32"])))
    shape = st.tuples(st.integers(1, 6), st.integers(1, 6), st.integers(1, 7))
    image = draw(arrays(dtype, shape, elements=from_dtype(dtype, allow_nan=False, allow_infinity=False)))
    return image[::-1, :, ::-1] if draw(st.booleans()) else image


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(images())
def test_what_is_encoded_decodes_identically(image):
    for encode in (encode_tiff, encode_png) if fits_png(image) else (encode_tiff,):
        np.testing.assert_array_equal(decode(encode(image), "x"), image, strict=True)


@pytest.mark.parametrize(
    ("pages", "tiff", "suffix"),
    [
        ([GREY], False, ".png"),
        ([GREY.repeat(3, 2) * np.uint16(999)], False, ".png"),
        ([GREY], True, ".tif"),
        ([GREY.astype(np.float32)], False, ".tif"),
        ([GREY.repeat(4, 2)], False, ".tif"),
        ([GREY, GREY + 1, GREY + 2], False, ".tif"),
        ([GREY, GREY[:2].repeat(6, 2), GREY * np.uint16(300)], False, ".tif"),
    ],
)
def test_png_is_written_only_where_it_is_faithful(tmp_path, pages, tiff, suffix):
    path = write_image(tmp_path / "new" / "a.v2", iter(pages), len(pages), tiff=tiff)
    assert list(path.parent.iterdir()) == [tmp_path / "new" / f"a.v2{suffix}"]
    for found, expected in zip(read_pages(path), pages, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_a_failure_half_way_leaves_the_old_file(tmp_path):
    def failing():
        yield GREY + 1
        raise InputError("page 2")

    path = write_image(tmp_path / "a", [GREY], 1, tiff=True)
    with pytest.raises(InputError, match="page 2"):
        write_image(tmp_path / "a", failing(), 2, tiff=True)
    assert list(tmp_path.iterdir()) == [path]
    np.testing.assert_array_equal(read_pages(path), [GREY])


def test_png_refuses_what_it_would_take_for_alpha():
    with pytest.raises(InputError, match="4 channels"):
        encode_png(GREY.repeat(4, 2))


@pytest.mark.parametrize("tiff", [False, True])
@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_alpha_is_written_as_alpha(tmp_path, tiff, channels, dtype):
    image = (GREY + np.arange(channels)).astype(dtype)
    whole = write_image(tmp_path / "whole", [image], 1, tiff=tiff, alpha=True)
    banded = write_bands(tmp_path / "banded", iter([image[:2], image[2:]]), 3, tiff=tiff, alpha=True)
    for path in (whole, banded):
        assert path.suffix == (".tif" if tiff else ".png")
        np.testing.assert_array_equal(list_images(path)[0].load(alpha=True), image, strict=True)
        np.testing.assert_array_equal(list_images(path)[0].load(), image[..., :-1], strict=True)
