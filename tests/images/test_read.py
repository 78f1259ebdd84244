import logging
import pickle
import struct
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from copyrisk.errors import InputError
from copyrisk.images.read import MAX_PIXELS, decode, from_pillow, open_pages, read_pages

pytestmark = pytest.mark.filterwarnings("error")


def noise(*shape, dtype=np.uint8, peak=255):
    return np.random.default_rng(0).integers(0, peak + 1, shape).astype(dtype)


RGB = noise(20, 30, 3)
GREY = RGB[..., :1].copy()


def saved(image, format, **options):
    buffer = BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(buffer, format, **options)
    return buffer.getvalue()


def written(write, array, **options):
    buffer = BytesIO()
    write(buffer, array, **options)
    return buffer.getvalue()


def tiff(array, **options):
    return written(tifffile.imwrite, array, **options)


def heic(array, **options):
    buffer = BytesIO()
    pillow_heif.from_pillow(Image.fromarray(array)).save(buffer, **options)
    return buffer.getvalue()


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.fixture
def read(tmp_path):
    def pages(data):
        (tmp_path / "wrong.jpg").write_bytes(data)
        return read_pages(tmp_path / "wrong.jpg")

    return pages


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "WEBP"])
@pytest.mark.parametrize("alpha", [False, True])
def test_lossless_formats_give_their_colours_under_any_extension(read, format, alpha):
    image = np.dstack([RGB, GREY | 1]) if alpha else RGB
    same(read(saved(image, format, lossless=True)), RGB[None])


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
def test_alpha_is_kept_on_request_unless_it_is_opaque(format):
    cut_out = np.dstack([RGB, GREY | 1])
    same(decode(saved(cut_out, format, lossless=True), "x", alpha=True), cut_out)
    same(decode(saved(np.dstack([RGB, GREY | 255]), format, lossless=True), "x", alpha=True), RGB)


def test_a_palettes_transparent_entry_is_alpha():
    image = Image.fromarray(RGB).quantize(16)
    image.info["transparency"] = 3
    expected = np.asarray(image.convert("RGBA"))
    same(decode(saved(image, "PNG"), "x", alpha=True), expected)
    same(from_pillow(image, "x", alpha=True), expected)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_keeps_16_bits(channels):
    image = noise(9, 7, channels, dtype=np.uint16, peak=65535)
    same(decode(imagecodecs.png_encode(image), "x"), image[..., : 3 if channels > 2 else 1])


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF"])
def test_palettes_and_single_bits(format):
    colour, grey = Image.fromarray(RGB).quantize(16), Image.fromarray(GREY.repeat(3, 2)).quantize(16)
    same(decode(saved(colour, format), "x"), np.asarray(colour.convert("RGB")))
    same(decode(saved(grey, format), "x"), np.asarray(grey.convert("RGB"))[..., :1])
    same(decode(saved(GREY[..., 0] > 99, format), "x"), (GREY > 99) * np.uint8(255))


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"keep_rgb": True}])
def test_jpeg_agrees_with_pillow(mode, options):
    data = saved(Image.fromarray(RGB).convert(mode), "JPEG", **options)
    expected = Image.open(BytesIO(data)).convert("L" if mode == "L" else "RGB")
    np.testing.assert_allclose(decode(data, "x").astype(int), np.atleast_3d(expected), atol=2)


