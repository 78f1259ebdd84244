"""Which candidates to ask about, and the record of those that were."""

from pathlib import Path

import torch
from torch import Tensor

from copyrisk.tasks.classifier.attack.cache import load_tensors, save_tensors
from copyrisk.tasks.classifier.attack.candidates import Candidates
from copyrisk.tasks.classifier.attack.job import Job


class Queries:
    """Each choice is written down before it is asked, so a resumed fit knows what each answer is to."""

    def __init__(self, job: Job, candidates: Candidates, path: Path) -> None:
        self.job, self.candidates, self.path = job, candidates, path
        # In the order asked, with -1 for what is no candidate.
        self.ids = load_tensors(path)["ids"] if path.exists() else torch.empty(0, dtype=torch.long)
        self.ids = self.ids[: max(job.budget, job.asked)]
        if len(self.ids) < job.asked:  # These were bought by another fit.
            answered, found = job.answered(), torch.full((job.asked,), -1)
            found[answered.positions] = candidates.identify(answered)
            self.ids = torch.cat([self.ids, found[len(self.ids) :]])

    def answered(self, total: int) -> Tensor:
        """Those of the first `total` queries that have an answer, which are the first rows of the job's answers."""
        positions = self.job.answered().positions
        return self.ids[positions[(positions < total) | (total >= self.job.budget)]]

    def reach(self, total: int, preferred: Tensor | None = None) -> None:
        """Have `total` queries. Each held-out candidate is asked in its own place.

        The other places go to the preferred candidates first, and then to the next in their random order.
        """
        if len(self.ids) < total:
            new = torch.arange(len(self.ids), total)
            open_places = ~self.candidates.held_out(new) | torch.isin(new, self.ids)
            more = self.candidates.others(2 * total, self.ids)
            if preferred is not None:
                more = torch.cat([preferred[~torch.isin(preferred, self.ids)], more[~torch.isin(more, preferred)]])
            new[open_places] = more[: int(open_places.sum())].sort().values
            self.ids = torch.cat([self.ids, new])
            save_tensors({"ids": self.ids}, self.path)
        due, size = self.ids[self.job.asked : total], len(self.candidates.pool)
        if len(due):
            self.job.ask(
                int(self.candidates.order[each]) if each < size else self.candidates[each[None]][0] for each in due
            )


def most_telling(probabilities: Tensor, seed: int) -> Tensor:
    """Rank images by how close the vote on them is, which it is where members doubt or disagree.

    The ranking is a weighted draw. The very closest votes alone would crowd into a few pairs of classes.
    """
    best = torch.nn.functional.pad(probabilities, [0, 1]).topk(2).values.cpu()
    closeness = (best[:, 1] / best[:, 0]).clamp(min=1e-9)
    chance = torch.empty(len(best)).exponential_(generator=torch.Generator().manual_seed(seed))
    return (closeness**2 / chance).argsort(descending=True, stable=True)
