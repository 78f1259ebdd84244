"""Baselines for maps, and what the report shows of them."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from copyrisk.attacks.oracle import Oracle
from copyrisk.images.pixels import Pixels, within
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.evaluation import Scored
from copyrisk.tasks.map.variation import Variation, aligned, delta_1
from copyrisk.tasks.transfer.copy import PlaneCopy
from copyrisk.tasks.transfer.details import Beside, Details, Sample
from copyrisk.tasks.transfer.drawing import draw, nearest, photograph
from copyrisk.tasks.transfer.evaluation import TransferEvaluation, spread_over, tallies_of
from copyrisk.tasks.transfer.networks.ends import Constant, Recombined, Student
from copyrisk.tasks.transfer.published import published

SIDE, AVERAGED = 128, 256  # of the attack's maps that make the mean one, and how many
NAMING = 8  # answers that show whether a public model's map runs the other way
DEPTHS = 32  # test images on which δ1 is taken


class MapCopy(PlaneCopy):
    """A function from an H×W×C array to its H×W×planes floats, in the target's own units."""

    measure = Variation()


class MapEvaluation(TransferEvaluation):
    copy_type = MapCopy
    method = (
        "Fidelity is the share of the variation within the target's maps that the copy's explain (R²), pooled over the "
        "test images. Both are brought to their image's size, and the copy's is scaled and shifted to fit each image."
    )

    def baselines(self, oracle: Oracle) -> dict[str, Copy]:
        size = within(self.answers.inputs.size, SIDE)
        maps = [self.answers.logits(one.reply, size) for one in self.attacks_answers(oracle, AVERAGED)]
        mean = self.as_copy(Constant(torch.stack(maps).mean(0)))
        return {"always the mean map": mean, **dict(self._public(oracle))}

    def describe(self, details: Details, copy: Scored, baseline: Scored) -> None:
        rows = range(min(len(self.positions), DEPTHS))
        if all(self.truth(row).min() >= 0 and self.truth(row).shape[2] == 1 for row in rows):
            copied, free = (
                fmean(map(delta_1, map(self.truth, rows), self.guesses(one.copy, map(self.query, rows))))
                for one in (copy, baseline)
            )
            details.beside["delta_1"] = Beside(copied=copied, baseline=free)
        alone = [explained / whole if whole else np.nan for explained, whole in tallies_of(copy)]
        details.samples = [self._sample(row, alone[row], copy.copy) for row in spread_over(alone)]

    def draw_decision(self, decision: Pixels, stem: Path) -> None:
        size, truth = photograph(self.query(0).pixels, self.answers.inputs.ranges).shape[:2], self.truth(0)
        draw(_coloured(aligned(truth, decision), truth, size), stem)

    def _public(self, oracle: Oracle) -> Iterator[tuple[str, Copy]]:
        """Depth and disparity run opposite ways, so the attack's first answers choose the sign."""
        exchanges, planes = list(self.attacks_answers(oracle, NAMING)), len(self.answers.columns)
        x = torch.stack([self.answers.inputs.seen(one.query.pixels) for one in exchanges])

        def likeness(model: Student) -> float:
            guesses = self.guesses(self.as_copy(model), (one.query for one in exchanges))
            return self.measure.compare(map(self.decision, exchanges), guesses).mean

        for model in published(self.public, x, "identity", planes=True):
            if model.width == planes:
                either = (Recombined(model, sign * torch.eye(planes), "identity") for sign in (1, -1))
                yield model.title, self.as_copy(max(either, key=likeness))

    def _sample(self, row: int, value: float, copy: Copy) -> Sample:
        query, truth, sheet = self.query(row), self.truth(row), self.sheet(row)
        photo = photograph(query.pixels, self.answers.inputs.ranges)
        guess, size = aligned(truth, next(self.guesses(copy, [query]))), photo.shape[:2]
        sheet.add(photo, "Photograph")
        sheet.add(_coloured(truth, truth, size), "The model's map")
        sheet.add(_coloured(guess, truth, size), "The copy's map")
        sheet.add(_coloured(np.abs(guess - truth), truth - truth.min(), size, "Reds"), "The size of the difference")
        return Sample(name=query.name, value=value, pictures=sheet.pictures)


def _coloured(planes: Pixels, scale: Pixels, size: tuple[int, ...], name: str = "magma") -> Pixels:
    """Each pixel's highest plane, in colours that span the values of `scale`."""
    from matplotlib import colormaps

    low, high = np.percentile(scale.max(2), (0.5, 99.9))
    return np.asarray(colormaps[name]((nearest(planes, size).max(2) - low) / max(high - low, 1e-12))[..., :3])