def test_a_phone_photograph_with_a_second_frame_is_one_image(read):
    data = saved(RGB, "MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))])
    same(read(data), read(saved(RGB, "JPEG")))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied(format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    shown = Image.fromarray(decode(saved(RGB, format, lossless=True), "x"))
    shown.getexif()[274] = orientation
    found = decode(saved(RGB, format, lossless=True, exif=exif), "x")
    same(found, np.asarray(ImageOps.exif_transpose(shown)))
    assert found.flags.c_contiguous


@pytest.mark.parametrize("exif", [b"Exif\0\0nonsense", b"Exif\0\0II*\0\x08\0\0\0\x09\0ab"])
def test_broken_exif_does_not_hide_the_picture(exif):
    same(decode(saved(RGB, "JPEG", exif=exif), "x"), decode(saved(RGB, "JPEG"), "x"))


@pytest.mark.parametrize(
    "encode",
    [partial(heic, quality=-1, chroma=444), partial(saved, format="AVIF", quality=100, subsampling="4:4:4")],
    ids=["HEIC", "AVIF"],
)
def test_phone_formats_come_upright_and_with_their_alpha(encode):
    exif = Image.Exif()
    exif[274] = 6
    image = np.dstack([RGB, GREY | 1])
    data = encode(image, exif=exif.tobytes())
    np.testing.assert_allclose(decode(data, "x", alpha=True).astype(int), np.rot90(image, -1), atol=3)
    assert decode(data, "x").shape == (30, 20, 3)


DEEP, SIX = noise(20, 30, 3, dtype=np.uint16, peak=4095), noise(20, 30, 6)
NETPBM = {
    "colour": (saved(RGB, "PPM"), RGB),
    "grey": (saved(GREY[..., 0], "PPM"), GREY),
    "one bit": (saved(GREY[..., 0] > 99, "PPM"), (GREY > 99) * np.uint8(255)),
    "12-bit colour": (b"P6\n30 20\n4095\n" + DEEP.astype(">u2").tobytes(), DEEP),
    "4-bit text": (b"P2\r\n# a scanner\r\n3 1\r\n15\r\n0 1 15\r\n", np.uint8([[[0], [17], [255]]])),
}


@pytest.mark.parametrize("case", NETPBM)
def test_netpbm(case):
    data, expected = NETPBM[case]
    same(decode(data, "x"), expected)


TIFFS = {
    "12-bit": (DEEP, {"bitspersample": 12}, DEEP),
    "4-bit": (GREY[..., 0] // 16, {"bitspersample": 4}, GREY // 16 * 17),
    "big-endian": (DEEP, {"byteorder": ">"}, DEEP),
    "tiled": (RGB, {"tile": (16, 16), "compression": "lzw"}, RGB),
    "planar": (RGB.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, RGB),
    "white at zero": (GREY[..., 0], {"photometric": "miniswhite"}, 255 - GREY),
    "cmyk": (np.dstack([255 - RGB, 0 * GREY]), {"photometric": "separated"}, RGB),
    "double": (RGB / 4, {"photometric": "rgb"}, (RGB / 4).astype(np.float32)),
    "signed": (GREY[..., 0].astype(np.int16) - 9, {}, GREY.astype(np.float32) - 9),
    "extra samples": (SIX, {"photometric": "rgb", "extrasamples": [0, 0, 0]}, SIX),
    "alpha among extras": (SIX, {"photometric": "rgb", "extrasamples": [0, 2, 0]}, np.delete(SIX, 4, 2)),
    "six channels by default": (SIX, {}, SIX),
}


@pytest.mark.parametrize("case", TIFFS)
def test_tiff_samples(case):
    array, options, expected = TIFFS[case]
    same(decode(tiff(array, **options), "x"), expected)


@pytest.mark.parametrize("compression", ["raw", "jpeg"])
def test_ycbcr_tiff_becomes_rgb(compression):
    image = Image.new("RGB", (32, 32), (200, 60, 20)).convert("YCbCr")
    found = decode(saved(image, "TIFF", compression=compression), "x")
    assert np.abs(found - np.array([200, 60, 20])).max() <= 3


@pytest.mark.parametrize("options", [{}, {"ome": True}, {"imagej": True}, {"imagej": True, "truncate": True}])
def test_channel_axis_gives_channels_and_others_give_images(read, options):
    stack = noise(2, 3, 5, 20, 30, dtype=np.uint16)
    found = read(tiff(stack, metadata={"axes": "TZCYX"}, **options))
    same(found, stack.reshape(6, 5, 20, 30).transpose(0, 2, 3, 1))


def test_channel_axis_may_come_first(read):
    stack = noise(2, 5, 20, 30)
    same(read(tiff(stack, ome=True, metadata={"axes": "CZYX"})), stack.transpose(1, 2, 3, 0))


def test_pages_keep_their_order_and_thumbnails_are_skipped(read):
    buffer = BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        for page, thumbnail in ((RGB, 0), (RGB[::4, ::4], 1), (GREY[..., 0], 0), (RGB[::-1], 0)):
            writer.write(page, subfiletype=thumbnail, metadata=None)
    for found, expected in zip(read(buffer.getvalue()), (RGB, GREY, RGB[::-1]), strict=True):
        same(found, expected)


def test_pages_load_from_several_threads(tmp_path):
    stack = noise(40, 20, 30)
    tifffile.imwrite(tmp_path / "stack.tif", stack, compression="zlib")
    with ThreadPoolExecutor(4) as pool:
        same(list(pool.map(lambda load: load(), open_pages(tmp_path / "stack.tif"))), stack[..., None])


BATCH = noise(10, 20, 30, 3)
ARRAYS = {
    "HW": (GREY[..., 0], GREY[None]),
    "HWC": (SIX, SIX[None]),
    "CHW": (RGB.transpose(2, 0, 1), RGB[None]),
    "NHW": (BATCH[..., 0], BATCH[..., :1]),
    "NHWC": (BATCH, BATCH),
    "NCHW": (BATCH.transpose(0, 3, 1, 2), BATCH),
    "bool": (GREY > 99, (GREY[None] > 99) * np.uint8(255)),
    "small integers": (RGB.astype(np.int64), RGB[None]),
    "larger integers": (DEEP.astype(np.int32), DEEP[None]),
    "negative": (-RGB.astype(np.int16), -RGB[None].astype(np.float32)),
    "big-endian": (DEEP.astype(">u2"), DEEP[None]),
    "half": (RGB.astype(np.float16), RGB[None].astype(np.float32)),
    "opaque alpha": (np.dstack([RGB, GREY | 255]), RGB[None]),
    "four channels": (SIX[..., :4], SIX[None, ..., :4]),
}


@pytest.mark.parametrize("write", [np.save, np.savez_compressed])
@pytest.mark.parametrize("case", ARRAYS)
def test_arrays(read, write, case):
    array, expected = ARRAYS[case]
    same(read(written(write, array)), expected)


def png_claiming(height, width):
    data = saved(RGB, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def tiff_claiming(side):
    buffer = BytesIO(tiff(RGB, metadata=None))
    with tifffile.TiffFile(buffer) as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[tag].overwrite(side)
    return buffer.getvalue()


REFUSED = {
    "empty": (b"", "is empty"),
    "text": (b"<html>Not found</html>", "is not a PNG"),
    "pickle": (pickle.dumps(RGB), "is not a PNG"),
    "gif": (saved(RGB, "GIF"), "GIF"),
    "heic": (b"\0\0\0\x18ftypheic" + bytes(20), "damaged"),
    "huge pgm": (b"P5 60000 60000 255\n" + bytes(9), "past the limit"),
    "huge png": (png_claiming(MAX_PIXELS // 1000 + 1, 1000), "past the limit"),
    "huge tiff": (tiff_claiming(60_000), "past the limit"),
    "lab": (tiff(RGB, photometric="cielab"), "CIELAB"),
    "nan": (written(np.save, np.full((9, 9), np.nan)), "NaN"),
    "too large for float32": (written(np.save, np.full((9, 9), 1e300)), "infinite"),
    "objects": (written(np.save, np.array([[{}]])), "[Oo]bject"),
    "complex": (written(np.save, np.zeros((9, 9), complex)), "complex"),
    "vector": (written(np.save, np.zeros(9)), "neither an image"),
    "no pixels": (written(np.save, np.zeros((0, 9))), "no pixels"),
    "channels or images": (written(np.save, SIX.transpose(2, 0, 1)), "grey images or the channels"),
    "two arrays": (written(np.savez, RGB, other=RGB), "'images'"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals_name_the_file_and_the_cause(read, case):
    data, cause = REFUSED[case]
    with pytest.raises(InputError, match=rf"wrong\.jpg .*{cause}"):
        read(data)


def test_pillows_own_limit_does_not_apply(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    for format in ("PNG", "JPEG", "TIFF"):
        assert decode(saved(RGB, format), "x").shape == RGB.shape
    assert Image.MAX_IMAGE_PIXELS == 10


def test_decode_wants_one_image():
    same(decode(written(np.save, SIX.transpose(2, 0, 1)), "the answer"), SIX)
    with pytest.raises(InputError, match="the answer holds 10 images"):
        decode(tiff(BATCH), "the answer")


WHOLE = [
    *(saved(RGB, format) for format in ("PNG", "JPEG", "WEBP", "BMP", "AVIF", "PPM")),
    heic(RGB),
    saved(RGB, "TIFF", save_all=True, append_images=[Image.fromarray(RGB)] * 2),
    tiff(BATCH, compression="jpeg"),
    tiff(BATCH, imagej=True),
    written(np.save, RGB),
    written(np.savez, RGB),
]


@pytest.mark.slow
@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.sampled_from(range(len(WHOLE))), st.integers(0, 999))
def test_a_cut_file_is_refused_quietly_or_read_in_full(tmp_path_factory, index, share):
    path, data = tmp_path_factory.getbasetemp() / "cut", WHOLE[index]
    path.write_bytes(data)
    whole = read_pages(path)
    path.write_bytes(data[: len(data) * share // 1000])
    logged, handler = [], logging.Handler(logging.WARNING)
    handler.emit = logged.append
    logging.root.addHandler(handler)
    with warnings.catch_warnings(record=True, action="always") as warned:
        try:
            same(read_pages(path), whole)
        except InputError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
        finally:
            logging.root.removeHandler(handler)
    assert (logged, warned) == ([], [])
