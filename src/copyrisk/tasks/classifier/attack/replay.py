"""The fast recipe once more, on other answers to the same queries."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from copyrisk.atomic import replacing
from copyrisk.tasks.classifier.attack.cache import FEATURES, PLAN, QUERIES, stash, stashed
from copyrisk.tasks.classifier.attack.job import Answered


class Replay:
    """An oracle whose budget is already spent."""

    def __init__(self, answered: Answered) -> None:
        self._answered, self.budget = answered, len(answered.labels)

    def __len__(self) -> int:
        return self.budget

    def ask(self, indices: Sequence[int] | Tensor) -> None:
        raise RuntimeError("a replayed fit cannot buy an answer")

    def ask_made(self, images: Tensor) -> None:
        self.ask(images)

    def answered(self) -> Answered:
        return self._answered


def inherit(earlier: Path, folder: Path, rows: Tensor) -> None:
    """Give a fit the plan and features of an earlier one, and these of its queries."""
    for name in (PLAN, FEATURES):
        with replacing(folder / name) as partial:
            shutil.copyfile(earlier / name, partial)
    if (earlier / QUERIES).exists():  # a fit to reused answers chose none
        stash(stashed(earlier / QUERIES)[rows], folder / QUERIES)
