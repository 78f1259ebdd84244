"""How the audit of a classifier is shown."""

from pathlib import Path

from copyrisk.reports.drawing import ACCENT, as_svg, new_axes
from copyrisk.reports.page import Page, data_uri
from copyrisk.reports.units import PER_CENT
from copyrisk.runs.classifier import ClassifierScores
from copyrisk.runs.defended import DefenceResult


class ClassifierPage(Page):
    unit, template = PER_CENT, Path(__file__).with_name("report.html")
    fidelity_title, truth_title = "Same label", "Accuracy"
    markable, closeness = True, "gives the model's label for {} of test images"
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

    def variance_against_epochs(self) -> str:
        axes = new_axes()
        axes.plot(*zip(*self.scores.variance_curve, strict=True), "o-", color=ACCENT, markersize=4)
        axes.set(xlabel="Epochs", ylabel="Variance of the probabilities", ylim=(0, None))
        return data_uri(as_svg(axes, None), "svg+xml")
