"""Image files and bytes as `Pixels`. The content decides the format, never the extension."""

import re
import struct
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import AvifImagePlugin, BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from copyrisk.errors import InputError
from copyrisk.extras import needing_extra
from copyrisk.images.arrays import array_pages, fetched_pages
from copyrisk.images.datasets import read_npz
from copyrisk.images.decoding import MAX_PIXELS, Loader, check_size, grey_if_colourless, reading, settle_alpha, upright
from copyrisk.images.idx import is_idx, read_idx
from copyrisk.images.netpbm import netpbm_pixels
from copyrisk.images.pixels import Pixels
from copyrisk.images.tiff import tiff_pages

__all__ = ["MAX_PIXELS", "decode", "file_format", "from_pillow", "open_pages", "read_pages"]

FORMATS = "PNG, JPEG, WebP, AVIF, HEIC, BMP, PPM, TIFF, DICOM, IDX or NumPy"
SIGNATURES = re.compile(
    rb"(?P<dicom>.{128}DICM)"  # First, since its preamble may be a TIFF header.
    rb"|(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<webp>RIFF....WEBP)|(?P<bmp>BM.{13}\0\0\0)"
    rb"|(?P<tiff>II[*+]\0|MM\0[*+])|(?P<npy>\x93NUMPY)|(?P<npz>PK\x03\x04..{25}[^\0]{1,200}?\.npy)"
    rb"|(?P<avif>....ftyp(?:mif1(?:....){1,8})?avi[fs])|(?P<heic>....ftyp(?:hei[cxms]|mif1))"
    rb"|(?P<netpbm>P[1-6]\s+(?:#[^\n]*+\n\s*+)*+\d+\s+[\d#])|(?P<GIF>GIF8[79]a)",
    re.DOTALL,
)
HEAD = 1024  # Enough for comments in a PPM header, and for the first bytes of a gzipped file.


def _heic_file(file: BinaryIO) -> Image.Image:
    with needing_extra("heic", "reading HEIC files"):
        from pillow_heif import HeifImageFile
    return HeifImageFile(file)


# Called directly, these read a phone's MPO as one JPEG.
PICTURES: dict[str, Callable[[BinaryIO], Image.Image]] = {
    "png": PngImagePlugin.PngImageFile,
    "jpeg": JpegImagePlugin.JpegImageFile,
    "webp": WebPImagePlugin.WebPImageFile,
    "bmp": BmpImagePlugin.BmpImageFile,
    "avif": AvifImagePlugin.AvifImageFile,
    "heic": _heic_file,
}
_PILLOW = threading.Lock()  # Warning filters and Pillow's pixel limit belong to the whole process.


def read_pages(path: Path) -> list[Pixels]:
    """Every image in a file."""
    return [load() for load in open_pages(path)]


def open_pages(path: Path) -> list[Loader]:
    """One loader per image in a file. Only .npz and IDX files are decoded before their loaders are called."""
    return _pages(path, file_format(path), str(path), single=False)


def decode(data: bytes, name: str, *, alpha: bool = False) -> Pixels:
    """The one image in `data`. `name` stands for it in messages, and `alpha` is as for a `Loader`."""
    if not data:
        raise InputError(f"{name} is empty")
    pages = _pages(data, _format(data), name, single=True)
    if len(pages) > 1:
        raise InputError(f"{name} holds {len(pages)} images, where one is needed")
    return pages[0](alpha=alpha)


def file_format(path: Path) -> str | None:
    """`idx`, or the name of the group in SIGNATURES that the file starts with."""
    with reading(str(path)), path.open("rb") as file:
        return _format(file.read(HEAD))


def from_pillow(image: Image.Image, name: str, *, alpha: bool = False) -> Pixels:
    with reading(name):
        return upright(_pillow_pixels(image, name, alpha), _orientation(image))


def _format(data: bytes) -> str | None:
    match = SIGNATURES.match(data[:HEAD])
    return match.lastgroup if match else "idx" if is_idx(data[:HEAD]) else None


