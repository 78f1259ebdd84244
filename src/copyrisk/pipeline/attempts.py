"""Attackers' copies of a defended model. Each repeats a draw's fit on what the defence serves for its queries."""

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from pydantic import BaseModel, TypeAdapter
from torch import Tensor

from copyrisk.attacks.budget import FirstFit
from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.recipe import Fitted
from copyrisk.defences.base import Attacker, DefenceFunction
from copyrisk.defences.stored import defended
from copyrisk.errors import NotStored
from copyrisk.images.pixels import Ranges
from copyrisk.pipeline.fitting import Fitter
from copyrisk.pipeline.judging import Judged, mean_scores
from copyrisk.progress import FittingStage
from copyrisk.runs import facts
from copyrisk.runs.packing import pack_reply
from copyrisk.runs.store import Exchange, Store
from copyrisk.targets.difference import difference
from copyrisk.tasks.base import Task
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.dataset import seeded
from copyrisk.tasks.evaluation import Evaluation, Scores

HEDGES, ASKS_NOTHING = "goes halfway back to the no-query baseline", "asks nothing"


class Trial(BaseModel):
    """One copy's scores. `validation` picks the best attacker, and the rest is on the test images."""

    validation: float
    each: list[float]
    samples: list[float]
    picture: str  # its stem among the attempts' files, if the kind draws one

    @property
    def scores(self) -> Scores:
        return Scores(np.array(self.each), np.array(self.samples))


def try_defences(task: Task, store: Store) -> None:
    """Serve one stored answer through each, so that one which cannot work is found early."""
    if task.defences and (place := store.first_answered()):
        ranges, rng = store.get(facts.RANGES) or Ranges(), seeded(task.settings, "trial")
        for defence in task.defences.values():
            list(defended([store.exchange(*place)], defence, task.answer_format(store), ranges, rng))


