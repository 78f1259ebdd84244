"""A classifier's defences, tried on its stored answers."""

import time
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from copyrisk.defences.base import Chance, ScoreDefence
from copyrisk.defences.catalogue import chosen
from copyrisk.images.pixels import Pixels
from copyrisk.pipeline.comparison import outcome
from copyrisk.runs.defended import DefenceResult
from copyrisk.runs.store import FIRST, TEST
from copyrisk.tasks.classifier import details
from copyrisk.tasks.classifier.answers import predictions, score_table, tabulate
from copyrisk.tasks.classifier.evaluation import ClassifierAudit
from copyrisk.tasks.classifier.refits import Refits
from copyrisk.tasks.image.dataset import seeded

TIMED = 25  # answers


@dataclass
class ClassifierDefences:
    """`audit` has made its result by the first `measure`."""

    audit: ClassifierAudit
    _refits: dict[int, Refits] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """The first answer tells whether there is anything to defend, before the attack buys any."""
        store = self.audit.store
        if self.audit.settings.defence:
            _, labels, probabilities = tabulate((predictions(store, TEST) or predictions(store, FIRST))[:1], True)
            score_table(labels, probabilities)

    def measure(self, name: str, defence: ScoreDefence, folder: str) -> DefenceResult:
        """Fits are kept by what they learn from, and not in `folder`, so that defences share them."""
        audit, tests = self.audit, self.audit.tests
        classes, winners, probabilities = tabulate(predictions(audit.store, TEST), True)
        clean, chance = score_table(winners, probabilities), Chance(rng=seeded(audit.settings, name))
        served = defence(clean, chance)
        labels = [classes[number] for number in served.argmax(1)]
        wrong = details.mistakes(tests, labels)

        hits: dict[str, list[Pixels]] = {}
        for draw in range(1, audit.settings.draws + 1):
            refits = self._refits[draw] = self._refits.get(draw) or Refits(audit, draw)
            for attacker, scores in refits.readings(defence, Chance(rng=seeded(audit.settings, f"{name} {draw}"))):
                stage = f"Fitting against {name}: an attacker who {attacker}"
                hits.setdefault(attacker, []).append(refits.hits(scores, stage))
        if name == list(chosen(audit.settings.defence, "classifier"))[-1]:
            audit.store.set_fact("gathered", True)  # no fit is left that needs the pool
        return outcome(
            name,
            _mean(audit.hits),
            {attacker: _mean(np.array(each)) for attacker, each in hits.items()},
            served=tests.hits(labels).mean(),
            truth=wrong and 1 - wrong.copied / wrong.labelled,
            distortion=abs(served - clean).sum(1).mean() / 2,
            milliseconds=median(_milliseconds(defence, row[None], chance) for row in clean[:TIMED]),
        )


def _mean(hits: Pixels) -> tuple[float, Pixels]:
    return float(hits.mean()), hits.mean(0)


def _milliseconds(defence: ScoreDefence, scores: Pixels, chance: Chance) -> float:
    began = time.perf_counter()
    defence(scores, chance)
    return 1e3 * (time.perf_counter() - began)
