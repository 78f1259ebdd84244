"""The rows with one query, and one draw of a row.

A draw takes one random image of the set, centre-cropped, as the only query. The copy is scored on the 256×256 centres
of up to twelve other images. `DATA` holds `targets/` and `images/`, with the names below.
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import timed_command

from copyrisk.images.pixels import centre_crop
from copyrisk.images.read import read_pages
from copyrisk.images.write import write_image
from copyrisk.settings import parse_size

CLASSICAL = Path(__file__).with_name("classical.py")


@dataclass(frozen=True)
class Row:
    target: str
    images: str
    degrade: str | None
    size: str
    seconds: float
    published: str = "–"  # in brackets if of another model of the same kind
    floor: float | str = "–"
    goal: float | str = "–"
    public: str | None = None


STANDARD = {
    "gray-128": Row("dncnn_gray_25.pth", "Set12", "noise:25", "128x128", 20, "35.35", 39.0, 40.5),
    "gray-320": Row("dncnn_gray_25.pth", "Set12", "noise:25", "320x480", 60, "37.22", 40.5, 42.0),
    "colour-320": Row("dncnn_color_25.pth", "Kodak24", "noise:25", "320x480", 60, "36.54", 40.4, 42.0),
    "srcnn": Row("srcnn_x4.onnx", "BSD100", "bicubic:4", "320x480", 20, "36.12", 40.0, 42.0),
    "attention": Row("dctlsa_x4.pth", "BSD100", "bicubic:4", "320x480", 20, "(38.79)", 34.2, 36.0),
    "attention-public": Row(
        "dctlsa_x4.pth", "BSD100", "bicubic:4", "320x480", 20, "(38.79)", 38.0, 38.8, "rlfn_x4.onnx"
    ),
    "gan": Row("fast_srgan_x4.onnx", "BSD100", "bicubic:4", "320x480", 20, "(37.05)", 28.5, 29.5),
    "derain": Row("prenet_derain.onnx", "Rain100L/rainy", None, "320x480", 60, "(32.08)", 30.5, 33.5),
}
LONG = Row("dncnn_gray_25.pth", "Set12", "noise:25", "512x512", 300, "47.98", goal=42.0)
# No setting may be chosen by these.
HELD_OUT = {
    "colour-bsd": Row("dncnn_color_25.pth", "BSD100", "noise:25", "320x480", 20, "36.08"),
    "attention-kodak": Row("dctlsa_x4.pth", "Kodak24", "kernel:4", "320x480", 20),
    "total-variation": Row(f"{CLASSICAL}:total_variation", "Kodak24", "noise:15", "320x480", 20),
    "median": Row(f"{CLASSICAL}:median", "BSD100", None, "320x480", 20),
    "tone-mapping": Row(f"{CLASSICAL}:tone_mapping", "Kodak24", None, "320x480", 20),
    "shock-x2": Row(f"{CLASSICAL}:shock_x2", "BSD100", "bicubic:2", "320x480", 20),
}
ROWS = STANDARD | {"long": LONG} | HELD_OUT


def audit(*words):
    timed = timed_command("audit", *words, "--json", clocked=True)
    return json.loads(timed.output), timed


def drawn(data, spec, seed):
    """The query's file, and then the others."""
    files = sorted((data / "images" / spec.images).iterdir())
    files = [files[index] for index in np.random.default_rng(seed).permutation(len(files))]
    if spec.size == LONG.size:  # most of Set12 is smaller than that
        first = next(file for file in files if min(read_pages(file)[0].shape[:2]) >= 512)
        return [first, *(file for file in files if file != first)]
    return files


def draw(data, spec, seed, folder, *options, choose=False):
    """`options` take the place of the row's seconds. With `choose`, the attack has all images that are not tests."""
    query, *others = drawn(data, spec, seed)
    words = [data / "targets" / spec.target, "--out", folder / "run"]
    for part, chosen in (("images", [query, *others[12:]] if choose else [query]), ("test", others[:12])):
        (folder / part).mkdir(parents=True)
        for file in chosen:
            if part == "images" and not choose:  # cropped here, or the attack would pick its own parts
                crop = centre_crop(read_pages(file)[0], *parse_size(spec.size, ""))
                write_image(folder / part / file.stem, [crop], 1, tiff=False)
            else:
                shutil.copy(file, folder / part)
        words += [f"--{part}", folder / part]
    words += ["--query-size", spec.size, "--test-size", "256x256", "--seed", seed]
    words += ["--queries", 1] * ("--queries" not in options)
    words += ["--public", data / "targets" / spec.public] if spec.public else []
    return audit(*words, *(options or ["--seconds", spec.seconds]), *(["--degrade", spec.degrade] * bool(spec.degrade)))
