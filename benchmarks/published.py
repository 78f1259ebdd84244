"""Audit published models with no options, and compare the stored answers with those of each publisher's own sample.

    pip install '.[tflite]'
    python benchmarks/published.py DATA_FOLDER [NAME...]

DATA_FOLDER holds `images/`, `cifar10/` and `published/`. The last has the models, and a `reference.py` with a function
for each, named after its file. A model that stops is tried again with each set of options that its message printed.
The exit code is 1 if any model gets a verdict on the wrong function or by the wrong measure.
"""

import argparse
import csv
import inspect
import json
import re
import runpy
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import kinds
import numpy as np
import torch
from common import header, row
from torch.nn import functional as F

import copyrisk
from copyrisk.images.pixels import Ranges, with_channels
from copyrisk.images.sources import list_images
from copyrisk.runs.store import Store
from copyrisk.targets.load import open_target
from copyrisk.targets.probing.probe import work_out_feed
from copyrisk.tensors import to_tensor

SUFFIXES = (".onnx", ".tflite", ".pt", ".pt2", ".pth")
SAME_PICTURE, SAME_LABELS = 45, 0.99  # dB for the worst answer, and a share of the answers
SAME_VALUES = 0.97  # the correlation of planes or vectors, or the share of pixels with the same class
BUDGETS = {"picture": {"queries": 1, "test_count": 4}, "label": {"queries": 40, "test_count": 100}}
DEEPEST = 3  # messages in a row

# What each model gives, and the images that its owner would have. Any other is expected to stop.
JOBS = {
    **dict.fromkeys(["sci", "lytnet"], ("picture", "images/lowlight")),
    **dict.fromkeys(["csrnet", "csrnet_anysize", "mosaic", "janai_span", "espcn"], ("picture", "images/BSD100")),
    **dict.fromkeys(["cifar10", "tiny_resnet", "tiny_resnet_int8"], ("label", "cifar10")),
    **dict.fromkeys(["mnist", "mnist_winml"], ("label", "images/mnist/t10k-images-idx3-ubyte.gz")),
    **dict.fromkeys(["nuclei", "nuclei_torchscript"], ("mask", "images/nuclei")),
    "deeplabv3": ("mask", "images/coco/pool"),
    "ppocr_det": ("mask", "text"),
    "ldc": ("map", "images/coco/pool"),
    "reid": ("embedding", "images/coco/pool"),
    "squeezenet_fp16": ("label", "images/imagenet300"),
}


def stored(run, folder):
    """Each query as float 1×3×H×W, with its answer."""
    copyrisk.answers(run, folder)
    for part in sorted(folder.iterdir()):
        if (part / "answers.csv").exists():
            with (part / "answers.csv").open(encoding="utf-8-sig") as file:
                found = [(part / line["image"], json.loads(line["scores"])) for line in csv.DictReader(file)]
        else:
            found = [(path, as_tensor(part / "output" / path.name)) for path in part.glob("input/*.png")]
        yield from ((as_tensor(path), answer) for path, answer in found)


def as_tensor(path):
    (entry,) = list_images(path)
    return torch.from_numpy(with_channels(entry.load(), 3, entry.name).copy()).permute(2, 0, 1)[None] / 255


def compare(exchanges, reference, kind):
    """Whether the answers are the reference's, and by how much."""
    if kind == "label":
        share = np.mean([int(reference(query).argmax()) == np.argmax(scores) for query, scores in exchanges])
        return share >= SAME_LABELS, f"{share:.0%} of {len(exchanges)} labels"
    errors = [float((reference(query) - answer).square().mean()) for query, answer in exchanges]
    decibels = -10 * np.log10(max(*errors, 1e-10))
    return decibels >= SAME_PICTURE, f"{decibels:.0f} dB"


