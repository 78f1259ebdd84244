"""What limits a row: `python benchmarks/limits.py DATA ROW ...`.

One draw at a fixed number of steps, then with more of one thing at a time. Budgets are in steps, so that other work on
the machine does no harm. Every entrant has the same test answers.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from common import header, row
from rows import ROWS, draw

import copyrisk
from copyrisk.tasks.image.attack import fast
from copyrisk.tasks.image.attack.plan import plan_for

STEPS = 500


def wider(*given):
    usual = plan_for(*given)
    return replace(usual, widths=tuple(2 * width for width in usual.widths))


def limits(data, spec, work):
    def asked(name, *options, choose=True):
        return draw(data, spec, 0, work / name, "--steps", STEPS, *options, choose=choose)[0]["fidelity"]["value"]

    def reused(name, steps):
        return copyrisk.audit(reuse=work / "plain/run", steps=steps, out=work / name).fidelity.value

    figures = [asked("plain", choose=False), asked("mosaic"), asked("eight", "--queries", 8), reused("long", 3 * STEPS)]
    with patch.object(fast, "plan_for", wider):
        return [*figures, reused("wide", STEPS)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with targets/ and images/")
    parser.add_argument("rows", nargs="+", choices=ROWS)
    arguments = parser.parse_args()
    header("Row", f"{STEPS} steps", "A mosaic", "Eight queries", "Three times the steps", "Twice as wide")
    for name in arguments.rows:
        with tempfile.TemporaryDirectory() as work:
            row(name, *limits(arguments.data, ROWS[name], Path(work)))
