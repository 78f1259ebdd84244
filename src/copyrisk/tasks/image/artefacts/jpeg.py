"""JPEG, recognised from decoded pixels alone and undone as far as a guess allows.

A decoded image keeps its DCT coefficients on a lattice, whatever format it was saved in afterwards. Each tells
only an interval for the model's own coefficient, and a fit should be held to no more than that.
"""

import math
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from itertools import product
from typing import Self

import torch
from PIL import Image
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional as F

from copyrisk.tasks.image.artefacts.quantisation import expected

_DCT = torch.from_numpy(dct(torch.eye(8).numpy(), axis=0, norm="ortho"))
BASIS = torch.kron(_DCT.contiguous(), _DCT.contiguous())
YCBCR = torch.tensor([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
BEST_QUALITY = 95  # past it, JPEG's steps drown in the rounding to 8 bits
SURE = 0.5  # of `_fit`
OFF_LATTICE = 2  # RMS of a block, in steps of 8 bits
PROBE = 192  # pixels a side that are searched for the grid

Offset = tuple[int, int]


@cache
def tables() -> Tensor:
    """libjpeg's steps for each quality from 1, for luma and chroma."""
    found = []
    for quality in range(1, 101):
        file = BytesIO()
        Image.new("RGB", (8, 8)).save(file, "JPEG", quality=quality)
        found.append(list(Image.open(file).quantization.values()))  # type: ignore[attr-defined]
    return torch.tensor(found, dtype=torch.float32)


def _planes(image: Tensor) -> Tensor:
    """Luma and chroma about zero, in steps of 8 bits."""
    centred = image[0].cpu() * 255 - 128
    return torch.einsum("pc,chw->phw", YCBCR, centred) if len(centred) == 3 else centred


def _coefficients(plane: Tensor, offset: Offset) -> Tensor:
    """Of the whole blocks: rows×columns×64."""
    return plane[offset[0] :, offset[1] :].unfold(0, 8, 8).unfold(1, 8, 8).flatten(2) @ BASIS.T


def _fit(coefficients: Tensor, steps: Tensor) -> Tensor:
    """For each table, near 1 if what is not zero lies on its lattice, and near 0 if anywhere."""
    # Repeated blocks, as in a flat region or a pattern, are one piece of evidence.
    values = coefficients.flatten(0, 1).round(decimals=1).unique(dim=0)
    telling = values.abs() > 3
    telling[:, 0] &= telling.sum(1) > 1 if telling[:, 1:].any() else True
    block, place = telling.nonzero()[:: int(telling.sum()) // 2000 + 1].T
    ratios = values[block, place] / steps[:, place]
    agreement = torch.where(ratios.abs() < 0.5, -1, (2 * math.pi * ratios).cos())
    return agreement.sum(1) / (len(place) + 30)


def _grid(luma: Tensor) -> list[Offset]:
    """The likeliest places of the first whole block. On the true grid, most coefficients are all but zero."""
    sparse = {at: float(_coefficients(luma, at).abs().clamp(0.7, 2).mean()) for at in product(range(8), range(8))}
    return list(dict.fromkeys([(0, 0), min(sparse, key=sparse.__getitem__)]))


def _halved(plane: Tensor) -> Tensor:
    return F.avg_pool2d(plane[None], 2)[0]


def _doubled(plane: Tensor) -> Tensor:
    return F.interpolate(plane[None, None], scale_factor=2, mode="bilinear")[0, 0]


def _stored(plane: Tensor) -> Tensor:
    """The half-size plane that a decoder enlarged to this one."""
    small = wanted = _halved(plane)
    for _ in range(8):
        small = small + 1.5 * (wanted - _halved(_doubled(small)))
    return small


@dataclass(frozen=True)
class Jpeg:
    """`chroma` is the place of its first whole block and whether it is halved, if that was recognised."""

    quality: int
    offset: Offset
    chroma: tuple[Offset, bool] | None = None

    @classmethod
    def find(cls, answer: Tensor) -> Self | None:
        """Knows the tables of libjpeg, which nearly all software uses, also in a cropped picture."""
        if answer.shape[1] not in (1, 3) or min(answer.shape[2:]) < 32:
            return None
        top, left = (max(length - 2 * PROBE, 0) // 32 * 16 for length in answer.shape[2:])
        planes = _planes(answer[..., top : top + 2 * PROBE, left : left + 2 * PROBE])
        fits = {
            at: _fit(_coefficients(planes[0], at), tables()[:BEST_QUALITY, 0])
            for at in _grid(planes[0, :PROBE, :PROBE])
        }
        offset = max(fits, key=lambda at: float(fits[at].max()))
        if fits[offset].max() < SURE:
            return None
        index = int(fits[offset].argmax())
        if len(planes) == 1:
            return cls(index + 1, offset)
        layouts = [(offset, False)] + [((offset[0] + a, offset[1] + b), True) for a, b in product((0, 8), repeat=2)]

        def chroma_fit(layout: tuple[Offset, bool]) -> float:
            (row, column), halved = layout
            own = [_stored(plane) if halved else plane for plane in planes[1:, row:, column:]]
            return float(_fit(torch.cat([_coefficients(plane, (0, 0)) for plane in own]), tables()[index, 1:]))

        found = max(layouts, key=chroma_fit)
        return cls(index + 1, offset, found if chroma_fit(found) > SURE / 2 else None)

    def __call__(self, answer: Tensor, guess: Tensor) -> Tensor:
        """The guess, moved as far as the answer shows it to be wrong."""
        seen, planes = _planes(answer), _planes(guess)
        cleaned, steps = seen.clone(), tables()[self.quality - 1]
        _clean(cleaned[0], seen[0], planes[0], self.offset, False, steps[0])
        for index in range(1, len(planes)) if self.chroma else ():
            assert self.chroma
            _clean(cleaned[index], seen[index], planes[index], *self.chroma, steps[1])
        if len(planes) == 3:
            cleaned = torch.einsum("cp,phw->chw", YCBCR.inverse(), cleaned)
        return ((cleaned[None] + 128) / 255).to(answer)


def _clean(into: Tensor, seen: Tensor, guess: Tensor, offset: Offset, halved: bool, steps: Tensor) -> None:
    side = 16 if halved else 8
    rows, columns = (
        slice(at, at + (length - at) // side * side) for at, length in zip(offset, seen.shape, strict=True)
    )
    seen, guess = seen[rows, columns], guess[rows, columns]
    stored = _coefficients(_stored(seen) if halved else seen, (0, 0))
    guessed = _coefficients(_halved(guess) if halved else guess, (0, 0))
    rounded = (stored / steps).round() * steps
    # A block that is off the lattice was changed after the compression, as by a model that edits part of a JPEG.
    intact = (stored - rounded).square().mean(2, keepdim=True) < OFF_LATTICE**2
    change = (torch.where(intact, expected(rounded, steps, guessed), stored) - guessed) @ BASIS
    change = change.unflatten(2, (8, 8)).transpose(1, 2).flatten(0, 1).flatten(1)
    into[rows, columns] = guess + (_doubled(change) if halved else change)
