"""Copying classifiers, beside ART's KnockoffNets.

    python benchmarks/classifiers.py DATA_FOLDER [--rows art full ...] [--quick]

The folder holds `targets/cifar10_small.onnx`, `cifar10/unpack.py`, and photographs in `images/BSD100`, `images/Kodak24`
and `images/imagenet300`. Every row but `mobilenet` sees labels only, and each runs in a fresh process. `art` needs the
`benchmark` extra.
"""

import argparse
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

import copyrisk
from copyrisk.runtime import onnx_session
from copyrisk.tasks.classifier.agreement import wilson

ROWS = ("art", "full", "goal-5000", "mobilenet", "default", "tenth-queries", "tenth-time", "random-5000")
ROWS += ("resnet18", "other-domain")
# The published figure, the floor and the goal, in per cent. The published one is for its authors' own target.
MARKS = {
    "full": ("86.96", "–", "90"),
    "goal-5000": ("–", "–", "85.2"),
    "mobilenet": ("–", "70 with no query, and a copy no worse", "–"),
}
SURROGATES = ("baseline", "mc-dropout", "concrete-dropout", "bayes", "deep-ensemble", "heterogeneous-ensemble")
SMALL, LARGER = "mobilenetv3_small_100.lamb_in1k", "resnet18.a1_in1k"
ART_SECONDS = 385.0  # as measured once on two cores, for when `art` is not among the rows
STORING_SECONDS = 8.0  # that `tenth-time` sets aside for the ledger, beside the target's own time
BASELINE_SECONDS = 8.0  # the other surrogates get as many steps as the baseline took in this time


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    quick: bool

    @property
    def target(self) -> Path:
        return self.data / "targets/cifar10_small.onnx"

    def count(self, full: int) -> int:
        return max(full // 100, 32) if self.quick else full

    def seconds(self, full: float) -> float:
        return 2 if self.quick else full


@dataclass
class Row:
    name: str
    queries: int
    fit: float
    wall: float  # of fitting and the attack's queries, without scoring
    fidelity: tuple[float, float, float]
    remark: str
    baseline: float | None = None
    steps: int = 0
    analyses: list[str] = field(default_factory=list)
    memory: float = 0  # GB


def audit_row(bench: Bench, name: str, target=None, pool="pool", test="test", **options) -> Row:
    with tempfile.TemporaryDirectory(dir=bench.work) as run:
        given = {"images": bench.work / f"{pool}.npz", "test": test and bench.work / f"{test}.npz", "answers": "labels"}
        result = copyrisk.audit(target or bench.target, out=run, **given | options)
    scores, found = result.classifier, result.fidelity
    variances = [variance for _, variance in scores.variance_curve]
    analyses = [
        f"{result.draws[0].steps}",
        f"{100 * scores.few_passes.fidelity:.1f} / {100 * found.value:.1f}" if scores.few_passes else "–",
        " → ".join(f"{variance:.1e}" for variance in variances) or "–",
        f"{scores.diversity.variance:.1e}",
        f"{100 * scores.diversity.disagreement:.1f}",
        f"{1000 * scores.prediction_seconds / scores.tests:.2f}",
    ]
    curve = ", ".join(f"{100 * point.value:.1f} at {point.queries:,}" for point in result.curve)
    remark = f"{result.verdict}; {curve}; with no query, {result.baseline.name}; {result.draws[0].student}"
    wall, fidelity = result.seconds + scores.query_seconds, (found.value, found.low, found.high)
    steps, baseline = result.draws[0].steps, result.baseline.value
    return Row(name, result.queries, result.seconds, wall, fidelity, remark, baseline, steps, analyses)


def art_row(bench: Bench, name: str) -> Row:
    import torch
    from art.attacks.extraction import KnockoffNets
    from art.estimators.classification import BlackBoxClassifier, PyTorchClassifier
    from torch import nn

    session, waits = onnx_session(bench.target), []

    def labels(x):
        began = time.perf_counter()
        winners = session.run(None, {"input": np.asarray(x, np.float32)})[0].argmax(1)
        waits.append(time.perf_counter() - began)
        return np.eye(10, dtype=np.float32)[winners]

    def block(inputs, outputs):
        return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()

    def load(part):
        return np.load(bench.work / f"{part}.npz")["images"].transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255

    np.random.seed(0)  # ART draws from the global generator
    torch.manual_seed(0)
    net = nn.Sequential(
        *(*block(3, 32), *block(32, 32), nn.MaxPool2d(2), *block(32, 64), *block(64, 64), nn.MaxPool2d(2)),
        *(*block(64, 128), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10)),
    )
    shape, pool, test, queries = (3, 32, 32), load("pool"), load("test"), bench.count(25_000)
    victim = BlackBoxClassifier(labels, shape, 10, clip_values=(0, 1))
    thief = PyTorchClassifier(net, nn.CrossEntropyLoss(), shape, 10, optimizer=torch.optim.Adam(net.parameters()))
    sizes = {"batch_size_fit": 128, "batch_size_query": 256, "nb_epochs": 1 if bench.quick else 8}
    attack = KnockoffNets(victim, **sizes, nb_stolen=queries, sampling_strategy="random", verbose=False)
    began = time.perf_counter()
    thief = attack.extract(pool, thieved_classifier=thief)
    wall, waited = time.perf_counter() - began, sum(waits)
    found = wilson(np.mean(thief.predict(test).argmax(1) == victim.predict(test).argmax(1)), len(test))
    remark = "KnockoffNets; five-layer CNN, Adam"
    return Row(name, queries, wall - waited, wall, (found.value, found.low, found.high), remark)


