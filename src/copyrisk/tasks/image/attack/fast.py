"""The tuned recipe. At each rung, the students that may suit the model race, and the winner is trained."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from torch import nn

from copyrisk.attacks.budget import Budget
from copyrisk.attacks.pool import Pool
from copyrisk.devices import current_device
from copyrisk.errors import InputError
from copyrisk.public.model import PublicModel
from copyrisk.tasks.image.attack.cleaning import Cleaner
from copyrisk.tasks.image.attack.holdout import Holdout
from copyrisk.tasks.image.attack.local import LocalStudent
from copyrisk.tasks.image.attack.plan import STEPS, Plan, plan_for, work, work_left
from copyrisk.tasks.image.attack.public import CorrectedPublic, TunedPublic, best_public, untouched
from copyrisk.tasks.image.attack.race import race
from copyrisk.tasks.image.attack.step import graphs_work
from copyrisk.tasks.image.attack.student import Student, Trained
from copyrisk.tasks.image.attack.style import StyleStudent
from copyrisk.tasks.image.attack.tone import ToneStudent
from copyrisk.tasks.image.attack.training_set import TrainingSet
from copyrisk.tasks.image.baselines import suitable
from copyrisk.tasks.image.copy import ImageCopy
from copyrisk.tasks.image.quality import PSNR
from copyrisk.tasks.image.recipe import FittedImages, ImageRecipe

CLEANED_PIXELS = 25_000  # of answers that may be searched or cleaned, for each unit of work
STEPS_A_QUERY = 4  # With fewer, more answers would go unread.
WHOLE_PICTURE = ("tone", "style")


@dataclass(frozen=True, kw_only=True)
class FastRecipe(ImageRecipe):
    climbs = seeks_detail = searches = True

    def work(self, queries: int) -> int:
        """The five rungs to 256 queries then take about two and a half minutes of two cores."""
        return round(800 * queries**0.08)

    def share(self, queries: int) -> float:
        """The top rung gives the verdict, so it gets about two thirds."""
        return float(queries**0.75)

    def most_queries(self, seconds: float | None, steps: int | None) -> float:
        return (steps or (seconds or math.inf) * STEPS) / STEPS_A_QUERY

    def prepare(self, pool: Pool) -> None:
        graphs_work(current_device())

    def fit(self, data: TrainingSet, budget: Budget) -> FittedImages:
        device, top = current_device(), budget.top
        units = work(top.seconds, top.steps, device)
        plan = budget.plan(Plan, lambda: plan_for(data.geometry, units, device, budget.queries == top.queries))
        pixels = budget.decide("cleaned", float, lambda: work_left(budget, device) * CLEANED_PIXELS)
        with budget.paused():
            public = [] if self.student else suitable(self.public, (x[0] for x, _ in data.pairs()), data.geometry)
            previous = self._stored(budget.previous, public) if budget.previous else None
        cleaner = Cleaner(data, pixels, self.knowledge)
        holdout = Holdout(cleaner, plan.side, device, previous.model if previous else None, budget.below)
        local = LocalStudent(holdout, plan, *self._local_network(), previous)
        best, warnings = best_public(public, local, budget)
        free = untouched(best, holdout) if best else None

        students = list(self._students(local, previous))
        if best and free:
            students += [TunedPublic(holdout, plan, best, previous)] if best.trainable else []
            students.append(CorrectedPublic(holdout, free))
        winner, raced = race(students, holdout, budget)
        winner.train(budget, 1, final=True)
        trained = winner.current
        assert trained
        holdout.release(trained.model)
        scores = holdout.released.scores or []
        # More queries or time must not give a worse copy, and no copy may be worse than what is free.
        for other in filter(None, (previous, free)):
            if fmean(theirs := holdout.scores(other.model)) > fmean(scores) + (PSNR.margin if other is previous else 0):
                trained, scores = other, theirs
        return FittedImages(
            model=trained.model,
            student=trained.blueprint.public or trained.blueprint.student,
            notes=[trained.account, *_race_notes(raced, holdout)],
            warnings=warnings,
            validation=holdout.validation(scores),
            blueprint=trained.blueprint,
            marked=cleaner.marked,
            jpeg=cleaner.jpeg.quality if cleaner.jpeg else None,
        )

    def _local_network(self) -> tuple[str, nn.Module | None]:
        if self.student is None or self.student in WHOLE_PICTURE:
            return "unet", None
        return self.student, self.architecture() if self.architecture else None

    def _students(self, local: LocalStudent, previous: Trained | None) -> Iterator[Student]:
        holdout, enlarges = local.holdout, local.holdout.data.geometry.scale > 1
        if self.student == "tone" and enlarges:
            raise InputError("the student 'tone' cannot enlarge: choose another, and add --fresh")

        def entered(name: str, by_default: object) -> bool:
            return self.student == name if self.student else bool(by_default)

        if self.student not in WHOLE_PICTURE:
            yield local
        # Only other images can show that a model looks at the whole picture, and one that restores seldom does.
        if entered("tone", not enlarges and (holdout.held or local.new_task)):
            yield ToneStudent(holdout, 0.15 if local.new_task else 0.04)
        if entered("style", holdout.held and local.new_task):
            yield StyleStudent(holdout, local.fallback, previous)

    def _stored(self, path: Path, public: list[PublicModel]) -> Trained | None:
        """The rung below's copy, unless it is built on a public model that cannot be had this time."""
        blueprint = ImageCopy.blueprint_in(path)
        own = next((one for one in public if one.name == blueprint.public), None)
        if blueprint.public and own is None:
            return None
        model = ImageCopy.load(path, own or self._local_network()[1]).model
        return Trained(model, blueprint, "The copy is that of the rung below, which validated better than the next.")


def _race_notes(scores: dict[str, float], holdout: Holdout) -> Iterator[str]:
    if scores:
        on = f"{len(holdout.held)} of the attack's answers" if holdout.held else "blocks of the attack's answers"
        each = "; ".join(f"{title}, {score:.1f} dB" for title, score in scores.items())
        yield f"The students were compared on {on} that they had not learned from: {each}."
