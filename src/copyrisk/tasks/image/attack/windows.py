"""Square windows on the answered queries, split between training and validation."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from copyrisk.tasks.image.attack.training_set import TrainingSet, as_unit
from copyrisk.tasks.image.networks.linear import REACH, Filter

VALIDATION_SHARE, HELD_OUT_SHARE = 0.08, 0.4  # at most: of all answers, or of each that is held out
MOST_BLOCKS = 40
CONTEXT = 4  # input pixels round a block of a held-out image
CUT_EDGE = 2  # input pixels along a cut that lack their context, and are left out of the loss

Place = tuple[int, int, int]  # which query, and the top and left in its pixels


@dataclass(frozen=True)
class Windows:
    """A batch. `y` may be an answer, or what is left of it after a filter."""

    x: Tensor
    y: Tensor
    weight: Tensor  # 1 where a pixel counts
    clipped: Tensor  # 1 where the answer was cut off at white, -1 at black

    def __getitem__(self, index: slice) -> Self:
        return type(self)(self.x[index], self.y[index], self.weight[index], self.clipped[index])

    def minus(self, part: Tensor) -> Self:
        return replace(self, y=self.y - part)

    def miss(self, guess: Tensor) -> Tensor:
        """Overshooting an answer that was clipped is no error."""
        error = guess - self.y
        return error * (self.weight * (error * self.clipped <= 0))

    def errors(self, guess: Tensor) -> Tensor:
        """The mean squared error of each window."""
        return self.miss(guess).square().mean((1, 2, 3)) / self.weight.mean((1, 2, 3)).clamp(min=1e-6)

    def error(self, guess: Tensor) -> float:
        return float(self.errors(guess).mean())

    def loss(self, guess: Tensor, floor: float) -> Tensor:
        """The mean of logarithms is mean PSNR. It also keeps a few hard windows from taking over."""
        return (self.errors(guess.float()) + floor).log().mean()

    def typical_error(self, guess: Tensor) -> float:
        """The geometric mean, which a few odd windows do not sway."""
        return float((self.errors(guess) + 1e-8).log().mean().exp())


class Sampler:
    """Holds back scattered blocks of the answers. Their inputs stay visible as context for training.

    If some answers are `held` out, all blocks lie in those, and the rest of them is not trained on until `release`.
    """

    def __init__(self, data: TrainingSet, side: int, device: torch.device, held: Sequence[int] = ()) -> None:
        self.scale, self._clips = data.geometry.scale, bool(data.quantum)
        self._note_reads = data.note_reads
        self.inputs = [x[0].to(device) for x, _ in data.stored]
        self._served = [y[0].to(device) for _, y in data.stored]
        self._all_areas = torch.tensor([float(x[0].numel()) for x in self.inputs])
        self.areas = self._all_areas.index_fill(0, torch.tensor(held, dtype=torch.long), 0)
        self.side = self._fitting(side)
        if held:
            self.block = max(self.side - 2 * CONTEXT, self.side // 2)
            self._blocks = [block for one in held for block in self._choose_blocks([one], MOST_BLOCKS // len(held))]
        else:
            self.block = max(2, min(self.side // 3, int(self.areas.sum().sqrt()) // 14))
            self._blocks = self._choose_blocks(range(len(self.inputs)), MOST_BLOCKS)
        self._blocks = [self._blocks[at] for at in torch.randperm(len(self._blocks))]
        self._trainable = {
            index: torch.ones_like(self._served[index][:1], dtype=torch.bool) for index, *_ in self._blocks
        }
        for index, top, left in self._blocks:
            self._cut(self._trainable[index], top, left, self.block).fill_(False)
        self._answers, self._marks = list(self._served), list[Tensor]()

    def resized(self, side: int) -> Self:
        """One with other windows, which follows this one's answers and its release."""
        other = copy.copy(self)
        other.side = max(self._fitting(side), self.block)
        return other

    def release(self) -> None:
        self.areas.copy_(self._all_areas)

    def revise(self, cleaned: list[Tensor], marks: list[Tensor]) -> None:
        """Use cleaned answers in place of the first ones, and leave out what lies under marks."""
        device = self.inputs[0].device
        self._answers[:] = [y[0].to(device) for y in cleaned] + self._served[len(cleaned) :]
        moved = {id(mark): mark[None].to(device) for mark in marks}  # Many answers may share one mark.
        self._marks[:] = [moved[id(mark)] for mark in marks]

    def whole(self, index: int) -> Windows:
        """One query as a batch, without the blocks."""
        self._note_reads(1)
        y, served = as_unit(self._answers[index][None]), as_unit(self._served[index][None])
        weight = self._trainable.get(index, torch.ones_like(y[0, :1], dtype=torch.bool))
        weight = weight & ~self._marks[index] if self._marks else weight
        return Windows(as_unit(self.inputs[index][None]), y, weight[None].float(), self._clipped(served))

    def errors(self, model: nn.Module, *, on_windows: bool) -> Tensor:
        """The mean squared error on the blocks of each answer that has some. A model may need whole queries."""
        places, check = self._validation()
        owners = sorted({index for index, *_ in places})
        if on_windows:
            guess = model(check.x)
        else:
            guess = torch.empty_like(check.y)
            for owner in owners:
                whole = model(as_unit(self.inputs[owner][None]))[0]
                for at, (index, top, left) in enumerate(places):
                    if index == owner:
                        guess[at] = self._cut(whole, top, left, self.side)
        errors = check.errors(guess.nan_to_num().clamp(0, 1) if self._clips else guess.nan_to_num()).cpu()
        return torch.stack([errors[[index == owner for index, *_ in places]].mean() for owner in owners])

    def _fitting(self, side: int) -> int:
        return min(side, *(length // 4 * 4 for x in self.inputs for length in x.shape[1:]))

    def _choose_blocks(self, among: Sequence[int], most: int) -> list[Place]:
        """One from each of equally long runs of the grid, so that they spread over all these queries."""
        grids = [tuple(length // self.block for length in self.inputs[index].shape[1:]) for index in among]
        ends = torch.tensor([0] + [rows * columns for rows, columns in grids]).cumsum(0)
        share = VALIDATION_SHARE if self.areas[among[0]] else HELD_OUT_SHARE
        count = min(max(round(share * int(ends[-1])), 2 if self.areas[among[0]] else 1), most)
        cells = ((torch.arange(count) + torch.rand(count)) * ends[-1] / count).long().clamp(max=ends[-1] - 1)
        blocks = []
        for cell in cells:
            at = int(torch.searchsorted(ends, cell, right=True)) - 1
            row, column = divmod(int(cell - ends[at]), grids[at][1])
            blocks.append((among[at], row * self.block, column * self.block))
        return blocks

    def validation(self) -> Windows:
        return self._validation()[1]

    def _validation(self) -> tuple[list[Place], Windows]:
        places, weights = [], []
        for index, top, left in self._blocks:
            shift = (self.side - self.block) // 2
            row, column = self._inside(index, top - shift, left - shift)
            weight = self._no_weight()
            self._cut(weight, top - row, left - column, self.block).fill_(True)
            places.append((index, row, column))
            weights.append(self._unmarked(weight, index, row, column))
        shown = [at for at, weight in enumerate(weights) if 2 * weight.sum() >= (self.block * self.scale) ** 2]
        shown = shown or list(range(len(places)))
        places = [places[at] for at in shown]
        return places, self._windows(places, [weights[at] for at in shown])

    def training(self, count: int, edge: int = CUT_EDGE, base: Filter | None = None) -> Windows:
        """With `base`, the windows hold only what that filter leaves unexplained."""
        places = []
        chosen = torch.multinomial(self.areas, count, replacement=True).tolist()
        for index, (down, across) in zip(chosen, torch.rand(count, 2).tolist(), strict=True):
            # A window is drawn a little past the image and pushed back in, or the rim would seldom be seen.
            spare = [length - self.side // 2 for length in self.inputs[index].shape[1:]]
            past = self.side // 4
            places.append((index, *self._inside(index, int(down * spare[0]) - past, int(across * spare[1]) - past)))
        windows = self._windows(places, [self._weight(*place, min(edge, self.side // 4)) for place in places])
        if base is None:
            return windows
        return windows.minus(base.unpadded(torch.cat([self._with_context(*place, base.edges) for place in places])))

    def _inside(self, index: int, top: int, left: int) -> tuple[int, int]:
        height, width = self.inputs[index].shape[1:]
        return min(max(top, 0), height - self.side), min(max(left, 0), width - self.side)

    def _cut(self, plane: Tensor, top: int, left: int, side: int) -> Tensor:
        """From an answer, at a place given in input pixels."""
        s = self.scale
        return plane[:, top * s : (top + side) * s, left * s : (left + side) * s]

    def _windows(self, places: list[Place], weights: list[Tensor]) -> Windows:
        def cut(answers: list[Tensor]) -> Tensor:
            return torch.stack([as_unit(self._cut(answers[index], top, left, side)) for index, top, left in places])

        self._note_reads(len(places))
        side = self.side
        x = torch.stack(
            [as_unit(self.inputs[index][:, top : top + side, left : left + side]) for index, top, left in places]
        )
        y = cut(self._answers)
        served = y if self._answers[0] is self._served[0] else cut(self._served)
        return Windows(x, y, torch.stack(weights).float(), self._clipped(served))

    def _clipped(self, served: Tensor) -> Tensor:
        return ((served >= 1).float() - (served <= 0).float()) * self._clips

    def _no_weight(self) -> Tensor:
        side = self.side * self.scale
        return torch.zeros(1, side, side, dtype=torch.bool, device=self.inputs[0].device)

    def _weight(self, index: int, top: int, left: int, edge: int) -> Tensor:
        """True for the pixels of a window that are trained on."""
        rows, columns = (
            slice(edge * self.scale * (start > 0), (self.side - edge * (start + self.side < length)) * self.scale)
            for start, length in zip((top, left), self.inputs[index].shape[1:], strict=True)
        )
        weight = self._no_weight()
        weight[:, rows, columns].fill_(True)
        if index in self._trainable:
            weight &= self._cut(self._trainable[index], top, left, self.side)
        return self._unmarked(weight, index, top, left)

    def _unmarked(self, weight: Tensor, index: int, top: int, left: int) -> Tensor:
        return weight & ~self._cut(self._marks[index], top, left, self.side) if self._marks else weight

    def _with_context(self, index: int, top: int, left: int, edges: str) -> Tensor:
        """A window's input with all round it that a filter looks at, extended past the image as the filter would."""
        height, width = self.inputs[index].shape[1:]
        top, left, bottom, right = top - REACH, left - REACH, top + self.side + REACH, left + self.side + REACH
        inside = as_unit(self.inputs[index][None, :, max(top, 0) : bottom, max(left, 0) : right])
        outside = [max(-left, 0), max(right - width, 0), max(-top, 0), max(bottom - height, 0)]
        return F.pad(inside, outside, mode=edges) if any(outside) else inside
