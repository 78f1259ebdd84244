"""Tracing copies among 200 customers, and attacking the mark: `python benchmarks/marks.py DATA [MODEL[:CASE,...] ...]`.

A picture model's copies learn from the 256×256 centres of the first of BSD100, or for LYT-Net from darkened COCO
photographs, as in `pairs.py`. `compare` is given the suspect's answers to 48 other images. `fast` has its default
effort and the others 2,000 steps, so other work on the machine does no harm. `keys` tests the innocent suspects under
10,000 random keys, and `speed` times the mark on one core.
"""

import argparse
import runpy
import subprocess
import sys
import tempfile
import timeit
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import scratch
import torch
from common import header, row
from torch.nn import functional as F

import copyrisk
from copyrisk.defences.evidence import corrected
from copyrisk.defences.keys import Secret
from copyrisk.images.degrade import Degradation
from copyrisk.images.pixels import Range, Ranges, centre_crop, with_channels
from copyrisk.images.read import read_pages
from copyrisk.images.write import write_image
from copyrisk.runtime import onnx_session
from copyrisk.targets.load import open_target
from copyrisk.tasks.image import mark, mark_fit
from copyrisk.tasks.image.defences import Jpeg
from copyrisk.tasks.image.quality import psnr
from copyrisk.tensors import to_array, to_tensor

KEY, CUSTOMERS = "a key for the benchmark", [f"customer {number}" for number in range(200)]
QUERIES, PROBES, STEPS = 48, 48, 2000
MODELS = {
    "dctlsa": ("dctlsa_x4.pth", "bicubic:4"),
    "dncnn": ("dncnn_color_25.pth", "noise:25"),
    "lytnet": (None, None),
    "grey": ("dncnn_gray_25.pth", "noise:25"),
}
INNOCENT = []  # what `compare` found of them


def as_batch(images):
    return torch.cat([to_tensor(Range().to_unit(image)) for image in images])


def as_images(batch):
    return [Range().from_unit(to_array(one)) for one in batch.split(1)]


def recompressed(images):
    return as_images(Jpeg(quality=85)(None, as_batch(images)))


def show(model, case, found, fidelity, wanted):
    named = {one.customer for one in found.traced}
    outcome = "FALSE ACCUSATION" if named - set(wanted) else f"{len(named)} of {len(wanted)}" if wanted else "–"
    row(model, case, fidelity, found.finding, f"{found.p_value:.0e}", outcome)
    if not wanted:
        INNOCENT.append(found)


