"""Answers that are a list of real numbers, as embeddings and regressions are."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from copyrisk.errors import TargetError
from copyrisk.runs.store import Exchange
from copyrisk.settings import Size
from copyrisk.targets.base import Prediction, Reply
from copyrisk.tasks.transfer.answers import TransferFormat, prediction_in


class NumberFormat(TransferFormat):
    """Answers as N×numbers, just as the model gave them. Named ones are in the order of their names."""

    named = False

    def logits(self, reply: Reply, size: Size | None = None) -> Tensor:
        answer = prediction_in(reply)
        if answer.scores is None:
            raise TargetError("the target answers with labels and no numbers: see --answer-path")
        if len(answer.scores) != len(self.columns) or (answer.labels and set(answer.labels) != set(self.columns)):
            raise TargetError("the target's answers do not all hold the same numbers")
        order = list(map(answer.labels.index, self.columns)) if answer.labels else slice(None)
        return torch.tensor(answer.scores[order])

    def to_tensor(self, exchanges: Sequence[Exchange]) -> Tensor:
        return self._batch(exchanges)

    def to_replies(self, values: Tensor, exchanges: Sequence[Exchange]) -> list[Reply]:
        return [Reply(Prediction(tuple(self.columns) if self.named else None, row)) for row in values.numpy()]

    def _learn_form(self, replies: Sequence[Reply]) -> None:
        first = prediction_in(replies[0])
        self.named = bool(first.labels)
        self.columns = sorted(first.labels or ()) or list(map(str, range(np.size(first.scores))))  # type: ignore[arg-type]
