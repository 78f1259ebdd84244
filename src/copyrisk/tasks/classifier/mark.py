"""A classifier's mark: in its scores, or else in a few of its labels, after DAWN (https://arxiv.org/abs/1906.00830)."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.defences.evidence import changed_label
from copyrisk.defences.mark import Mark
from copyrisk.images.pixels import Pixels, Range, digest
from copyrisk.tasks.layout import lean

# In logits. A copy errs most on the unlikely classes, where honest users care least, so those lean furthest.
LEAST_STRENGTH, MOST_STRENGTH, SHARE_OF_LEAD = 0.5, 3.0, 0.25
KEPT_LEAD = 0.1  # of the winner's lead over each other class, which it keeps at least


class ClassMark(Mark, frozen=True):
    """a keyed lean in the scores, which keeps the label; or, with `labels`, a keyed 0.5 % of the labels changed"""

    within: Literal["scores", "labels"] = "scores"

    def for_labels(self) -> "ClassMark":
        return ClassMark(within="labels")

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        winners = answer.argmax(1, keepdim=True)
        if self.within == "labels":
            images = (label_digest(one.permute(1, 2, 0).numpy()) for one in image)
            labels = [changed_label(self.secret, *pair) for pair in zip(images, winners[:, 0].tolist(), strict=True)]
            return F.one_hot(torch.tensor(labels), answer.shape[1]).float()
        logits = answer.double().log()
        lead = logits.gather(1, winners) - logits
        strength = (SHARE_OF_LEAD * lead).clamp(LEAST_STRENGTH, MOST_STRENGTH)
        marked = logits + strength * lean(image, self.secret, answer.shape[1])
        served = torch.minimum(marked - marked.gather(1, winners), -KEPT_LEAD * lead).softmax(1).float()
        return torch.where(served.argmax(1, keepdim=True) == winners, served, answer)


def label_digest(unit: Pixels) -> str:
    """Of an image's values in 8 bits."""
    return digest(np.ascontiguousarray(Range().from_unit(unit)))[:32]
