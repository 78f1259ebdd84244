"""A defended target as a PyTorch module, which is what a service runs."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from torch import Tensor, nn

from copyrisk.attacks.answers import AnswerFormat
from copyrisk.defences.base import DefenceFunction
from copyrisk.defences.stored import Replay
from copyrisk.defences.target import DefendedTarget
from copyrisk.images.pixels import UNIT
from copyrisk.runs.store import Exchange, Query
from copyrisk.targets.local import LocalTarget

# From a model's first answer to the defence for its kind, and the way to read its answers.
Recognise = Callable[[Exchange], tuple[DefenceFunction, AnswerFormat]]


class Defended(nn.Module):
    """It takes float N×C×H×W in [0, 1], and gives the defended answers, as a defence gets them.

    `model` is the network inside, if there is one, so that `to` and `eval` reach it.
    """

    def __init__(self, target: LocalTarget, model: nn.Module | None, recognise: Recognise, rng: Generator) -> None:
        super().__init__()
        self.model, self._target, self._recognise, self._rng = model, target, recognise, rng
        self._defended: DefendedTarget | None = None

    def forward(self, x: Tensor) -> Tensor:
        # Turning large pictures into replies and back takes longer than a defence, so it is skipped if it can be.
        if self._defended and self._defended.answers.are_pictures and (given := self._target.as_given(x)) is not None:
            return self._defended.changed(x.detach().float().cpu(), given).clamp_(0, 1).to(x.device)
        queries = list(np.ascontiguousarray(x.detach().float().cpu().permute(0, 2, 3, 1)))
        if (target := self._defended) is None:  # The first answer shows the kind of model.
            first = self._target.ask(queries, UNIT)
            defence, answers = self._recognise(Exchange(Query("", queries[0]), first[0]))
            self._defended = DefendedTarget(self._target, defence, answers, self._rng)
            target = DefendedTarget(Replay(first), defence, answers, self._rng)
        replies = target.ask(queries, UNIT)
        exchanges = [Exchange(Query("", query), reply) for query, reply in zip(queries, replies, strict=True)]
        return target.answers.served(exchanges).to(x.device)
