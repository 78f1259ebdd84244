"""Ridge regression whose penalty is chosen by cross-validation over whole images."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

STEP, FARTHEST = 4.0, 8  # between one penalty and the next, and how many such steps the search may go


class Ridge(NamedTuple):
    weight: Tensor
    bias: Tensor
    unseen: Tensor  # each row's guess, by a fit without its fold


def ridge(
    features: Tensor, wanted: Tensor, folds: Tensor, error: Callable[[Tensor, Tensor], Tensor] = F.mse_loss
) -> Ridge:
    """Rows of one fold are left out together. With a single fold, nothing can be validated and nothing is learned."""
    count, width = features.shape
    centre, mean, spread = features.mean(0), wanted.mean(0), features.std(0, correction=0)
    scale = 1 / ((spread + 0.1 * spread.mean() + 1e-6) * width**0.5)
    x, y = (features - centre).mul_(scale), wanted - mean
    parts = [folds == fold for fold in folds.unique()]
    if len(parts) == 1:
        return Ridge(wanted.new_zeros(wanted.shape[1], width), mean, mean.expand_as(wanted))
    fit = _dual(x, y, parts) if count < width else _primal(x, y, parts)

    @cache
    def unseen(power: int) -> tuple[float, Tensor]:
        guesses = torch.empty_like(y)
        for fold, part in enumerate(parts):
            guesses[part] = fit(max(count / width, 1) * STEP**power, fold)
        return float(error(guesses, y)), guesses

    power = 0
    for direction in (1, -1):
        while abs(power) < FARTHEST and unseen(power + direction)[0] < 0.999 * unseen(power)[0]:
            power += direction
    weight = fit(max(count / width, 1) * STEP**power, None).T * scale
    return Ridge(weight, mean - weight @ centre, unseen(power)[1] + mean)


# From a penalty and a fold to the guesses at that fold, or without one to the weights.
Fit = Callable[[float, int | None], Tensor]


def _dual(x: Tensor, y: Tensor, parts: list[Tensor]) -> Fit:
    """A constant feature lets each fold find its own mean. Otherwise the fold's absence would give its mean away."""
    kernel = x.double() @ x.double().T + 100

    def fit(penalty: float, fold: int | None) -> Tensor:
        if fold is None:
            return x.T @ _solved(kernel, y, penalty)
        rest = ~parts[fold]
        return (kernel[parts[fold]][:, rest] @ _solved(kernel[rest][:, rest], y[rest], penalty).double()).float()

    return fit


def _primal(x: Tensor, y: Tensor, parts: list[Tensor]) -> Fit:
    """Likewise."""
    rows = [F.pad(x[part], [0, 1], value=10) for part in parts]
    sums = torch.stack([own.T @ torch.cat([own, y[part]], 1) for own, part in zip(rows, parts, strict=True)])
    total, width = sums.double().sum(0), x.shape[1] + 1

    def fit(penalty: float, fold: int | None) -> Tensor:
        rest = total if fold is None else total - sums[fold]
        weight = _solved(rest[:, :width], rest[:, width:], penalty)
        return weight[:-1] if fold is None else rows[fold] @ weight

    return fit


def _solved(gram: Tensor, right: Tensor, penalty: float) -> Tensor:
    return torch.linalg.solve(gram + penalty * torch.eye(len(gram)), right.double()).float()
