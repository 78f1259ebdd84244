"""Keeps what a fit learns from as near the model's own answers as its copy can tell."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from copyrisk.images.pixels import Range, Ranges
from copyrisk.tasks.image.artefacts.jpeg import Jpeg
from copyrisk.tasks.image.artefacts.watermarks import find_mark
from copyrisk.tasks.image.attack.job import Job, Mend
from copyrisk.tasks.image.copy import Depths, ImageCopy
from copyrisk.tensors import to_array, to_tensor

UNIT = Ranges({"float32": Range("float32", 0, 1)})
TOO_SOON = 0.08  # of the budget, for the copy to have changed much
SECOND_LOOK = 0.25  # a task that the start does not know shows its mark only now


class Mender:
    """A look takes a pass over whole answers, so it goes no further than `pixels` of them, or the first.

    `job` is what to fit: answers that need mending but lie past that are left out. The state is a dict for the
    fit's memo: `answers` where they were mended, and `marks`.
    """

    def __init__(self, job: Job, pixels: float) -> None:
        areas = torch.tensor([y[0, 0].numel() for _, y in job.pairs]).cumsum(0)
        self.cheap, self.count = bool(areas[0] <= pixels), max(int((areas <= pixels).sum()), 1)
        self.jpeg = Jpeg.find(job.pairs[0][1]) if job.wary and not job.mend else None
        self.mends: list[Mend | None] = [job.mend] * self.count
        if self.jpeg:
            self.mends = [self.jpeg, *(Jpeg.find(y) for _, y in job.pairs[1 : self.count])]
        self.job = replace(job, pairs=job.pairs[: self.count]) if any(self.mends) else job

    def first(self) -> dict[str, Any]:
        marks = [self.job.mark(*y.shape[2:]) for _, y in self.job.pairs] if self.job.mark else []
        return {"answers": [], "marks": marks}

    def due(self, state: dict[str, Any], before: float, done: float) -> bool:
        """Whether to look now. `before` is the share of the budget that was spent at the last chance."""
        if 0 < done < TOO_SOON:
            return False
        if any(self.mends):
            return True
        found = bool(state["marks"])
        return self._searches and (before < SECOND_LOOK <= done or (self.cheap and (found or not done)))

    def look(self, state: dict[str, Any], model: nn.Module) -> dict[str, Any]:
        """The new state, or the very same one if nothing has changed."""
        copy = ImageCopy(model, self.job.geometry, Depths(inputs=UNIT, outputs=UNIT, types={}))
        answers, marks = list[Tensor](), list[Tensor]()
        for (x, y), mend in zip(self.job.pairs, self.mends, strict=False):
            guess = to_tensor(copy(to_array(x)))
            mark = find_mark(x, y, guess, expected=bool(marks)) if self._searches else None
            if mark is not None or marks:
                marks.append(torch.zeros_like(y[0, 0], dtype=torch.bool) if mark is None else mark)
            elif not any(self.mends):
                break
            if any(self.mends):
                answers.append(_mended(mend, y, guess, mark))
        marks = self._spread(marks, len(answers)) if self._searches else state["marks"]
        return {"answers": answers, "marks": marks} if answers or marks or state["marks"] else state

    def findings(self, state: dict[str, Any]) -> tuple[float, int | None]:
        """The share of the first answer that a found mark covers, and the quality of found JPEG."""
        covered = float(state["marks"][0].float().mean()) if state["marks"] and self._searches else 0
        return covered, self.jpeg.quality if self.jpeg else None

    @property
    def _searches(self) -> bool:
        return self.job.wary and not (self.job.mark or self.job.mend)

    def _spread(self, marks: list[Tensor], seen: int) -> list[Tensor]:
        """One for each answer. Those that were not looked at are taken to have the last one's, scaled."""
        if not marks:
            return []
        before = [torch.zeros_like(y[0, 0], dtype=torch.bool) for _, y in self.job.pairs[: max(seen - len(marks), 0)]]
        rest = self.job.pairs[len(before) + len(marks) :]
        last = marks[-1][None, None].byte()
        return before + marks + [nn.functional.interpolate(last, y.shape[2:])[0, 0].bool() for _, y in rest]


def _mended(mend: Mend | None, answer: Tensor, guess: Tensor, mark: Tensor | None) -> Tensor:
    if mend is None:
        return answer
    # Under a mark, the guess is no guide to how far off it is elsewhere.
    return mend(answer, guess if mark is None else torch.where(mark, answer, guess))
