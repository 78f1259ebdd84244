"""The rules of a climb: its rungs, the effort that each gets, and when it may stop."""

import numpy as np
from scipy.special import stdtrit

from copyrisk.attacks.budget import Top
from copyrisk.attacks.recipe import FunctionRecipe, Validation
from copyrisk.runs.curve import Effort, Stop
from copyrisk.tasks.base import Task

GROWTH = 4
LEAST_GROWTH = 1.5  # A rung that is closer to the top than this would show nothing new.
LEAST_SECONDS = 1.5  # that a rung needs to set itself up. The lower rungs get at most half of the time for that.
FEWEST_VALIDATED = 3
CONFIDENCE = 0.9  # one-sided, that a stop is right


def rungs(task: Task, top: int) -> list[int]:
    """The numbers of queries at which a copy is fitted. The lowest go if the stated effort cannot feed them all."""
    recipe, settings, below = task.recipe, task.settings, []
    queries = recipe.first_rung
    while recipe.climbs and queries * LEAST_GROWTH <= top:
        below.append(queries)
        queries *= GROWTH
    affordable = settings.steps or (
        int(settings.seconds / 2 / LEAST_SECONDS) + 1 if settings.seconds else len(below) + 1
    )
    return [*below, top][-affordable:]


def useful_top(task: Task, top: int) -> int:
    """A climb for which the user has named no --queries buys no more than its effort can learn from."""
    most, queries = task.recipe.most_queries(task.settings.seconds, task.settings.steps), task.recipe.first_rung
    while queries < min(most, top):
        queries *= GROWTH
    return min(queries, top)


def effort(task: Task, ahead: list[int], seconds_spent: float = 0, steps_spent: int = 0) -> Effort:
    """For the first of the rungs `ahead`. They share what is left of the user's seconds or steps."""
    recipe, settings = task.recipe, task.settings
    share = recipe.share(ahead[0]) / sum(map(recipe.share, ahead))
    if settings.seconds:
        left = max(settings.seconds - seconds_spent, 1e-3)
        return Effort(seconds=max(left * share, min(LEAST_SECONDS, left / len(ahead))))
    if settings.steps:
        left = settings.steps - steps_spent
        return Effort(steps=max(min(round(left * share), left - len(ahead) + 1), 1))
    if recipe.climbs:
        return Effort(steps=recipe.work(ahead[0]))
    return Effort(seconds=task.seconds if isinstance(recipe, FunctionRecipe) else recipe.seconds, steps=recipe.steps)


def limits(task: Task, ladder: list[int]) -> Top:
    settings = task.settings
    if settings.seconds or settings.steps:
        return Top(ladder[-1], settings.seconds, settings.steps)
    if task.recipe.climbs:
        return Top(ladder[-1], None, sum(map(task.recipe.work, ladder)))
    return Top(ladder[-1], **dict(effort(task, ladder)))


def reason_to_stop(validation: Validation | None, task: Task) -> Stop | None:
    """Stopping too soon gives false comfort, so either reason must hold beyond the noise of a few answers."""
    if validation is None or len(validation.scores) < FEWEST_VALIDATED:
        return None
    metric = task.metric
    ceiling = max(metric.invisible, task.threshold + 4 * metric.margin)
    scores = np.minimum(validation.scores, ceiling)
    if not validation.familiar and _bounds(scores)[0] >= task.threshold + metric.margin:
        return "passed"
    if validation.previous is None:
        return None
    # Near the threshold, a few more small gains may yet decide the verdict.
    worthwhile = np.clip((task.threshold - scores.mean()) / 4, metric.margin / 4, metric.margin)
    return "flat" if _bounds(scores - np.minimum(validation.previous, ceiling))[1] < worthwhile else None


def _bounds(samples: np.ndarray) -> tuple[float, float]:
    half = stdtrit(len(samples) - 1, CONFIDENCE) * samples.std(ddof=1) / np.sqrt(len(samples))
    return samples.mean() - half, samples.mean() + half
