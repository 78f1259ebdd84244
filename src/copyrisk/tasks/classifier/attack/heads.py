"""Linear heads on fixed features, and the weights of a vote."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.devices import eigh
from copyrisk.tasks.classifier.attack.job import Answered
from copyrisk.tasks.classifier.networks.stack import vote

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
LEAST_PROBABILITY = 1e-12


class Head(NamedTuple):
    weight: Tensor
    bias: Tensor
    unseen: Tensor  # each training image's logits, from a head fitted without that image

    def logits(self, features: Tensor) -> Tensor:
        return F.linear(features, self.weight, self.bias)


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


def matched(head: Head, labels: Tensor, classes: int) -> Head:
    """Let each class borrow the output of a ready-made head that is highest on its images.

    One answer is then enough to learn a class that the head knows. A class that never won gets the mean output.
    """
    logits, counts = head.unseen, labels.bincount(minlength=classes)
    sums = logits.new_zeros(classes, logits.shape[1]).index_put_((labels,), logits, accumulate=True)
    outputs = torch.where(counts > 0, sums.argmax(1), -1)
    without_own = torch.where(counts[labels] > 1, (sums[labels] - logits).argmax(1), -1)
    weight, bias, logits = (
        torch.cat([part, part.mean(0, keepdim=True)]) for part in (head.weight, head.bias, logits.T)
    )
    unseen = logits.T[:, outputs].scatter(1, labels[:, None], logits.T[torch.arange(len(labels)), without_own, None])
    return Head(weight[outputs], bias[outputs], unseen)


def ridge_flops(count: int, width: int, classes: int) -> float:
    rank = min(count, width)
    return 4 * count * width * rank + 14 * rank**3 + 2 * (len(PENALTIES) + 4) * count * width * classes


def weigh(logits: Tensor, labels: Tensor) -> Tensor:
    """The weights under which the vote of members×N×classes makes the labels likeliest."""
    usual = 1 / (logits.std(2, correction=0).mean(1) + 1e-6) / len(logits)
    logs = torch.zeros_like(usual, requires_grad=True)
    search = torch.optim.LBFGS([logs], max_iter=20, tolerance_change=1e-5, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        search.zero_grad()
        # The prior keeps the weights finite where the answers are few, or all alike.
        value = F.cross_entropy(vote(logits, usual * logs.exp()), labels) + 0.25 * logs.square().sum() / len(labels)
        value.backward()
        return value.detach()

    with torch.enable_grad():
        search.step(loss)
    return usual * logs.detach().exp()
