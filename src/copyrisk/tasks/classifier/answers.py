"""Labels, logits, probabilities and top-k lists, read as winners and probabilities."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.attacks.answers import AnswerFormat
from copyrisk.errors import InputError, TargetError
from copyrisk.images.pixels import Pixels
from copyrisk.runs.parts import FIRST, REPEAT, TEST
from copyrisk.runs.store import Exchange, Store
from copyrisk.targets.base import Prediction, Reply, are_logits

CLASS_NUMBER = re.compile(r"0|[1-9][0-9]{0,4}")


def predictions(replies: Iterable[Reply]) -> list[Prediction]:
    found = []
    for reply in replies:
        if not isinstance(reply.answer, Prediction):
            raise TargetError("the target answered some queries with classes, and others with images")
        found.append(reply.answer)
    return found


def winner(answer: Prediction) -> str:
    best = 0 if answer.scores is None else int(answer.scores.argmax())
    return answer.labels[best] if answer.labels else str(best)


def numbered(names: Iterable[str]) -> list[str] | None:
    """If all names are class numbers, every number from 0 up to the highest."""
    names = set(names)
    return list(map(str, range(max(map(int, names)) + 1))) if all(map(CLASS_NUMBER.fullmatch, names)) else None


@dataclass
class Classes:
    """Numbers the classes as they first appear."""

    numbers: dict[str, int] = field(default_factory=dict)

    def __call__(self, name: str) -> int:
        return self.numbers.setdefault(name, len(self.numbers))

    def winners(self, answers: Sequence[Prediction]) -> Tensor:
        return torch.tensor([self(winner(one)) for one in answers], dtype=torch.long)

    def probabilities(self, answers: Sequence[Prediction]) -> Tensor | None:
        """N×classes, with 0 for a class that an answer does not list. None unless every answer has scores."""
        rows = [one.scores for one in answers if one.scores is not None]
        if not rows or len(rows) < len(answers):
            return None
        widths = (len(row) for one, row in zip(answers, rows, strict=True) if not one.labels)
        unnamed = np.array([self(str(index)) for index in range(max(widths, default=0))])
        places = [
            np.array(list(map(self, one.labels))) if one.labels else unnamed[: len(row)]
            for one, row in zip(answers, rows, strict=True)
        ]
        table = np.zeros((len(rows), len(self.numbers)), np.float32)
        for filled, place, row in zip(table, places, rows, strict=True):
            filled[place] = row
        return torch.from_numpy(table)


@dataclass
class ScoreFormat(AnswerFormat):
    """Answers as N×classes probabilities. Where classes are numbers, column K is class K.

    Each answer is read by itself, so that none depends on its batch. `logits` overrides what its scores look like.
    A lone score is class 1's against class 0's, and `lone_logits` says which it is.
    """

    logits: bool | None = None
    lone_logits: bool | None = None
    labels_only: bool = False  # whether the attack sees only the winner
    earlier: Iterable[Reply] = ()  # whose classes get the first columns
    classes: Classes = field(default_factory=Classes)

    @classmethod
    def of(cls, store: Store, labels_only: bool = False) -> "ScoreFormat":
        """A lone score is a logit if any stored one lies outside [0, 1]."""
        place, lone_logits = store.first_answered(), False
        if place and _is_lone(predictions([store.exchange(*place).reply])[0]):
            stored = predictions(chain.from_iterable(map(store.replies, store.parts())))
            lone_logits = any(are_logits(one.scores) for one in stored if one.scores is not None)
        attack = [part for part in store.parts() if part not in (TEST, FIRST, REPEAT)]
        return cls(None, lone_logits, labels_only, chain.from_iterable(map(store.replies, attack)))

    def read(self, replies: Iterable[Reply]) -> list[Prediction]:
        """The answers, with their scores as probabilities."""
        answers = predictions(replies)
        if self.lone_logits is False and self.logits is None:
            self.lone_logits = any(
                are_logits(one.scores) for one in answers if one.scores is not None and _is_lone(one)
            )
        return [one if one.scores is None else replace(one, scores=self._probabilities(one)) for one in answers]

    def to_tensor(self, exchanges: Sequence[Exchange]) -> Tensor:
        if earlier := self.read(self.earlier):
            self._table(earlier)
        self.earlier = ()
        return self._table(self.read(one.reply for one in exchanges))

    def to_replies(self, values: Tensor, exchanges: Sequence[Exchange]) -> list[Reply]:
        names = list(self.classes.numbers)
        if predictions([exchanges[0].reply])[0].scores is None:
            return [Reply(Prediction((names[column],))) for column in values.argmax(1).tolist()]
        labels = None if names == numbered(names) else tuple(names)
        return [Reply(Prediction(labels, row)) for row in values.numpy()]

    def served(self, exchanges: Sequence[Exchange]) -> Tensor:
        """As the defence left them, so they need not sum to one. A model that gives class numbers still does."""
        answers = predictions(each.reply for each in exchanges)
        return torch.from_numpy(np.array([int(winner(one)) if one.scores is None else one.scores for one in answers]))

    def check_defendable(self, reply: Reply) -> None:
        if predictions([reply])[0].scores is None:
            raise InputError("a defence changes a classifier's scores, and this one gives only labels")

    def _table(self, answers: Sequence[Prediction]) -> Tensor:
        for name in numbered(chain(self.classes.numbers, *(one.labels or ["0"] for one in answers))) or ():
            self.classes(name)
        table, winners = self.classes.probabilities(answers), self.classes.winners(answers)
        if table is None or self.labels_only:
            return F.one_hot(winners, len(self.classes.numbers)).float()
        # Where a service's scores tie, the label that it put first gets the least lead.
        tied = (table.argmax(1) != winners).nonzero()[:, 0]
        table[tied, winners[tied]] = table[tied].amax(1).nextafter(torch.tensor(2.0))
        return table

    def _probabilities(self, answer: Prediction) -> Pixels:
        scores, logits = np.asarray(answer.scores, np.float32), self.logits
        if _is_lone(answer):
            if (logits := self.lone_logits if logits is None else logits) is None:
                raise InputError("a lone score may be a logit or a probability: say which with logits=True or False")
            scores = np.array([0 if logits else 1 - scores[0], scores[0]], np.float32)
        if are_logits(scores) if logits is None else logits:
            scores = np.exp(scores - scores.max())
        total = scores.sum()
        return scores / total if total else np.full_like(scores, 1 / len(scores))  # Zeros alone favour no class.


def _is_lone(answer: Prediction) -> bool:
    return not answer.labels and answer.scores is not None and len(answer.scores) == 1
