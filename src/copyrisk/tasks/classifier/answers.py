"""Labels, logits, probabilities and top-k lists, read as winners and probabilities."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from copyrisk.errors import InputError, TargetError
from copyrisk.images.pixels import Pixels
from copyrisk.runs.store import Store
from copyrisk.targets.base import Prediction


def predictions(store: Store, part: str, start: int = 0) -> list[Prediction]:
    found = []
    for reply in store.replies(part, start):
        if not isinstance(reply.answer, Prediction):
            raise TargetError("the target answered some queries with classes, and others with images")
        found.append(reply.answer)
    return found


def _bounded(answers: Sequence[Prediction]) -> bool:
    """Scores are probabilities if all lie in [0, 1], and otherwise logits."""
    scores = np.concatenate([np.zeros(1), *(one.scores for one in answers if one.scores is not None)])
    return bool(scores.min() >= 0 and scores.max() <= 1.001)


def two_sided(answers: Sequence[Prediction]) -> list[Prediction]:
    """A lone score without a name is that of class 1 against class 0."""
    if any(one.labels or one.scores is None or len(one.scores) != 1 for one in answers):
        return list(answers)
    bounded, scores = _bounded(answers), [float(np.sum(one.scores)) for one in answers]  # type: ignore[arg-type]
    return [Prediction(scores=np.array([1 - s if bounded else 0, s], np.float32)) for s in scores]


def winner(answer: Prediction) -> str:
    best = 0 if answer.scores is None else int(answer.scores.argmax())
    return answer.labels[best] if answer.labels else str(best)


def winners(answers: Sequence[Prediction]) -> list[str]:
    return [winner(one) for one in two_sided(answers)]


def tabulate(answers: Sequence[Prediction], scores: bool) -> tuple[list[str], Tensor, Tensor | None]:
    """The classes as they first appear, the winners' numbers, and the probabilities if `scores` and there are any."""
    answers, numbers, table = two_sided(answers), dict[str, int](), None

    def number(name: str) -> int:
        return numbers.setdefault(name, len(numbers))

    rows = [one.scores for one in answers if one.scores is not None]
    if scores and rows and len(rows) == len(answers):
        widths = {len(one.scores) for one in answers if one.scores is not None and not one.labels}
        unnamed = np.array([number(str(index)) for index in range(max(widths, default=0))])
        places = [
            np.array([number(name) for name in one.labels]) if one.labels else unnamed[: len(row)]
            for one, row in zip(answers, rows, strict=True)
        ]
        bounded = _bounded(answers)
        values = np.full((len(rows), len(numbers)), 0 if bounded else -np.inf, np.float32)
        for filled, place, row in zip(values, places, rows, strict=True):
            filled[place] = row if row.any() else 1  # zeros alone favour no class
        table = torch.from_numpy(values)
        table = table / table.sum(1, keepdim=True) if bounded else table.softmax(1)
    labels = torch.tensor([number(winner(one)) for one in answers], dtype=torch.long)
    return list(numbers), labels, table


def score_table(labels: Tensor, probabilities: Tensor | None) -> Pixels:
    """As a defence takes them. Where a service's scores tie, the label that it put first gets the least lead."""
    if probabilities is None:
        raise InputError("--defence changes a classifier's scores, and this one gives only labels")
    scores = probabilities.numpy().copy()
    tied = np.flatnonzero(scores.argmax(1) != labels.numpy())
    scores[tied, labels.numpy()[tied]] = np.nextafter(scores[tied].max(1), 1)
    return scores
