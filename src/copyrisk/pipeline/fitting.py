"""Handing a recipe its oracle, its pool and its budget, and keeping the copy that it returns."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from copyrisk.attacks.budget import Budget, FirstFit, seed_all
from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.recipe import Fitted, FunctionRecipe
from copyrisk.devices import current_device, warm_up
from copyrisk.progress import FITTING, FittingStage, Progress
from copyrisk.runs.folder import Run
from copyrisk.runs.result import Draw
from copyrisk.runs.store import Store
from copyrisk.tasks.base import Task


@dataclass(frozen=True)
class Fitter:
    run: Run
    store: Store
    task: Task
    progress: Progress

    def copy(self, draw: int, oracle: Oracle) -> Draw:
        """Fit and store a draw's copy. Its record is written last, and spares a resumed run the fit."""
        record, draws = self.run.work(draw) / "fit.json", self.task.settings.draws
        if not record.exists():
            stage = FITTING if draws == 1 else FittingStage(f"Fitting copy {draw} of {draws}")
            fitted, budget = self.fit(draw, oracle, record.parent, stage)
            result = fitted.record(len(oracle), budget)
            self.task.make_copy(fitted, oracle, self.store).save(self.run.copy(draw))
            self.run.write(record.relative_to(self.run.path), result.model_dump_json())
        return Draw.model_validate_json(record.read_bytes())

    def fit(
        self,
        draw: int,
        oracle: Oracle,
        folder: Path,
        stage: str,
        first_fit: FirstFit | None = None,
        knowledge: Any = None,
    ) -> tuple[Fitted, Budget]:
        """Every fit of a draw has the same seed. Start-up and downloads come before the clock starts."""
        settings, recipe = self.task.settings, replace(self.task.recipe, knowledge=knowledge)
        seconds, steps = settings.seconds, settings.steps
        if not (seconds or steps):
            seconds, steps = self.task.seconds if isinstance(recipe, FunctionRecipe) else recipe.seconds, recipe.steps
        self.progress("Preparing the student", 0)
        warm_up(current_device())
        recipe.prepare(oracle.pool)
        seed = (settings.seed * 1000 + draw) % 2**32
        budget = Budget(oracle.budget, seconds, steps, seed, folder, self.progress, stage, first_fit)
        oracle.waiting = budget.paused
        seed_all(seed)
        return recipe(oracle, oracle.pool, budget), budget
