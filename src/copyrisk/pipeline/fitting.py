"""Handing a recipe its oracle, its pool and its budget at each rung, and keeping the copies that it returns."""

import shutil
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from copyrisk.atomic import replacing
from copyrisk.attacks.budget import Budget, seed_all
from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.recipe import Fitted
from copyrisk.devices import current_device, warm_up
from copyrisk.pipeline import ladder
from copyrisk.progress import FittingStage, Progress
from copyrisk.reports.wording import counted
from copyrisk.runs import facts
from copyrisk.runs.curve import Effort, Rung
from copyrisk.runs.folder import Run
from copyrisk.runs.result import Draw
from copyrisk.runs.store import Store
from copyrisk.tasks.base import Task

RECORD = "fit.json"


@dataclass(frozen=True)
class Fitter:
    run: Run
    store: Store
    task: Task
    progress: Progress

    def climb(self, draw: int, oracle: Oracle, *, may_stop: bool) -> Draw:
        """Fit and store a draw's copies. Each record is written last, and spares a resumed run that fit."""
        record = self.run.work(draw) / RECORD
        if not record.exists():
            reached = self._climbed(draw, oracle, may_stop)
            top, final = self.run.rung_copy(draw, reached.climb[-1].queries), self.run.copy(draw)
            for source in top.parent.glob(f"{top.stem}.*"):
                with replacing(final.with_suffix(source.suffix)) as partial:
                    shutil.copyfile(source, partial)
            self.run.write_record(record, reached)
        return Draw.model_validate_json(record.read_bytes())

    def fit(
        self, draw: int, oracle: Oracle, effort: Effort, knowledge: Any = None, **place: Any
    ) -> tuple[Fitted, Budget]:
        """`place` is the rest of the `Budget`. Every fit of a draw has the same seed.

        Start-up and downloads come before the clock starts.
        """
        recipe = replace(self.task.recipe, knowledge=knowledge)
        self.progress("Preparing the student", 0)
        warm_up(current_device())
        recipe.prepare(oracle.pool)
        seed = (self.task.settings.seed * 1000 + draw) % 2**32
        budget = Budget(oracle.budget, effort.seconds, effort.steps, seed, progress=self.progress, **place)
        oracle.waiting = budget.paused
        seed_all(seed)
        return recipe(oracle, oracle.pool, budget), budget

    def _climbed(self, draw: int, oracle: Oracle, may_stop: bool) -> Draw:
        earlier = self.run.earlier_result()
        start = earlier.draws[draw - 1] if earlier else None
        records = (Draw.model_validate_json(path.read_bytes()) for path in self.run.work(draw).glob(f"*/{RECORD}"))
        reached = max(records, key=lambda one: one.climb[-1].queries, default=start)
        while ahead := self._ahead(reached.climb if reached else [], oracle.budget, may_stop):
            own = reached.climb[len(start.climb) if start else 0 :] if reached else []
            effort = ladder.effort(self.task, ahead, sum(one.seconds for one in own), sum(one.steps for one in own))
            reached = self._rung(draw, oracle.up_to(ahead[0]), effort, [*(one.queries for one in own), *ahead], reached)
        assert reached
        return reached

    def _ahead(self, below: list[Rung], top: int, may_stop: bool) -> list[int]:
        """After a reason to stop, what is left of a stated effort goes to one more rung."""
        rungs, settings = ladder.rungs(self.task, top), self.task.settings
        if may_stop and (stopped := next((one.queries for one in below if one.stop), None)):
            rungs = [queries for queries in rungs if queries > stopped][: bool(settings.seconds or settings.steps)]
        return [queries for queries in rungs if not below or queries > below[-1].queries]

    def _rung(self, draw: int, oracle: Oracle, effort: Effort, rungs: list[int], below: Draw | None) -> Draw:
        path, draws = self.run.rung_copy(draw, oracle.budget), self.task.settings.draws
        previous = below and self.run.rung_copy(draw, below.climb[-1].queries)
        which = f" copy {draw} of {draws}" * (draws > 1) + f" to {counted(oracle.budget)}" * (len(rungs) > 1)
        fitted, budget = self.fit(
            draw,
            oracle,
            effort,
            folder=path.parent,
            stage=FittingStage(f"Fitting{which}"),
            previous=previous and (previous if previous.exists() else self.run.copy(draw)),
            below=below.queries if below else 0,
            common=self.run.work(draw),
            limits=ladder.limits(self.task, rungs),
        )
        own, validation = fitted.record(len(oracle), budget), fitted.validation
        if validation and self.store.get(facts.GENERATED):  # Passing on made pictures says little about real ones.
            validation = replace(validation, familiar=True)
        rung = Rung(
            queries=oracle.budget,
            seconds=own.seconds,
            steps=own.steps,
            allowed=effort,
            validation=fmean(validation.scores) if validation and len(validation.scores) else None,
            stop=ladder.reason_to_stop(validation, self.task),
        )
        own.rungs, own.device = [*(below.climb if below else ()), rung], current_device().type
        own.seconds, own.steps = sum(one.seconds for one in own.rungs), sum(one.steps for one in own.rungs)
        self.task.make_copy(fitted, oracle, self.store).save(path)
        self.run.write_record(path.with_name(RECORD), own)
        return own
