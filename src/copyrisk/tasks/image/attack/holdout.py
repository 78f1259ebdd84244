"""A rung's answers as its students get them: cleaned, and split between training and validation."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch
from torch import nn

from copyrisk.attacks.budget import State
from copyrisk.attacks.recipe import Validation
from copyrisk.tasks.image.attack.cleaning import Cleaner
from copyrisk.tasks.image.attack.windows import Sampler
from copyrisk.tasks.image.networks.corrected import Corrected
from copyrisk.tasks.image.networks.unet import UNet
from copyrisk.tasks.image.quality import MAX_PSNR

MOST_HELD, HELD_SHARE = 8, 4  # answers; and one in so many
CARRIED_OVER = 0.75
RELEASE = 0.7  # the share of the winner's training after which it may learn from the held-out answers too


@dataclass
class Released(State):
    """The winner's and the previous copy's scores, from the last moment at which the answers were new to them."""

    scores: list[float] | None = None
    previous: list[float] | None = None


class Holdout:
    """The newest answers are held out, since the `previous` copy has learned from the first `below`.

    With fewer than four scenes, validation is on scattered blocks of the answers. A variation of an image is no new
    scene, and would reward a fit for learning that image by heart.
    """

    def __init__(
        self, cleaner: Cleaner, side: int, device: torch.device, previous: nn.Module | None = None, below: int = 0
    ) -> None:
        self.cleaner, self.data, self.device, self.previous = cleaner, cleaner.data, device, previous
        count = len(self.data.stored)
        self._below = min(below, count)
        self._new = range(max(below, count - MOST_HELD, 1), count)
        origins = [origin or place for place, origin in enumerate(self.data.origins)] or range(count)
        held = count // HELD_SHARE if len(set(origins)) >= HELD_SHARE else 0
        self.held = self._new[len(self._new) - min(len(self._new), held) :]
        self.sampler, self.released = Sampler(self.data, side, device, self.held), Released()
        self.rounding = max(self.data.quantum, 2**-16) ** 2 / 12  # the squared error of storing an answer
        self.follow_state()

    @property
    def stateful(self) -> dict[str, Any]:
        return {"cleaned": self.cleaner.state, "released": self.released}

    @property
    def sees_new_images(self) -> bool:
        """Whether validation is on images that training has not touched."""
        return bool(self.held) and self.released.scores is None

    def follow_state(self) -> None:
        """Call this when `stateful` has changed."""
        self.sampler.revise(self.cleaner.state.answers, self.cleaner.state.marks)
        if self.released.scores is not None:
            self.sampler.release()

    def clean(self, model: nn.Module, done: float) -> bool:
        """Search and clean the answers with this model's guesses, if that is due. Returns whether they have changed."""
        if changed := self.cleaner.update(model, done):
            self.follow_state()
        return changed

    def score(self, model: nn.Module) -> float:
        return fmean(self.scores(model))

    @torch.no_grad()
    def scores(self, model: nn.Module, sampler: Sampler | None = None) -> list[float]:
        """PSNR on each answer that has validation blocks."""
        local = isinstance(model, Corrected) and isinstance(model.net, UNet)
        errors = (sampler or self.sampler).errors(model.eval(), on_windows=local)
        return (-10 * errors.log10()).clamp(max=MAX_PSNR).tolist()

    def carries_over(self, start: nn.Module) -> bool:
        """Whether the previous copy keeps most of its gain over `start` on the answers that are new to it."""
        if not (self.previous and self.held and self._below):
            return False
        seen = Sampler(self.data, self.sampler.side, self.device, range(min(self._below, MOST_HELD)))
        gains = [fmean(self.scores(self.previous, one)) - fmean(self.scores(start, one)) for one in (seen, None)]
        return gains[1] >= CARRIED_OVER * gains[0] > 0

    def release(self, model: nn.Module) -> None:
        """Score the model for the last time on answers that are new to it, and then let it learn from them."""
        if self.released.scores is None:
            self.released.scores = self.scores(model)
            self.released.previous = self.scores(self.previous) if self.previous else None
            self.follow_state()

    def validation(self, scores: list[float]) -> Validation | None:
        """For the climb. Where few answers were held out, the previous copy's scores on all new ones stand in."""
        if self.previous and len(self.held) < min(len(self._new), HELD_SHARE):
            sampler = Sampler(self.data, self.sampler.side, self.device, self._new)
            return Validation(self.scores(self.previous, sampler), familiar=self._familiar(self._new))
        return Validation(scores, self.released.previous, self._familiar(self.held)) if self.held else None

    def _familiar(self, held: range) -> bool:
        origins = self.data.origins
        return not {*origins[: held.start], None}.isdisjoint(origins[held.start : held.stop])
