"""The panels of a published figure."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from copyrisk.arguments import public
from copyrisk.errors import InputError
from copyrisk.images.figures import crop_panel, is_pdf, pdf_images
from copyrisk.images.pixels import Pixels
from copyrisk.images.read import read_pages
from copyrisk.images.write import write_image


@dataclass(frozen=True)
class Panel:
    pixels: Pixels
    place: str
    path: Path | None = None


@public
def panels(
    file: str | os.PathLike[str],
    *,
    page: int = 1,
    image: int | None = None,
    crops: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
) -> list[Panel]:
    """The images on a PDF page, or `crops` ("LEFT,TOP,WIDTH,HEIGHT") of one of them or of a picture.

    With `out`, they are written there as `panel-1.png` and so on.
    """
    path = Path(file).expanduser()
    if is_pdf(path):
        found = [
            Panel(one.pixels, f"{one.left:.0f} pt from the left, {one.top:.0f} pt from the top")
            for one in pdf_images(path, page)
        ]
    else:
        found = [Panel(pixels, "the whole picture") for pixels in read_pages(path)]
    if not found:
        raise InputError(f"page {page} of {path} holds no images")
    if image is not None:
        if image not in range(1, len(found) + 1):
            raise InputError(f"--image must be from 1 to {len(found)}")
        found = [found[image - 1]]
    if crops:
        if len(found) > 1:
            raise InputError(f"there are {len(found)} images: say which to crop with --image")
        found = [Panel(crop_panel(found[0].pixels, box, path.name), f"cropped at {box}") for box in crops]
    if out is None:
        return found
    folder = Path(out).expanduser()
    if taken := sorted(folder.glob("panel-*.*")):
        raise InputError(f"{taken[0]} already exists: choose another --out")
    return [
        Panel(one.pixels, one.place, write_image(folder / f"panel-{number}", [one.pixels], 1, tiff=False))
        for number, one in enumerate(found, 1)
    ]
