"""How a kind scores copies. Only this is given the test answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.recipe import Fitted
from copyrisk.errors import InputError
from copyrisk.runs import facts
from copyrisk.runs.folder import Run
from copyrisk.runs.parts import TEST
from copyrisk.runs.result import Draw
from copyrisk.runs.store import Exchange, Store
from copyrisk.settings import Settings
from copyrisk.targets.base import Reply
from copyrisk.tasks.copy import Copy


@dataclass(frozen=True)
class Scores:
    """One copy's score on each test image. Where those are too few for an interval, `pieces` may stand in."""

    each: NDArray[np.float64]
    pieces: NDArray[np.float64] | None = None

    @property
    def mean(self) -> float:
        return float(self.each.mean())

    @property
    def samples(self) -> NDArray[np.float64]:
        return self.each if self.pieces is None else self.pieces


def mean_scores(each: list[Scores]) -> Scores:
    return Scores(np.mean([one.each for one in each], axis=0), np.mean([one.samples for one in each], axis=0))


@dataclass(frozen=True)
class Scored:
    copy: Copy
    scores: Scores


@dataclass(frozen=True)
class Findings:
    """What a kind adds to the result. `details` is stored in the field that `field_name` names."""

    details: BaseModel | None = None
    field_name: str = "details"
    warnings: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    in_doubt: bool = False  # whether the score may understate the copy by enough to change the verdict


@dataclass(frozen=True)
class Served:
    """What honest users get from a defended model. `DefenceResult` describes the fields."""

    served: float
    truth: float | None = None
    distortion: float | None = None


class Evaluation(ABC):
    def __init__(self, run: Run, store: Store, settings: Settings) -> None:
        self.run, self.store, self.settings = run, store, settings

    def attackers_images(self) -> str:
        """The sentence that opens the report's assumptions."""
        if self.store.get(facts.GENERATED):
            return (
                "The attacker had no data, and asked only about generated pictures, which have the test images' size, "
                "channels and depth and nothing of their content. With real images, a copy is usually better."
            )
        return "The attacker has images like yours. With less similar images, a copy is usually worse."

    def test_exchanges(self) -> Iterator[Exchange]:
        return self.store.exchanges(TEST)

    @abstractmethod
    def score(self, copy: Copy) -> Scores:
        """The scores that an outsider would compute from the copy's answers to the test images."""

    @abstractmethod
    def baselines(self, oracle: Oracle) -> dict[str, Copy]:
        """The imitations that need no query, by name. One may take an average from the attack's answers."""

    def score_in_detail(self, copy: Copy) -> Scores:
        """Like `score`, for a copy that `findings` will be asked about."""
        return self.score(copy)

    def findings(self, copies: list[Scored], draws: list[Draw], baseline: Scored, oracle: Oracle) -> Findings:
        """There is one copy for each draw, and `oracle` holds the first one's answers."""
        return Findings()

    # The rest is needed only to compare defences.

    def validate(self, copy: Copy, fitted: Fitted | None, clean: Oracle, rows: Sequence[int]) -> float:
        """Score a copy against the undefended answers to the attack's own queries, so that no test picks the attacker.

        The copy learned from defended answers to these `rows` of them. A baseline has no `fitted`.
        """
        raise InputError("defences cannot be compared for this kind of model")

    def attackers_baseline(self, clean: Oracle) -> Copy:
        """The imitation without queries that an attacker would fall back on. No test answer helps to choose it."""
        return max(self.baselines(clean).values(), key=lambda copy: self.validate(copy, None, clean, ()))

    def served(self, replies: Iterable[Reply], picture: Path) -> Served:
        """Score the defended replies to `test_exchanges`, and draw one as `<picture>.png` if the kind can."""
        raise InputError("defences cannot be compared for this kind of model")

    def workload(self, exchange: Exchange) -> float:
        """How many of the units in which a defence is timed this answer has. By default, that is one answer."""
        return 1

    def blend(self, copy: Copy, baseline: Copy) -> Copy:
        """The mean of two copies, for an attacker who hedges."""
        raise NotImplementedError

    def draw_picture(self, copy: Copy, stem: Path) -> None:
        """Draw the copy's answer to one test image as `<stem>.png`, if the kind can."""
        return