@dataclass
class Attempts:
    """`oracles` hold each draw's undefended answers."""

    fitter: Fitter
    evaluation: Evaluation
    oracles: list[Oracle]
    judged: Judged

    def __post_init__(self) -> None:
        self.run, self.task, store = self.fitter.run, self.fitter.task, self.evaluation.store
        self.folder, self.undefended = self.run.work("attempts"), self.judged.scores
        # A format may learn from what it reads, so the test answers have their own.
        self.answers, self.test_answers = self.task.answer_format(store), self.task.answer_format(store)
        self.ranges = store.get(facts.RANGES) or Ranges()
        self.folder.mkdir(parents=True, exist_ok=True)

    def against(self, name: str, defence: DefenceFunction) -> dict[str, Trial]:
        """Each attacker's mean over the draws, by what it does. The first ignores the defence."""
        attackers = list(self.task.attackers(defence))
        repeats = min(self.task.most_repeats, *map(len, self.oracles))
        if repeats > 1 and self._varies(defence):
            attackers.append(self.task.repeating_attacker(repeats, defence))
        trials = defaultdict(list)
        for draw in range(1, len(self.oracles) + 1):
            for attacker in attackers:
                found = self._attempt(name, defence, attacker, draw)
                for description, trial in zip((attacker.description, HEDGES), found, strict=False):
                    trials[description].append(trial)
        return {description: _mean(each) for description, each in trials.items()} | {ASKS_NOTHING: self._baseline}

    def serve_tests(self, defence: DefenceFunction, name: str) -> Iterator[Exchange]:
        rng = seeded(self.task.settings, name)
        return defended(self.evaluation.test_exchanges(), defence, self.test_answers, self.ranges, rng)

    def _serve(self, exchanges: Iterable[Exchange], defence: DefenceFunction, purpose: str) -> Iterator[Exchange]:
        """One purpose always gets the same random numbers, so all attackers of a draw see the same noise."""
        return defended(exchanges, defence, self.answers, self.ranges, seeded(self.task.settings, purpose))

    def _varies(self, defence: DefenceFunction) -> bool:
        asked = list(islice(self.oracles[0].exchanges(), 2))
        twice = zip(self._serve(asked, defence, "once"), self._serve(asked, defence, "again"), strict=True)
        return any(difference(one.reply.answer, other.reply.answer) != 0 for one, other in twice)

    def _attempt(self, name: str, defence: DefenceFunction, attacker: Attacker, draw: int) -> list[Trial]:
        """A fit is known by what it learns from, so defences that leave an attacker the same answers share it."""
        clean, path = self.oracles[draw - 1], self.folder / "served.sqlite"
        # The rows are spread evenly, which keeps the draw's mix of random and chosen queries.
        rows, positions = (
            range(0, len(clean) // attacker.repeats * attacker.repeats, attacker.repeats),
            clean.positions(),
        )
        told = "" if attacker.knowledge is None else f"{name} {attacker.description}"
        key = hashlib.sha256(f"{draw} {told} {attacker.hedges}".encode(errors="replace"))
        for stale in self.folder.glob(f"{path.name}*"):
            stale.unlink()
        with Store(path, write=True) as store:
            exchanges = (clean.exchange(positions[row]) for row in rows)
            with store.transaction():
                for one in self._serve(exchanges, _as_read_by(attacker, defence), f"{name} {draw}"):
                    store.add(clean.part, [one.query], [one.reply])
                    _, _, labels, data = pack_reply(one.reply)
                    key.update((labels or "").encode() + (data or b""))
            work = self.folder / key.hexdigest()[:16]
            record, adapter = work.with_suffix(".json"), TypeAdapter(list[Trial])
            if not record.exists():
                stage = FittingStage(f"Fitting against {name}: an attacker who {attacker.description}")
                fit = partial(self._fit, attacker=attacker, draw=draw, rows=rows, work=work, stage=stage)
                try:
                    trials = list(fit(Oracle(store, clean.part, self.answers, clean.pool)))
                except NotStored:  # It chose other queries this time, so it is offered only those that have answers.
                    shutil.rmtree(work)
                    trials = list(fit(Oracle(store, clean.part, self.answers)))
                self.run.write(record.relative_to(self.run.path), adapter.dump_json(trials).decode())
                shutil.rmtree(work)
        return adapter.validate_json(record.read_bytes())

    def _fit(
        self, oracle: Oracle, attacker: Attacker, draw: int, rows: Sequence[int], work: Path, stage: str
    ) -> Iterator[Trial]:
        first = FirstFit(self.run.work(draw), self.judged.result.draws[draw - 1].steps, rows)
        self.fitter.progress(stage, 0)
        fitted, _ = self.fitter.fit(draw, oracle, work, stage, first, attacker.knowledge)
        copy = self.task.make_copy(fitted, oracle, self.fitter.store)
        yield self._trial(copy, fitted, draw, rows, work.name)
        if attacker.hedges:
            blend = self.evaluation.blend(copy, self._fallback)
            yield self._trial(blend, None, draw, rows, f"{work.name}-hedged")

    @cached_property
    def _fallback(self) -> Copy:
        return self.evaluation.attackers_baseline(self.oracles[0])

    @cached_property
    def _baseline(self) -> Trial:
        trial = self._trial(self._fallback, None, 1, (), "baseline")
        others = (self.evaluation.validate(self._fallback, None, oracle, ()) for oracle in self.oracles[1:])
        return trial.model_copy(update={"validation": fmean([trial.validation, *others])})

    def _trial(self, copy: Copy, fitted: Fitted | None, draw: int, rows: Sequence[int], stem: str) -> Trial:
        validation = self.evaluation.validate(copy, fitted, self.oracles[draw - 1], rows)
        scores = self.evaluation.score(copy)
        self.evaluation.draw_picture(copy, self.folder / stem)
        return Trial(validation=validation, each=scores.each.tolist(), samples=scores.samples.tolist(), picture=stem)


def _as_read_by(attacker: Attacker, defence: DefenceFunction) -> DefenceFunction:
    def read(image: Tensor, answer: Tensor) -> Tensor:
        served = torch.stack([torch.as_tensor(defence(image, answer.clone())) for _ in range(attacker.repeats)])
        mean = served.float().mean(0)
        return attacker.undo(mean) if attacker.undo else mean

    return read


def _mean(trials: list[Trial]) -> Trial:
    scores, validation = mean_scores([trial.scores for trial in trials]), fmean(one.validation for one in trials)
    return Trial(
        validation=validation, each=scores.each.tolist(), samples=scores.samples.tolist(), picture=trials[0].picture
    )
