"""How the audit of an image-to-image model is shown."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from copyrisk.reports.page import Figure, Page
from copyrisk.reports.units import DECIBELS, PER_CENT
from copyrisk.runs.image import DIFFERENCE_GAIN, FLIP_SIDE, FLIP_TESTS, ImageScores


class ImagePage(Page):
    unit, template, difference_gain = DECIBELS, Path(__file__).with_name("report.html"), DIFFERENCE_GAIN
    share_unit, flip_tests, flip_side = PER_CENT, FLIP_TESTS, FLIP_SIDE
    markable = True
    truth_title, time_title = "To clean images", "Added ms / megapixel"
    cost_title = "Served to honest users (dB): costlier to the right"

    @property
    def scores(self) -> ImageScores:
        assert self.result.images
        return self.result.images

    def in_plain_words(self) -> tuple[str, str]:
        effect = self.scores.effect
        if not effect or effect.copied is None or effect.baseline is None:
            return super().in_plain_words()
        copy, free = (PER_CENT.show(max(share, 0)) for share in (effect.copied, effect.baseline))
        return f"reproduces {copy} of what the model does to a picture", f"reproduces {free} of what the model does"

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
