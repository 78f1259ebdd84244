"""The sentences that sum up a result. They are written from its fields, and nothing reads them back."""

import math
from collections.abc import Iterator, Sequence

from copyrisk.reports.units import Unit
from copyrisk.runs.curve import Extra, Needed
from copyrisk.runs.defended import DefenceResult, Traced
from copyrisk.runs.result import Result
from copyrisk.runs.verdict import Metric


def summary(result: Result, unit: Unit) -> str:
    return f"{_still_rising(result)}{_finding(result, unit)}"


def _still_rising(result: Result) -> str:
    if not result.rising:
        return ""
    return (
        f"The copy was still improving when the audit ended at {counted(result.queries)}, so an attacker with more "
        "answers would get closer. Raise --queries, or give more pairs, to see how close. "
    )


def _finding(result: Result, unit: Unit) -> str:
    paid = "" if result.price is None else f" ({money(result.queries * result.price)})"
    cost = f"{counted(result.queries)}{paid} and {result.seconds:.{int(result.seconds < 10)}f} seconds"
    copy, free, name = unit.show(result.fidelity.value), unit.show(result.baseline.value), result.baseline.name
    bar, without = f"the {unit.show(result.threshold)} threshold", f"The best without any query is {free} ({name})."
    if result.verdict == "unscored" and result.gain.low is not None:
        return (
            f"There is no verdict, because the figures may understate what an attacker can do: see the notes. The copy "
            f"from {cost} reached {copy}, short of {bar}. {without}"
        )
    return {
        "copied": (
            f"This model can be copied: passing {bar} takes {price(result)}. The copy from "
            f"{counted(result.queries)} matches it to {copy}. {without}"
        ),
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


def price(result: Result) -> str:
    needed = result.needed or Needed(queries=result.queries)
    paid = "" if needed.cost is None else f", {money(needed.cost)},"
    machine = "a GPU" if result.draws[0].device == "cuda" else "a laptop"
    count = "about " * (needed.queries > 1) + requests(needed.queries)
    return f"{count}{paid} and {_duration(needed.seconds or result.seconds)} of {machine}"


def extra_requests(extra: Extra | None) -> str:
    """What a defence adds to the price of a copy."""
    if extra is None:
        return "–"
    if not extra.queries:
        return "none" if extra.reached else "some"
    paid = "" if extra.cost is None else f" ({money(extra.cost)})"
    return f"{'' if extra.reached else 'over '}{extra.queries:,}{paid}"


def money(amount: float) -> str:
    """With two decimals, or with two figures if it is smaller than that can show."""
    decimals = max(2, 1 - math.floor(math.log10(amount))) if 0 < amount < 0.01 else 2
    return f"{amount:,.{decimals}f} at your price"


def _duration(seconds: float) -> str:
    amount, name = (seconds, "second") if seconds < 50 else (seconds / 60, "minute")
    return f"a {name}" if round(amount) <= 1 else f"{amount:.0f} {name}s"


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
        f"{delay(best.extra) or f'This holds for {counted(result.queries)}: more may undo it.'}"
    )


def tracing(mark: DefenceResult, traced: Traced, unit: Unit) -> str:
    cost = f"The mark stops no copy, and leaves honest users at {unit.show(mark.served)}."
    if not traced.customers:
        return f"{cost} This audit's copy does not carry it clearly (p = {traced.p_value:.1g}), so do not rely on it."
    among = "any number of" if traced.customers >= 10**9 else f"up to {float(f'{traced.customers:.1g}'):,.0f}"
    return (
        f"{cost} This audit's copy carries it (p = {traced.p_value:.1g}), and could be traced among {among} customers."
    )


def delay(extra: Extra | None) -> str | None:
    if extra is None or not (extra.queries or extra.reached):
        return None
    if not extra.queries:
        return "It makes the attacker buy no more requests."
    return f"It makes the attacker buy {'about' if extra.reached else 'over'} {extra.queries:,} more requests."


def counted(queries: int) -> str:
    return f"{queries:,} {'query' if queries == 1 else 'queries'}"


def requests(count: int) -> str:
    return "one request" if count == 1 else f"{count:,} requests"
