"""The GPU's figures: `python benchmarks/gpu.py DATA [PART ...]`. `rows.py` says what `DATA` holds.

All audits run in this one process. `rows` gives each one-query row 5 seconds, and `long` gives the 512×512 query a
minute. `paper` runs the paper's recipe in full on the first draw of each row that the paper has, with and without batch
norm where the target has it. `--pack FOLDER` copies only the files that all this needs, which are under 64 MiB.
"""

import argparse
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import flops
import rows
import torch
from common import command_here, header, row
from images import table
from rows import LONG, STANDARD

DRAWS = 3
PAPER = (
    *((spec, "dncnn-plain") for spec in (STANDARD["gray-128"], STANDARD["gray-320"], LONG)),
    (STANDARD["gray-128"], "dncnn"),
    (replace(STANDARD["srcnn"], size="128x128", published="29.32"), "srcnn"),
    (STANDARD["srcnn"], "srcnn"),
)


def paper_in_full(data, work):
    header("Target", "Query", "Student", "Published", "No query", "The paper's recipe", "Seconds")
    for number, (spec, student) in enumerate(PAPER):
        result, _ = rows.draw(data, spec, 0, work / f"paper-{number}", "--recipe", "paper", "--student", student)
        figures = (result[name]["value"] for name in ("baseline", "fidelity"))
        row(spec.target, spec.size, student, spec.published, *figures, result["seconds"])


def pack(data, folder):
    """An image that no draw takes is left empty, since the draws count on its name."""
    for spec in (*STANDARD.values(), LONG):
        (folder / "images" / spec.images).mkdir(parents=True, exist_ok=True)
        (folder / "targets").mkdir(exist_ok=True)
        for file in (data / "images" / spec.images).iterdir():
            (folder / file.relative_to(data)).touch()
        used = [data / "targets" / name for name in (spec.target, spec.public) if name]
        used += [file for seed in range(DRAWS) for file in rows.drawn(data, spec, seed)[:13]]
        for file in used:
            shutil.copyfile(file, folder / file.relative_to(data))


PARTS = {
    "flops": lambda data, work: flops.table(),
    "rows": lambda data, work: table(
        data, {name: replace(spec, seconds=5) for name, spec in STANDARD.items()}, work, DRAWS, peer=False
    ),
    "long": lambda data, work: table(data, {"long": replace(LONG, seconds=60, goal=47.98)}, work, 1, peer=False),
    "paper": paper_in_full,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with targets/ and images/")
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--pack", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    if arguments.pack:
        raise SystemExit(pack(arguments.data, arguments.pack))
    if not torch.cuda.is_available():
        raise SystemExit("torch finds no CUDA device.")
    print(torch.cuda.get_device_name())
    rows.timed_command = command_here
    with tempfile.TemporaryDirectory() as work:
        for part in arguments.parts:
            PARTS[part](arguments.data, Path(work))
