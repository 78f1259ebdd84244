"""From cells and how they ended to the rows of the table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from copyrisk.reports.page import page_of
from copyrisk.runs.result import Result
from copyrisk.sweeps import figures
from copyrisk.sweeps.figures import DEFENDED, Figures
from copyrisk.sweeps.grid import Cell
from copyrisk.sweeps.inputs import File, shown
from copyrisk.sweeps.jobs import Failure
from copyrisk.sweeps.plan import Missing

Status = Literal["done", "failed", "not run"]


@dataclass(frozen=True)
class Done:
    result: Result
    figures: Figures  # beyond the result's


Outcome = Done | Failure | Missing | None  # None until its turn


@dataclass(frozen=True)
class Row:
    """One cell, the mean of several, or one defence of either. Classifiers' figures are in per cent."""

    settings: dict[str, str]
    status: Status
    note: str
    figures: Figures = field(default_factory=dict)
    published: Figures = field(default_factory=dict)
    unit: str = ""
    verdict: str = ""
    runs: tuple[Path, ...] = ()
    variance_curve: tuple[tuple[float, float], ...] = ()


def rows(cells: Sequence[Cell], outcomes: Sequence[Outcome], mean_over: str | None) -> list[Row]:
    groups: dict[object, list[tuple[Cell, Outcome]]] = {}
    for place, (cell, outcome) in enumerate(zip(cells, outcomes, strict=True)):
        # By identity, since two URLs may be shown alike.
        others = cell.row, *(id(value) for name, value in cell.values.items() if name != mean_over)
        groups.setdefault(others if mean_over else place, []).append((cell, outcome))
    return [row for group in groups.values() for row in _rows(group, mean_over)]


def _rows(group: Sequence[tuple[Cell, Outcome]], mean_over: str | None) -> Iterator[Row]:
    """The undefended row, then one for each defence."""
    cells, outcomes = [cell for cell, _ in group], [outcome for _, outcome in group]
    cell, done = cells[0], [outcome for outcome in outcomes if isinstance(outcome, Done)]
    settings = {name: shown(value) for name, value in cell.values.items() if name != "files"}
    if mean_over in settings:
        settings[mean_over] = shown([shown(each.values[mean_over]) for each in cells])
    specs = cell.values.get("defence", [])
    defences = [shown(each) for each in specs]
    if done:  # a spec may stand for several
        written = {each.argument(): each.text for each in specs if isinstance(each, File)}
        defences = [written.get(each.name, each.name) for each in done[0].result.defences]
    settings |= {"defence": "none"} if defences else {}
    row = Row(settings, *_state(outcomes), runs=tuple(each.result.run for each in done))
    # A mean of some cells would pass for the mean of all.
    results = [each.result for each in done] if row.status == "done" else []
    own = cell.words.difference(defences, (f"defence={each}" for each in defences))

    def published(defence: str | None) -> Figures:
        words = own | {defence, f"defence={defence}"}
        picked = (each for each in cell.published if words.issuperset(each.words))
        return {each.figure: each.value for each in picked if (each.figure in DEFENDED) == bool(defence)}

    if results:
        found = figures.mean([figures.of_result(each.result) | each.figures for each in done])
        verdict = ", ".join(dict.fromkeys(result.verdict for result in results))
        if cell.values.get("from_scratch"):  # its "target" is the truth itself, and nothing was copied
            found.pop("target_to_truth", None)
            verdict = ""
        page = page_of(results[0])
        row, curve = replace(row, unit=page.unit.symbol), tuple(page.variance_curve())
        yield replace(row, figures=found, published=published(None), verdict=verdict, variance_curve=curve)
    else:
        yield replace(row, published=published(None))
    for place, defence in enumerate(defences):
        found = figures.mean([figures.of_defence(result, place) for result in results]) if results else {}
        yield replace(row, settings=settings | {"defence": defence}, figures=found, published=published(defence))


def _state(outcomes: Sequence[Outcome]) -> tuple[Status, str]:
    if failures := [outcome.message for outcome in outcomes if isinstance(outcome, Failure)]:
        return "failed", failures[0]
    if missing := [outcome.texts for outcome in outcomes if isinstance(outcome, Missing)]:
        return "not run", f"needs {', '.join(missing[0])}"
    return ("not run", "") if None in outcomes else ("done", "")
