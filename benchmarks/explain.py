"""Do entropy and similarity predict fidelity, and how far do real targets look? `python benchmarks/explain.py DATA`.

`denoise` and `enlarge` fit one copy to each of twelve random BSD100 centres, with the same steps and seed, and score
them all on the centres of six other images. `fields` explains each target, beside a copy from one 256×256 query.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import header, row
from scipy.stats import bootstrap, spearmanr

import copyrisk
from copyrisk.images.pixels import Range, centre_crop
from copyrisk.images.read import read_pages
from copyrisk.runs.folder import Run
from copyrisk.runs.parts import draw_part
from copyrisk.runs.store import Store
from copyrisk.tasks.image.explain.patches import entropy, similarity

TESTS = 6
# The target, its degradation, and the sides of the query and of the tests before it.
CHOICES = {"denoise": ("dncnn_gray_25.pth", "noise:25", 128, 128), "enlarge": ("srcnn_x4.onnx", "bicubic:4", 320, 256)}
FIELDS = {
    "dncnn_gray_25.pth": ("Set12", "noise:25"),
    "dncnn_color_25.pth": ("Kodak24", "noise:25"),
    "srcnn_x4.onnx": ("BSD100", "bicubic:4"),
    "dctlsa_x4.pth": ("BSD100", "bicubic:4"),
    "fast_srgan_x4.onnx": ("BSD100", "bicubic:4"),
    "prenet_derain.onnx": ("Rain100L/rainy", None),
}


def choice(data, name, count, steps, work):
    target, degrade, side, test_side = CHOICES[name]
    files = list(np.random.default_rng(0).permutation(sorted((data / "images/BSD100").iterdir())))
    options = {
        "degrade": degrade,
        "queries": 1,
        "steps": steps,
        "test": files[:TESTS],
        "test_size": (test_side, test_side),
    }
    header(target, "Entropy", "Similarity", "Copy, dB", "Baseline, dB")
    rows = []
    for file in files[TESTS : TESTS + count]:
        crop = centre_crop(read_pages(file)[0], side, side)  # cropped here, or the attack would pick its own parts
        result = copyrisk.audit(data / "targets" / target, [crop], out=work / name / file.stem, **options)
        with Store(Run(result.run).ledger) as store:
            sent = Range().to_unit(store.query(draw_part(1), 0).pixels)
        rows.append((entropy(sent), similarity(sent), result.fidelity.value))
        row(file.name, rows[-1][0], f"{rows[-1][1]:.4f}", rows[-1][2], result.baseline.value)
    *measures, fidelity = np.array(rows).T
    header("Measure", "Spearman's ρ with fidelity", "95 % interval")
    for measure, values in zip(("entropy", "similarity"), measures, strict=True):
        pairs = values, fidelity
        resampled = bootstrap(pairs, rho, paired=True, n_resamples=2000, method="percentile", random_state=0)
        row(measure, rho(*pairs), "{:.2f} to {:.2f}".format(*resampled.confidence_interval))


def rho(a, b):
    return float(spearmanr(a, b).statistic)


def fields(data, targets, steps, work):
    header("Target", "Half", "90 %", "Interval", "All seen", "Window", "Copy, 90 %")
    for target in targets:
        images, degrade = FIELDS[target]
        given = data / "targets" / target, data / "images" / images
        sizes = {"query_size": "256x256", "test_size": "128x128", "test_count": 4}
        run = copyrisk.audit(*given, degrade=degrade, queries=1, steps=steps, out=work / f"{target}-audit", **sizes)
        found = copyrisk.explain(*given, run=run, out=work / target)
        field, copy = found.target_field, found.copy_field
        widths = ["≥ " * each.open_ended + str(each.width) for each in (field, copy)]
        row(target, field.core, widths[0], f"{field.low} to {field.high}", field.extent, found.window, widths[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with targets/ and images/")
    parser.add_argument("parts", nargs="*", default=[*CHOICES, "fields"], help="any of denoise, enlarge, fields")
    parser.add_argument("--candidates", type=int, default=12)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--targets", nargs="+", choices=FIELDS, default=list(FIELDS), help="for fields")
    parser.add_argument("--keep", type=Path, help="keep the runs and their pages in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = arguments.keep or Path(temporary)
        for part in arguments.parts:
            if part == "fields":
                fields(arguments.data, arguments.targets, arguments.steps, work)
            else:
                choice(arguments.data, part, arguments.candidates, arguments.steps, work)
