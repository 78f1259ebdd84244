"""Image defences on two real targets: `python benchmarks/defences.py DATA [PART ...]`.

Each audit has the fast recipe's own 320×480 queries, and is scored on the 192×192 centres of six other images.
`looking` and `latency` are timed. The rest run for a number of steps, and repeat exactly.
"""

import argparse
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import header, row
from PIL import Image, ImageDraw
from skimage import data as samples

import copyrisk
from copyrisk.tasks.image.task import ImageTask
from copyrisk.tensors import to_tensor

TARGETS = {
    "dncnn": ("dncnn_gray_25.pth", "BSD100", "noise:25"),
    "srcnn": ("srcnn_x4.onnx", "BSD100", "bicubic:4"),
}


def audits(arguments, **options):
    for name in arguments.targets:
        target, images, degrade = TARGETS[name]
        with tempfile.TemporaryDirectory() as run:
            paths = arguments.data / "targets" / target, arguments.data / "images" / images
            sizes = {"queries": 1, "query_size": "320x480", "test_size": "192x192", "test_count": 6}
            yield name, copyrisk.audit(*paths, degrade=degrade, out=run, **sizes | options)


def table(arguments, **options):
    header("Target", "Defence", "Undefended", "Served", "Naive", "Informed", "Each attacker")
    for name, result in audits(arguments, steps=arguments.steps, **options):
        for one in result.defences:
            each = "; ".join(f"{attempt.attacker} {attempt.value:.2f}" for attempt in one.attempts[1:])
            row(name, one.name, result.fidelity.value, one.served, one.naive, one.adaptive, each)
        print(result.recommendation, flush=True)


def compare(arguments):
    """Every defence, and watermarks in other styles over a tenth of the image."""
    with tempfile.TemporaryDirectory() as folder:
        logo = Image.new("RGBA", (200, 200))
        ImageDraw.Draw(logo).regular_polygon((100, 100, 100), 6, fill="teal", outline="gold", width=12)
        logo.save(path := Path(folder) / "logo.png")
        styles = f"logo={path},place=top-left,opacity=0.8", "text=Preview,tiles=3,place=centre,opacity=0.35"
        table(arguments, defence=["all", *(f"watermark:size=0.1,{style}" for style in styles)])


def looking(arguments):
    """Eight bits change nothing, and the naive attacker does not look: the difference is the price of looking."""
    header("Target", "Looking, dB", "Not looking, dB", "Found")
    for name, result in audits(arguments, seconds=10, defence="bits:8"):
        row(name, result.fidelity.value, result.defences[0].naive, bool(result.draws[0].marked or result.draws[0].jpeg))


def latency(arguments):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    colour = np.asarray(Image.fromarray(samples.astronaut()).resize((1000, 1000)), np.float32) / 255
    header("Defence", "Grey, ms a megapixel on one core", "Colour")
    for name, defence in ImageTask.catalogue.items():
        calls = (partial(defence(), y, y) for y in map(to_tensor, (colour[..., :1].copy(), colour)))
        row(name, *(1000 * float(np.median(timeit.repeat(call, number=1, repeat=9))) for call in calls))
    torch.set_num_threads(threads)


PARTS = {part.__name__: part for part in (compare, looking, latency)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with targets/ and images/")
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--steps", type=int, default=200)
    arguments = parser.parse_args()
    for name in arguments.parts:
        PARTS[name](arguments)