def measured(function, *arguments, **options) -> Row:
    row = function(*arguments, **options)
    row.memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return row


def run(function, bench: Bench, name: str, **options) -> Row | None:
    """Print the row. One that fails says so, and the rest go on."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            row = pool.submit(measured, function, bench, name, **options).result()
        except Exception as error:
            show(name, *"–" * 9, f"failed: {error!r}")
            return None
    fidelity = "{:.1f} ({:.1f} to {:.1f})".format(*(100 * share for share in row.fidelity))
    published, floor, goal = MARKS.get(name, "–––")
    marks = published, "–" if row.baseline is None else f"{100 * row.baseline:.1f}", floor, goal
    effort = f"{row.queries:,}", f"{row.fit:.1f}", f"{row.wall:.1f}"
    show(name, *effort, *marks, fidelity, f"{row.memory:.2f}", row.remark)
    return row


def show(*cells: str, header: bool = False) -> None:
    print(f"| {' | '.join(cells)} |" + f"\n{'|---' * len(cells)}|" * header, flush=True)


def save_crops(bench: Bench, name: str, photographs: list[Path], count: int, side: int) -> None:
    """Squares of random place and size, resized to `side`."""
    rng, crops = np.random.default_rng(0), []
    for path, share in zip(photographs, np.array_split(range(count), len(photographs)), strict=True):
        with Image.open(path) as opened:
            for _ in share:
                size = int(min(opened.size) * rng.uniform(0.3, 1))
                left, top = (int(rng.integers(length - size + 1)) for length in opened.size)
                crop = opened.resize((side, side), Image.Resampling.BICUBIC, (left, top, left + size, top + size))
                crops.append(np.asarray(crop.convert("RGB")))
    np.savez(bench.work / f"{name}.npz", images=np.stack(crops))


def seconds_per_query(bench: Bench) -> float:
    session, batch = onnx_session(bench.target), {"input": np.zeros((64, 3, 32, 32), np.float32)}
    return float(np.median(timeit.repeat(lambda: session.run(None, batch), number=4, repeat=9))) / (4 * 64)


def options_for(bench: Bench, name: str, art_seconds: float) -> dict:
    small = {"queries": 32, "steps": 2} if bench.quick else {}
    if name == "default":
        return small
    if name == "mobilenet":
        images = bench.data / "images/imagenet300"
        return small | {"target": "timm:mobilenetv3_large_100", "images": images, "test": None, "answers": "scores"}
    queries, seconds = {
        "full": (25_000, 600),
        "tenth-queries": (2_500, 90),
        "tenth-time": (25_000, art_seconds / 10),
        "goal-5000": (5_000, 120),
        "random-5000": (5_000, 120),
        "resnet18": (1_000, 40),
        "other-domain": (10_000, 40),
    }[name]
    if name == "tenth-time":
        seconds = max(seconds - STORING_SECONDS - 1.1 * queries * seconds_per_query(bench), 1)
    options = {"queries": bench.count(queries), "seconds": bench.seconds(seconds)}
    photographs = sorted(path for part in ("BSD100", "Kodak24") for path in bench.data.glob(f"images/{part}/*.png"))
    if name == "resnet18":
        held = photographs[::5]
        save_crops(bench, "crops", [path for path in photographs if path not in held], bench.count(2_000), 160)
        save_crops(bench, "test-crops", held, bench.count(400), 160)
        return options | {"target": f"timm:{LARGER}", "pool": "crops", "test": "test-crops"}
    if name == "other-domain":
        save_crops(bench, "small-crops", photographs, bench.count(20_000), 32)
        return options | {"pool": "small-crops"}
    return options | ({"student": "random"} if name == "random-5000" else {})


def surrogates(bench: Bench) -> None:
    """All get the same queries, and the same steps but for the paper's 50 epochs to 30 for `bayes`."""
    shared = {"recipe": "paper", "queries": bench.count(1_000), "test_count": bench.count(2_000), "pool": "few"}
    np.savez(bench.work / "few.npz", images=np.load(bench.work / "pool.npz")["images"][:2_000])
    rows: list[Row] = []
    for method in SURROGATES:
        backbones = f"{SMALL},{LARGER}" if method == "heterogeneous-ensemble" else SMALL
        budget = {"steps": 2} if bench.quick else {"seconds": BASELINE_SECONDS}
        if rows:
            budget = {"steps": max(rows[0].steps * (50 if method == "bayes" else 30) // 30, 1)}
        if row := run(audit_row, bench, method, student=f"{method}:{backbones}", **shared, **budget):
            rows.append(row)
    print()
    columns = "Steps", "Fidelity %, 6 / 50 passes", "Variance over training", "Variance on tests", "Disagreement %"
    show("Surrogate", *columns, "Seconds for 1,000 labels", "Training cost", header=True)
    for row in rows:
        show(row.name, *row.analyses, f"×{row.fit / rows[0].fit:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", nargs="+", choices=(*ROWS, "surrogates"), default=(*ROWS, "surrogates"))
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to see that each row runs")
    parser.add_argument("--art-seconds", type=float, default=ART_SECONDS, help="ART's wall time, from another run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench, art_seconds = Bench(arguments.data, Path(folder), arguments.quick), arguments.art_seconds
        subprocess.run([sys.executable, bench.data / "cifar10/unpack.py", folder], check=True)
        if bench.quick:  # scored on the target's training images, so that the test set stays unseen
            for part, source, count in (("pool", "pool", 400), ("test", "train", 64)):
                np.savez(bench.work / f"{part}.npz", images=np.load(bench.work / f"{source}.npz")["images"][:count])
        marks = "Published", "No query", "Floor", "Goal", "Fidelity % (95 % interval)"
        show("Row", "Queries", "Fit, s", "With queries, s", *marks, "Peak GB", "", header=True)
        for name in arguments.rows:
            if name == "art":
                row = run(art_row, bench, name)
                art_seconds = row.wall if row else art_seconds
            elif name in ROWS:
                run(audit_row, bench, name, **options_for(bench, name, art_seconds))
        if "surrogates" in arguments.rows:
            surrogates(bench)


if __name__ == "__main__":
    main()
