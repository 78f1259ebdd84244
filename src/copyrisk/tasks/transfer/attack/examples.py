"""A rung's answers as tensors, and which of them are kept for validation."""

from collections.abc import Sequence

import torch
from torch import Tensor

from copyrisk.attacks.oracle import Oracle
from copyrisk.settings import Size
from copyrisk.tasks.transfer.answers import TransferFormat
from copyrisk.tasks.transfer.inputs import Inputs
from copyrisk.tasks.transfer.kept import Kept

FOLDS, HELD_SHARE = 8, 8
MOST_HELD = 128


class Examples:
    """At most `most` answers. `below` of them were known to the rung below, so only later ones can be held out.

    An image and its variations share a fold.
    """

    def __init__(self, oracle: Oracle, inputs: Inputs, grid: Size | None, most: int, below: int) -> None:
        assert isinstance(oracle.answers, TransferFormat)
        self.oracle, self.answers, self.inputs, self.grid = oracle, oracle.answers, inputs, grid
        self.positions, names = oracle.positions()[:most], oracle.names()[:most]
        self._images = Kept(2**27)
        for position in self.positions if self.answers.grows or not self.answers.columns else ():
            self.answers.meet([oracle.exchange(position).reply])

        origins = {name: number for number, name in enumerate(dict.fromkeys(names))}
        self.origins = torch.tensor([origins[name] if name else row for row, name in enumerate(names)])
        self.folds, new = self.origins % FOLDS, range(min(below, len(self)), len(self))
        count = min(max(len(new) // HELD_SHARE, min(len(new) // 3, 3)), MOST_HELD)
        self.held = [new[len(new) * (place + 1) // count - 1] for place in range(count)]
        self.training = torch.tensor(sorted({*range(len(self))} - {*self.held}))
        self.familiar = bool(torch.isin(self.origins[self.held], self.origins[self.training]).any())

    def __len__(self) -> int:
        return len(self.positions)

    def images(self, rows: Sequence[int]) -> Tensor:
        """As the copy sees them."""

        def seen(row: int) -> Tensor:
            return self._images(
                row, lambda: self.inputs.seen(self.oracle.exchange(self.positions[row]).query.pixels).half()
            )

        return torch.stack(list(map(seen, rows))).float()

    def logits(self) -> Tensor:
        """Of all answers, on the grid if they are planes."""
        replies = (self.oracle.exchange(position).reply for position in self.positions)
        return torch.stack([self.answers.logits(reply, self.grid) for reply in replies])