class Pictures:
    """The model is run once on each image. A model that replays those answers then stands in for it."""

    def __init__(self, name, data, work, steps):
        self.name, self.data, self.work, self.steps, self.count = name, data, work, steps, 0
        self.file, self.degrade = MODELS[name]
        self.probes = self.inputs(slice(-PROBES, None))
        self.known = {}
        self.truths = self.clean(self.probes)

    def inputs(self, part):
        """Past BSD100's first half, more queries are other parts of the same photographs."""
        if self.file is None:
            files = sorted((self.data / "images/coco").glob("*/*"))[part]
            resized = (
                F.interpolate(
                    as_batch([with_channels(read_pages(file)[0], 3, "")]), (240, 320), mode="bilinear", antialias=True
                )
                for file in files
            )
            return [as_images(x**2 * (0.15 + 0.05 * (index % 6)))[0] for index, x in enumerate(resized)]
        files, rng, found = sorted((self.data / "images/BSD100").iterdir()), np.random.default_rng(part.stop or 0), []
        for index in range(100)[part] if part.stop is None else range(part.stop):
            image = read_pages(files[index if part.stop is None else index % (100 - PROBES)])[0]
            image = np.roll(image, rng.integers(0, 200, 2), (0, 1)) if part.stop and index >= 100 - PROBES else image
            image = with_channels(centre_crop(image, 256, 256), 1 if self.name == "grey" else 3, "")
            found.append(Degradation.parse(self.degrade)(image, Range(), rng))
        return found

    @cached_property
    def answer(self):
        if self.file is None:
            reference = partial(runpy.run_path(str(self.data / "published/reference.py"))["lytnet"], bgr=False)
            return lambda image: as_images(reference(as_batch([image])))[0]
        return self.target(self.file)

    def target(self, file):
        target = open_target(self.data / "targets" / file)
        return lambda image: target.ask([image], Ranges())[0].answer

    def clean(self, images):
        for image in images:
            if image.tobytes() not in self.known:
                self.known[image.tobytes()] = self.answer(image)
        return [self.known[image.tobytes()] for image in images]

    def marked(self, images, customers=CUSTOMERS[:1], key=KEY):
        served = (copyrisk.defend(self.replay, "mark", key=key, customer=name, kind="image") for name in customers)
        return as_images(torch.stack([model(as_batch(images)) for model in served]).mean(0))

    def replay(self, x):
        return as_batch(self.clean(as_images(x)))

    def copy(self, images, answers, **options):
        tests = self.probes[:4], self.truths[:4]  # They only score the audit.
        self.count += 1
        options |= {"kind": "image", "public": "none", "out": self.work / f"run-{self.count}"}
        options |= {"steps": self.steps} if options.get("recipe", "fast") != "fast" else {}
        copy = copyrisk.load_copy(copyrisk.audit(pair=(images, answers), test_pair=tests, **options))
        return list(map(copy, self.probes))

    def judge(self, case, answers, wanted=CUSTOMERS[:1]):
        self.count += 1
        folder = self.work / f"suspect-{self.count}"
        for side, images in (("input", self.probes), ("output", answers)):
            for index, image in enumerate(images):
                write_image(folder / side / str(index), [image], 1, tiff=False)
        found = copyrisk.compare(
            lambda x: self.replay(x), folder, customers=CUSTOMERS, key=KEY, kind="image", out=folder / "found"
        )
        fidelity = np.mean([psnr(*map(Range().to_unit, pair)) for pair in zip(answers, self.truths, strict=True)])
        show(self.name, case, found, f"{fidelity:.1f} dB", wanted)

    def stripped(self, images, answers):
        """An attacker who knows the method fits its filters against a public model, and takes them out."""
        public = list(map(self.target("rlfn_x4.onnx"), images))
        served = as_batch(answers).split(1)
        errors = (to_array(x - as_batch([other])) for x, other in zip(served, public, strict=True))
        found = mark.summed(mark_fit.fitted(zip(map(to_array, served), errors, strict=True), 0.01).amounts, 3)
        return [as_images(x - found(x))[0] for x in served]

    def measure(self, cases):
        x = self.inputs(slice(QUERIES))
        y = self.marked(x)
        for case in cases:
            if case == "served":
                self.judge("the marked answers", self.marked(self.probes))
                self.judge("the model, as JPEG 85", recompressed(self.truths), [])
            elif case == "public":
                for file in ("rlfn_x4.onnx", "srcnn_x4.onnx") if self.name == "dctlsa" else ():
                    self.judge(file, list(map(self.target(file), self.probes)), [])
            elif case in ("fast", "scratch", "flips", "paper"):
                recipes = {"scratch": scratch.pictures, "flips": scratch.flipped_pictures}
                answers = self.copy(x, y, recipe=recipes.get(case, case))
                self.judge(case, answers)
                self.judge(f"{case}, serving JPEG 85", recompressed(answers))
            elif case.startswith("customer"):
                name = [case.replace("customer", "customer ")]
                self.judge(f"fast, for {name[0]}", self.copy(x, self.marked(x, name)), name)
            elif case == "long":
                self.judge("fast, 6,000 steps", self.copy(x, y, steps=6000))
            elif case.isdigit():
                some = self.inputs(slice(int(case)))
                self.judge(f"fast, from {case}", self.copy(some, self.marked(some)))
            elif case == "jpeg":
                self.judge("fast, from JPEG 85", self.copy(x, recompressed(y)))
            elif case in ("two", "four"):
                names = CUSTOMERS[: 2 if case == "two" else 4]
                self.judge(f"fast, {case} customers averaging", self.copy(x, self.marked(x, names)), names)
            elif case == "strip":
                self.judge("fast, stripped against RLFN", self.copy(x, self.stripped(x, y)))
            elif case == "unmarked":
                self.judge("fast, unmarked", self.copy(x, self.clean(x)), [])
            elif case == "other":
                self.judge(
                    "scratch, under another key",
                    self.copy(x, self.marked(x, key="another"), recipe=scratch.pictures),
                    [],
                )


