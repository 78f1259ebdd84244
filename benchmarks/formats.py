"""Read every sample file, and check its values against another decoder or a sibling file.

    pip install '.[dicom,heic]'
    python benchmarks/formats.py DATA_FOLDER

DATA_FOLDER holds `formats/`, `images/cells/` and `images/mnist/`. DICOM samples come with pydicom, and PPM, PGM, AVIF
and HEIC files are written here. The exit code is 1 if any file is read wrongly.
"""

import argparse
import gzip
import logging
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import png
import pydicom
from PIL import Image, ImageOps, ImageSequence
from torchvision.datasets.mnist import read_image_file

from copyrisk.errors import InputError
from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.images.read import read_pages

# The name of a reference, its images, and the mean difference allowed, in 255ths of the range.
Reference = tuple[str, list[Pixels], float]

# The `shapes` files hold one drawing. JPEG and a palette of 32 colours lose part of it.
SHAPES_LOSS = {"jpg": 2.0, "lzw_palette": 5.0, "multi_color": 5.0}
DRAWING = "formats/tiff/shapes_uncompressed.tif"
DICOM_SAMPLES = Path(pydicom.__file__).parent / "data/test_files"


def by_pypng(path: Path) -> list[Pixels]:
    width, height, rows, info = png.Reader(bytes=path.read_bytes()).read()
    image = np.array(list(rows)).reshape(height, width, -1)
    if info["planes"] == 1 and not info["greyscale"]:
        return [np.array(info["palette"], np.uint8)[image[..., 0], :3]]
    image = image[..., : 1 if info["greyscale"] else 3]
    if info["bitdepth"] == 16:
        return [image.astype(np.uint16)]
    return [(image * (255 // (2 ** info["bitdepth"] - 1))).astype(np.uint8)]


def by_pillow(path: Path) -> list[Pixels]:
    with Image.open(BytesIO(path.read_bytes())) as file:  # From a path, it misreads turned TIFFs.
        frames = [ImageOps.exif_transpose(frame) for frame in ImageSequence.Iterator(file)]
    pages = [np.atleast_3d(np.asarray(f.convert("L" if f.mode in ("1", "L") else "RGB"))) for f in frames]
    if ".ome" in path.suffixes:  # Pillow knows neither signed bytes nor channel stacks.
        pages = [page.view(np.int8).astype(np.float32) for page in pages]
    return [np.concatenate(pages, axis=2)] if "multi-channel" in path.name else pages


def by_imagecodecs(path: Path) -> list[Pixels]:
    """A CMYK JPEG holds the complement of each ink."""
    light = np.atleast_3d(imagecodecs.jpeg8_decode(path.read_bytes())).astype(float)
    rgb = light[..., :3] * light[..., 3:] / 255 if light.shape[2] == 4 else light
    return [np.rint(rgb).astype(np.uint8)]


def by_torchvision(path: Path) -> list[Pixels]:
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "images")
        plain.write_bytes(gzip.decompress(path.read_bytes()))
        return list(read_image_file(str(plain)).numpy()[..., None])


def by_raw_bytes(path: Path) -> list[Pixels]:
    """The signed samples of a DICOM file's uncompressed sibling, rescaled."""
    dataset = pydicom.dcmread(path.with_name(f"{path.name[:8]}.dcm"))
    image = np.frombuffer(dataset.PixelData, "<i2").reshape(dataset.Rows, dataset.Columns, 1)
    return [np.float32(image * dataset.get("RescaleSlope", 1) + dataset.get("RescaleIntercept", 0))]


def converted(drawing: Path, folder: Path) -> list[Path]:
    pillow_heif.register_heif_opener()
    with Image.open(drawing) as image:
        for suffix in ("ppm", "avif", "heic"):
            image.save(folder / f"drawing.{suffix}")
        image.convert("L").save(folder / "drawing.pgm")
    return sorted(folder.iterdir())


def references(path: Path, pages: list[Pixels]) -> Iterator[Reference]:
    if path.suffix == ".gz":
        yield "torchvision", by_torchvision(path), 0
        return
    if path.suffix == ".dcm":
        yield "raw DICOM samples", by_raw_bytes(path), 0
        return
    if path.suffix == ".avif":
        yield "imagecodecs", [imagecodecs.avif_decode(path.read_bytes())], 0.5
    if path.suffix == ".png":
        yield "pypng", by_pypng(path), 0
        plain = path.with_name(f"{path.name[:3]}n{path.name[4:]}")
        if path.name[3] == "i" and plain.exists():
            yield "not interlaced", read_pages(plain), 0
        return
    if path.stem.startswith("shapes_"):
        drawing = by_pillow(path.with_name("shapes_uncompressed.tif"))[0]
        half = np.asarray(Image.fromarray(drawing).reduce(2))
        expected = [drawing if page.shape[:2] == drawing.shape[:2] else half for page in pages]
        exact = all(image is drawing for image in expected)
        yield (
            "same drawing",
            expected,
            SHAPES_LOSS.get(path.stem.removeprefix("shapes_"), 0.2 if exact else 3),
        )
    if path.parent.name == "jpeg_cmyk":
        yield "imagecodecs", by_imagecodecs(path), 0.5
    if path.name == "Landscape_6.jpg":  # The two differ by their printed digit and by compression.
        yield "upright sibling", by_pillow(path.with_name("Landscape_1.jpg")), 5
    try:
        yield "Pillow", by_pillow(path), 0
    except (OSError, SyntaxError):
        return


def difference(found: Pixels, expected: Pixels) -> float:
    """The mean, in 255ths of the range. Extra samples that the reference lacks are left out."""
    if found.shape[:2] != expected.shape[:2]:
        return np.inf
    found = found[..., : expected.shape[2]]
    unit = Ranges().to_unit
    if found.dtype == expected.dtype:
        unit = Ranges.measure([expected]).to_unit
    return float(np.abs(unit(found) - unit(expected)).mean() * 255)


def main() -> int:
    parser = argparse.ArgumentParser(description="Check that every sample file is read with the right values.")
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    data = parser.parse_args().data
    paths = sorted(p for part in ("formats", "images/cells") for p in (data / part).rglob("*") if p.is_file())
    if not paths:
        parser.error(f"{data} has no files in formats/ or images/cells/")
    logging.getLogger("PIL").setLevel(logging.CRITICAL)  # It logs the files that it cannot read.
    paths += sorted((data / "images/mnist").glob("*-images-*")) + sorted(DICOM_SAMPLES.glob("[CM][TR]_small*.dcm"))
    with tempfile.TemporaryDirectory() as folder:
        return check(paths + converted(data / DRAWING, Path(folder)))


def check(paths: list[Path]) -> int:
    totals, checks = Counter[str](), Counter[str]()
    for path in paths:
        try:
            pages = read_pages(path)
        except InputError as error:
            print(f"refused: {error}")
            totals["refused"] += 1
            continue
        agreed = []
        for name, expected, allowed in references(path, pages):
            worst = max(map(difference, pages, expected)) if len(pages) == len(expected) else np.inf
            agreed.append(worst <= allowed)
            checks[name] += 1
            if worst > allowed:
                print(f"wrong: {path} differs from '{name}' by {worst:.3g}, where {allowed} is allowed")
        if not agreed:
            print(f"unchecked: {path} has no reference")
        totals.update(read=1, checked=int(bool(agreed)), wrong=int(not all(agreed)))
    print(f"{len(paths)} files:", ", ".join(f"{totals[k]} {k}" for k in ("read", "checked", "wrong", "refused")))
    print("references:", ", ".join(f"{name} {count}" for name, count in checks.most_common()))
    return int(totals["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
