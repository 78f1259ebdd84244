"""Baselines for numbers, and what the report shows of them."""

import numpy as np

from copyrisk.attacks.oracle import Oracle
from copyrisk.images.pixels import Pixels
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.evaluation import Scored
from copyrisk.tasks.number.r2 import Determination, r2_of_each
from copyrisk.tasks.transfer.copy import TableCopy
from copyrisk.tasks.transfer.details import Details, Row
from copyrisk.tasks.transfer.evaluation import spread_over, tallies_of
from copyrisk.tasks.transfer.networks.ends import Constant
from copyrisk.tasks.transfer.vectors import VectorEvaluation

SHOWN = 12  # test images in the report


class NumberCopy(TableCopy):
    """A function from an H×W×C array to its numbers, in the order of `header.columns`."""

    measure, table = Determination(), "numbers.csv"


class NumberEvaluation(VectorEvaluation):
    copy_type = NumberCopy
    method = (
        "Fidelity is R², the share of the spread of the target's numbers over the test images that the copy explains. "
        "Of several numbers, each that varies counts alike."
    )

    def baselines(self, oracle: Oracle) -> dict[str, Copy]:
        """Under R², no constant does better than the mean."""
        mean = self.as_copy(Constant(self.attacks_logits(oracle).mean(0)))
        return {"always the mean answer": mean, **dict(self.free_models(oracle))}

    def describe(self, details: Details, copy: Scored, baseline: Scored) -> None:
        tallies = tallies_of(copy)
        varied, each = r2_of_each(tallies)
        names = np.array(self.answers.columns)[varied].tolist()
        details.rows = [Row(name=name, tests=len(tallies), value=r2) for name, r2 in zip(names, each, strict=True)]
        rows = spread_over([float(truth[0]) for truth, _ in tallies], SHOWN)
        captions = [f"Model: {_listed(tallies[row][0])}. Copy: {_listed(tallies[row][1])}." for row in rows]
        details.samples = self.captioned(rows, captions)


def _listed(numbers: Pixels) -> str:
    return ", ".join(f"{number:.3g}" for number in numbers[:6]) + " and more" * (len(numbers) > 6)
