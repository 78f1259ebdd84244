"""Answers bought from a target."""

from dataclasses import asdict, dataclass, replace
from itertools import islice

import numpy as np

from copyrisk.errors import InputError
from copyrisk.images.pixels import Pixels, size_text
from copyrisk.images.sources import Source, list_images
from copyrisk.pipeline.source import Origin, images_digest
from copyrisk.progress import Progress
from copyrisk.runs.ledger import Ledger
from copyrisk.runs.store import FIRST, REPEAT, TEST, Exchange, Query, Store, draw_part
from copyrisk.settings import Kind, Settings
from copyrisk.targets.base import Flag, Prediction
from copyrisk.targets.http.pattern import NOTES
from copyrisk.targets.load import Model, open_target
from copyrisk.tasks.classifier.dataset import Supply, budget, divide
from copyrisk.tasks.image.dataset import Material
from copyrisk.tasks.image.quality import psnr
from copyrisk.tasks.image.students import check_kind, student_kind

LEAST_QUERY = 8  # pixels a side


@dataclass(frozen=True)
class Cost:
    """What an audit would send. `queries` are the attack's, over all draws."""

    queries: int
    evaluation_queries: int
    stored: int  # of these, already in the run folder
    as_classifier: "Cost | None" = None  # the most that it costs instead, while the kind of model is not known

    @property
    def to_send(self) -> int:
        return max(self.queries + self.evaluation_queries - self.stored, 0)


class Live(Origin):
    def __init__(self, model: Model, images: Source, test: Source | None, settings: Settings) -> None:
        self.settings, self.images = settings, list_images(images)
        self.tests = None if test is None else list_images(test)
        self.target = open_target(model)
        self.name, self.module = self.target.profile.name, getattr(self.target, "module", None)
        self.identity = {
            "target": self.target.profile.fingerprint,
            "images": images_digest(self.images),
            "test": images_digest(self.tests),
        }

    def close(self) -> None:
        self.target.close()

    def cost(self, stored: int, kind: Kind | None = None) -> Cost:
        """`kind` is what an earlier part of the run has found."""
        kind = kind or self._expected
        pool, tests = divide(self.images, self.tests, self.settings)
        queries = budget(len(pool), self.settings) * self.settings.draws
        # Where the kind is open, the first query may be one that a classifier's test has no use for.
        classifier = Cost(queries, len(tests) + self.target.profile.remote + (kind is None), stored)
        if kind == "classifier":
            return classifier
        try:
            return replace(self._image_cost(stored), as_classifier=None if kind else classifier)
        except InputError:
            if kind:
                raise
            return classifier

    @property
    def _expected(self) -> Kind | None:
        """What the target or the options tell before any answer."""
        by_options = "image" if self.settings.degrade else student_kind(self.settings.student)
        return self.target.profile.kind or by_options

    def _image_cost(self, stored: int) -> Cost:
        material = Material(self.images, self.tests, self.settings, self.target.profile)
        taken = {query.origin or "" for query in material.test_queries()}
        draws = range(1, self.settings.draws + 1)
        queries = sum(1 for draw in draws for _ in material.attack_queries(draw, taken))
        return Cost(queries, len(material.tests) + self.target.profile.remote, stored)

    def gather(self, store: Store, progress: Progress) -> None:
        progress("Reading images", 0)
        for part in store.parts():
            for exchange in islice(store.exchanges(part), 16):
                self.target.expect(exchange.query.pixels, exchange.reply)

        draws = [draw_part(draw) for draw in range(1, self.settings.draws + 1)]
        if "classifier" in (store.fact("kind"), self._expected):
            self._open_classifier(store, progress)
            return
        check_kind(self.settings.student, "image")
        try:
            material = Material(self.images, self.tests, self.settings, self.target.describe())
            store.set_fact("ranges", asdict(material.ranges))
            store.set_fact("source", "remote" if self.target.profile.remote else "local")
            ledger = Ledger(store, self.target, material.ranges, progress)
            if not store.parts():
                with store.transaction():
                    self._plan(ledger, material, draws)
        except InputError as objection:
            if self._expected or store.parts():
                raise
            self._open_classifier(store, progress, objection=objection)  # the image audit's rules do not bind one
            return
        part = TEST if material.tests else draws[0]
        if isinstance(self._first_answer(ledger, part), Prediction):
            self._open_classifier(store, progress, first=store.exchange(part, 0))
            return
        for part in draws:
            ledger.buy(part, "Sending the query")
        ledger.buy(TEST, "Asking for test answers")
        store.set_fact("gathered", True)

    def _open_classifier(
        self, store: Store, progress: Progress, first: Exchange | None = None, objection: InputError | None = None
    ) -> None:
        """`first` is the answer that showed a classifier. `objection` is why no image audit could be planned."""
        try:
            supply = Supply(self.images, self.tests, self.settings, self.target, store, progress)
            if not store.fact("kind"):
                supply.plan(first)
            if not (store.planned(FIRST) or isinstance(self._first_answer(supply.ledger, TEST), Prediction)):
                check_kind(self.settings.student, "image")
                raise InputError(f"{self.name} answers with images, where a class was expected")
        except InputError as error:
            # A local answer cost nothing, so it makes way for the mended command. A service's is kept.
            if store.answered() <= (0 if self.target.profile.remote else 1):
                with store.transaction():
                    store.drop(store.parts())
                    store.set_fact("kind", None)
            raise objection or error from None
        self.supply = supply

    def _plan(self, ledger: Ledger, material: Material, draws: list[str]) -> None:
        store, budget = ledger.store, self.settings.queries or 1
        ledger.plan(TEST, material.test_queries(), len(material.tests))
        for draw, part in enumerate(draws, 1):
            ledger.plan(part, map(large_enough, material.attack_queries(draw, store.origins(TEST))), budget)
            if store.planned(part) < budget:
                material.warnings.append(f"The images gave only {store.planned(part)} of {budget} queries.")
        store.warn(material.warnings)

    def _first_answer(self, ledger: Ledger, part: str) -> Pixels | Prediction:
        """It is asked for alone, and a service is asked again, to see whether it answers alike."""
        store = ledger.store
        ledger.buy(part, "Asking for a first answer", below=1)
        first = store.exchange(part, 0)
        if not self.target.profile.remote:
            return first.reply.answer
        if not store.planned(REPEAT):
            ledger.plan(REPEAT, [Query(first.query.name, first.query.pixels)], 1)
        ledger.buy(REPEAT, "Asking again")
        again = store.exchange(REPEAT, 0).reply
        if NOTES[Flag.REPLACES_FIRST] in again.notes:
            store.answer(part, [(0, again)])
        elif change := _change(first.reply.answer, again.answer, ledger):
            store.warn([f"The service answered the same image differently{change}. No copy can match chance."])
        return again.answer


def large_enough(query: Query) -> Query:
    if min(query.pixels.shape[:2]) < LEAST_QUERY:
        least = f"{LEAST_QUERY}×{LEAST_QUERY}"
        raise InputError(f"the query from {query.name} is {size_text(query.pixels)}: a fit needs {least} or more")
    return query


def _change(one: Pixels | Prediction, other: Pixels | Prediction, ledger: Ledger) -> str:
    if isinstance(one, Prediction) or isinstance(other, Prediction):
        return "" if one == other else " twice"
    if one.shape != other.shape:
        return f": at {size_text(one)} and at {size_text(other)}"
    apart = psnr(ledger.ranges.to_unit(one), ledger.ranges.to_unit(other))
    return "" if np.array_equal(one, other) else f": two answers were {apart:.1f} dB apart"
