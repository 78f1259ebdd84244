"""Fidelity against queries: each rung's copy on the test answers, and what that says of the price."""

import math
from statistics import fmean

from copyrisk.reports import wording
from copyrisk.reports.page import unit_of
from copyrisk.runs.curve import CurvePoint
from copyrisk.runs.result import Draw, Result
from copyrisk.runs.verdict import Metric
from copyrisk.tasks.base import Task
from copyrisk.tasks.evaluation import Evaluation, Scores, mean_scores


def point(metric: Metric, queries: int, scores: Scores, seconds: float) -> CurvePoint:
    found = metric.interval(scores.mean, scores.samples)
    return CurvePoint(queries=queries, value=found.value, low=found.low, high=found.high, seconds=seconds)


def curve(task: Task, evaluation: Evaluation, draws: list[Draw], top: Scores) -> list[CurvePoint]:
    """`top` are the final copies' scores. The points from before --queries was raised are kept as they were."""
    run, queries, numbers = evaluation.run, max(draw.queries for draw in draws), range(1, len(draws) + 1)
    points = []
    if earlier := run.earlier_result():
        points = earlier.curve or [
            CurvePoint(queries=earlier.queries, **earlier.fidelity.model_dump(exclude={"metric"}))
        ]
    for rung in draws[0].climb[:-1]:
        paths = [run.rung_copy(draw, rung.queries) for draw in numbers]
        if all(path.exists() for path in paths):
            scores = mean_scores([evaluation.score(task.copy_type.load(path)) for path in paths])
            seconds = fmean(sum(one.seconds for one in draw.climb if one.queries <= rung.queries) for draw in draws)
            points.append(point(task.metric, rung.queries, scores, seconds))
    last = point(task.metric, queries, top, max(draw.seconds for draw in draws))
    return [*(one for one in points if one.queries < queries), last]


def rising(points: list[CurvePoint], baseline: float, threshold: float, margin: float) -> bool:
    """Whether the last step gained a margin for each fourfold rise. A single point is set against the baseline."""
    last = points[-1]
    if max(last.value, baseline) >= threshold:
        return False
    if len(points) == 1:
        return last.value - baseline >= margin
    return last.value - points[-2].value >= margin * min(math.log(last.queries / points[-2].queries, 4), 1)


def priced(result: Result, price: float | None) -> Result:
    """The result with its costs and its summary at this price for one request."""
    result = result.model_copy(update={"price": price}, deep=True)
    for bought in (result.needed, *(defence.extra for defence in result.defences)):
        if bought:
            bought.cost = None if price is None else float(f"{bought.queries * price:.12g}")
    result.summary = wording.summary(result, unit_of(result.kind))
    return result
