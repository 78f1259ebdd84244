"""Every GPU figure: `python benchmarks/gpu.py DATA`. `rows.py` says what `DATA` holds.

The aims on an H100: each row's goal in 5 s, 47.98 dB at 512×512 in 60 s, and the paper recipe's fidelity 100 times
sooner. The paper's recipe then runs in full at its three sizes.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import flops
import torch
from common import header, row
from images import race, table
from rows import LONG, STANDARD, draw


def paper_in_full(data, work):
    header("Query", "Published", "The paper's recipe, dB", "Seconds")
    for spec in (STANDARD["gray-128"], STANDARD["gray-320"], LONG):
        result, _ = draw(data, spec, 0, work / f"paper-{spec.size}", "--recipe", "paper")
        row(spec.size, spec.published, result["fidelity"]["value"], result["seconds"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with targets/ and images/")
    data = parser.parse_args().data
    if not torch.cuda.is_available():
        raise SystemExit("torch finds no CUDA device.")
    print(torch.cuda.get_device_name())
    flops.table()
    with tempfile.TemporaryDirectory() as work:
        rows = {name: replace(spec, seconds=5) for name, spec in STANDARD.items()}
        table(data, rows | {"long": replace(LONG, seconds=60, goal=47.98)}, Path(work))
        race(data, Path(work))
        paper_in_full(data, Path(work))
