"""Attackers who know a picture defence and its settings, but not its random numbers."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from copyrisk.attacks.recipe import Recipe
from copyrisk.defences.base import Attacker, DefenceFunction
from copyrisk.defences.mark import Mark
from copyrisk.tasks.image.artefacts.jpeg import Jpeg as Lattice
from copyrisk.tasks.image.artefacts.quantisation import expected
from copyrisk.tasks.image.defences import Bits, Jpeg, Noise, Resolution
from copyrisk.tasks.image.recipe import Clean, ImageRecipe, Knowledge
from copyrisk.tasks.image.watermark import Watermark
from copyrisk.tensors import to_array, to_tensor


def attackers(defence: DefenceFunction, recipe: Recipe) -> Iterator[Attacker]:
    yield Attacker("ignores the defence", knowledge=Knowledge(), hedges=True)
    if not isinstance(recipe, ImageRecipe):  # A user's own recipe cannot be told anything.
        return

    def cleaning(description: str, clean: Clean) -> Attacker:
        return Attacker(description, knowledge=Knowledge(clean=clean))

    match defence:
        case Watermark():
            known = Knowledge(mask=lambda *size: torch.from_numpy(defence.mask(*size)))
            yield Attacker("is given the mark's mask", knowledge=known)
            if recipe.searches:
                yield Attacker("finds the mark in the answer")
        case Jpeg():
            yield cleaning("fits through JPEG", _through(Lattice(defence.quality, (0, 0), ((0, 0), True))))
        case Bits():
            yield cleaning("fits through the rounding", partial(_unrounded, step=defence.step))
        case Noise():
            yield cleaning("shrinks the noise out", partial(_shrunk, sigma=defence.sigma / 255))
        case Resolution():
            yield cleaning("fits through the resizing", partial(_sharpened, defence=defence))
        case Mark():
            pass  # It takes nothing from a copy.
        case _ if recipe.searches:
            yield Attacker("looks for a watermark and JPEG in the answers")


def _through(lattice: Lattice) -> Callable[[Tensor, Tensor], Tensor]:
    def clean(answer: Tensor, guess: Tensor) -> Tensor:
        if min(answer.shape[2:]) < 16:
            return answer
        if answer.shape[1] == 3:
            return lattice(answer, guess)
        return torch.cat([lattice(*planes) for planes in zip(answer.split(1, 1), guess.split(1, 1), strict=True)], 1)

    return clean


def _unrounded(answer: Tensor, guess: Tensor, step: float) -> Tensor:
    cleaned = expected((answer / step).round().flatten(2).mT * step, step, guess.flatten(2).mT)
    return cleaned.mT.reshape(answer.shape)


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
        image = image + wanted - defence.changed(image).clip(0, 1)
    return to_tensor(image).to(answer)
