"""Independent chances, their logits, and lists of the tags that apply."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from copyrisk.runs.store import Exchange
from copyrisk.settings import Size
from copyrisk.targets.base import Prediction, Reply, are_logits
from copyrisk.tasks.transfer.answers import SURE, TransferFormat, prediction_in


class TagFormat(TransferFormat):
    """Answers as N×tags chances. A tag that an answer does not list has none, and one without a score is certain."""

    holds_logits = named = False

    @property
    def grows(self) -> bool:
        return self.named

    def logits(self, reply: Reply, size: Size | None = None) -> Tensor:
        values = self._values(reply)
        if self.holds_logits:
            return values.nan_to_num(float(torch.logit(torch.tensor(SURE))))
        chances = values.nan_to_num(0)
        return torch.logit(torch.where((chances <= 0) | (chances >= 1), chances.clamp(SURE, 1 - SURE), chances), 1e-7)

    def to_tensor(self, exchanges: Sequence[Exchange]) -> Tensor:
        self.meet([one.reply for one in exchanges])
        values = torch.stack([self._values(one.reply) for one in exchanges])
        return (values.sigmoid() if self.holds_logits else values).nan_to_num(0)

    def to_replies(self, values: Tensor, exchanges: Sequence[Exchange]) -> list[Reply]:
        rows = torch.logit(values.clamp(0, 1), 1e-7) if self.holds_logits else values.clamp(0, 1)
        return [Reply(Prediction(tuple(self.columns) if self.named else None, row)) for row in rows.numpy()]

    def _values(self, reply: Reply) -> Tensor:
        """NaN for a tag that is not listed."""
        listed = _listed(prediction_in(reply))
        return torch.tensor([listed.get(name, np.nan) for name in self.columns], dtype=torch.float32)

    def _learn_form(self, replies: Sequence[Reply]) -> None:
        answers = list(map(prediction_in, replies))
        self.named = any(one.labels or one.scores is None for one in answers)
        seem = any(are_logits(one.scores) for one in answers if one.scores is not None)
        self.holds_logits = seem if self.stated_logits is None else self.stated_logits

    def _add_columns(self, reply: Reply) -> None:
        """A service lists its best tag first, so new names are sorted."""
        known, answer = set(self.columns), prediction_in(reply)
        new = [name for name in _listed(answer) if name not in known]
        self.columns += sorted(new) if answer.labels else new


def _listed(answer: Prediction) -> dict[str, float]:
    return dict.fromkeys(answer.labels or (), 1.0) if answer.scores is None else answer.by_class()