def _pages(source: Path | bytes, kind: str | None, name: str, *, single: bool) -> list[Loader]:
    if kind in PICTURES or kind in ("netpbm", "dicom"):
        return [partial(_picture, source, kind, name)]
    stream = source if isinstance(source, Path) else BytesIO(source)
    with reading(name):
        if kind == "tiff":
            pages = tiff_pages(stream, name)
        elif kind == "npy" and isinstance(source, Path):
            pages = fetched_pages(lambda: np.load(source, "r", allow_pickle=False), name, single=single)
        elif kind == "npy":
            pages = array_pages(np.load(stream, allow_pickle=False), name, single=single)
        elif kind == "npz":
            pages = read_npz(stream, name, single=single)[0]
        elif kind == "idx":
            pages = read_idx(stream, name)[0]
        elif kind:
            raise InputError(f"{name} is a {kind} image: convert it to PNG or TIFF")
        elif isinstance(source, Path) and not source.stat().st_size:
            raise InputError(f"{name} is empty")
        else:
            raise InputError(f"{name} is not a {FORMATS} image")
    if not pages:
        raise InputError(f"{name} holds no images")
    return pages


def _picture(source: Path | bytes, kind: str, name: str, *, alpha: bool = False) -> Pixels:
    with reading(name), source.open("rb") if isinstance(source, Path) else BytesIO(source) as file:
        if kind == "netpbm":
            return netpbm_pixels(file, name)
        if kind == "dicom":
            return _dicom(file, name)
        with _quietly():
            image = PICTURES[kind](file)
        check_size(image.height, image.width, 1, name)
        orientation = _orientation(image)
        if kind == "png":  # Pillow would cut 16-bit colour to 8 bits.
            file.seek(0)
            pixels = settle_alpha(np.atleast_3d(imagecodecs.png_decode(file.read())), alpha)
            return upright(grey_if_colourless(pixels) if image.mode == "P" else pixels, orientation)
        if kind == "jpeg" and image.mode != "CMYK":
            # imagecodecs needs under half of Pillow's memory, but fills a cut-off file with grey.
            # So Pillow checks the file first, at an eighth of its size.
            space = "RGB" if image.mode == "RGB" else "GRAYSCALE"
            image.draft(None, (1, 1))
            image.load()
            file.seek(0)
            return upright(np.atleast_3d(imagecodecs.jpeg8_decode(file.read(), outcolorspace=space)), orientation)
        return upright(_pillow_pixels(image, name, alpha), orientation)


def _dicom(file: BinaryIO, name: str) -> Pixels:
    with needing_extra("dicom", "reading DICOM files"):
        from copyrisk.images.dicom import dicom_pixels
    with _quietly():  # pydicom warns of every tag that departs from the standard.
        return dicom_pixels(file, name)


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence warnings and lift Pillow's pixel limit, which is lower than the one that `check_size` applies."""
    with _PILLOW, warnings.catch_warnings(action="ignore"):
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _orientation(image: Image.Image) -> object:
    with _quietly():
        try:
            # The base method, since the one for PNG decodes the whole image.
            return Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        except (SyntaxError, ValueError, struct.error):  # Viewers, too, show a picture whose EXIF is broken.
            return None


def _pillow_pixels(image: Image.Image, name: str, alpha: bool) -> Pixels:
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        return array_pages(np.asarray(image), name)[0]()
    check_size(image.height, image.width, 1, name)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if alpha := alpha and image.has_transparency_data:
        mode += "A"
    pixels = np.empty((image.height, image.width, len(mode)), np.uint8)
    rows = max(2**22 // image.width, 1)  # In strips, as each conversion makes a copy.
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        if not alpha:
            strip.info.pop("transparency", None)
        pixels[top : top + rows] = np.atleast_3d(np.asarray(strip.convert(mode)))
    pixels = settle_alpha(pixels, alpha)
    return grey_if_colourless(pixels) if image.mode in ("P", "PA") else pixels
