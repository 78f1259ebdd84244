"""How the audit of a classifier is shown."""

from pathlib import Path
from typing import Any

from copyrisk.reports.drawing import ACCENT, ALARM, FAINT, as_svg, new_axes
from copyrisk.reports.page import Page, data_uri
from copyrisk.reports.units import PER_CENT
from copyrisk.runs.classifier import ClassifierScores
from copyrisk.runs.defended import DefenceResult


class ClassifierPage(Page):
    unit, template = PER_CENT, Path(__file__).with_name("report.html")
    fidelity_title, truth_title = "Same label", "Accuracy"
    cost_title, cost_falls = "Change to the scores (total variation)", False

    @property
    def scores(self) -> ClassifierScores:
        assert self.result.classifier
        return self.result.classifier

    def table_figures(self) -> dict[str, float]:
        scores, figures = self.scores, {}
        if (accuracy := self.undefended_truth()) is not None:
            figures["target_accuracy"] = self.unit.factor * accuracy
        if scores.few_passes:
            figures["few_passes"] = self.unit.factor * scores.few_passes.fidelity
        if scores.variance_curve:
            figures["variance"] = scores.diversity.variance
        return figures

    def variance_curve(self) -> list[tuple[float, float]]:
        return self.scores.variance_curve

    def undefended_truth(self) -> float | None:
        mistakes = self.scores.mistakes
        return 1 - mistakes.target / mistakes.labelled if mistakes else None

    def cost(self, defence: DefenceResult) -> float:
        return defence.distortion or 0

    def fidelity_against_queries(self) -> str:
        axes, curve = new_axes(), self.scores.curve
        random, chosen = ([p for p in curve if p.choice == choice] for choice in ("random", "chosen"))
        for points, colour, label in (
            (random, FAINT, "random"),
            (chosen and random[-1:] + chosen, ACCENT, "then chosen"),
        ):
            if points:
                queries = [p.queries for p in points]
                axes.plot(
                    queries, [p.value for p in points], "o-", color=colour, markersize=4, label=f"stand-in, {label}"
                )
                axes.fill_between(
                    queries, [p.low for p in points], [p.high for p in points], color=colour, alpha=0.15, lw=0
                )
        marks: list[Any] = [
            (p.queries, p, "D", 5, ACCENT, "stand-in, half chosen") for p in curve if p.choice == "mixed"
        ]
        marks.append((self.result.queries, self.result.fidelity, "*", 12, ALARM, "the copy"))
        for x, p, marker, size, colour, label in marks:
            bars = [[p.value - p.low], [p.high - p.value]]
            axes.errorbar([x], [p.value], bars, fmt=marker, markersize=size, color=colour, label=label)
        axes.axhline(self.result.threshold, color=FAINT, linestyle="--", linewidth=1, label="threshold")
        axes.set(xlabel="Queries", ylabel="Same label as the target", xscale="log")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("")
        limits = axes.get_xlim()
        axes.set_xticks([self.result.queries >> halvings for halvings in range(self.result.queries.bit_length())][:6])
        axes.set_xlim(limits)
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g} %")
        return data_uri(as_svg(axes, "lower right" if curve else "best"), "svg+xml")

    def variance_against_epochs(self) -> str:
        axes = new_axes()
        axes.plot(*zip(*self.scores.variance_curve, strict=True), "o-", color=ACCENT, markersize=4, label="members")
        axes.set(xlabel="Epochs", ylabel="Variance of the probabilities", ylim=(0, None))
        return data_uri(as_svg(axes), "svg+xml")
