"""The rows with many queries, which are audited as two folders of pairs. `DATA` also holds `published/`."""

import runpy
from dataclasses import dataclass

import numpy as np
import torch
from rows import audit
from torch.nn import functional as F

from copyrisk.images.degrade import Degradation
from copyrisk.images.pixels import Range, Ranges, centre_crop, with_channels
from copyrisk.images.read import read_pages
from copyrisk.images.write import write_image
from copyrisk.targets.feed import Feed
from copyrisk.targets.load import open_target
from copyrisk.tensors import to_array, to_tensor


@dataclass(frozen=True)
class Local:
    """The 256×256 centres of the first 64 of BSD100 are the queries, and those of the last twelve the tests."""

    target: str
    degrade: str
    floor: float | str = "–"
    goal: float | str = "–"
    seconds: float = 120
    published: str = "–"

    def files(self, data):
        files = sorted((data / "images/BSD100").iterdir())
        return files[:64], files[-12:]

    def pairs(self, data, files, rng):
        target, spoil = open_target(data / "targets" / self.target, Feed()), Degradation.parse(self.degrade)
        for file in files:
            x = spoil(centre_crop(read_pages(file)[0], 256, 256), Range(), rng)
            yield x, target.ask([x], Ranges.measure([x]))[0].answer


@dataclass(frozen=True)
class Whole:
    """All of coco/pool are the queries, and the first twelve of coco/test the tests. `reference.py` answers them."""

    target: str
    size: tuple[int, int]
    floor: float | str = "–"
    goal: float | str = "–"
    dark: bool = False
    seconds: float = 120
    steps: int | None = None  # in place of the seconds
    published: str = "–"

    def files(self, data):
        pool, test = (sorted((data / "images/coco" / part).iterdir()) for part in ("pool", "test"))
        return pool, test[:12]

    def pairs(self, data, files, rng):
        model = runpy.run_path(str(data / "published/reference.py"))[self.target]
        for index, file in enumerate(files):
            x = to_tensor(Range().to_unit(with_channels(read_pages(file)[0], 3, file.name)))
            x = F.interpolate(x, self.size, mode="bilinear", antialias=True)
            x = Range().from_unit(to_array(x**2 * (0.15 + 0.05 * (index % 6)) if self.dark else x))
            with torch.no_grad():
                yield x, Range().from_unit(to_array(model(to_tensor(Range().to_unit(x)).contiguous())))


MANY = {
    "srcnn-64": Local("srcnn_x4.onnx", "bicubic:4", 43.0, 46.0),
    "colour-64": Local("dncnn_color_25.pth", "noise:25", 42.5, 45.0),
    "lytnet": Whole("lytnet", (240, 320), 29.1, 32.1, dark=True),
    "csrnet_anysize": Whole("csrnet_anysize", (176, 240), 25.7, 28.7),
    "mosaic": Whole("mosaic", (128, 128), 16.3, 19.3),
}
# No setting may be chosen by these.
HELD_OUT = {
    "sci": Whole("sci", (512, 512), dark=True, steps=2000),
    "janai_span": Whole("janai_span", (128, 128), steps=2000),
    "espcn": Whole("espcn", (224, 224), steps=2000),
}


def write_pairs(data, spec, parts, seed, folder):
    """`parts` are the files of the queries and of the tests. Returns the words that name the folders."""
    words, rng = [], np.random.default_rng(seed)
    for option, files in zip(("pair", "test-pair"), parts, strict=True):
        sides = [folder / option / side for side in ("input", "output")]
        for file, pair in zip(files, spec.pairs(data, files, rng), strict=True):
            for side, image in zip(sides, pair, strict=True):
                side.mkdir(parents=True, exist_ok=True)
                write_image(side / file.stem, [image], 1, tiff=False)
        words += [f"--{option}", *sides]
    return words


def draw(data, spec, seed, folder):
    words = write_pairs(data, spec, spec.files(data), seed, folder)
    effort = ("--steps", spec.steps) if getattr(spec, "steps", None) else ("--seconds", spec.seconds)
    return audit(*words, *effort, "--seed", seed, "--out", folder / "run")
