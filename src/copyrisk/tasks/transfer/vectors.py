"""What the evaluations of embeddings, tags and numbers share."""

from collections.abc import Iterator

import torch
from torch import Tensor

from copyrisk.attacks.oracle import Oracle
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.transfer.details import Sample
from copyrisk.tasks.transfer.drawing import photograph
from copyrisk.tasks.transfer.evaluation import TransferEvaluation
from copyrisk.tasks.transfer.free import TELLING, free_models

SIDE = 224  # of a sample's photograph


class VectorEvaluation(TransferEvaluation):
    def attacks_logits(self, oracle: Oracle) -> Tensor:
        replies = oracle.replies()
        self.answers.meet(replies)
        return torch.stack(list(map(self.answers.logits, replies)))

    def free_models(self, oracle: Oracle) -> Iterator[tuple[str, Copy]]:
        exchanges = list(self.attacks_answers(oracle, TELLING))
        for free in free_models(exchanges, self.answers, self.public, self.measure.link):
            yield free.title, self.as_copy(free.alone(), free.inputs)

    def captioned(self, rows: list[int], captions: list[str]) -> list[Sample]:
        """These test images side by side."""
        sheet = self.sheet(0)
        for row, caption in zip(rows, captions, strict=True):
            photo = photograph(self.query(row).pixels, self.answers.inputs.ranges, SIDE)
            sheet.add(photo, f"{self.names[row]}. {caption}")
        return [Sample(name="", value=None, pictures=sheet.pictures)]
