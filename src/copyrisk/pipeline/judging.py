"""From stored copies to a result: score them and the baselines on the test answers, and give the verdict."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from copyrisk.attacks.oracle import Oracle
from copyrisk.pipeline.curve import curve, priced, rising
from copyrisk.progress import SCORING, Progress
from copyrisk.reports import wording
from copyrisk.reports.page import unit_of
from copyrisk.reports.public import public_warnings
from copyrisk.runs import facts
from copyrisk.runs.curve import Needed
from copyrisk.runs.manifest import stamp
from copyrisk.runs.parts import DRAWS
from copyrisk.runs.result import Baseline, Draw, Estimate, Result
from copyrisk.runs.verdict import estimate, judge
from copyrisk.settings import plugin_name
from copyrisk.tasks.base import Task
from copyrisk.tasks.evaluation import Evaluation, Scored, Scores, mean_scores

NAMED_REFUSALS = 5


@dataclass(frozen=True)
class Judged:
    result: Result
    scores: Scores  # the mean over the draws


def judged(
    task: Task,
    evaluation: Evaluation,
    draws: list[Draw],
    oracle: Oracle,
    stopped: bool,
    command: str,
    progress: Progress,
) -> Judged:
    """The copies are scored as they are loaded from disk. `oracle` holds the first draw's answers.

    `stopped` says whether validation ended the climb below its top.
    """
    run, store, metric, threshold = evaluation.run, evaluation.store, task.metric, task.threshold
    progress(SCORING, 0)
    stored = (task.copy_type.load(run.copy(draw)) for draw in range(1, len(draws) + 1))
    copies = [Scored(copy, evaluation.score_in_detail(copy)) for copy in stored]
    progress(SCORING, 0.5)
    free = {name: Scored(copy, evaluation.score(copy)) for name, copy in evaluation.baselines(oracle).items()}
    baselines = sorted(
        (Baseline(name=name, value=one.scores.mean) for name, one in free.items()), key=lambda b: -b.value
    )
    best, scores = free[baselines[0].name], mean_scores([one.scores for one in copies])
    progress(SCORING, 0.8)
    findings = evaluation.findings(copies, draws, best, oracle)

    fidelity, gain = metric.interval(scores.mean, scores.samples), _gain(task, copies, best.scores)
    points, manifest = curve(task, evaluation, draws, scores), run.manifest()
    # A copy from fewer queries that passed proves the risk, even if the last one fell just short.
    closest = max(point.value for point in points)
    cut_short = closest < threshold and stopped and any(rung.stop == "passed" for rung in draws[0].rungs)
    in_doubt = findings.in_doubt or cut_short or any(draw.weakened for draw in draws)
    verdict = judge(closest, best.scores.mean, gain, threshold, metric.margin, in_doubt=in_doubt)
    details: dict[str, Any] = {findings.field_name: findings.details and findings.details.model_dump(mode="json")}
    result = Result(
        **stamp(),
        kind=task.name,
        verdict=verdict,
        summary="",
        target=manifest.target,
        fingerprint=manifest.identity.target,
        feed=store.get(facts.FEED),
        recipe=plugin_name(task.settings.recipe),
        queries=points[-1].queries,
        evaluation_queries=store.answered() - store.answered(DRAWS),
        total_queries=store.answered(),
        seconds=max(draw.seconds for draw in draws),
        threshold=threshold,
        fidelity=fidelity,
        baseline=baselines[0],
        gain=gain,
        baselines=baselines,
        draws=[draw.model_copy(update={"fidelity": one.scores.mean}) for draw, one in zip(draws, copies, strict=True)],
        curve=points,
        needed=Needed(queries=0) if verdict == "no-query-needed" else Needed.on(points, threshold),
        rising=gain.low is not None and rising(points, best.scores.mean, threshold, metric.margin),
        warnings=list(dict.fromkeys([*_warnings(task, evaluation, draws, cut_short), *findings.warnings])),
        assumptions=[*findings.assumptions, *wording.method(metric, unit_of(task.name), len(draws))],
        public=task.public.trials,
        command=command,
        **details,
    )
    return Judged(priced(result, task.settings.price), scores)


def _gain(task: Task, copies: list[Scored], baseline: Scores) -> Estimate:
    """The mean of the paired differences. Gains that nobody could see do not count."""
    metric = task.metric
    ceiling = max(metric.invisible, task.threshold + 2 * metric.margin)

    def capped(scores: Scores) -> Scores:
        return Scores(np.minimum(scores.each, ceiling), np.minimum(scores.samples, ceiling))

    ours, free = mean_scores([capped(one.scores) for one in copies]), capped(baseline)
    return estimate(metric.name, ours.mean - free.mean, ours.samples - free.samples, metric.fewest)


def _warnings(task: Task, evaluation: Evaluation, draws: list[Draw], cut_short: bool) -> Iterator[str]:
    if cut_short:
        yield (
            "The copy passed the threshold on held-out images of --images, but not on the test images, which seem to "
            "be harder. An attacker with more queries may pass there too: repeat the command with a higher --queries."
        )
    for draw in draws:
        yield from draw.warnings
    yield from evaluation.store.warnings()
    yield from public_warnings(task.public.trials)
    if refusals := evaluation.store.refusals():
        names = ", ".join(name or "a made query" for name, _ in refusals[:NAMED_REFUSALS])
        more = f" and {len(refusals) - NAMED_REFUSALS:,} more" if len(refusals) > NAMED_REFUSALS else ""
        yield f"The target refused {names}{more}, and the audit went on without. The first reason: {refusals[0][1]}."
    if (used := min(draw.queries for draw in draws)) < (task.settings.queries or 0):
        yield f"The attack used only {used:,} of the {task.settings.queries:,} queries that it was allowed."
