"""Takes a watermark, JPEG or a known defence out of the answers, as far as the copy can tell what lay under it."""

from dataclasses import dataclass, field, replace
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.attacks.budget import State
from copyrisk.images.pixels import UNIT
from copyrisk.tasks.image.artefacts.jpeg import Jpeg
from copyrisk.tasks.image.artefacts.watermarks import find_mark
from copyrisk.tasks.image.attack.training_set import TrainingSet
from copyrisk.tasks.image.copy import ImageCopy
from copyrisk.tasks.image.depths import Depths
from copyrisk.tasks.image.recipe import Clean, Knowledge
from copyrisk.tensors import to_array, to_tensor

TOO_SOON = 0.08  # Before this share of the budget, the copy has not changed enough to clean again.
SECOND_SEARCH = 0.25  # A task that the pretrained network does not know shows its watermark only by now.


@dataclass
class Cleaned(State):
    answers: list[Tensor] = field(default_factory=list)  # in place of the first ones
    marks: list[Tensor] = field(default_factory=list)  # an H×W mask for every answer, or none at all
    checked: float = 0  # the share of the budget that was spent at the last chance to clean


class Cleaner:
    """Cleaning takes a pass over whole answers, so it reaches only the first `pixels` of them, or the first answer.

    The rest are fitted as they came. Only an attacker who knows a defence leaves them out: the naive attacker, who is
    tried beside it, covers the other choice.
    """

    def __init__(self, data: TrainingSet, pixels: float, knowledge: Knowledge | None) -> None:
        areas = torch.tensor([y[0, 0].numel() for _, y in data.stored]).cumsum(0)
        self.cheap, count = bool(areas[0] <= pixels), max(int((areas <= pixels).sum()), 1)
        self.searches, known = knowledge is None, knowledge or Knowledge()
        self.jpeg = Jpeg.find(next(data.pairs())[1]) if self.searches else None
        self.cleaners: list[Clean | None] = [known.clean] * count
        if self.jpeg:
            self.cleaners = [Jpeg.find(y) if index else self.jpeg for index, (_, y) in enumerate(data.pairs(count))]
        self.data = replace(data, stored=data.stored[:count]) if known.clean else data
        mask = known.mask and cache(known.mask)
        self.state = Cleaned(marks=[mask(*y.shape[2:]) for _, y in self.data.stored] if mask else [])

    def update(self, model: nn.Module, done: float) -> bool:
        """Search and clean again with the model's guesses, if that is due. Returns whether anything has changed."""
        state, due = self.state, self._due(done)
        state.checked = done
        if not due:
            return False
        copy = ImageCopy(model, self.data.geometry, Depths(inputs=UNIT, outputs=UNIT, types={}))
        answers, marks = list[Tensor](), list[Tensor]()
        for (x, y), clean in zip(self.data.pairs(), self.cleaners, strict=False):
            guess = to_tensor(copy(to_array(x)))
            mark = find_mark(x, y, guess, expected=bool(marks)) if self.searches else None
            if mark is not None or marks:
                marks.append(torch.zeros_like(y[0, 0], dtype=torch.bool) if mark is None else mark)
            elif not any(self.cleaners):
                break
            if any(self.cleaners):
                # Under a mark, the guess is no guide to how far off it is elsewhere.
                answers.append(clean(y, guess if mark is None else torch.where(mark, y, guess)) if clean else y)
        changed = bool(answers or marks or state.marks)
        state.answers, state.marks = answers, self._for_all(marks, len(answers)) if self.searches else state.marks
        return changed

    def search_again(self) -> None:
        """Make the next `update` search, as for a model that has come closer than those before it."""
        self.state.checked = 0

    @property
    def marked(self) -> float:
        """The share of the first answer that a watermark which was found covers."""
        return float(self.state.marks[0].float().mean()) if self.state.marks and self.searches else 0

    def _due(self, done: float) -> bool:
        if 0 < done < TOO_SOON:
            return False
        if any(self.cleaners):
            return True
        second_search = self.state.checked < SECOND_SEARCH <= done
        return self.searches and (second_search or (self.cheap and (bool(self.state.marks) or not done)))

    def _for_all(self, marks: list[Tensor], seen: int) -> list[Tensor]:
        """One for each answer. Those that were not searched are taken to have the last one's, scaled."""
        if not marks:
            return []
        answers, last = [y for _, y in self.data.stored], marks[-1][None, None].byte()
        scaled = cache(lambda size: F.interpolate(last, size)[0, 0].bool())
        before = [torch.zeros_like(y[0, 0], dtype=torch.bool) for y in answers[: max(seen - len(marks), 0)]]
        return before + marks + [scaled(y.shape[2:]) for y in answers[len(before) + len(marks) :]]
