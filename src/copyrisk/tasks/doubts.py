"""Reasons to think that a verdict on a model's answers would mislead."""

from dataclasses import dataclass
from enum import Enum, auto


class Concern(Enum):
    KIND = auto()  # The answers look like those of another kind of model.
    FAULT = auto()  # They look like those of a model that is wrongly fed or read, or of a service that is failing.
    CAVEAT = auto()  # They can be judged, but the owner should know of it.


@dataclass(frozen=True)
class Doubt:
    """`finding` and `cause` are clauses for the owner, and steer nothing."""

    concern: Concern
    finding: str
    cause: str = ""
    kinds: tuple[str, ...] = ()  # that the model may be of. One alone leaves no question.


def like(finding: str, *kinds: str) -> Doubt:
    return Doubt(Concern.KIND, f"the answers look like {finding}", kinds=kinds)
