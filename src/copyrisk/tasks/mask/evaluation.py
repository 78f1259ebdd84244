"""Baselines for masks, and what the report shows of them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.attacks.oracle import Oracle
from copyrisk.images.pixels import Pixels
from copyrisk.runs.store import Exchange
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.evaluation import Scored
from copyrisk.tasks.mask.answers import MaskFormat
from copyrisk.tasks.mask.classes import COLOURED, colour_of, name_of
from copyrisk.tasks.mask.copy import MaskCopy
from copyrisk.tasks.mask.overlap import boundary_score, class_overlaps
from copyrisk.tasks.transfer.details import Beside, Details, Row, Sample
from copyrisk.tasks.transfer.drawing import draw, nearest, photograph
from copyrisk.tasks.transfer.evaluation import TransferEvaluation, spread_over, tallies_of
from copyrisk.tasks.transfer.inputs import resized
from copyrisk.tasks.transfer.networks.ends import Constant, Recombined
from copyrisk.tasks.transfer.published import published

SIZE, AVERAGED = (64, 64), 256  # of the attack's masks that make a baseline, and how many
TYPICAL, NAMING = 8, 32  # masks that may be taken for the typical one, and that show a public model's classes
BOUNDARIES = 32  # test images whose boundaries are compared
MARK = np.array([1, 0.1, 0.1])


class MaskEvaluation(TransferEvaluation):
    answers: MaskFormat
    copy_type = MaskCopy
    method = (
        "Fidelity is the mean IoU over the classes in the target's answers, with the pixels of all test images pooled. "
        'Both masks are brought to their image\'s size first, and a chance above one half counts as "yes".'
    )

    def decision(self, exchange: Exchange) -> Pixels:
        self.answers.meet([exchange.reply])
        return self.answers.classes(exchange.reply, exchange.query.pixels.shape[:2])

    def baselines(self, oracle: Oracle) -> dict[str, Copy]:
        """A mask of another image has the classes in their usual shares, which is worth some overlap by chance."""
        replies = (one.reply for one in self.attacks_answers(oracle, AVERAGED))
        masks = torch.stack([self.answers.logits(reply, SIZE).argmax(0) for reply in replies])
        columns = len(self.answers.columns)
        counts = torch.zeros(columns, *SIZE).scatter_add_(0, masks, torch.ones(masks.shape))
        commonest = counts.sum((1, 2), keepdim=True)

        def likeness(mask: Tensor) -> float:
            return self.measure.compare(masks[:NAMING].numpy(), [mask.numpy()] * NAMING).mean

        typical = F.one_hot(max(masks[:TYPICAL], key=likeness), columns).permute(2, 0, 1).float()
        models = {
            f"always the commonest class, {self.answers.columns[commonest.argmax()]}": Constant(commonest),
            "always the mean mask": Constant(counts),
            "always one typical mask": Constant(typical),
            **dict(self._public(oracle, masks[:NAMING])),
        }
        return {name: self.as_copy(model) for name, model in models.items()}

    def describe(self, details: Details, copy: Scored, baseline: Scored) -> None:
        tallies, rows = tallies_of(copy), range(min(len(self.positions), BOUNDARIES))
        copied, free = (
            boundary_score(zip(map(self.truth, rows), self.guesses(one.copy, map(self.query, rows)), strict=True))
            for one in (copy, baseline)
        )
        details.beside["boundary"] = Beside(copied=copied, baseline=free)
        for code, value in zip(*class_overlaps(tallies), strict=True):
            tests = sum(code in tally[0] for tally in tallies)
            details.rows.append(Row(name=name_of(int(code)), tests=tests, value=value))
        details.rows.sort(key=lambda row: -row.tests)
        alone = [self.measure.scores([one]).mean if one.shape[1] > 1 else np.nan for one in tallies]
        details.samples = [self._sample(row, alone[row], copy.copy) for row in spread_over(alone)]

    def draw_decision(self, decision: Pixels, stem: Path) -> None:
        draw(_laid_over(photograph(self.query(0).pixels, self.answers.inputs.ranges), decision), stem)

    def _public(self, oracle: Oracle, masks: Tensor) -> Iterator[tuple[str, Recombined]]:
        """Each of a model's classes stands for the target's class that it overlaps most, or for that of its number."""
        inputs, columns = self.answers.inputs, len(self.answers.columns)
        x = torch.stack([inputs.seen(one.query.pixels) for one in self.attacks_answers(oracle, len(masks))])
        for model in published(self.public, x, "softmax"):
            theirs = torch.stack([resized(planes, SIZE).argmax(0) for planes in self.features.of(model, x).cpu()])
            shared = (theirs * columns + masks).flatten().bincount(minlength=model.width * columns).view(-1, columns)
            yield model.title, Recombined(model, F.one_hot(shared.argmax(1), columns).T.float(), "softmax")
            if model.width == columns and (shared.argmax(1) != torch.arange(columns)).any():
                yield f"{model.title}, with its own classes", Recombined(model, torch.eye(columns), "softmax")

    def _sample(self, row: int, value: float, copy: Copy) -> Sample:
        query, truth, sheet = self.query(row), self.truth(row), self.sheet(row)
        photo, guess = photograph(query.pixels, self.answers.inputs.ranges), next(self.guesses(copy, [query]))
        wrong = nearest(truth != guess, photo.shape[:2])[..., None]
        sheet.add(photo, "Photograph")
        sheet.add(_laid_over(photo, truth), "The model's mask")
        sheet.add(_laid_over(photo, guess), "The copy's mask")
        sheet.add(np.where(wrong, MARK, 0.35 + photo.mean(2, keepdims=True) / 2), "Where they disagree")
        return Sample(name=query.name, value=value, pictures=sheet.pictures)


def _laid_over(photo: Pixels, mask: Pixels) -> Pixels:
    """Class 0 dims the photograph, and every other class tints it."""
    from matplotlib import colormaps

    codes, places = np.unique(nearest(mask, photo.shape[:2]), return_inverse=True)
    tints = [
        np.divide(colour_of(code), 255) if code >= COLOURED or not code else colormaps["hsv"](code * 0.382 % 1)[:3]
        for code in codes.tolist()
    ]
    return np.asarray(0.5 * photo + 0.5 * np.array(tints)[places.reshape(photo.shape[:2])])
