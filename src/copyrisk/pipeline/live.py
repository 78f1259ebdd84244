"""Answers bought from a target."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice

from copyrisk.attacks.oracle import SENDING, Oracle
from copyrisk.errors import CopyriskError, InputError, TargetError
from copyrisk.images.generated import fingerprint_pictures, means_generated
from copyrisk.images.sources import Source, list_images
from copyrisk.pipeline import freshness, ladder
from copyrisk.pipeline.attempts import try_defences
from copyrisk.pipeline.candidates import Candidates
from copyrisk.pipeline.checking import ask_again_for_echoes
from copyrisk.pipeline.feeding import Feeding
from copyrisk.pipeline.replanning import replanning
from copyrisk.pipeline.source import AnswerSource, images_digest
from copyrisk.progress import Progress
from copyrisk.registry import kind_named
from copyrisk.runs import facts
from copyrisk.runs.folder import Run
from copyrisk.runs.ledger import Ledger
from copyrisk.runs.manifest import Identity
from copyrisk.runs.parts import FIRST, REPEAT, TEST, draw_part
from copyrisk.runs.store import Query, Store
from copyrisk.settings import Settings
from copyrisk.targets.feed import Feed
from copyrisk.targets.load import Model, open_target
from copyrisk.targets.local import LocalTarget, Misfed
from copyrisk.tasks.base import Task, task_type
from copyrisk.tasks.dataset import Dataset

RECALLED = 16  # exchanges of each part, from which a resumed run learns what answers look like
ASKING = "Asking for test answers"
TELLING = 24  # test answers that settle the kind of model, before the others are bought


class Live(AnswerSource):
    def __init__(self, model: Model, images: Source, test: Source | None, settings: Settings, feed: Feed) -> None:
        if means_generated(images) and test is None:
            raise InputError("--images generated needs --test: real images to score on (a folder is ./generated)")
        self.settings, self.images = settings, [] if means_generated(images) else list_images(images)
        self.tests = None if test is None else list_images(test)
        self.target = open_target(model, feed)
        profile = self.target.profile
        self.name, self.kind, self.module = profile.name, profile.kind, getattr(self.target, "module", None)
        self.identity = Identity(
            target=profile.fingerprint,
            side_files=profile.side_files,
            images=images_digest(self.images or fingerprint_pictures()),
            test=images_digest(self.tests),
            # A service's fingerprint covers its feed.
            options={"feed": " ".join(feed.options())} if feed.options() and not profile.remote else {},
        )
        self.may_stop = settings.queries is None
        self.held_out: int | None = None  # by the run that is being resumed
        self._feeding: Feeding | None = None
        self._datasets: dict[str, Dataset] = {}
        self._objection: InputError | None = None  # why the images did not suit a kind that was passed over

    def close(self) -> None:
        self.target.close()

    def resume(self, store: Store) -> None:
        """How many images are held out may depend on --queries, but the test stays as it is when that is raised."""
        if (kind := store.get(facts.KIND)) and self.settings.kind in (None, kind):
            self.held_out = store.planned(TEST) or None

    def settle_feed(self, run: Run, store: Store, candidates: Candidates, progress: Progress) -> None:
        held, named = store.get(facts.KIND), self.settings.kind
        if isinstance(self.target, LocalTarget):
            self._feeding = Feeding(self.target, run, partial(self._dataset_with_most_tests, candidates), progress)
        if kind := (held if store.get(facts.CHECKED) else named or held) or self.kind:
            self.target.keep_values(task_type(kind_named(kind)).raw)
        if self._feeding:
            self._feeding.settle(store)
        if named and named != held and (place := store.first_answered()) and not _is_settled(run, store):
            self._become(candidates.shown_by(store.exchange(*place)), store, progress)

    def check_unchanged(self, run: Run, store: Store) -> None:
        if not run.finished and (damaged := store.drop_damaged()):
            store.warn([f"Stored answers that were damaged ({damaged:,}) were asked for again."])
        freshness.check_unchanged(self.target, run, store)

    def gather(self, store: Store, candidates: Candidates, progress: Progress) -> Task:
        progress("Reading images", 0)
        self._recall(store)
        try:
            return self._ask_tests(store, candidates, progress)
        except Misfed:  # These answers were free, and are of the wrong function.
            _forget(store)
            if not (self._feeding and self._feeding.work_out()):
                raise
        return self.gather(store, candidates, progress)

    def check_answers(self, store: Store, task: Task) -> None:
        with self._discarding_free_answers(store):
            ask_again_for_echoes(self.ledger, TEST, task)
            super().check_answers(store, task)

    def oracle(self, store: Store, task: Task, draw: int) -> Oracle:
        part, dataset = draw_part(draw), self.dataset
        if not dataset.tests:  # The test is a region of the answers, so the attack is handed only the rest of them.
            self.ledger.buy(part, SENDING)
            return super().oracle(store, task, draw)
        check = partial(ask_again_for_echoes, self.ledger, part, task)
        pool, budget = dataset.pool(draw), self.top(task, dataset)
        self.ledger.budgets[part] = budget
        return Oracle(store, part, task.answer_format(store), pool, self.ledger, budget, check)

    def top(self, task: Task, dataset: Dataset) -> int:
        """The most queries for one copy. A service's are paid for, so it gets few unless the user says otherwise."""
        if self.settings.queries:
            return dataset.budget()
        top = dataset.budget() if task.recipe.climbs else dataset.single_budget()
        if self.target.profile.remote and dataset.unasked:
            top = min(top, max(dataset.unasked // self.settings.draws, 1))
        return ladder.useful_top(task, top) if task.recipe.climbs else top

    def finish(self, store: Store) -> None:
        store.warn(self.dataset.warnings)
        super().finish(store)

    def opening(self, task: Task, dataset: Dataset, draw: int, *, whole: bool = False) -> Iterable[Query] | None:
        """The attack's queries, if they are known beforehand. With `whole`, the pool's first ones stand in if not."""
        pool, budget = dataset.pool(draw), self.top(task, dataset)
        queries = task.recipe.opening(pool, budget)
        if queries is None and (whole or not dataset.tests):
            queries = map(pool.query, range(min(budget, len(pool))))
        return None if queries is None else islice(queries, budget)

    def _ask_tests(self, store: Store, candidates: Candidates, progress: Progress) -> Task:
        if kind := store.get(facts.KIND):
            task = self._open(store, [candidates.named(kind)], progress)
        else:
            with self._discarding_free_answers(store):
                task = self._find_kind(store, candidates, progress)
        freshness.ask_twice(self.ledger, *self._first_answer(), counted=self.target.profile.remote)
        with self._discarding_free_answers(store):
            try_defences(task, store)  # One that cannot work is found before the test answers are paid for.
        if not (store.get(facts.RECOGNISED) or store.get(facts.CHECKED) or store.get(facts.GATHERED)):
            self.ledger.buy(TEST, ASKING, most=max(TELLING - store.answered(TEST), 0))
            with self._discarding_free_answers(store), store.transaction():
                if (shown := candidates.settled_by(store)) is not task:
                    self._become(shown, store, progress)
                store.set(facts.RECOGNISED, True)
            if shown is not task:
                return self._ask_tests(store, candidates, progress)
        self.ledger.buy(TEST, ASKING)
        if self.dataset.tests and not store.answered(TEST):
            raise TargetError(f"every test image was refused: {store.refusals(TEST)[-1][1]}")
        return task

    def _recall(self, store: Store) -> None:
        for part in sorted(set(store.parts()) - {FIRST, REPEAT}):
            for exchange in islice(store.exchanges(part), RECALLED):
                self.target.expect(exchange.query.pixels, exchange.reply)

    def _dataset(self, task: Task) -> Dataset:
        if task.name not in self._datasets:
            self._datasets[task.name] = task.dataset(self.images, self.tests, self.target.describe(), self.held_out)
        return self._datasets[task.name]

    def _check_budget(self, task: Task) -> None:
        if self.target.profile.remote and self.may_stop and not (dataset := self._dataset(task)).unasked:
            raise InputError(
                f"{self.name} answers like {task.noun}, which takes many requests to copy: say how many it may get, "
                f"such as --queries {dataset.budget()}, besides {len(dataset.tests):,} for scoring"
            )

    def _dataset_with_most_tests(self, tasks: Iterable[Task]) -> Dataset:
        datasets, objections = [], []
        for task in {task.dataset_type: task for task in tasks}.values():
            try:
                datasets.append(self._dataset(task))
            except InputError as objection:
                objections.append(objection)
        if not datasets:
            raise objections[0]
        return max(datasets, key=lambda dataset: len(dataset.tests))

    def _find_kind(self, store: Store, candidates: Candidates, progress: Progress) -> Task:
        """Plan for the first kind that the images and options suit, and plan again if the answer shows another."""
        if len({task.answer_type for task in candidates}) == 1:
            self._check_budget(candidates.possible[0])
        planned = self._open(store, candidates, progress)
        self._keep_values(planned)
        task = candidates.possible_after(store.exchange(*self._first_answer()))
        if task is planned:
            self._check_budget(task)
            self._record_kind(task, store)
        else:
            self._become(task, store, progress)
        return task

    def _become(self, task: Task, store: Store, progress: Progress) -> None:
        """Plan anew, for another kind."""
        self._check_budget(task)
        if self._keep_values(task):
            store.drop(store.parts())
        with replanning(store, task.raw):
            self._open(store, [task], progress)
            self._record_kind(task, store)
        self._recall(store)

    def _keep_values(self, task: Task) -> bool:
        """Have the target answer as this kind needs. Returns whether that has changed how it is fed."""
        self.target.keep_values(task.raw)
        return bool(self._feeding and self._feeding.reconsider())

    def _record_kind(self, task: Task, store: Store) -> None:
        with store.transaction():
            store.set(facts.KIND, task.name)
            store.set(facts.FEED, self.target.describe().feed)

    def _open(self, store: Store, tasks: Iterable[Task], progress: Progress) -> Task:
        """Read the images for the first of these tasks that they suit, and write down what it will ask."""
        objections = []
        for task in tasks:
            try:
                self.dataset = self._dataset(task)
                self.dataset.recall(store)
                self.dataset.check(progress)
                self.ledger = Ledger(store, self.target, self.dataset.ranges, progress)
                if not (store.planned(TEST) or store.planned(draw_part(1))):
                    with store.transaction():
                        self._plan(store, task)
            except InputError as objection:
                objections.append(objection)
            else:
                self._objection = next(iter(objections), None)
                return task
        raise self._objection or objections[0]

    def _plan(self, store: Store, task: Task) -> None:
        dataset, profile = self.dataset, self.target.describe()
        task.public.check(dataset.pool(1))
        top = self.top(task, dataset)
        sure = ladder.rungs(task, top)[0] if self.may_stop else top
        self.ledger.plan(TEST, dataset.test_queries(), len(dataset.tests))
        for draw in range(1, self.settings.draws + 1):
            self.ledger.plan(draw_part(draw), islice(self.opening(task, dataset, draw) or (), sure), top)
        dataset.record(store)
        store.warn(dataset.warnings)
        store.set(facts.SOURCE, "remote" if profile.remote else "local")
        store.set(facts.GENERATED, dataset.generated)
        store.set(facts.RANGES, dataset.ranges)
        store.set(facts.ADAPTIVE, task.recipe.adaptive or (self.may_stop and task.recipe.climbs))

    def _first_answer(self) -> tuple[str, int]:
        """Its part and position. It is asked for alone, and the next image takes the place of one that is refused."""
        store, part = self.ledger.store, TEST if self.dataset.tests else draw_part(1)
        while not (place := store.first_answered()):
            if not store.unanswered(part):
                reason = store.refusals(part)[-1][1]
                store.forget_refusals(part)
                raise TargetError(reason)
            self.ledger.buy(part, "Asking for a first answer", most=1)
        return place

    @contextmanager
    def _discarding_free_answers(self, store: Store) -> Iterator[None]:
        """A local answer cost nothing, so it makes way for the corrected command. A service's is kept."""
        try:
            yield
        except CopyriskError:
            if not (self.target.profile.remote and store.answered()):
                _forget(store)
            raise


def _is_settled(run: Run, store: Store) -> bool:
    """Whether the attack has begun, so that the kind can no longer change."""
    return bool(run.finished or store.get(facts.CHECKED) or store.get(facts.GATHERED))


def _forget(store: Store) -> None:
    """Drop the answers, with all that was learned from them."""
    store.drop(store.parts())
    store.set(facts.KIND, None)
    store.set(facts.RECOGNISED, None)
    store.set(facts.NOISE, None)
    store.set(facts.WARNINGS, None)
