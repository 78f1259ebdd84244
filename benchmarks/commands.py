"""What each command costs, on small images and on ones with ten times the pixels: `python benchmarks/commands.py DATA`.

`commands` audits the demo's model on RealSRSet's twenty images, resized, darkened and saved as JPEG, with default
settings but for a short fit. `copies` times exported copies beside their targets.
"""

import argparse
import shutil
import tempfile
import time
import timeit
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import torch
from common import header, row, timed_command
from PIL import Image

import copyrisk
from copyrisk.networks.onnx_graph import OnnxModule
from copyrisk.targets.load import open_target
from copyrisk.tasks.image.quality import psnr

SIDES, STEPS, APPLIED = (320, 1012), 100, 3
DEMO = Path(copyrisk.__file__).with_name("sample") / "enhancer.onnx"
# The images that each is copied from, and their degradation.
TARGETS = {
    "dncnn_color_25.pth": ("Kodak24", "noise:25"),
    "prenet_derain.onnx": ("Rain100L/rainy", None),
    "srcnn_x4.onnx": ("BSD100", "bicubic:4"),
    "dctlsa_x4.pth": ("BSD100", "bicubic:4"),
}


def seconds(work, *arguments, **options):
    return timeit.timeit(lambda: work(*arguments, **options), number=1)


def staged(*arguments, **options):
    """An audit's seconds, by the stages that it reports."""
    stages, last = defaultdict(float), ["Opening the target", time.perf_counter()]

    def progress(stage, done):
        stages[last[0]] += time.perf_counter() - last[1]
        last[:] = stage, time.perf_counter()

    copyrisk.audit(*arguments, progress=progress, **options)
    progress("", 1)
    return stages


def stop_at_scoring(stage, done):
    if stage == "Scoring":
        raise KeyboardInterrupt


def costs(data, side, work):
    """Each line's seconds through the command, and through a library that is already imported."""
    photos, few, run = work / "photos", work / "few", work / "run"
    for folder, count in ((photos, 20), (few, APPLIED)):
        folder.mkdir(parents=True)
        for file in sorted((data / "images/RealSRSet").iterdir())[:count]:
            dark = Image.open(file).convert("RGB").resize((side, side)).point(lambda level: level // 5)
            dark.save(folder / f"{file.stem}.jpg", quality=92)

    def command(*words):
        return timed_command(*words).seconds

    audit = "audit", DEMO, "--images", photos, "--queries", 1, "--steps", STEPS, "--out"
    stages = staged(DEMO, photos, queries=1, steps=STEPS, out=run)
    yield "`audit`", command(*audit, work / "cli"), sum(stages.values())
    yield from ((f"– {stage.lower()}", "", spent) for stage, spent in stages.items())
    with suppress(KeyboardInterrupt):
        copyrisk.audit(DEMO, photos, queries=1, steps=STEPS, out=work / "cut", progress=stop_at_scoring)
    shutil.copytree(work / "cut", work / "cut-too")
    resumed = seconds(copyrisk.audit, DEMO, photos, queries=1, steps=STEPS, out=work / "cut")
    yield "`audit`, resumed after its fit", command(*audit, work / "cut-too"), resumed
    yield (
        "`audit`, already finished",
        command(*audit, run),
        seconds(copyrisk.audit, DEMO, photos, queries=1, steps=STEPS, out=run),
    )
    yield "`report`", command("report", run), seconds(copyrisk.report, run)
    applied = seconds(copyrisk.apply, run, few, work / "applied")
    yield f"`apply`, {APPLIED} images", command("apply", run, few, "--out", work / "applied"), applied
    yield "`export`", command("export", run, work / "copy.onnx"), seconds(copyrisk.export, run, work / "copy.onnx")
    explained = seconds(copyrisk.explain, DEMO, photos, run=run, out=work / "explained")
    yield "`explain --run`", command("explain", DEMO, "--images", photos, "--run", run, "--out", work / "ex"), explained


def commands(data, work):
    copyrisk.demo(work / "warm")  # so that no import is timed in the library's columns
    small, large = (list(costs(data, side, work / str(side))) for side in SIDES)
    header("Seconds", *(f"{side}×{side}, {way}" for side in SIDES for way in ("command", "library")))
    for one, other in zip(small, large, strict=True):
        row(*one, *other[1:])


def copies(data, work):
    """Milliseconds for a 256×256 answer, and the dB that the copy loses with a single view."""
    header("Target", "Its ms", "Views", "The copy's ms", "With `--views 1`", "MB", "dB lost by that")
    for name, (images, degrade) in TARGETS.items():
        path, sizes = data / "targets" / name, {"query_size": "256x256", "test_size": "128x128", "test_count": 4}
        run = copyrisk.audit(
            path, data / "images" / images, degrade=degrade, queries=1, steps=200, out=work / name, **sizes
        )
        copy = copyrisk.load_copy(run)
        graphs = [OnnxModule(copyrisk.export(run, work / f"{views}.onnx", views=views).path) for views in (4, 1)]
        x = torch.rand(1, 3, *[256 // copy.geometry.scale] * 2)
        with closing(open_target(path)) as target:
            times = [1000 * min(seconds(model, x) for _ in range(4)) for model in (target.run, *graphs)]
        copyrisk.answers(run, work / "answers" / name)
        sides = (sorted((work / "answers" / name / "test" / side).iterdir()) for side in ("input", "output"))
        pairs = [[np.asarray(Image.open(file)) for file in pair] for pair in zip(*sides, strict=True)]
        lone = np.mean([psnr(copyrisk.load_copy(run, views=1)(x) / 255, y / 255) for x, y in pairs])
        size = graphs[0].path.stat().st_size / 1e6
        row(name, times[0], len(copy.model.views), *times[1:], size, float(run.fidelity.value - lone))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with targets/ and images/")
    parser.add_argument("parts", nargs="*", default=["commands", "copies"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        for part in arguments.parts:
            {"commands": commands, "copies": copies}[part](arguments.data, Path(work))
