"""A mask model's copy, and the files that it writes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from copyrisk.atomic import replacing
from copyrisk.images.pixels import Pixels, Range
from copyrisk.settings import Size
from copyrisk.tasks.mask.classes import COLOURED, code_of, codes_of, colour_of, strongest, voc_palette
from copyrisk.tasks.mask.overlap import Overlap
from copyrisk.tasks.transfer.answers import from_planes
from copyrisk.tasks.transfer.copy import PlaneCopy
from copyrisk.tasks.transfer.inputs import resized


class MaskCopy(PlaneCopy):
    """From an H×W×C array to H×W×1: the chance of "yes" from 0 to 255 for two classes, else class numbers."""

    measure = Overlap()

    def written(self, logits: Tensor, size: Size) -> Pixels:
        if self.header.columns == ["0", "1"]:
            odds = from_planes(resized(logits[1:] - logits[:1], size))
            # Half is rounded away from the middle, so that 128 or more means just what the audit counts as "yes".
            chance = Range().from_unit(0.5 + np.tanh(odds / 2) / 2)
            return np.where(odds > 0, chance, chance.clip(max=127))
        return strongest(logits, self._numbers(), size)[..., None]

    def write_file(self, stem: Path, pages: Iterator[Pixels], count: int) -> Path:
        """The classes of a coloured mask keep their colours, as a palette."""
        codes = codes_of(self.header.columns)
        if count > 1 or codes.max() < COLOURED:
            return super().write_file(stem, pages, count)
        palette = np.zeros((256, 3), np.uint8)
        palette[self._numbers()] = list(map(colour_of, codes.tolist()))
        image, path = Image.fromarray(next(pages)[..., 0]), stem.with_name(f"{stem.name}.png")
        image.putpalette(palette.tobytes())
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            image.save(partial, "PNG")
        return path

    def _numbers(self) -> Pixels:
        """Colours have VOC's numbers if all are VOC's, and otherwise those of their columns."""
        codes = codes_of(self.header.columns)
        if codes.max() < COLOURED:
            return codes
        known = {code: number for number, code in enumerate(code_of(voc_palette()).tolist())}
        numbers = [known.get(code) for code in codes.tolist()]
        return np.array(range(len(codes)) if None in numbers else numbers, np.uint8)
