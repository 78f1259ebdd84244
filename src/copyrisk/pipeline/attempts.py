"""Attackers' copies of a defended model. Each repeats a draw's climb on what the defence serves for its queries."""

import hashlib
import math
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import torch
from pydantic import BaseModel
from torch import Tensor

from copyrisk.attacks.budget import FirstFit
from copyrisk.attacks.oracle import Oracle
from copyrisk.defences.base import Attacker, DefenceFunction
from copyrisk.defences.mark import Mark
from copyrisk.defences.stored import defended
from copyrisk.errors import NotStored
from copyrisk.images.pixels import Ranges
from copyrisk.pipeline import ladder
from copyrisk.pipeline.curve import point
from copyrisk.pipeline.fitting import Fitter
from copyrisk.pipeline.judging import Judged
from copyrisk.pipeline.trials import Trial, Trials, mean_trial
from copyrisk.progress import FittingStage
from copyrisk.runs import facts
from copyrisk.runs.curve import CurvePoint, Needed, Rung
from copyrisk.runs.packing import pack_reply
from copyrisk.runs.store import Exchange, Store
from copyrisk.targets.difference import difference
from copyrisk.tasks.base import Task
from copyrisk.tasks.dataset import seeded
from copyrisk.tasks.evaluation import Evaluation

HEDGES, ASKS_NOTHING = "goes halfway back to the no-query baseline", "asks nothing"


class Outcome(BaseModel):
    """An attacker's climb so far. `trials` are of its last rung: the copy, and then any hedge of it."""

    trials: list[Trial] = []
    curve: list[CurvePoint] = []
    seconds: float = 0
    stored: str | None = None  # the last rung's copy, among the attempts' files
    answers: int = 0  # that it was fitted to

    @property
    def best(self) -> Trial:
        return max(self.trials, key=lambda trial: trial.validation)


