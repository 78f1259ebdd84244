"""`report.html`, one file that works offline, and `summary.md`. They need only stored evidence, and no PyTorch."""

import base64
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from jinja2 import Environment, PackageLoader, StrictUndefined

from copyrisk.registry import kind_named, load
from copyrisk.reports import wording
from copyrisk.reports.brief import Brief
from copyrisk.reports.drawing import ACCENT, FAINT, as_svg, new_axes
from copyrisk.reports.units import PER_CENT, Unit
from copyrisk.runs.defended import DefenceResult
from copyrisk.runs.folder import Run
from copyrisk.runs.result import Estimate, Result

TEMPLATES = Environment(loader=PackageLoader("copyrisk.reports"), autoescape=True, undefined=StrictUndefined)


@dataclass(frozen=True)
class Figure:
    name: str
    value: str
    remark: str


@dataclass(frozen=True)
class Page:
    """How a result is shown: in its report, in the terminal and in a sweep's table. A kind may subclass this."""

    result: Result

    unit: ClassVar[Unit] = Unit()
    template: ClassVar[Path | None] = None  # It extends `frame.html`, and gets this object as `page`.
    fidelity_title: ClassVar[str] = "Copy to target"
    markable: ClassVar[bool] = False  # whether the kind has a mark
    # It follows the words "The copy", and is given a fidelity in per cent.
    closeness: ClassVar[str] = ""
    # These word the table and the chart of defences.
    truth_title: ClassVar[str] = "To the truth"
    time_title: ClassVar[str] = "Added ms"
    cost_title: ClassVar[str] = "Served to honest users: costlier to the right"
    cost_falls: ClassVar[bool] = True  # whether `cost` is lower for a costlier defence

    @cached_property
    def brief(self) -> Brief:
        return Brief(self.result, *self.in_plain_words(), self.markable)

    def in_plain_words(self) -> tuple[str, str]:
        """How close the copy is, and how close the baseline."""

        def words(value: float) -> str:
            if self.closeness:
                return self.closeness.format(PER_CENT.show(max(value, 0)))
            return f"is {'' if value >= self.result.threshold else 'not '}close enough to stand in for the model"

        return words(self.result.fidelity.value), words(self.result.baseline.value)

    def key_figures(self) -> list[Figure]:
        result, unit = self.result, self.unit
        return [
            Figure(self.fidelity_title, unit.show(result.fidelity.value), self._interval(result.fidelity)),
            Figure("Without queries", unit.show(result.baseline.value), result.baseline.name),
            Figure("Queries added", unit.gap(result.gain.value, "+"), self._interval(result.gain)),
            Figure("Queries", f"{result.queries:,}", f"and {result.evaluation_queries:,} for scoring"),
            Figure("Fitting", f"{result.seconds:.1f} s", f"{result.recipe} recipe, {result.draws[0].student}"),
        ]

    def table_figures(self) -> dict[str, float]:
        """The kind's own columns in a sweep's table, in the unit that is shown."""
        return {}

    def variance_curve(self) -> list[tuple[float, float]]:
        """For a sweep's chart: epochs, and the variance among a copy's members then."""
        return []

    def undefended_truth(self) -> float | None:
        """The target's own score against the truth."""
        return None

    def cost(self, defence: DefenceResult) -> float:
        """What a defence costs honest users."""
        return self.unit.factor * defence.served

    def extra_requests(self, defence: DefenceResult) -> str:
        return wording.extra_requests(defence.extra)

    def curve_chart(self) -> str:
        axes, result, factor = new_axes(), self.result, self.unit.factor
        queries = [point.queries for point in result.curve]
        axes.plot(queries, [factor * point.value for point in result.curve], "o-", color=ACCENT, markersize=4)
        bounds = [(point.low, point.high) for point in result.curve if point.low is not None and point.high is not None]
        if len(bounds) == len(queries):
            low, high = ([factor * value for value in side] for side in zip(*bounds, strict=True))
            axes.fill_between(queries, low, high, color=ACCENT, alpha=0.12, linewidth=0)
        lines = sorted([(result.baseline.value, "without queries", ":"), (result.threshold, "threshold", "--")])
        for (value, name, style), edge in zip(lines, ("top", "bottom"), strict=True):
            axes.axhline(factor * value, color=FAINT, linestyle=style, linewidth=1)
            # A line is named at the end where the curve is further from it.
            first, last = (abs(result.curve[end].value - value) for end in (0, -1))
            x, side = (0.01, "left") if first > last else (0.99, "right")
            axes.text(x, factor * value, name, transform=axes.get_yaxis_transform(), ha=side, va=edge, color=FAINT)
        axes.set(
            xlabel="Queries", ylabel=f"{self.fidelity_title} ({self.unit.symbol})".removesuffix(" ()"), xscale="log"
        )
        axes.margins(y=0.1)
        axes.set_xticks(queries, [f"{count:,}" for count in queries])
        axes.minorticks_off()
        return data_uri(as_svg(axes, None), "svg+xml")

    def defence_chart(self) -> str:
        """Points are numbered as in the table, since a spec is the user's text."""
        axes, defences, factor = new_axes(), self.result.defences, self.unit.factor
        costs = list(map(self.cost, defences))
        naive = [factor * (self.result.fidelity.value - one.naive) for one in defences]
        informed = [factor * one.loss for one in defences]
        axes.vlines(costs, informed, naive, color=FAINT, linewidth=0.6)
        axes.plot(costs, naive, "o", color=FAINT, markerfacecolor="white", label="naive attacker")
        axes.plot(costs, informed, "o", color=ACCENT, label="best informed attacker")
        for number, point in enumerate(zip(costs, informed, strict=True), 1):
            axes.annotate(str(number), point, xytext=(5, 3 if number % 2 else -10), textcoords="offset points")
        axes.axhline(0, color=FAINT, linewidth=0.6)
        axes.set(xlabel=self.cost_title, ylabel=f"What the copy loses ({self.unit.difference})".removesuffix(" ()"))
        axes.xaxis.set_inverted(self.cost_falls)
        return data_uri(as_svg(axes), "svg+xml")

    def picture(self, name: str) -> str:
        return data_uri((self.result.run / "samples" / f"{name}.png").read_bytes(), "png")

    def html(self) -> str:
        own = self.template and TEMPLATES.from_string(self.template.read_text(encoding="utf-8"))
        template = own or TEMPLATES.get_template("frame.html")
        return template.render(page=self, result=self.result, figures=self.key_figures(), picture=self.picture)

    def _interval(self, estimate: Estimate) -> str:
        if estimate.low is None or estimate.high is None:
            return "too little data for an interval"
        return f"95 % interval {self.unit.number(estimate.low)} to {self.unit.number(estimate.high)}"


def page_of(result: Result) -> Page:
    return _page_type(result.kind)(result)


def unit_of(kind: str) -> Unit:
    return _page_type(kind).unit


def write_report(run: Run) -> Path:
    page = page_of(run.result())
    run.write("summary.md", page.brief.markdown())
    run.write(page.result.report.name, page.html())
    return page.result.report


def data_uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _page_type(kind: str) -> type[Page]:
    found: type[Page] = load(kind_named(kind).page)
    return found
