"""Run a copy on new images."""

import os
from pathlib import Path

from copyrisk.arguments import public
from copyrisk.devices import on_device
from copyrisk.errors import InputError
from copyrisk.images.sources import Source, list_images
from copyrisk.outputs import check_replaceable, written
from copyrisk.progress import Progress, silent
from copyrisk.registry import kind_named
from copyrisk.runs.folder import Run, RunLike
from copyrisk.settings import Device
from copyrisk.tasks.base import task_type
from copyrisk.tasks.copy import Copy


@public
def load_copy(run: RunLike, draw: int = 1, views: int | None = None, *, device: Device | None = None) -> Copy:
    """The copy as a function from an H×W×C array to its answer: an image, or a label.

    An image copy may average several flipped views, at a pass each. `views` allows no more than that many.
    """
    if views is not None and views < 1:
        raise InputError(f"--views must be 1 or more, not {views}")
    opened = Run.open(run)
    result = opened.result()
    if draw not in range(1, len(result.draws) + 1):
        raise InputError(f"{opened.path} has no draw {draw}")
    with on_device(device):
        copy = task_type(kind_named(result.kind)).copy_type.load(opened.copy(draw))
    if views:
        copy.limit_views(views)
    return copy


@public
def apply(
    run: RunLike,
    images: Source,
    out: str | os.PathLike[str],
    *,
    draw: int = 1,
    views: int | None = None,
    overwrite: bool = False,
    device: Device | None = None,
    progress: Progress = silent,
) -> list[Path]:
    """Write the copy's answer to each image as `out/<stem>.png`, or `.tif` for TIFF and what PNG cannot hold.

    A classifier's labels go to one CSV file: `out` if it ends in `.csv`, and otherwise `out/labels.csv`. A file that
    copyrisk did not write is replaced only with `overwrite`, and an input never is.
    """
    copy, entries, folder = load_copy(run, draw, views, device=device), list_images(images), Path(out).expanduser()
    destinations, inputs = copy.destinations(entries, folder), {entry.path.resolve() for entry in entries if entry.path}
    if clash := next((path for path in destinations if path.resolve() in inputs), None):
        raise InputError(f"writing {clash} would replace an input: choose another --out")
    check_replaceable(destinations, overwrite)
    return [written(path) for path in copy.write_answers(entries, folder, progress)]
