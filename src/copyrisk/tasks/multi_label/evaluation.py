"""Baselines for tags, and what the report shows of them."""

from collections import Counter
from statistics import fmean

import torch
from torch import Tensor

from copyrisk.attacks.oracle import Oracle
from copyrisk.images.pixels import Pixels
from copyrisk.settings import Size
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.evaluation import Scored
from copyrisk.tasks.multi_label.f1 import TagOverlap, Tags, f1
from copyrisk.tasks.transfer.copy import TableCopy
from copyrisk.tasks.transfer.details import Beside, Details, Row
from copyrisk.tasks.transfer.evaluation import tallies_of
from copyrisk.tasks.transfer.networks.ends import Constant
from copyrisk.tasks.transfer.vectors import VectorEvaluation

LISTED, SHOWN = 100, 12  # tags in the table, and test images in the report


class TagCopy(TableCopy):
    """A function from an H×W×C array to the chance of each tag, in the order of `header.columns`."""

    measure, table = TagOverlap(), "tags.csv"

    def written(self, logits: Tensor, size: Size) -> Pixels:
        return logits.sigmoid().numpy()


class TagEvaluation(VectorEvaluation):
    copy_type = TagCopy
    method = (
        "Fidelity is the F1 of the copy's tags against the target's, with all tags of all test images pooled. A tag "
        "applies if its chance is above one half."
    )

    def baselines(self, oracle: Oracle) -> dict[str, Copy]:
        """F1 rewards giving a tag well before it is more likely than not, so the best constant may hold many."""
        true = self.attacks_logits(oracle) > 0
        answers, counts = true.unique(dim=0, return_counts=True)
        shares, order = true.float().mean(0).sort(descending=True)
        best = (shares.cumsum(0) / (torch.arange(1, len(shares) + 1) + shares.sum())).argmax()
        constants = {
            "always the commonest answer": answers[counts.argmax()],
            "always the likeliest tags": order.argsort() <= best,
        }
        models = {name: self.as_copy(Constant(2.0 * tags - 1)) for name, tags in constants.items()}
        return {**models, **dict(self.free_models(oracle))}

    def describe(self, details: Details, copy: Scored, baseline: Scored) -> None:
        tallies = tallies_of(copy)
        given = Counter(tag for truth, _ in tallies for tag in sorted(truth)).most_common(LISTED)
        details.rows = [Row(name=tag, tests=count, value=f1(tallies, tag)) for tag, count in given]
        if given:
            free = fmean(f1(tallies_of(baseline), tag) for tag, _ in given)
            details.beside["macro_f1"] = Beside(copied=fmean(row.value for row in details.rows), baseline=free)
        rows = sorted(range(len(tallies)), key=lambda row: -len(tallies[row][0] ^ tallies[row][1]))[:SHOWN]
        captions = [f"Model: {_listed(tallies[row][0])}. Copy: {_listed(tallies[row][1])}." for row in rows]
        details.samples = self.captioned(rows, captions)


def _listed(tags: Tags) -> str:
    return ", ".join(sorted(tags)[:12]) + " and more" * (len(tags) > 12) or "none"
