"""Fitting each draw's copy once, whatever the kind of model."""

from dataclasses import dataclass
from typing import Any

from copyrisk.attacks.budget import Budget, Fitting, seed_all
from copyrisk.progress import Progress
from copyrisk.runs.folder import Run
from copyrisk.runs.result import Draw
from copyrisk.settings import Settings


@dataclass(frozen=True)
class Fit:
    """One draw's fit. Its record is written after its copy, so a resumed run need not fit that again."""

    run: Run
    draw: int
    name: str = ""  # of its folder and its stage, for a fit beside the draw's own
    stage: str = ""

    def recorded(self) -> Draw | None:
        path = self.run.work(self.name or self.draw) / "fit.json"
        return Draw.model_validate_json(path.read_bytes()) if path.exists() else None

    def begin(self, settings: Settings, usual: Budget, progress: Progress) -> Fitting:
        """Start the clock, and seed the fit."""
        budget = Budget(settings.seconds, settings.steps) if settings.seconds or settings.steps else usual
        stage = "Fitting" if settings.draws == 1 else f"Fitting copy {self.draw} of {settings.draws}"
        folder, seed = self.run.work(self.name or self.draw), settings.seed * 1000 + self.draw
        fitting = Fitting(budget, folder, seed, progress, self.stage or stage)
        seed_all(fitting.seed)
        return fitting

    def record(self, fitting: Fitting, queries: int, student: str, notes: list[str], **found: Any) -> Draw:
        spent: dict[str, Any] = {"queries": queries, "seconds": fitting.seconds, "steps": fitting.step}
        fit = Draw(fidelity=0, student=student, notes=notes, **spent, **found)
        self.run.write(fitting.folder.relative_to(self.run.path) / "fit.json", fit.model_dump_json())
        return fit
