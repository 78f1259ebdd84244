"""Defences of a classifier's scores."""

from abc import abstractmethod

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from copyrisk.defences.base import Defence
from copyrisk.images.pixels import Pixels

LEAD = 1e-5  # that ModelGuard leaves the winner, which float32 can still tell


def one_hot(scores: Pixels) -> Pixels:
    return np.asarray(np.arange(scores.shape[1]) == scores.argmax(1)[:, None], np.float32)


class ScoreDefence(Defence, frozen=True):
    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        return torch.from_numpy(self.changed(answer.numpy()))

    @abstractmethod
    def changed(self, scores: Pixels) -> Pixels:
        """From N×classes probabilities to the ones that are served."""


class Label(ScoreDefence, frozen=True):
    """only the winning class"""

    def changed(self, scores: Pixels) -> Pixels:
        return one_hot(scores)


class Top(ScoreDefence, frozen=True):
    """only so many of the highest scores; the others are 0"""

    k: int = Field(3, ge=1)

    def changed(self, scores: Pixels) -> Pixels:
        served = scores.copy()
        np.put_along_axis(served, _ranking(scores)[:, self.k :], 0, 1)
        return served


class Round(ScoreDefence, frozen=True):
    """scores with so many decimals; a winner that would tie gets one unit more"""

    digits: int = Field(1, ge=1, le=6)

    def changed(self, scores: Pixels) -> Pixels:
        units, winner = np.rint(scores * 10**self.digits), one_hot(scores)
        tied = (units == units.max(1, keepdims=True)).sum(1, keepdims=True) > 1
        return np.asarray((units + winner * tied) / 10**self.digits)


class Noise(ScoreDefence, frozen=True):
    """fresh Gaussian noise on each score, which can change the winner"""

    sigma: float = Field(0.02, gt=0, le=1)

    def changed(self, scores: Pixels) -> Pixels:
        noisy = scores + self.sigma * torch.randn(scores.shape, dtype=torch.float64).numpy()
        # The nearest probabilities. Clipping and dividing would drown the winner among many classes.
        return np.asarray((noisy - _level(-np.sort(-noisy), 1)).clip(0), np.float32)


class ReverseSigmoid(ScoreDefence, frozen=True):
    """lifts the least scores past the middling ones (Lee et al.); beta is the size, gamma the steepness

    https://arxiv.org/abs/1806.00054
    """

    beta: float = Field(0.1, gt=0, le=1)
    gamma: float = Field(0.2, gt=0, le=1)

    def changed(self, scores: Pixels) -> Pixels:
        bent = self.bent(scores.astype(float))
        return np.asarray(bent / bent.sum(1, keepdims=True), np.float32)

    def bent(self, scores: Pixels) -> Pixels:
        """p − β (sigmoid(γ logit p) − ½), in a form that holds at 0 and 1."""
        odds, against = scores**self.gamma, (1 - scores) ** self.gamma
        return np.asarray(scores - self.beta * (odds / (odds + against) - 0.5))


class ModelGuard(ScoreDefence, frozen=True):
    """the most misleading scores within this L1 distance that keep the winner (ModelGuard-W, Tang et al.)

    https://www.usenix.org/conference/usenixsecurity24/presentation/tang

    It minimises Σ q log p, a linear programme. Once the winner's score is fixed, the best q takes from the likeliest
    classes and gives to the least likely. The cost of that q is convex in the winner's score, so bisection finds it.
    """

    epsilon: float = Field(0.5, ge=0.001, le=2)

    def changed(self, scores: Pixels) -> Pixels:
        order, classes = _ranking(scores), scores.shape[1]
        ranked = np.take_along_axis(scores, order, 1).astype(float)
        costs, leads = np.log(ranked.clip(1e-12)), LEAD * (np.arange(classes) > 0)
        low = np.maximum(_level(ranked + leads, self.epsilon / 2), (1 + leads.sum()) / classes)
        high = (ranked[:, :1] + self.epsilon / 2).clip(low, 1)
        for _ in range(24):
            middle = (low + high) / 2
            change = self._moved(ranked, middle + 1e-9) - self._moved(ranked, middle)
            falls = (change * costs).sum(1, keepdims=True) < 0
            low, high = np.where(falls, middle, low), np.where(falls, high, middle)
        served = np.empty_like(scores)
        np.put_along_axis(served, order, self._moved(ranked, low).clip(0), 1)
        return served

    def _moved(self, ranked: Pixels, winner: Pixels) -> Pixels:
        """The best scores that have this `winner`. They come and go best first."""
        cap = winner - LEAD
        rest = np.minimum(ranked[:, 1:], cap)
        forced = 1 - rest.sum(1, keepdims=True) - np.minimum(ranked[:, :1], winner)
        rest -= _poured(self.epsilon / 2 - forced, rest)
        rest += _poured(1 - winner - rest.sum(1, keepdims=True), cap - rest[:, ::-1])[:, ::-1]
        return np.concatenate([winner, rest], 1)


def _ranking(scores: Pixels) -> Pixels:
    return np.argsort(-scores, 1, kind="stable")


def _level(ranked: Pixels, mass: float) -> Pixels:
    """The height above which each falling row has this much."""
    return np.asarray(((ranked.cumsum(1) - mass) / np.arange(1, ranked.shape[1] + 1)).max(1, keepdims=True))


def _poured(mass: Pixels, room: Pixels) -> Pixels:
    """What each place gets, if they are filled from the first."""
    return np.asarray(np.minimum(np.maximum(mass - room.cumsum(1) + room, 0), room))


FOR_SCORES: dict[str, type[ScoreDefence]] = {
    "label": Label,
    "top": Top,
    "round": Round,
    "noise": Noise,
    "reverse-sigmoid": ReverseSigmoid,
    "modelguard": ModelGuard,
}
