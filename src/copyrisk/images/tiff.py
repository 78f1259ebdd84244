"""TIFF, OME-TIFF and ImageJ stacks: which pages make an image, and what their samples mean."""

import math
import threading
from contextlib import closing
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from copyrisk.errors import InputError
from copyrisk.images.arrays import FEW, array_pages, as_stored, sample_type
from copyrisk.images.decoding import Loader, check_size, grey_if_colourless, is_opaque, reading, stretched, upright
from copyrisk.images.pixels import Pixels

INTERPRETATION, ORIENTATION = 262, 274  # Tag numbers.
ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
COLOURS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)

# A page, and for stacks that describe only their first page, the position of the data.
Plane = tuple[Any, int | None]


def tiff_pages(source: Path | BytesIO, name: str) -> list[Loader]:
    """One loader per image. The file's directory is parsed once, and the file is open only during a load."""
    lock = threading.Lock()

    def load(planes: list[Plane], *, alpha: bool = False) -> Pixels:
        key = planes[0][0].keyframe
        check_size(key.imagelength, key.imagewidth, key.samplesperpixel * len(planes), name)
        with lock, reading(name), closing(file.filehandle):
            file.filehandle.open()
            channels = [_samples(*plane, name) for plane in planes]
            # In a channel stack a palette only says how to display a channel.
            image = _picture(channels[0], key, name, alpha) if len(planes) == 1 else np.concatenate(channels, axis=2)
            return upright(as_stored(image, sample_type(image), name), key.tags.valueof(ORIENTATION))

    loaders: list[Loader] = []
    with tifffile.TiffFile(source) as file:
        if not _has_axes(file):
            pages: list[Any] = [page.aspage() for page in file.pages]
            full = [page for page in pages if not (page.is_reduced or page.is_mask)]
            return [partial(load, [(page, None)]) for page in full or pages]
        for series in file.series:
            if _rows_as_pages(series):
                check_size(math.prod(series.shape[:-2]), series.shape[-2], series.shape[-1], name)
                loaders += array_pages(series.asarray(), name, single=True)
            elif not series.keyframe.is_reduced:
                loaders += [partial(load, planes) for planes in _images(series)]
    return loaders


def _has_axes(file: tifffile.TiffFile) -> bool:
    """Whether metadata arranges the pages. An OME set that spans files is read file by file."""
    return bool(file.pages) and all(
        series.kind not in ("generic", "uniform") and all(page is not None and page.parent is file for page in series)
        for series in file.series
    )


def _rows_as_pages(series: Any) -> bool:
    """Unless told otherwise, tifffile stores an H×W×6 array as H pages of W×6."""
    if series.kind != "shaped" or series.ndim < 3:
        return False
    narrow = series.axes.endswith("QYX") and series.shape[-1] <= FEW < min(series.shape[-3:-1])
    return bool(narrow or series.axes.endswith("YXC"))


def _images(series: Any) -> list[list[Plane]]:
    """The planes of each image: the C axis gives channels, and every other axis gives images."""
    key = series.keyframe
    count = series.size // key.size
    planes: list[Plane] = [(page, None) for page in series]
    if len(planes) < count:
        planes = [(key, series.dataoffset + index * key.nbytes) for index in range(count)]
    outer = next(n for n in range(series.ndim + 1) if math.prod(series.shape[:n]) == count)
    grid, axis = np.arange(count).reshape(series.shape[:outer]), series.axes[:outer].find("C")
    grid = np.moveaxis(grid, axis, -1) if axis >= 0 else grid[..., None]
    return [[planes[index] for index in row] for row in grid.reshape(-1, grid.shape[-1])]


def _samples(page: Any, offset: int | None, name: str) -> NDArray[Any]:
    """One page as H×W×samples."""
    key, handle = page.keyframe, page.parent.filehandle
    if key.imagedepth > 1:
        raise InputError(f"{name} keeps a volume in one page: save it with one page per slice")
    if any(start + size > handle.size for start, size in zip(page.dataoffsets, page.databytecounts, strict=False)):
        raise InputError(f"{name} is cut off: its pixel data runs past the end of the file")
    if offset is None:
        data = page.asarray(squeeze=False)
    else:
        handle.seek(offset)
        data = handle.read_array(page.parent.byteorder + key.dtype.char, key.size).reshape(key.shaped)
    return np.moveaxis(data[:, 0], 0, -1).reshape(*data.shape[2:4], -1)


def _picture(samples: NDArray[Any], key: Any, name: str, alpha: bool) -> NDArray[Any]:
    """Grey or RGB, then any extra samples, with alpha last where it is wanted and not opaque throughout."""
    first_extra = samples.shape[2] - len(key.extrasamples)
    places = [first_extra + index for index, kind in enumerate(key.extrasamples) if kind in ALPHA]
    image = _colours(np.delete(samples, places, axis=2) if places else samples, key, name)
    keep = alpha and places and not is_opaque(samples[..., places])
    return np.dstack([image, samples[..., places]]) if keep else image


def _colours(image: NDArray[Any], key: Any, name: str) -> NDArray[Any]:
    space, count = key.photometric, COLOURS.get(key.photometric)
    if INTERPRETATION not in key.tags:  # tifffile's default would invert the image.
        space = PHOTOMETRIC.MINISBLACK
    if count is None or image.shape[2] < count:
        found = getattr(space, "name", space)
        raise InputError(f"{name} is in the colour space {found}: convert it to RGB or grey")
    if space == PHOTOMETRIC.PALETTE:
        # Entries are 16-bit by the standard, though some writers store 8-bit ones.
        table = key.colormap.T >> (8 if key.colormap.max() > 255 else 0)
        return grey_if_colourless(table.astype(np.uint8).take(image[..., 0], axis=0))
    peak = 1 if image.dtype.kind == "f" else 2**key.bitspersample - 1
    if peak < 255 and image.dtype.kind in "bu":
        image, peak = stretched(image, peak), 255
    if space == PHOTOMETRIC.MINISWHITE:
        return ~image if image.dtype.kind == "i" else peak - image
    if space == PHOTOMETRIC.SEPARATED:
        light = peak - image[..., :4].astype(np.float32)
        rgb = light[..., :3] * light[..., 3:] / peak
    elif space == PHOTOMETRIC.YCBCR and not _decoded_to_rgb(key):
        rgb = (image[..., :3] - np.array([0, 1, 1], np.float32) * ((peak + 1) // 2)) @ YCBCR_TO_RGB
    else:
        return image
    rgb = rgb if image.dtype.kind == "f" else np.rint(rgb).clip(0, peak)
    return np.concatenate([rgb.astype(image.dtype), image[..., count:]], axis=2)


def _decoded_to_rgb(key: Any) -> bool:
    return key.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG) and key.shaped[0] == 1
