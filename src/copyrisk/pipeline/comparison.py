"""Defences side by side: what each costs honest users, and what it takes from the best attacker."""

import time
from dataclasses import asdict
from itertools import islice
from statistics import median

from copyrisk.defences.base import DefenceFunction
from copyrisk.defences.evidence import CONVINCING
from copyrisk.defences.target import as_batch
from copyrisk.pipeline.attempts import Attempts
from copyrisk.pipeline.curve import priced
from copyrisk.pipeline.trials import Trial
from copyrisk.reports import wording
from copyrisk.reports.page import unit_of
from copyrisk.runs.curve import CurvePoint, Extra, Needed
from copyrisk.runs.defended import Attempt, DefenceResult, Traced
from copyrisk.runs.result import Result
from copyrisk.runs.verdict import Metric, estimate

TIMED = 25  # answers


def compared(result: Result, attempts: Attempts) -> Result:
    """The result with its defences. Each is measured once, and is kept if the audit is interrupted."""
    run, task, found = attempts.run, attempts.task, []
    for number, (name, defence) in enumerate(task.defences.items(), 1):
        record = run.work("defences") / f"{number}.json"
        if not record.exists():
            measured = _measure(attempts, name, defence, f"defence-{number}")
            run.write_record(record, measured)
        found.append(DefenceResult.model_validate_json(record.read_bytes()))
    protecting = [one for one in found if _protects(one, result, task.metric)]
    # A defence is absurd if the copy is closer to the model than the defended service is.
    least = task.metric.served or result.threshold
    bearable = [one for one in protecting if one.served >= max(least, one.adaptive)]
    best = max(bearable, key=lambda one: one.loss, default=None)
    for one in found:
        one.recommended = one is best
    unit, hindering = unit_of(result.kind), any(one.traced is None for one in found)
    sentences = [wording.recommendation(result, unit, task.metric, protecting, best)] * hindering
    sentence = " ".join([*sentences, *(wording.tracing(one, one.traced, unit) for one in found if one.traced)])
    answered = attempts.evaluation.store.answered()
    update = {"defences": found, "recommendation": sentence, "total_queries": answered}
    return priced(result.model_copy(update=update), result.price)


def _extra(result: Result, curve: list[CurvePoint]) -> Extra | None:
    """`curve` is the best attacker's, and is empty where no defence could change the price."""
    if result.needed is None:
        return None
    defended = Needed.on(curve, result.threshold) if curve else result.needed
    return Extra(queries=(defended or curve[-1]).queries - result.needed.queries, reached=defended is not None)


def _protects(defence: DefenceResult, result: Result, metric: Metric) -> bool:
    """It must hold against every attacker, since validation may have picked the second best."""
    least_loss = result.fidelity.value - max(attempt.value for attempt in defence.attempts)
    return least_loss >= metric.protection and (defence.loss_low or 0) > 0


def _measure(attempts: Attempts, name: str, defence: DefenceFunction, stem: str) -> DefenceResult:
    run, evaluation, undefended = attempts.run, attempts.evaluation, attempts.undefended
    trials, curve = attempts.against(name, defence)
    naive, best = next(iter(trials.values())), max(trials.values(), key=lambda trial: trial.validation)
    loss = estimate("", undefended.mean - best.scores.mean, undefended.samples - best.scores.samples)

    pictures = [f"{stem}-{side}" for side in ("served", "naive", "adaptive")]
    replies = (one.reply for one in attempts.serve_tests(defence, name))
    served = evaluation.served(replies, run.samples / pictures[0])
    drawn = [
        _keep_picture(attempts, trial, picture) for trial, picture in zip((naive, best), pictures[1:], strict=True)
    ]
    return DefenceResult(
        name=name,
        naive=naive.scores.mean,
        adaptive=best.scores.mean,
        attempts=[
            Attempt(attacker=attacker, value=trial.scores.mean, validation=trial.validation)
            for attacker, trial in trials.items()
        ],
        loss=loss.value,
        loss_low=loss.low,
        milliseconds=_milliseconds(attempts, defence),
        pictures=pictures if all(drawn) else [],
        traced=None if naive.p_value is None else _traced(naive.p_value),
        extra=_extra(attempts.result, curve),
        **asdict(served),
    )


def _traced(p_value: float) -> Traced:
    return Traced(p_value=p_value, customers=int(min(CONVINCING / max(p_value, 1e-300), 10**9)))


def _keep_picture(attempts: Attempts, trial: Trial, name: str) -> bool:
    """Whether the kind has drawn one."""
    source = attempts.folder / f"{trial.picture}.png"
    if source.exists():
        (attempts.run.samples / f"{name}.png").write_bytes(source.read_bytes())
    return source.exists()


def _milliseconds(attempts: Attempts, defence: DefenceFunction) -> float:
    times = []
    for exchange in islice(attempts.evaluation.test_exchanges(), TIMED):
        image, answer = as_batch([exchange.query.pixels], attempts.ranges), attempts.test_answers.to_tensor([exchange])
        began = time.perf_counter()
        defence(image, answer)
        times.append(1e3 * (time.perf_counter() - began) / attempts.evaluation.workload(exchange))
    return median(times)
