"""Which candidates to ask about, and the record of those that were."""

from pathlib import Path

import torch
from torch import Tensor

from copyrisk.tasks.classifier.attack.cache import load_tensor, save_tensor
from copyrisk.tasks.classifier.attack.candidates import Candidates
from copyrisk.tasks.classifier.attack.job import Job


class Queries:
    """Each choice is written down before it is asked, so a resumed fit knows what each answer is to."""

    def __init__(self, job: Job, candidates: Candidates, path: Path) -> None:
        self.job, self.candidates, self.path = job, candidates, path
        self.ids = torch.empty(0, dtype=torch.long)  # in the order asked; -1 if it is no candidate
        if path.exists():
            self.ids = load_tensor(path)
        elif job.asked:
            sources = job.answered().sources
            self.ids = torch.where(sources < 0, -1, candidates.order.argsort()[sources])

    def answered(self, total: int) -> Tensor:
        """Those of the first `total` queries that have an answer, which are the first rows of the job's answers."""
        positions = self.job.answered().positions
        return self.ids[positions[positions < total]]

    def unasked(self, count: int, total: int) -> Tensor:
        """Those of the first `count` candidates that are not among the first `total` queries."""
        ids = torch.arange(count)
        return ids[~torch.isin(ids, self.ids[:total])]

    def reach(self, total: int, preferred: Tensor | None = None) -> None:
        """Have `total` answers: to the preferred candidates first, then to the next in their random order."""
        for more in (preferred, None):
            if (missing := total - len(self.ids)) > 0:
                more = self.unasked(total, total) if more is None else more[~torch.isin(more, self.ids)]
                self.ids = torch.cat([self.ids, more[:missing].sort().values])
                save_tensor(self.ids, self.path)
        due, size = self.ids[self.job.asked : total], len(self.candidates.pool)
        for run in due.split((due < size).unique_consecutive(return_counts=True)[1].tolist()):
            if run[0] < size:
                self.job.ask(self.candidates.order[run].tolist())
            else:
                for some in run.split(self.candidates.chunk):
                    self.job.ask_made(self.candidates[some])


def most_telling(probabilities: Tensor, seed: int) -> Tensor:
    """Rank images by how close the vote on them is, which it is where members doubt or disagree.

    The ranking is a weighted draw. The very closest votes alone would crowd into a few pairs of classes.
    """
    best = torch.nn.functional.pad(probabilities, [0, 1]).topk(2).values.cpu()
    closeness = (best[:, 1] / best[:, 0]).clamp(min=1e-9)
    chance = torch.empty(len(best)).exponential_(generator=torch.Generator().manual_seed(seed))
    return (closeness**2 / chance).argsort(descending=True, stable=True)
