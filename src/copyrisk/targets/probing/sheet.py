"""A contact sheet of the feeds that are in doubt: one row for each, under the options that choose it."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from copyrisk.images.pixels import Range
from copyrisk.targets.probing.trial import Candidate

WIDTH, MARGIN, LINE = 1000, 10, 24
LARGEST_PANEL = 320


def draw_sheet(candidates: Sequence[Candidate], path: Path) -> None:
    side = min((WIDTH - MARGIN) // len(candidates[0].panels) - MARGIN, LARGEST_PANEL)
    row = side + 2 * LINE + MARGIN
    sheet = Image.new("RGB", (WIDTH, len(candidates) * row + MARGIN), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for number, candidate in enumerate(candidates):
        top = MARGIN + number * row
        pen.text((MARGIN, top), " ".join(candidate.feed.options()), "black", font)
        for place, panel in enumerate(candidate.panels):
            left, pixels = MARGIN + place * (side + MARGIN), Range().from_unit(panel.image)
            image = Image.fromarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0])
            sheet.paste(ImageOps.contain(image, (side, side)), (left, top + LINE))
            pen.text((left, top + LINE + side + 2), panel.caption, "black", font)
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path)
