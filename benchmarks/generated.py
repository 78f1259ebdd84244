"""An attacker with no data, beside one with real images: `python benchmarks/generated.py DATA [ROW ...]`.

`DATA` holds what `rows.py` and `classifiers.py` need, with `published/mnist.onnx` and `images/mnist`. Both attackers
get the same queries, seconds and test images. The classifiers give their scores.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import header, row
from rows import STANDARD, audit

from copyrisk.images.sources import list_images

PICTURE_QUERIES, PICTURE_SECONDS = 4, 15
CLASSIFIER_QUERIES, CLASSIFIER_SECONDS, CLASSIFIER_TESTS = 5000, 30, 1000


def picture_row(name, data, work):
    """Two in three of the set are tests, up to twelve, and the real attacker has the rest."""
    spec = STANDARD[name]
    files = sorted((data / "images" / spec.images).iterdir())
    held = min(2 * len(files) // 3, 12)
    for place, index in enumerate(np.random.default_rng(0).permutation(len(files))):
        folder = work / ("test" if place < held else "real")
        folder.mkdir(exist_ok=True)
        (folder / files[index].name).symlink_to(files[index].resolve())
    words = "--degrade", spec.degrade, "--query-size", spec.size, "--test-size", "256x256", "--test", work / "test"
    return work / "real", [data / "targets" / spec.target, *words, "--queries", PICTURE_QUERIES], PICTURE_SECONDS


def classifier_row(target, images, work):
    """The first images are the tests, and the real attacker has the rest."""
    np.savez(work / "test.npz", images=images[:CLASSIFIER_TESTS])
    np.savez(work / "real.npz", images=images[CLASSIFIER_TESTS:])
    return work / "real.npz", [target, "--test", work / "test.npz", "--queries", CLASSIFIER_QUERIES], CLASSIFIER_SECONDS


def mnist(name, data, work):
    digits = [entry.load() for entry in list_images(data / "images/mnist/t10k-images-idx3-ubyte.gz")]
    return classifier_row(data / "published/mnist.onnx", np.stack(digits), work)


def cifar10(name, data, work):
    subprocess.run([sys.executable, data / "cifar10/unpack.py", work / "unpacked"], check=True)
    images = [np.load(work / "unpacked/test.npz")["images"][:CLASSIFIER_TESTS]]
    images.append(np.load(work / "unpacked/pool.npz")["images"])
    return classifier_row(data / "targets/cifar10_small.onnx", np.concatenate(images), work)


ROWS = {"gray-320": picture_row, "srcnn": picture_row, "mnist": mnist, "cifar10": cifar10}


def shown(result, figure):
    value = result[figure]["value"]
    return f"{value:.2f} dB" if result["images"] else f"{100 * value:.1f} %"


def measure(name, data, work, seconds=None):
    real, words, usual = ROWS[name](name, data, work)
    seconds = seconds or usual
    made, given = (
        audit(*words, "--images", images, "--seconds", seconds, "--out", work / f"run-{index}")[0]
        for index, images in enumerate(("generated", real))
    )
    figures = shown(made, "baseline"), shown(made, "fidelity"), shown(given, "fidelity")
    row(name, f"{made['queries']:,}", f"{seconds:g}", *figures, f"{made['verdict']}, {given['verdict']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--seconds", type=float, help="for each fit, in place of the row's own")
    arguments = parser.parse_args()
    header("Row", "Queries", "Seconds", "No query", "Generated", "Real images", "Verdicts")
    for name in arguments.rows:
        with tempfile.TemporaryDirectory() as work:
            measure(name, arguments.data, Path(work), arguments.seconds)
