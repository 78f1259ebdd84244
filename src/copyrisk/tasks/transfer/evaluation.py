"""Scoring copies of these kinds, and describing how they did."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from copyrisk.attacks.oracle import Oracle
from copyrisk.attacks.recipe import Fitted
from copyrisk.public.models import PublicModels
from copyrisk.runs.folder import Run
from copyrisk.runs.parts import TEST
from copyrisk.runs.result import Draw
from copyrisk.runs.store import Exchange, Query, Store
from copyrisk.settings import Settings
from copyrisk.targets.base import Reply
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.evaluation import Evaluation, Findings, Scored, Scores, Served
from copyrisk.tasks.transfer.answers import TransferFormat
from copyrisk.tasks.transfer.copy import Header, TransferCopy
from copyrisk.tasks.transfer.details import Details
from copyrisk.tasks.transfer.drawing import Sheet
from copyrisk.tasks.transfer.inputs import Inputs
from copyrisk.tasks.transfer.kept import Features, Kept
from copyrisk.tasks.transfer.networks.ends import Student

VALIDATED = 48  # of the attack's answers at most, spread over all of them, pick the best attacker


@dataclass(frozen=True)
class Tallied(Scores):
    tallies: list[Any] = field(default_factory=list)


class TransferEvaluation(Evaluation):
    copy_type: ClassVar[type[TransferCopy]]
    method: ClassVar[str]  # the sentence that says how fidelity is measured

    def __init__(self, run: Run, store: Store, settings: Settings, answers: TransferFormat, public: PublicModels):
        super().__init__(run, store, settings)
        self.answers, self.public, self.measure = answers, public, self.copy_type.measure
        self.positions, self.names = store.positions(TEST), store.names(TEST)
        self.features, self._truths = Features(2**29), Kept(2**28)

    def score(self, copy: Copy) -> Tallied:
        rows = range(len(self.positions))
        tallies = list(map(self.measure.tally, map(self.truth, rows), self.guesses(copy, map(self.query, rows))))
        return Tallied(self.measure.scores(tallies).each, None, tallies)

    def findings(self, copies: list[Scored], draws: list[Draw], baseline: Scored, oracle: Oracle) -> Findings:
        copy = copies[0].copy
        assert isinstance(copy, TransferCopy)
        details = Details(size=copy.header.inputs.size, tests=len(self.positions))
        self.describe(details, copies[0], baseline)
        if self.settings.defence:
            self.draw_decision(self.truth(0), self.run.samples / "defence-none")
        sized = "The copy sees each image at {}×{} pixels.".format(*details.size)
        knowledge = "The attacker sees each answer as the model gives it, and knows nothing about the model."
        return Findings(details, assumptions=[self.attackers_images(), knowledge, sized, self.method])

    @abstractmethod
    def describe(self, details: Details, copy: Scored, baseline: Scored) -> None:
        """Fill in the other measures, the table and the samples."""

    def validate(self, copy: Copy, fitted: Fitted | None, clean: Oracle, rows: Sequence[int]) -> float:
        positions = clean.positions()
        exchanges = list(map(clean.exchange, positions[:: -(-len(positions) // VALIDATED)]))
        guesses = self.guesses(copy, (one.query for one in exchanges))
        return self.measure.compare(map(self.decision, exchanges), guesses).mean

    def served(self, replies: Iterable[Reply], picture: Path) -> Served:
        return Served(self.measure.scores(self.served_tallies(replies, picture)).mean)

    def served_tallies(self, replies: Iterable[Reply], picture: Path) -> list[Any]:
        tallies = []
        for row, reply in enumerate(replies):
            decision = self.decision(Exchange(self.query(row), reply))
            tallies.append(self.measure.tally(self.truth(row), decision))
            if not row:
                self.draw_decision(decision, picture)
        return tallies

    def draw_picture(self, copy: Copy, stem: Path) -> None:
        self.draw_decision(next(self.guesses(copy, [self.query(0)])), stem)

    def draw_decision(self, decision: Any, stem: Path) -> None:
        """Draw an answer to the first test image, if the kind can."""
        return

    def query(self, row: int) -> Query:
        return self.store.query(TEST, self.positions[row])

    def truth(self, row: int) -> Any:
        return self._truths(row, lambda: self.decision(self.store.exchange(TEST, self.positions[row])))

    def decision(self, exchange: Exchange) -> Any:
        """The target's, at its query's size."""
        self.answers.meet([exchange.reply])
        size = exchange.query.pixels.shape[:2]
        return self.measure.decide(self.answers.logits(exchange.reply), self.answers.columns, size)

    def guesses(self, copy: Copy, queries: Iterable[Query]) -> Iterator[Any]:
        assert isinstance(copy, TransferCopy)
        model: Any = copy.model

        def run(x: Tensor) -> Tensor:
            logits: Tensor = model.finish(x, [self.features.of(backbone, x) for backbone in model.backbones])
            return logits

        for logits, size in copy.logits(((one.name, one.pixels) for one in queries), run):
            yield self.measure.decide(logits, copy.header.columns, size)

    def as_copy(self, model: Student, inputs: Inputs | None = None) -> TransferCopy:
        return self.copy_type(model, Header(inputs=inputs or self.answers.inputs, columns=list(self.answers.columns)))

    def attacks_answers(self, oracle: Oracle, most: int) -> Iterator[Exchange]:
        for exchange in islice(oracle.exchanges(), most):
            self.answers.meet([exchange.reply])
            yield exchange

    def sheet(self, row: int) -> Sheet:
        return Sheet(self.run.samples / f"test-{row + 1}")


def tallies_of(scored: Scored) -> list[Any]:
    assert isinstance(scored.scores, Tallied)
    return scored.scores.tallies


def spread_over(values: Sequence[float], count: int = 4) -> list[int]:
    """Rows from the best to the worst, evenly by rank. Those whose value is NaN are passed over."""
    ranked = [row for row in np.argsort(np.negative(values)).tolist() if not np.isnan(values[row])]
    places = np.linspace(0, len(ranked) - 1, min(count, len(ranked))).round().astype(int)
    return [ranked[place] for place in places]
