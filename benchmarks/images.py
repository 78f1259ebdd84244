"""Fidelity on the picture rows: `python benchmarks/images.py DATA [ROW ...]`. `rows.py` and `pairs.py` have the rows.

The row `race` sets the fast recipe beside the paper's, which runs to its end.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import mean

import pairs
from common import header, row
from rows import ROWS, STANDARD, audit, draw

ALL = ROWS | pairs.MANY | pairs.HELD_OUT
RACE_SECONDS = (0.5, 1, 2, 4, 8)


def table(data, rows, work, draws=3, peer=True):
    """The peer is the paper's recipe, with the first draw's answers and the same seconds."""
    columns = "Row", "Seconds", "Published", "Peer", "No query", "Floor", "Goal", "Result", "Draws", "By queries"
    header(*columns, "Longest fit, s", "Target, s", "All else, s", "Peak GB")
    for name, spec in rows.items():
        run, seeds = (draw, range(draws)) if name in ROWS else (pairs.draw, [0])
        results, times = zip(*(run(data, spec, seed, work / f"{name}-{seed}") for seed in seeds), strict=True)
        values, rival = [result["fidelity"]["value"] for result in results], "–"
        if peer:
            words = "--reuse", work / f"{name}-0/run", "--recipe", "paper", "--seconds", spec.seconds
            rival = audit(*words, "--out", work / f"{name}-peer")[0]["fidelity"]["value"]
        row(
            *(
                name,
                f"{spec.steps} steps" if getattr(spec, "steps", None) else spec.seconds,
                spec.published,
                rival,
                mean(result["baseline"]["value"] for result in results),
            ),
            *(spec.floor, spec.goal, mean(values), ", ".join(f"{value:.2f}" for value in values)),
            ", ".join(f"{point['queries']}: {point['value']:.1f}" for point in results[0]["curve"]),
            max(result["seconds"] for result in results),
            mean(timed.waiting for timed in times),
            mean(timed.seconds - timed.waiting - one["seconds"] for one, timed in zip(results, times, strict=True)),
            max(timed.gigabytes for timed in times),
        )


def race(data, work):
    """Every entrant gets the same stored query and test answers."""
    header("Recipe", "Steps", "Seconds", "dB", "Peak GB")

    def show(name, result, timed):
        row(name, result["draws"][0]["steps"], result["seconds"], result["fidelity"]["value"], timed.gigabytes)
        return result["fidelity"]["value"], result["seconds"]

    def enter(name, *words):
        return show(name, *audit("--reuse", work / "race/run", "--out", work / name, *words))

    final, _ = show("fast, 20 s", *draw(data, STANDARD["gray-128"], 0, work / "race"))
    short = [enter(f"fast, {seconds} s", "--seconds", seconds) for seconds in RACE_SECONDS]
    students = ("dncnn-plain", "dncnn")
    value, seconds = max(enter(f"paper, {name}", "--recipe", "paper", "--student", name) for name in students)
    reached = min((spent for fidelity, spent in short if fidelity >= value), default=None)
    sooner = f"{seconds / reached:.0f} times sooner" if reached else f"not within {RACE_SECONDS[-1]} s"
    print(f"\nfast reaches the paper recipe's {value:.2f} dB {sooner}, and ends {final - value:.2f} dB above it.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with targets/, images/ and published/")
    parser.add_argument("rows", nargs="*", default=[*STANDARD, *pairs.MANY], help=f"any of {', '.join(ALL)}, race")
    parser.add_argument("--draws", type=int, default=3, help="of each row with one query")
    parser.add_argument("--no-peer", action="store_true", help="leave out the paper's recipe")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        if rows := {name: ALL[name] for name in arguments.rows if name != "race"}:
            table(arguments.data, rows, Path(work), arguments.draws, not arguments.no_peer)
        if "race" in arguments.rows:
            race(arguments.data, Path(work))
