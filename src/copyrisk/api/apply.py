"""Run a copy on new images."""

import os
from itertools import groupby
from pathlib import Path

from copyrisk.errors import InputError, explained
from copyrisk.images.read import file_format
from copyrisk.images.sources import Entry, Source, list_images
from copyrisk.images.write import write_bands, write_image
from copyrisk.progress import Progress, silent
from copyrisk.runs.folder import Run, RunLike
from copyrisk.runs.tables import write_csv
from copyrisk.tasks.classifier.copy import ClassifierCopy
from copyrisk.tasks.image.copy import ImageCopy

STREAM_PIXELS = 2**24  # a larger answer is written as it is made, and never held whole


@explained()
def load_copy(run: RunLike, draw: int = 1, views: int | None = None) -> ImageCopy | ClassifierCopy:
    """The copy as a function from an H×W×C array to its answer: an image, or a label.

    An image copy may average several flipped views, at a pass each. `views` allows no more than that many.
    """
    if views is not None and views < 1:
        raise InputError(f"--views must be 1 or more, not {views}")
    opened = Run.open(run)
    if draw not in range(1, len(opened.result().draws) + 1):
        raise InputError(f"{opened.path} has no draw {draw}")
    if opened.result().kind == "classifier":
        if views:
            raise InputError("--views is for image-to-image copies, and this one is a classifier")
        return ClassifierCopy.load(opened.copy(draw))
    copy = ImageCopy.load(opened.copy(draw))
    copy.limit_views(views)
    return copy


@explained()
def apply(
    run: RunLike,
    images: Source,
    out: str | os.PathLike[str],
    *,
    draw: int = 1,
    views: int | None = None,
    progress: Progress = silent,
) -> list[Path]:
    """Write the copy's answer to each image as `out/<stem>.png`, or `.tif` for TIFF and what PNG cannot hold.

    A classifier's labels go to one CSV file: `out` if it ends in `.csv`, and otherwise `out/labels.csv`.
    """
    copy, entries, folder = load_copy(run, draw, views), list_images(images), Path(out).expanduser()
    if isinstance(copy, ClassifierCopy):
        rows = zip((entry.name for entry in entries), copy.label_entries(entries, progress), strict=True)
        return [
            write_csv(folder if folder.suffix.lower() == ".csv" else folder / "labels.csv", ("image", "label"), rows)
        ]
    _check_names(entries, folder)
    files = [list(pages) for _, pages in groupby(entries, lambda entry: entry.stem)]
    written = []
    for done, pages in enumerate(files):
        progress("Applying", done / len(files))
        written.append(_answer_file(copy, pages, folder))
    return written


def _answer_file(copy: ImageCopy, pages: list[Entry], folder: Path) -> Path:
    first = pages[0]
    stem, tiff = folder / first.stem, first.path is not None and file_format(first.path) == "tiff"
    if len(pages) > 1:
        return write_image(stem, (copy(page.load(), page.name) for page in pages), len(pages), tiff=tiff)
    image, scale = first.load(), copy.geometry.scale
    if image[..., 0].size * scale**2 > STREAM_PIXELS:
        return write_bands(stem, copy.bands(image, first.name), len(image) * scale, tiff=tiff)
    return write_image(stem, [copy(image, first.name)], 1, tiff=tiff)


def _check_names(entries: list[Entry], folder: Path) -> None:
    """No answer may replace an input, or another answer."""
    inputs = {entry.path.resolve() for entry in entries if entry.path}
    owners: dict[str, Entry] = {}
    for entry in entries:
        owner = owners.setdefault(entry.stem.casefold(), entry)
        if owner.path != entry.path:
            raise InputError(f"{owner.name} and {entry.name} would be written to the same file: rename one")
        if any((folder / f"{entry.stem}{suffix}").resolve() in inputs for suffix in (".png", ".tif")):
            raise InputError(f"the answer to {entry.name} would replace an input: choose another --out")
