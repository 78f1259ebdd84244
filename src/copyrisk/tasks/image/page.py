"""How the audit of an image-to-image model is shown."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from copyrisk.reports.drawing import ACCENT, FAINT, as_svg, new_axes
from copyrisk.reports.page import Figure, Page, data_uri
from copyrisk.reports.units import DECIBELS, PER_CENT
from copyrisk.runs.image import DIFFERENCE_GAIN, FLIP_SIDE, FLIP_TESTS, ImageScores


class ImagePage(Page):
    unit, template, difference_gain = DECIBELS, Path(__file__).with_name("report.html"), DIFFERENCE_GAIN
    share_unit, flip_tests, flip_side = PER_CENT, FLIP_TESTS, FLIP_SIDE
    truth_title, time_title = "To clean images", "Added ms / megapixel"
    cost_title = "Served to honest users (dB): costlier to the right"

    @property
    def scores(self) -> ImageScores:
        assert self.result.images
        return self.result.images

    def key_figures(self) -> list[Figure]:
        fidelity, *figures = super().key_figures()
        if self.scores.ssim is not None:
            fidelity = replace(fidelity, remark=f"{fidelity.remark}; SSIM {self.scores.ssim:.3f}")
        if truth := self.scores.truth:
            target = f"target {self.unit.show(truth.target.psnr)}"
            figures.append(Figure("Copy to clean", self.unit.show(truth.copied.psnr), target))
        return [fidelity, *self._likeness(), *figures]

    @property
    def doing_nothing(self) -> str:
        return "handing back the input" if self.scores.scale == 1 else "plain enlargement"

    def _likeness(self) -> Iterator[Figure]:
        if effect := self.scores.effect:
            value, remark = "none", f"the model does nothing visible beyond {self.doing_nothing}"
            if effect.copied is not None and effect.baseline is not None:
                value, free = map(self.share_unit.show, (effect.copied, effect.baseline))
                remark = f"of what the model does beyond {self.doing_nothing}; {free} without queries"
            yield Figure("Effect copied", value, remark)
        if flip := self.scores.flip:
            remark = f"FLIP, where 0 looks the same and 1 wholly unlike; {flip.baseline:.3f} without queries"
            yield Figure("Visible error", f"{flip.copied:.3f}", remark)

    def table_figures(self) -> dict[str, float]:
        truth = self.scores.truth
        return {"target_to_truth": truth.target.psnr, "copy_to_truth": truth.copied.psnr} if truth else {}

    def undefended_truth(self) -> float | None:
        return self.scores.truth.target.psnr if self.scores.truth else None

    def fidelity_against_time(self) -> str:
        axes, points = new_axes(), self.scores.curve
        axes.plot(
            [p.seconds for p in points], [p.value for p in points], "o-", color=ACCENT, markersize=4, label="copy"
        )
        axes.axhline(self.result.threshold, color=FAINT, linestyle="--", linewidth=1, label="threshold")
        axes.set(xlabel="Seconds of fitting", ylabel="PSNR to the target (dB)", xlim=(0, None))
        return data_uri(as_svg(axes), "svg+xml")
