"""Attackers who know a defence and its settings, but see only the scores that it serves."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.special import expit, ndtri
from torch import Tensor

from copyrisk.defences.base import Attacker, DefenceFunction
from copyrisk.images.pixels import Pixels
from copyrisk.tasks.classifier.defences import LEAD, ModelGuard, Noise, ReverseSigmoid, Round, Top, one_hot

DOUBT = 0.01  # of an even share: a smaller score that is only estimated misleads more than it tells
RESOLUTION = 1e-7  # of a sum or difference of float32 scores


def attackers(defence: DefenceFunction) -> Iterator[Attacker]:
    yield Attacker("ignores the defence")
    yield Attacker("uses only the labels", undo=_on_arrays(one_hot))
    match defence:
        case Top():
            yield Attacker("spreads the missing mass", undo=_estimating(refilled))
        case Round():
            yield Attacker("fills in what was rounded away", undo=_flooring(10.0**-defence.digits / 2))
        case Noise():
            yield Attacker("discounts scores below the noise", undo=_flooring(defence.sigma))
        case ReverseSigmoid():
            yield Attacker("inverts the sigmoid", undo=_estimating(partial(unbent, defence=defence)))
        case ModelGuard():
            undo = _estimating(partial(returned, mass=defence.epsilon / 2), DOUBT / 100)
            yield Attacker("moves the mass back", undo=undo)


def averaging(attacker: Attacker, defence: DefenceFunction) -> Attacker:
    """One who averages also discounts what is left of a known noise."""
    known = isinstance(defence, Noise) and defence.sigma
    return replace(attacker, undo=_flooring(known / attacker.repeats**0.5)) if known else attacker


def _on_arrays(undo: Callable[[Pixels], Pixels]) -> Callable[[Tensor], Tensor]:
    return lambda served: torch.from_numpy(undo(served.numpy())).float()


def _flooring(floor: float) -> Callable[[Tensor], Tensor]:
    return _on_arrays(partial(floored, floor=floor))


def _estimating(estimate: Callable[[Pixels], Pixels], doubt: float = DOUBT) -> Callable[[Tensor], Tensor]:
    def undo(served: Pixels) -> Pixels:
        scores = floored(estimate(served), doubt / served.shape[1])
        return scores / scores.sum(1, keepdims=True)

    return _on_arrays(undo)


def refilled(served: Pixels) -> Pixels:
    """Classes off the list share what it lacks, but stay below its last."""
    unlisted = served == 0
    missing = (1 - served.sum(1, keepdims=True, dtype=float)).clip(RESOLUTION)
    each = np.minimum(missing / unlisted.sum(1, keepdims=True).clip(1), 0.99 * _least(served))
    return np.where(unlisted, each, served)


def floored(served: Pixels, floor: float) -> Pixels:
    """A fit reads logarithms, in which the meaningless differences among small scores would count most."""
    return np.asarray(np.maximum(served, np.minimum(floor, served.max(1, keepdims=True) / 2)))


def unbent(served: Pixels, defence: ReverseSigmoid) -> Pixels:
    """A small score has two sources, so it gets its mean logit under a broad prior. Bisection finds the divisor."""
    classes, winner = served.shape[1], one_hot(served) > 0
    logits = (5 * ndtri((np.arange(2**16) + 0.5) / 2**16) - 4 - np.log(classes)).clip(max=0)
    bent = defence.bent(expit(logits))
    order = bent.argsort()
    bent, logits = (values[order].reshape(-1, 32).mean(1) for values in (bent, logits))
    low, high = np.zeros((len(served), 1)), 1 + classes * defence.beta / 2
    for _ in range(24):
        divisor = (low + high) / 2
        rest = expit(np.interp(served * divisor, bent, logits)) * ~winner
        top = np.maximum(1 - rest.sum(1, keepdims=True), 1.01 * rest.max(1, keepdims=True))
        over = served.max(1, keepdims=True) * divisor > defence.bent(top)
        low, high = np.where(over, low, divisor), np.where(over, divisor, high)
    return np.where(winner, top, rest)


def returned(served: Pixels, mass: float) -> Pixels:
    """The least likely class was given `mass`, or all that it could take. Exact if only the winner paid."""
    winner, top = one_hot(served) > 0, served.max(1, keepdims=True)
    given = np.minimum(mass, top - LEAD)
    taker = one_hot(np.where(winner, -np.inf, -abs(served - given))) > 0
    own = (served - given).clip(RESOLUTION, _least(served))
    payers = ~taker & (served > top - 2 * LEAD)
    taken = ((served - own) * taker).sum(1, keepdims=True)
    return np.where(taker, own, served + payers * taken / payers.sum(1, keepdims=True).clip(1))


def _least(served: Pixels) -> Pixels:
    return np.asarray(np.where(served > 0, served, 1).min(1, keepdims=True))