def compare_values(run, reference):
    """Likewise for masks, maps and embeddings. A sample may stretch or invert its map."""
    with Store(run / "ledger.sqlite") as store:
        exchanges, found = list(store.exchanges("test")), []
    for one in exchanges:
        x = to_tensor(Ranges().to_unit(with_channels(one.query.pixels, 3, ""))).contiguous()
        wanted, answer = reference(x), one.reply.answer
        if wanted.ndim == 2:
            found.append(np.corrcoef(wanted[0], answer.scores)[0, 1])
            continue
        planes = F.interpolate(to_tensor(np.float32(answer)), wanted.shape[2:], mode="bilinear")
        if wanted.shape[1] > 1:
            found.append(float((planes.argmax(1) == wanted.argmax(1)).float().mean()))
        else:
            planes = planes.sigmoid() if planes.min() < 0 else planes
            found.append(abs(np.nan_to_num(np.corrcoef(planes.flatten(), wanted.flatten())[0, 1])))
    return np.median(found) >= SAME_VALUES, f"{np.median(found):.3f}"


def audited(model, images, kind, reference, options):
    with tempfile.TemporaryDirectory() as scratch:
        budget = BUDGETS.get(kind, {"queries": 4, "test_count": 8})
        result = copyrisk.audit(model, images, out=Path(scratch, "run"), steps=2, public="none", **budget, **options)
        if kind not in BUDGETS:
            return compare_values(result.run, reference) if result.kind == kind else (False, f"taken for {result.kind}")
        exchanges = list(stored(result.run, Path(scratch, "answers")))
    if "bgr" in inspect.signature(reference).parameters:  # The sample passes on OpenCV's order, apparently by mistake.
        reference = partial(reference, bgr=False)
    return compare(exchanges, reference, kind)


def judge(model, images, kind, reference, given=()):
    """The outcome, and what shows it. `given` are the choices that have been taken from earlier messages."""
    options = {name.replace("-", "_"): value for name, value in re.findall(r"--(\S+) (\S+)", " ".join(given))}
    try:
        right, evidence = audited(model, images, kind, reference, options)
        return "right" if right else "WRONG", evidence
    except copyrisk.CopyriskError as error:
        message = str(error)
    if kind == "other":
        return "stopped", message.replace(str(model), model.name)
    choices = re.findall(r"(?:add|or) (--\S+ \S+(?: --\S+ \S+)*)", message)
    for choice in choices if len(given) < DEEPEST else ():
        outcome, evidence = judge(model, images, kind, reference, (*given, choice))
        if outcome.startswith("right"):
            return "right when asked", f"{evidence}; `{choice}` is one of {len(choices)} choices"
    return "UNSOLVED", message


def probing_seconds(model, images):
    """With the reading of the images that it uses, and with the contact sheet if there is one."""
    with suppress(copyrisk.CopyriskError), tempfile.TemporaryDirectory() as scratch:
        target, entries = open_target(model), list_images(images)
        began = time.perf_counter()
        with suppress(copyrisk.CopyriskError):
            work_out_feed(target, (entry.load() for entry in entries), Path(scratch, "sheet.png"))
        return time.perf_counter() - began
    return ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    references = runpy.run_path(str(arguments.data / "published/reference.py"))
    models = [path for path in sorted((arguments.data / "published").iterdir()) if path.suffix in SUFFIXES]
    outcomes = []
    header("Model", "Gives", "Outcome", "Evidence", "Probing, s")
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, arguments.data / "cifar10/unpack.py", scratch], check=True)
        for model in (path for path in models if not arguments.names or path.stem in arguments.names):
            kind, folder = JOBS.get(model.stem, ("other", "images/coco/pool"))
            images = Path(scratch, "test.npz") if folder == "cifar10" else arguments.data / folder
            if folder == "text":
                part, rng = ("coco/pool/*", 32), np.random.default_rng(0)
                images = kinds.write_images(arguments.data, kinds.ROWS[model.stem], part, Path(scratch, folder), rng)
            outcome, evidence = judge(model, images, kind, references[model.stem])
            row(f"`{model.name}`", kind, outcome, evidence, probing_seconds(model, images))
            outcomes.append((kind, outcome))
    measured = [outcome for kind, outcome in outcomes if kind != "other"]
    wrong = sum(outcome.isupper() for _, outcome in outcomes)
    print(f"\nOf {len(measured)} models with a measure, {measured.count('right')} are right unaided", end="")
    print(f" and {measured.count('right when asked')} with the printed options. {wrong} of {len(outcomes)} are wrong.")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
