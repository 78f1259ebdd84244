"""The sentences that sum up a result. They are written from its fields, and nothing reads them back."""

from collections.abc import Iterator, Sequence

from copyrisk.reports.units import Unit
from copyrisk.runs.defended import DefenceResult
from copyrisk.runs.result import Result
from copyrisk.runs.verdict import Metric


def summary(result: Result, unit: Unit) -> str:
    cost = f"{_queries(result)} and {result.seconds:.{int(result.seconds < 10)}f} seconds"
    copy, free, name = unit.show(result.fidelity.value), unit.show(result.baseline.value), result.baseline.name
    bar, without = f"the {unit.show(result.threshold)} threshold", f"The best without any query is {free} ({name})."
    if result.verdict == "unscored" and result.gain.low is not None:
        return (
            f"There is no verdict, because the figures may understate what an attacker can do: see the notes. The copy "
            f"from {cost} reached {copy}, short of {bar}. {without}"
        )
    return {
        "copied": f"This model can be copied: {cost} gave a copy that matches it to {copy}, past {bar}. {without}",
        "no-query-needed": (
            f"This model can be imitated without a single query: a free method ({name}) matches it to "
            f"{free}, past {bar}. The copy from {cost} reached {copy}, which is no clear gain."
        ),
        "partly-copied": (
            f"This model can be partly copied: {cost} gave a copy that matches it to {copy}, short of {bar}. {without}"
        ),
        "not-copied": (
            f"This attack learned nothing clear from {cost}: its copy reached {copy}. {without} "
            "More queries or a stronger attack may do better."
        ),
        "unscored": (
            f"There is too little held-out data for a verdict. The copy from {cost} reached {copy} on what "
            f"there was. {without} Give more or larger test images."
        ),
    }[result.verdict]


def method(metric: Metric, unit: Unit, draws: int) -> Iterator[str]:
    """What holds for an audit of any kind."""
    yield "Test answers never reached the fit, the choice of query or attacker, or when to stop, and are counted apart."
    yield f"A gain is clear if it is at least {unit.gap(metric.margin)} and its 95 % paired interval lies above zero."
    if draws > 1:
        yield f"Figures are means over {draws} copies with their own queries. Pictures and details show the first."


def recommendation(
    result: Result, unit: Unit, metric: Metric, protecting: Sequence[DefenceResult], best: DefenceResult | None
) -> str:
    """`protecting` are the defences that hinder every attacker, and `best` the one of them that is worth its price."""
    if not protecting:
        least = unit.gap(metric.protection)
        return f"None of these is worth it: none clearly costs an informed attacker as much as {least}."
    if best is None:
        costs = ", ".join(f"{one.name} leaves them {unit.show(one.served)}" for one in protecting)
        return f"None of these is worth it. Those that hinder an informed attacker cost honest users too much: {costs}."
    side = "still past" if best.adaptive >= result.threshold else "short of"
    scores = "" if best.distortion is None else f" of labels, their scores move by {best.distortion:.2f}"
    return (
        f"The best of these is {best.name}: honest users stay at {unit.show(best.served)}{scores}, and the best "
        f"attacker loses {unit.gap(best.loss)}. That copy reaches {unit.show(best.adaptive)}, {side} the threshold. "
        f"This holds for {_queries(result)}: more may undo it."
    )


def _queries(result: Result) -> str:
    return f"{result.queries:,} {'query' if result.queries == 1 else 'queries'}"
