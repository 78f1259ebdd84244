"""Images as PNG or TIFF, with every value kept.

`alpha` says that the last of two or four channels is transparency. Otherwise they are plain data, which needs TIFF.
"""

import zlib
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any

import imagecodecs
import png
import tifffile

from copyrisk.atomic import replacing
from copyrisk.errors import InputError
from copyrisk.images.decoding import packed
from copyrisk.images.pixels import Pixels

# Classic TIFF ends at 4 GB. Half of that leaves room for later pages that are larger than the first.
BIGTIFF_BYTES = 2**31


def fits_png(pixels: Pixels, *, alpha: bool = False) -> bool:
    return pixels.dtype.name in ("uint8", "uint16") and pixels.shape[2] in ((1, 2, 3, 4) if alpha else (1, 3))


def encode_png(pixels: Pixels, *, alpha: bool = False) -> bytes:
    if not fits_png(pixels, alpha=alpha):
        raise InputError(f"PNG cannot hold {pixels.shape[2]} channels of {pixels.dtype.name}")
    return bytes(imagecodecs.png_encode(packed(pixels), level=1, filter=imagecodecs.PNG.FILTER.SUB))


def encode_tiff(pixels: Pixels) -> bytes:
    buffer = BytesIO()
    _write_tiff(buffer, iter([pixels]), pixels.nbytes, alpha=False)
    return buffer.getvalue()


def write_image(stem: Path, pages: Iterable[Pixels], count: int, *, tiff: bool, alpha: bool = False) -> Path:
    """Write `count` pages to `<stem>.png`, or to `<stem>.tif` if asked or if PNG cannot hold them."""
    rest = iter(pages)
    first = next(rest)
    tiff = tiff or count > 1 or not fits_png(first, alpha=alpha)
    path = _named(stem, tiff)
    with replacing(path) as partial:
        if tiff:
            _write_tiff(partial, chain([first], rest), first.nbytes * count, alpha)
        else:
            partial.write_bytes(encode_png(first, alpha=alpha))
    return path


def write_bands(stem: Path, bands: Iterator[Pixels], height: int, *, tiff: bool, alpha: bool = False) -> Path:
    """Like `write_image`, for one image that comes in bands from top to bottom and is never held whole."""
    first = next(bands)
    _, width, channels = first.shape
    rows = chain.from_iterable(chain([first], bands))
    tiff = tiff or not fits_png(first, alpha=alpha)
    path = _named(stem, tiff)
    with replacing(path) as partial, partial.open("wb") as file:
        if tiff:
            shape = (height, width, channels)[: 2 + (channels > 1)]
            strips = (zlib.compress(row.tobytes(), 1) for row in rows)
            with tifffile.TiffWriter(file, bigtiff=first[0].nbytes * height > BIGTIFF_BYTES, ome=False) as writer:
                writer.write(strips, shape=shape, dtype=first.dtype, rowsperstrip=1, **_layout(channels, alpha))
        else:
            colours = {"greyscale": channels < 3, "alpha": channels in (2, 4)}
            writer = png.Writer(width, height, bitdepth=8 * first.itemsize, compression=1, **colours)
            writer.write_packed(file, (row.astype(row.dtype.newbyteorder(">")).tobytes() for row in rows))
    return path


def _named(stem: Path, tiff: bool) -> Path:
    stem.parent.mkdir(parents=True, exist_ok=True)
    return stem.with_name(stem.name + (".tif" if tiff else ".png"))


def _write_tiff(target: Path | BytesIO, pages: Iterator[Pixels], size: int, alpha: bool) -> None:
    with tifffile.TiffWriter(target, bigtiff=size > BIGTIFF_BYTES, ome=False) as writer:
        for page in pages:
            writer.write(page if page.shape[2] > 1 else page[..., 0], **_layout(page.shape[2], alpha))


def _layout(channels: int, alpha: bool) -> dict[str, Any]:
    alpha = alpha and channels in (2, 4)
    colours = 3 if channels - alpha == 3 else 1
    return {
        "photometric": "rgb" if colours == 3 else "minisblack",
        "planarconfig": "contig" if channels > 1 else None,
        "extrasamples": ["unassalpha" if alpha else "unspecified"] * (channels - colours) or None,
        "compression": "zlib",
        "compressionargs": {"level": 1},
        "metadata": None,
    }
