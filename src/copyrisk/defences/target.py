"""A defence round a target, which is itself a target. An audit measures this object, and `defend` serves it."""

import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from copyrisk.attacks.answers import AnswerFormat
from copyrisk.defences.base import Defence, DefenceFunction
from copyrisk.defences.mark import Mark
from copyrisk.errors import InputError
from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.plugins import users_code
from copyrisk.runs.store import Exchange, Query
from copyrisk.targets.base import Reply, Target

_GENERATOR = threading.RLock()  # PyTorch's global generator belongs to the whole process.


class DefendedTarget(Target):
    """Each call gives the defence new random numbers from `rng`, whatever the process has seeded."""

    def __init__(self, target: Target, defence: DefenceFunction, answers: AnswerFormat, rng: Generator) -> None:
        self.target, self.defence, self.answers, self._rng = target, defence, answers, rng
        self.profile = replace(target.profile, exact=False)

    def ask(self, queries: Sequence[Pixels], ranges: Ranges) -> list[Reply]:
        replies = self.target.ask(queries, ranges)
        for reply in () if isinstance(self.defence, Mark) else replies:
            self.answers.check_defendable(reply)
        exchanges = [Exchange(Query("", query), reply) for query, reply in zip(queries, replies, strict=True)]
        served = self.changed(as_batch(queries, ranges), self.answers.to_tensor(exchanges))
        return self.answers.to_replies(served, exchanges)

    def changed(self, images: Tensor, clean: Tensor) -> Tensor:
        given = clean if isinstance(self.defence, Defence) else clean.clone()  # A user's function may write to it.
        with _GENERATOR, torch.random.fork_rng(devices=[]), torch.no_grad(), users_code("the defence failed"):
            torch.default_generator.manual_seed(int(self._rng.integers(2**63)))
            served = torch.as_tensor(self.defence(images, given)).float().cpu()
        if served.shape != clean.shape:
            shapes = f"{tuple(clean.shape)}, and this one gave {tuple(served.shape)}"
            raise InputError(f"a defence must keep the shape of the answers, which is {shapes}")
        if not served.sum().isfinite():
            raise InputError("the defence gave NaN or infinity")
        return served


def as_batch(queries: Sequence[Pixels], ranges: Ranges) -> Tensor:
    """Queries of one shape as float N×C×H×W in [0, 1]."""
    return torch.from_numpy(np.stack([ranges.to_unit(query) for query in queries])).permute(0, 3, 1, 2)
