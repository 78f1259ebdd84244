"""The parts of `result.json` that tell of the climb: what each rung cost, and how close its copy came."""

from typing import Literal, Self

from pydantic import BaseModel

Stop = Literal["passed", "flat"]


class Effort(BaseModel, frozen=True):
    """At most one is set."""

    seconds: float | None = None
    steps: int | None = None


class Rung(BaseModel):
    """One fit of a climb. `seconds` and `steps` are its own, without those of the rungs below."""

    queries: int
    seconds: float
    steps: int
    allowed: Effort
    validation: float | None = None  # on answers that it had not learned from
    stop: Stop | None = None  # whether validation passed the threshold, or gained nothing over the rung below


class CurvePoint(BaseModel):
    """The fidelity of the copy that was fitted to this many queries, and the seconds of fitting up to it."""

    queries: int
    value: float
    low: float | None
    high: float | None
    seconds: float | None = None


class Needed(BaseModel):
    """The fewest queries on a curve that reached the threshold, and their cost if the price of one is known."""

    queries: int
    cost: float | None = None
    seconds: float | None = None

    @classmethod
    def on(cls, curve: list[CurvePoint], threshold: float) -> Self | None:
        passed = (cls(queries=point.queries, seconds=point.seconds) for point in curve if point.value >= threshold)
        return next(passed, None)


class Extra(BaseModel):
    """How many more queries a defence makes the attacker buy to reach the threshold, and their cost."""

    queries: int
    cost: float | None = None
    reached: bool = True  # If not, even so many more were too few.


def short_of(curve: list[CurvePoint], needed: Needed) -> int:
    """The most queries with which the copy was seen to fall short, or 0."""
    return max((point.queries for point in curve if point.queries < needed.queries), default=0)
