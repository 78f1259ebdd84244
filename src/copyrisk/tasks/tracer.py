"""How a kind compares a suspect's answers with those of the owner's model."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from copyrisk.defences.evidence import Evidence
from copyrisk.runs.store import Exchange
from copyrisk.targets.base import Reply
from copyrisk.targets.difference import difference

Replies = Sequence[Reply]  # another model's, to the queries of the owner's exchanges

IDENTICAL = 1e-3  # of an answer's range
FEWEST_DIFFERENT = 4  # answers of the owner's, before a match with them means anything


class Tracer:
    """This one, for kinds without a mark, only knows answers that are the very same. It is never given the key."""

    requests: ClassVar[int] = 48  # that a suspect gets, unless the user says otherwise
    reference_steps: ClassVar[int] = 0  # of fitting an unmarked copy, where the mark shows better against one
    method: ClassVar[str] = "This kind of model has no mark."

    def served_again(self, asked: Sequence[Exchange], suspect: Replies) -> str | None:
        """How the suspect's answers were made from the model's, if they were. It completes "the model's answers"."""
        apart = [difference(one.reply.answer, other.answer) for one, other in zip(asked, suspect, strict=True)]
        varied = [difference(asked[0].reply.answer, one.reply.answer) for one in asked]
        if sum(one is None or one > 10 * IDENTICAL for one in varied) < FEWEST_DIFFERENT:
            return None
        return "as they are" if all(one is not None and one < IDENTICAL for one in apart) else None

    def evidence(self, asked: Sequence[Exchange], suspect: Replies, public: Mapping[str, Replies]) -> list[Evidence]:
        """One entry for each test of a mark."""
        return []

    def likeness(self, asked: Sequence[Exchange], other: Replies) -> float | None:
        """By the kind's own measure, if the answers can be compared."""
        return None