def lists(name, data, work, cases, steps):
    """CIFAR-10's model from 5,000 answers, or the person embedding from 1,000 of the same pictures."""
    subprocess.run([sys.executable, data / "cifar10/unpack.py", work], check=True)
    pool, probes = (np.load(work / f"{part}.npz")["images"] for part in ("pool", "test"))
    session, kind, count = onnx_session(data / "targets/cifar10_small.onnx"), "classifier", 5000

    def model(x):
        return torch.from_numpy(session.run(None, {"input": x.contiguous().numpy()})[0])

    if name == "reid":
        model, kind, count = runpy.run_path(str(data / "published/reference.py"))["reid"], "embedding", 1000
    for case in cases:
        spec, wanted = "mark:labels" if case == "labels" else "mark", CUSTOMERS[: case != "unmarked"]
        served = copyrisk.defend(model, spec, key=KEY, customer=CUSTOMERS[0], kind=kind) if wanted else model
        recipe = {"recipe": scratch.classes, "steps": steps} if case in ("scratch", "labels") else {}
        options = {"queries": count, "kind": kind, "public": "none", "out": work / case} | recipe
        result = copyrisk.audit(served, pool[:count], test=probes[-200:], **options)
        copy = copyrisk.load_copy(result)

        def suspect(x, copy=copy):
            answers = [reply.answer for reply in copy.replies(as_images(x))]
            return torch.tensor(np.array([[one.by_class()[str(n)] for n in range(len(one.scores))] for one in answers]))

        # Changed labels show only on the customer's own queries.
        images, most = (pool[:count], count) if case == "labels" else (probes, None)
        found = copyrisk.compare(
            model, suspect, images, customers=CUSTOMERS, key=KEY, kind=kind, queries=most, out=work / f"{case}-found"
        )
        show(name, case, found, f"{result.fidelity.value:.3f}", wanted)


def random_keys():
    rng = np.random.default_rng(0)
    secrets = [Secret.of(rng.bytes(32)) for _ in range(10_000)]
    levels = 0.1, 0.01, 0.001, 0.0001
    header("Innocent suspects", "Keys", *(f"Share with p ≤ {level:g}, at most" for level in levels), "Least p")
    values = np.array([[corrected(found.evidence, secret) for secret in secrets] for found in INNOCENT])
    row(
        len(values),
        len(secrets),
        *(f"{(values <= level).mean(1).max():.4f}" for level in levels),
        f"{values.min():.0e}",
    )


def speed():
    torch.set_num_threads(1)
    header("Picture", "Marking, ms a megapixel", "With `defend`'s own conversions")
    for channels, side in ((3, 256), (3, 1024), (3, 2048), (1, 1024)):
        x, task = torch.rand(1, channels, side, side), copyrisk.defend(torch.nn.Identity(), "mark", key=KEY)
        calls = partial(mark.FilterMark(), x, x), partial(task, x)
        row(
            f"{side}×{side}×{channels}",
            *(1e9 * min(timeit.repeat(call, number=1, repeat=7)) / side**2 for call in calls),
        )


if __name__ == "__main__":
    USUAL = [
        "dctlsa:served,public,fast,scratch,flips,customer1,1,8,256,jpeg,two,four,strip,unmarked,other",
        *("dncnn:fast,scratch,1,two", "lytnet:fast,scratch,customer1,long,1,two"),
        *("grey:fast,scratch", "cifar10:fast,scratch,labels,unmarked", "reid:fast", "keys", "speed"),
    ]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", default=USUAL, help=f"by default: {' '.join(USUAL)}")
    parser.add_argument("--steps", type=int, default=STEPS)
    arguments = parser.parse_args()
    header("Model", "Suspect", "Fidelity", "Finding", "p-value", "Customers traced")
    for name, _, cases in (each.partition(":") for each in arguments.rows):
        with tempfile.TemporaryDirectory() as work:
            if name in MODELS:
                Pictures(name, arguments.data, Path(work), arguments.steps).measure(cases.split(","))
            elif name in ("cifar10", "reid"):
                lists(name, arguments.data, Path(work), cases.split(","), arguments.steps)
            else:
                {"keys": random_keys, "speed": speed}[name]()
