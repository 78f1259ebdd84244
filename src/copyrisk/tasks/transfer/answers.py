"""How these kinds' answers are read. A copy learns *logits*: the answer before any softmax or sigmoid."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from copyrisk.attacks.answers import AnswerFormat
from copyrisk.errors import TargetError
from copyrisk.images.pixels import Pixels
from copyrisk.runs.parts import FIRST, REPEAT, TEST
from copyrisk.runs.store import Exchange, Store
from copyrisk.settings import Size
from copyrisk.targets.base import Prediction, Reply
from copyrisk.tasks.transfer.inputs import Inputs, stored_inputs

SURE = 1e-3  # how far from 0 and 1 a hard answer is taken to lie
FORM_SAMPLE = 24  # answers that show what form all have


class TransferFormat(AnswerFormat):
    """Without a `store`, as in a served defence, it learns the form of the answers from those that it is given.

    `columns` names the classes, tags or planes. It may grow as answers are read, but keeps its order.
    """

    def __init__(self, store: Store | None, logits: bool | None = None) -> None:
        self.store, self.stated_logits = store, logits
        self.columns: list[str] = []

    @cached_property
    def inputs(self) -> Inputs:
        assert self.store
        return stored_inputs(self.store)

    def meet(self, replies: Sequence[Reply]) -> None:
        """Call this before reading answers, so that `columns` covers them."""
        if not self.columns:
            self._learn_form(replies if self.store is None else [*self._stored([TEST], FORM_SAMPLE)] or replies)
            others = [part for part in self.store.parts() if part not in (TEST, FIRST, REPEAT)] if self.store else []
            for reply in self._stored([TEST, *others]) if self.grows else ():
                self._add_columns(reply)
        for reply in replies:
            self._add_columns(reply)

    @property
    def grows(self) -> bool:
        """Whether an answer may bring a new column."""
        return False

    @abstractmethod
    def logits(self, reply: Reply, size: Size | None = None) -> Tensor:
        """One row for each column. Planes come at this `size`, or else at their own."""

    @abstractmethod
    def _learn_form(self, replies: Sequence[Reply]) -> None:
        """This is a fact about the model's interface, like a file's bit depth, so test answers may show it."""

    def _add_columns(self, reply: Reply) -> None:
        return

    def _stored(self, parts: Sequence[str], most: int | None = None) -> Iterator[Reply]:
        if self.store is None:
            return iter(())
        return chain.from_iterable(self.store.each_reply(part, most) for part in parts)

    def _batch(self, exchanges: Sequence[Exchange]) -> Tensor:
        self.meet([one.reply for one in exchanges])
        return torch.stack([self.logits(one.reply) for one in exchanges])


def planes_in(reply: Reply) -> Pixels:
    if not isinstance(reply.answer, np.ndarray):
        raise TargetError("the target answered some queries with a value for each pixel, and others with a list")
    return reply.answer


def prediction_in(reply: Reply) -> Prediction:
    if not isinstance(reply.answer, Prediction):
        raise TargetError("the target answered some queries with a list, and others with images")
    return reply.answer


def as_planes(answer: Pixels) -> Tensor:
    """H×W×C of any type as float C×H×W."""
    return torch.from_numpy(answer.astype(np.float32)).permute(2, 0, 1)


def from_planes(planes: Tensor) -> Pixels:
    return np.ascontiguousarray(planes.permute(1, 2, 0).cpu().numpy())
