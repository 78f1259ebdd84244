"""Square windows on the answered queries, split between training and validation."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from copyrisk.tasks.image.attack.job import Job
from copyrisk.tasks.image.networks.linear import Filter

VALIDATION_SHARE = 0.08
MOST_BLOCKS = 40
CUT_EDGE = 2  # input pixels along a cut that lack their context, and are left out of the loss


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

    def typical_error(self, guess: Tensor) -> float:
        """The geometric mean, which a few odd windows do not sway."""
        return float((self.errors(guess) + 1e-8).log().mean().exp())


class Sampler:
    """Holds back scattered blocks of the answers. Their inputs stay visible as context for training."""

    def __init__(self, job: Job, side: int, device: torch.device) -> None:
        self.scale = job.geometry.scale
        self.inputs = [x[0].to(device) for x, _ in job.pairs]
        self._served = [y[0].to(device) for _, y in job.pairs]
        self.clipped = [((y >= 1).char() - (y <= 0).char()) * bool(job.quantum) for y in self._served]
        self.areas = torch.tensor([float(x[0].numel()) for x in self.inputs])
        self.side = min(side, *(length // 4 * 4 for x in self.inputs for length in x.shape[1:]))
        self.block = max(2, min(self.side // 3, int(self.areas.sum().sqrt()) // 14))
        self._blocks = self._choose_blocks()
        self.revise([], [])

    def revise(self, answers: list[Tensor], marks: list[Tensor]) -> None:
        """Use mended answers, if any, and leave out what lies under marks. This undoes `subtract`."""
        device = self.inputs[0].device
        self.answers = [y[0].to(device) for y in answers] or self._served
        whole = (torch.ones_like(y[:1], dtype=torch.bool) for y in self.answers)
        self.shown = [~mark[None].to(device) for mark in marks] or list(whole)
        self.free = [shown.clone() for shown in self.shown]
        for index, top, left in self._blocks:
            self._cut(self.free[index], top, left, self.block).fill_(False)

    def _choose_blocks(self) -> list[tuple[int, int, int]]:
        """One from each of equally long runs of the grid, so that they spread over all queries."""
        grids = [(x.shape[1] // self.block, x.shape[2] // self.block) for x in self.inputs]
        ends = torch.tensor([0] + [rows * columns for rows, columns in grids]).cumsum(0)
        count = min(max(round(VALIDATION_SHARE * int(ends[-1])), 2), MOST_BLOCKS)
        cells = ((torch.arange(count) + torch.rand(count)) * ends[-1] / count).long().clamp(max=ends[-1] - 1)
        blocks = []
        for cell in cells[torch.randperm(count)]:
            index = int(torch.searchsorted(ends, cell, right=True)) - 1
            row, column = divmod(int(cell - ends[index]), grids[index][1])
            blocks.append((index, row * self.block, column * self.block))
        return blocks

    def subtract(self, base: Filter) -> None:
        """From now on, training windows hold only what this filter leaves unexplained."""
        self.answers = [y - base(x[None])[0] for x, y in zip(self.inputs, self.answers, strict=True)]

    def validation(self) -> Windows:
        windows: list[tuple[Tensor, ...]] = []
        for index, top, left in self._blocks:
            shift = (self.side - self.block) // 2
            row, column = self._inside(index, top - shift, left - shift)
            x, y, weight, clipped = self._window(index, row, column)
            weight = torch.zeros_like(weight)
            shown = self._cut(self.shown[index], top, left, self.block)
            self._cut(weight, top - row, left - column, self.block).copy_(shown)
            windows.append((x, y, weight, clipped))
        mostly_shown = [one for one in windows if 2 * one[2].sum() >= (self.block * self.scale) ** 2]
        return _stacked(mostly_shown or windows)

    def training(self, count: int, edge: int = CUT_EDGE) -> Windows:
        windows = []
        chosen = torch.multinomial(self.areas, count, replacement=True).tolist()
        for index, (down, across) in zip(chosen, torch.rand(count, 2).tolist(), strict=True):
            # Drawn a little past the image and pushed back in, or its rim would seldom be seen.
            spare = [length - self.side // 2 for length in self.inputs[index].shape[1:]]
            past = self.side // 4
            row, column = self._inside(index, int(down * spare[0]) - past, int(across * spare[1]) - past)
            windows.append(self._window(index, row, column, min(edge, self.side // 4)))
        return _stacked(windows)

    def _inside(self, index: int, top: int, left: int) -> tuple[int, int]:
        height, width = self.inputs[index].shape[1:]
        return min(max(top, 0), height - self.side), min(max(left, 0), width - self.side)

    def _cut(self, plane: Tensor, top: int, left: int, side: int) -> Tensor:
        """From an answer, at a place given in input pixels."""
        s = self.scale
        return plane[:, top * s : (top + side) * s, left * s : (left + side) * s]

    def _window(self, index: int, top: int, left: int, edge: int = 0) -> tuple[Tensor, ...]:
        x, side, edge = self.inputs[index], self.side, edge * self.scale
        y, free, clipped = (
            self._cut(planes[index], top, left, side) for planes in (self.answers, self.free, self.clipped)
        )
        rows, columns = (
            slice(edge * (start > 0), side * self.scale - edge * (start + side < length))
            for start, length in zip((top, left), x.shape[1:], strict=True)
        )
        weight = torch.zeros_like(free)
        weight[:, rows, columns] = free[:, rows, columns]
        return x[:, top : top + side, left : left + side], y, weight, clipped


def _stacked(windows: list[tuple[Tensor, ...]]) -> Windows:
    return Windows(*(torch.stack(planes).float() for planes in zip(*windows, strict=True)))