def try_defences(task: Task, store: Store) -> None:
    """Serve one stored answer through each, so that one which cannot work is found early."""
    if task.defences and (place := store.first_answered()):
        ranges, rng = store.get(facts.RANGES) or Ranges(), seeded(task.settings, "trial")
        task.answer_format(store).check_defendable(store.exchange(*place).reply)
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
        self.result = self.judged.result
        # A format may learn from what it reads, so the test answers have their own.
        self.answers, self.test_answers = self.task.answer_format(store), self.task.answer_format(store)
        self.ranges = store.get(facts.RANGES) or Ranges()
        self.folder.mkdir(parents=True, exist_ok=True)
        reached = self.result.draws[0].climb[-1].queries
        self.trials = Trials(
            self.evaluation, [oracle.up_to(reached) for oracle in self.oracles], self.folder, self.task.tracer
        )

    def against(self, name: str, defence: DefenceFunction) -> tuple[dict[str, Trial], list[CurvePoint]]:
        """Each attacker's mean over the draws, by what it does, and the best one's curve as far as a price needs it.

        The first attacker ignores the defence.
        """
        attackers = list(self.task.attackers(defence))
        repeats = min(self.task.most_repeats, *(draw.queries for draw in self.result.draws))
        if repeats > 1 and self._varies(defence):
            attackers.append(self.task.repeating_attacker(repeats, defence))
        trials, firsts = defaultdict(list), []
        for draw, undefended in enumerate(self.result.draws, 1):
            for attacker in attackers:
                outcome = self._attempt(name, defence, attacker, draw, undefended.climb)
                firsts += [(outcome, attacker)] * (draw == 1)
                for description, trial in zip((attacker.description, HEDGES), outcome.trials, strict=False):
                    trials[description].append(trial)
        means = {description: mean_trial(each) for description, each in trials.items()} | {
            ASKS_NOTHING: self.trials.baseline
        }
        outcome, attacker = max(firsts, key=lambda first: first[0].best.validation)
        return means, self._climbed_on(name, defence, attacker, outcome).curve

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

    def _climbed_on(self, name: str, defence: DefenceFunction, attacker: Attacker, outcome: Outcome) -> Outcome:
        """An attacker whom the defence keeps short of the threshold buys more, for as long as that helps."""
        task, clean, last = self.task, self.oracles[0], self.result.draws[0].climb[-1]
        for queries in self._higher_rungs:
            if outcome.best.validation >= task.threshold + 2 * task.metric.margin:
                break
            clean.up_to(queries).spend(islice(task.recipe.opening(clean.pool, queries) or (), clean.asked, None))
            stated = task.settings.seconds or task.settings.steps
            allowed = last.allowed if stated else ladder.effort(task, [queries])
            rung = last.model_copy(update={"queries": queries, "allowed": allowed})
            below, outcome = outcome, self._attempt(name, defence, attacker, 1, [rung], outcome)
            if outcome.best.validation < below.best.validation + task.metric.margin:
                break
        return outcome

    @cached_property
    def _higher_rungs(self) -> list[int]:
        """Those that the undefended climb did not need, since it passed in validation. No test answer has a say.

        There are none if the baseline validates as well, or if the recipe chooses its queries by its answers.
        """
        task, climb = self.task, self.result.draws[0].climb
        if task.recipe.adaptive or not any(rung.stop == "passed" for rung in climb):
            return []
        higher = [queries for queries in ladder.rungs(task, self.oracles[0].budget) if queries > climb[-1].queries]
        return higher if higher and self.trials.baseline.validation < task.threshold else []

    @property
    def _priced_from(self) -> int | None:
        """The queries that an undefended copy needs. No defence adds to them if the baseline passes the threshold."""
        needed = self.result.needed
        return needed.queries if needed and self.result.baseline.value < self.result.threshold else None

    def _attempt(
        self,
        name: str,
        defence: DefenceFunction,
        attacker: Attacker,
        draw: int,
        rungs: list[Rung],
        below: Outcome | None = None,
    ) -> Outcome:
        """A climb is known by what it learns from, so defences that leave an attacker the same answers share it."""
        clean, path = self.oracles[draw - 1].up_to(rungs[-1].queries), self.folder / "served.sqlite"
        told = "" if attacker.knowledge is None else f"{name} {attacker.description}"
        key = hashlib.sha256(f"{draw} {told} {attacker.hedges}".encode(errors="replace"))
        for stale in self.folder.glob(f"{path.name}*"):
            stale.unlink()
        with Store(path, write=True) as store:
            positions = clean.positions()
            exchanges = (clean.exchange(positions[row]) for row in _rows(len(clean), attacker))
            with store.transaction():
                for one in self._serve(exchanges, _as_read_by(attacker, defence), f"{name} {draw}"):
                    store.add(clean.part, [one.query], [one.reply])
                    _, _, labels, data = pack_reply(one.reply)
                    key.update((labels or "").encode() + (data or b""))
            work = self.folder / key.hexdigest()[:16]
            record = work.with_suffix(".json")
            if not record.exists():
                stage = FittingStage(f"Fitting against {name}: an attacker who {attacker.description}")
                climb = partial(
                    self._climb,
                    attacker,
                    defence if isinstance(defence, Mark) else None,
                    draw,
                    rungs,
                    below,
                    work,
                    stage,
                )
                try:
                    outcome = climb(Oracle(store, clean.part, self.answers, clean.pool))
                except NotStored:  # It chose other queries this time, so it is offered only those that have answers.
                    shutil.rmtree(work)
                    outcome = climb(Oracle(store, clean.part, self.answers))
                self.run.write_record(record, outcome)
                if not self._higher_rungs:
                    shutil.rmtree(work)
        return Outcome.model_validate_json(record.read_bytes())

    def _climb(
        self,
        attacker: Attacker,
        mark: Mark | None,
        draw: int,
        rungs: list[Rung],
        below: Outcome | None,
        work: Path,
        stage: str,
        served: Oracle,
    ) -> Outcome:
        """Each rung has the effort of the undefended one."""
        outcome, task = below.model_copy(deep=True) if below else Outcome(), self.task
        limits = replace(ladder.limits(task, [one.queries for one in rungs]), queries=served.budget)
        for rung in (one for one in rungs if one.queries >= attacker.repeats):
            oracle, stored = (
                served.up_to(rung.queries // attacker.repeats),
                work / str(rung.queries) / "copy.safetensors",
            )
            record = stored.with_name("outcome.json")
            if not record.exists():
                self.fitter.progress(stage, 0)
                rows = _rows(len(oracle) * attacker.repeats, attacker)
                fitted, budget = self.fitter.fit(
                    draw,
                    oracle,
                    rung.allowed,
                    attacker.knowledge,
                    folder=stored.parent,
                    stage=stage,
                    first_fit=FirstFit(self.run.work(draw), rung.steps, rows),
                    previous=self.folder / outcome.stored if outcome.stored else None,
                    below=outcome.answers,
                    common=work,
                    limits=limits,
                )
                outcome.seconds += budget.elapsed
                copy, is_top = task.make_copy(fitted, oracle, self.fitter.store), rung is rungs[-1]
                if is_top:
                    outcome.trials = list(self.trials.of(copy, fitted, draw, rows, work.name, attacker.hedges, mark))
                # Only the first rung that passes the threshold matters for the price.
                if rung.queries >= (self._priced_from or math.inf) and not Needed.on(outcome.curve, task.threshold):
                    scores = outcome.best.scores if is_top else self.evaluation.score(copy)
                    outcome.curve.append(point(task.metric, rung.queries, scores, outcome.seconds))
                if self._higher_rungs or not is_top:
                    copy.save(stored)
                outcome.stored, outcome.answers = str(stored.relative_to(self.folder)), len(oracle)
                self.run.write_record(record, outcome)
            outcome = Outcome.model_validate_json(record.read_bytes())
        return outcome


def _rows(answers: int, attacker: Attacker) -> range:
    """Those that an attacker asks about. They are spread evenly, which keeps the mix of random and chosen queries."""
    return range(0, answers // attacker.repeats * attacker.repeats, attacker.repeats)


def _as_read_by(attacker: Attacker, defence: DefenceFunction) -> DefenceFunction:
    def read(image: Tensor, answer: Tensor) -> Tensor:
        served = torch.stack([torch.as_tensor(defence(image, answer.clone())) for _ in range(attacker.repeats)])
        mean = served.float().mean(0)
        return attacker.undo(mean) if attacker.undo else mean

    return read
