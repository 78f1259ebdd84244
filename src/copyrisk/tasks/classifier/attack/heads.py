"""Linear heads on fixed features."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.devices import eigh
from copyrisk.tasks.classifier.attack.job import Answered
from copyrisk.tasks.classifier.networks.published import LEAST_PROBABILITY

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)


class Head(NamedTuple):
    weight: Tensor
    bias: Tensor
    unseen: Tensor | None = None  # each training image's logits, from a head fitted without that image

    def logits(self, features: Tensor) -> Tensor:
        return F.linear(features, self.weight, self.bias)

    def layer(self) -> nn.Linear:
        layer = nn.Linear(self.weight.shape[1], len(self.weight), device="meta")
        layer.load_state_dict({"weight": self.weight, "bias": self.bias}, assign=True)
        return layer

    def span(self, stop: int) -> tuple[int, int]:
        """The features that it reads, if they end at `stop`."""
        return stop - self.weight.shape[1], stop


def targets(answered: Answered, rows: Tensor) -> Tensor:
    """What a head should give for these answers: the target's logits if it tells them, else its labels."""
    if answered.probabilities is None:
        return F.one_hot(answered.labels[rows], answered.classes).float()
    scores = answered.probabilities[rows].float()
    # What is rounded away, or left off a top-k list, is taken to be a little under the least that is told.
    least = torch.where(scores > 0, scores, 1).amin(1, keepdim=True) / 10
    logits = scores.maximum(least.clamp(min=LEAST_PROBABILITY)).log()
    return logits - logits.mean(1, keepdim=True)


def ridge(features: Tensor, wanted: Tensor) -> Head:
    """Ridge regression, with the penalty whose leave-one-out error is least."""
    count, width = features.shape
    centre, bias = features.mean(0), wanted.mean(0)
    spread = features.std(0, correction=0)
    scale = 1 / ((spread + 0.1 * spread.mean() + 1e-6) * width**0.5)
    x, y = (features - centre) * scale, wanted - bias
    powers, axes = eigh(x @ x.T if count < width else x.T @ x)
    powers, axes = powers[powers > 1e-3], axes[:, powers > 1e-3]
    left = axes if count < width else x @ axes / powers.sqrt()
    along, squares = left.T @ y, left.square()

    def misses(penalty: float) -> Tensor:
        kept = powers / (powers + penalty)
        return (y - left @ (kept[:, None] * along)) / (1 - 1 / count - squares @ kept).clamp(min=1e-4)[:, None]

    penalty = min(PENALTIES, key=lambda each: misses(each).square().sum().item())
    weight = (x.T @ (left @ (along / (powers + penalty)[:, None]))).T * scale
    return Head(weight, bias - weight @ centre, wanted - misses(penalty))


def borrowed(head: Head, outputs: Tensor) -> Head:
    """These outputs of a ready-made head, where -1 stands for the mean of all."""
    return Head(*(_with_mean(part)[outputs] for part in (head.weight, head.bias)))


def matched(head: Head, features: Tensor, labels: Tensor, classes: int) -> Head:
    """Let each class borrow the output of a ready-made head that is highest on its images.

    One answer is then enough to learn a class that the head knows. A class that never won gets the mean output.
    """
    logits, counts = head.logits(features), labels.bincount(minlength=classes)
    sums = logits.new_zeros(classes, logits.shape[1]).index_put_((labels,), logits, accumulate=True)
    outputs = torch.where(counts > 0, sums.argmax(1), -1)
    without_own = torch.where(counts[labels] > 1, (sums[labels] - logits).argmax(1), -1)
    logits = _with_mean(logits.T).T
    unseen = logits[:, outputs].scatter(1, labels[:, None], logits[torch.arange(len(labels)), without_own, None])
    return borrowed(head, outputs)._replace(unseen=unseen)


def _with_mean(rows: Tensor) -> Tensor:
    return torch.cat([rows, rows.mean(0, keepdim=True)])


def ridge_flops(count: int, width: int, classes: int) -> float:
    rank = min(count, width)
    return 4 * count * width * rank + 14 * rank**3 + 2 * (len(PENALTIES) + 4) * count * width * classes
