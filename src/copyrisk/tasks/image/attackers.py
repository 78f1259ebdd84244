"""Attackers who know a defence and its settings, but not its key or its random numbers."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.defences.base import ImageDefence
from copyrisk.defences.keyed import Keyed, filtered, rings
from copyrisk.tasks.image.artefacts.jpeg import Jpeg as Lattice
from copyrisk.tasks.image.artefacts.quantisation import expected
from copyrisk.tasks.image.attack.job import Job
from copyrisk.tasks.image.defences import Bits, Jpeg, Noise, Resolution
from copyrisk.tasks.image.watermark import Watermark
from copyrisk.tensors import to_array, to_tensor

MOST_REPEATS = 4


def plans(defence: ImageDefence, job: Job, averaged: Callable[[int], Job]) -> Iterator[tuple[str, Job]]:
    """What each does, and its job. `averaged(k)` spends the same budget on asking fewer queries k times each."""
    told = replace(job, wary=False)
    match defence:
        case Watermark():
            yield "is given the mark's mask", replace(told, mark=lambda *size: torch.from_numpy(defence.mask(*size)))
            yield "finds the mark in the answer", job
        case Jpeg():
            yield "fits through JPEG", replace(told, mend=_through(Lattice(defence.quality, (0, 0), ((0, 0), True))))
        case Bits():
            yield "fits through the rounding", replace(told, mend=lambda y, guess: _unrounded(y, guess, defence.step))
        case Noise():
            yield "shrinks the noise out", replace(told, mend=lambda y, guess: _shrunk(y, guess, defence.sigma / 255))
        case Resolution():
            yield "fits through the resizing", replace(told, mend=lambda y, guess: _sharpened(y, guess, defence))
        case Keyed():
            yield "filters the change out", replace(told, mend=_unfiltered)
    if defence.varies and (repeats := min(len(job.pairs), MOST_REPEATS)) > 1:
        yield f"averages {repeats} answers to each query", replace(averaged(repeats), wary=False)


def _through(lattice: Lattice) -> Callable[[Tensor, Tensor], Tensor]:
    def mend(answer: Tensor, guess: Tensor) -> Tensor:
        if min(answer.shape[2:]) < 16:
            return answer
        if answer.shape[1] == 3:
            return lattice(answer, guess)
        return torch.cat([lattice(*planes) for planes in zip(answer.split(1, 1), guess.split(1, 1), strict=True)], 1)

    return mend


def _unrounded(answer: Tensor, guess: Tensor, step: float) -> Tensor:
    mended = expected((answer / step).round().flatten(2).mT * step, step, guess.flatten(2).mT)
    return mended.mT.reshape(answer.shape)


def _shrunk(answer: Tensor, guess: Tensor, sigma: float) -> Tensor:
    """Wiener's filter on the gap to the guess, by its local variance, in two bands."""

    def around(plane: Tensor, side: int) -> Tensor:
        return F.avg_pool2d(plane, side, 1, side // 2, count_include_pad=False)

    broad = around(answer - guess, 3)
    for band, noise in ((broad, sigma**2 / 9), (answer - guess - broad, sigma**2 * 8 / 9)):
        guess = guess + band * (1 - noise / (around(band.square(), 7) + 1e-12)).clamp(min=0.3)
    return guess


def _sharpened(answer: Tensor, guess: Tensor, defence: Resolution) -> Tensor:
    """The guess, changed until it would be served as the answer was."""
    wanted, image = to_array(answer), to_array(guess)
    for _ in range(6):
        image = image + wanted - defence.blurred(image).clip(0, 1)
    return to_tensor(image).to(answer)


def _unfiltered(answer: Tensor, guess: Tensor) -> Tensor:
    """Drop all that a quadratic in the keyed filter's own inputs explains of the gap to the guess."""
    seen = filtered(guess.cpu(), rings())[0].flatten(1).T
    seen = torch.cat([seen[:, :1], seen[:, 1:] - seen[:, :1]], 1)
    seen = ((seen - seen.mean(0)) / (2 * seen.std(0) + 1e-6)).tanh()
    seen = torch.cat([torch.ones(len(seen), 1), seen], 1)
    first, second = torch.triu_indices(seen.shape[1], seen.shape[1])
    terms, gap = seen[:, first] * seen[:, second], (answer - guess)[0].flatten(1).T.cpu()
    weights = torch.linalg.solve(
        terms.T @ terms / len(terms) + 1e-5 * torch.eye(len(first)), terms.T @ gap / len(terms)
    )
    return answer - (terms @ weights).T.reshape(answer.shape).to(answer)
