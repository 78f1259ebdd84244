"""Scoring attackers' copies of a defended model. They are validated on the undefended answers to their own queries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.recipe import Fitted
from copyrisk.defences.evidence import corrected
from copyrisk.defences.mark import Mark
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.evaluation import Evaluation, Scores, mean_scores
from copyrisk.tasks.tracer import Tracer


class Trial(BaseModel):
    """One copy's scores. `validation` picks the best attacker, and the rest is on the test images."""

    validation: float
    each: list[float]
    samples: list[float]
    picture: str  # its stem among the attempts' files, if the kind draws one
    p_value: float | None = None  # of the mark that it learned from

    @property
    def scores(self) -> Scores:
        return Scores(np.array(self.each), np.array(self.samples))


@dataclass
class Trials:
    """`oracles` hold each draw's undefended answers, as far as the undefended copy climbed. Pictures go to `folder`."""

    evaluation: Evaluation
    oracles: list[Oracle]
    folder: Path
    tracer: Tracer

    def of(
        self, copy: Copy, fitted: Fitted, draw: int, rows: Sequence[int], stem: str, hedges: bool, mark: Mark | None
    ) -> Iterator[Trial]:
        trial = self._trial(copy, fitted, draw, rows, stem)
        if mark:
            asked = list(islice(self.evaluation.test_exchanges(), self.tracer.requests))
            evidence = self.tracer.evidence(asked, copy.replies([one.query.pixels for one in asked]), {})
            trial.p_value = corrected(evidence, mark.secret)
        yield trial
        if hedges:
            yield self._trial(self.evaluation.blend(copy, self._fallback), None, draw, rows, f"{stem}-hedged")

    @cached_property
    def baseline(self) -> Trial:
        trial = self._trial(self._fallback, None, 1, (), "baseline")
        others = (self.evaluation.validate(self._fallback, None, oracle, ()) for oracle in self.oracles[1:])
        return trial.model_copy(update={"validation": fmean([trial.validation, *others])})

    @cached_property
    def _fallback(self) -> Copy:
        return self.evaluation.attackers_baseline(self.oracles[0])

    def _trial(self, copy: Copy, fitted: Fitted | None, draw: int, rows: Sequence[int], stem: str) -> Trial:
        validation = self.evaluation.validate(copy, fitted, self.oracles[draw - 1], rows)
        scores = self.evaluation.score(copy)
        self.evaluation.draw_picture(copy, self.folder / stem)
        return Trial(validation=validation, each=scores.each.tolist(), samples=scores.samples.tolist(), picture=stem)


def mean_trial(trials: list[Trial]) -> Trial:
    scores, validation = mean_scores([trial.scores for trial in trials]), fmean(one.validation for one in trials)
    figures = {"validation": validation, "each": scores.each.tolist(), "samples": scores.samples.tolist()}
    return trials[0].model_copy(update=figures)
