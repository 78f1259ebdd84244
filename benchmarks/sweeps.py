"""What a sweep of 40 short cells costs beyond its fits: `python benchmarks/sweeps.py DATA [--ray ADDRESS]`.

SRCNN and DnCNN are each copied from a 128×128 query at ten seeds and two budgets, and scored on the 128×128 centres
of four images. The wall time is the whole command's, start-up included. With `--ray`, the sweep is run again on that
cluster, and the two tables must be equal but for their times.
"""

import argparse
import csv
import tempfile
from pathlib import Path

from common import header, row, timed_command

import copyrisk

AIM = 10  # per cent over the fits
SWEEP = """
seed = {seeds}
queries = 1
steps = [{steps}, {more}]
query_size = "128x128"
test_size = "128x128"
test_count = 4

[[row]]
target = "targets/srcnn_x4.onnx"
images = "images/Set5"
degrade = "bicubic:4"

[[row]]
target = "targets/dncnn_gray_25.pth"
images = "images/Set12"
degrade = "noise:25"
"""


def run(name, file, data, out, *words):
    """Print one row, and return the table without its times."""
    timed = timed_command("sweep", file, "--data", data, "--out", out, *words)
    with (out / "table.csv").open(newline="", encoding="utf-8") as opened:
        table = list(csv.DictReader(opened))
    fits = sum(copyrisk.load((out / line["report"]).parent).seconds for line in table)
    over = timed.seconds - fits
    row(name, len(table), fits, timed.seconds, 100 * over / fits, over / len(table))
    return [line | {"fit_seconds": ""} for line in table]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with targets/ and images/")
    parser.add_argument("--steps", type=int, default=200, help="the smaller budget; the other is half as much again")
    parser.add_argument("--seeds", type=int, default=10, help="each gives four cells")
    parser.add_argument("--ray", metavar="ADDRESS", help="a running cluster: see docs/sweeps.md")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        file, steps = Path(work, "sweep.toml"), arguments.steps
        file.write_text(SWEEP.format(seeds=list(range(arguments.seeds)), steps=steps, more=steps + -(-steps // 2)))
        header("Where", "Cells", "Sum of fits, s", "Wall, s", f"Over the fits, % (aim: under {AIM})", "Over, s a cell")
        here = run("in-process", file, arguments.data, Path(work, "here"))
        if arguments.ray:
            there = run("Ray", file, arguments.data, Path(work, "there"), "--ray", arguments.ray)
            print(
                f"\n{sum(one == other for one, other in zip(here, there, strict=True))} of {len(here)} rows are equal."
            )
