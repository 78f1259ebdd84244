"""The figures of a table's row, from the results of its cells."""

from collections.abc import Sequence
from statistics import fmean

from copyrisk.reports.page import page_of
from copyrisk.runs.result import Result
from copyrisk.runs.verdict import estimate

# Each column's heading in the page, and its decimals.
NUMBERS = {
    "fidelity": ("Fidelity", 2),
    "low": ("Low", 2),
    "high": ("High", 2),
    "baseline": ("Without queries", 2),
    "served": ("Served", 2),
    "naive": ("Naive copy", 2),
    "adaptive": ("Adaptive copy", 2),
    "target_to_truth": ("Target to truth", 2),
    "copy_to_truth": ("Copy to truth", 2),
    "target_accuracy": ("Target's accuracy", 2),
    "few_passes": ("With 6 passes", 2),
    "variance": ("Variance", 5),
    "queries_used": ("Queries used", 0),
    "fit_seconds": ("Fit, s", 1),
    "memory_mib": ("Memory, MiB", 0),
}
DEFENDED = ("served", "naive", "adaptive")
PUBLISHABLE = [name for name in NUMBERS if name not in ("low", "high", "baseline")]  # the last is also a student
Figures = dict[str, float]


def of_result(result: Result) -> Figures:
    page, fidelity = page_of(result), result.fidelity
    found = {"fidelity": fidelity.value, "low": fidelity.low, "high": fidelity.high, "baseline": result.baseline.value}
    figures = {name: page.unit.factor * value for name, value in found.items() if value is not None}
    return figures | {"queries_used": result.queries, "fit_seconds": result.seconds} | page.table_figures()


def of_defence(result: Result, place: int) -> Figures:
    return {name: page_of(result).unit.factor * getattr(result.defences[place], name) for name in DEFENDED}


def mean(each: Sequence[Figures]) -> Figures:
    """Of several cells, the interval is over the cells. No score is negative, so no bound is."""
    figures = {name: fmean(one[name] for one in each) for name in NUMBERS if all(name in one for one in each)}
    if len(each) > 1 and "fidelity" in figures:
        over = estimate("", figures["fidelity"], [one["fidelity"] for one in each])
        figures = {name: value for name, value in figures.items() if name not in ("low", "high")}
        figures |= {} if over.low is None or over.high is None else {"low": over.low, "high": over.high}
    return {name: max(value, 0) for name, value in figures.items()}
