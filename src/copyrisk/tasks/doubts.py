"""Reasons to think that a verdict on a model's answers would mislead."""

from dataclasses import dataclass
from enum import Enum, auto


class Concern(Enum):
    KIND = auto()  # The answers look like those of a kind of model that has no measure.
    FAULT = auto()  # They look like those of a model that is wrongly fed or read, or of a service that is failing.
    CAVEAT = auto()  # They can be judged, but the owner should know of it.


@dataclass(frozen=True)
class Doubt:
    """`finding` and `cause` are clauses for the owner. Only the `concern` steers the code."""

    concern: Concern
    finding: str
    cause: str = ""
