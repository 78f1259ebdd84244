"""What an audit would send, worked out without sending anything."""

from dataclasses import dataclass, field, replace

from copyrisk.errors import InputError
from copyrisk.pipeline.candidates import Candidates
from copyrisk.pipeline.freshness import needs_check
from copyrisk.pipeline.live import TELLING, Live
from copyrisk.progress import silent
from copyrisk.runs import facts
from copyrisk.runs.folder import Run
from copyrisk.runs.store import Store
from copyrisk.tasks.base import Task


@dataclass(frozen=True)
class Cost:
    """`queries` are the attack's, over all draws. A local model's repeated queries are free, and are not counted."""

    queries: int
    evaluation_queries: int
    stored: int  # of these, already in the run folder
    checks: int = 0  # stored queries that a service is asked again, to see that its model is still the same
    at_most: bool = False  # whether validation may stop the attack before it has sent them all
    otherwise: dict[str, "Cost"] = field(default_factory=dict)  # the most that it costs if it is of another kind

    @property
    def to_send(self) -> int:
        return max(self.queries + self.evaluation_queries - self.stored, 0) + self.checks


def cost(live: Live, candidates: Candidates, run: Run | None) -> Cost:
    """`run` is the folder of an audit that has begun."""
    stored, checks, tasks = 0, 0, candidates.possible
    if run:
        with Store(run.ledger) as store:
            live.resume(store)
            stored, kind = store.answered(), store.get(facts.KIND)
        checks = int(bool(stored) and live.target.profile.remote and needs_check(live.target, run))
        tasks = [candidates.named(kind)] if kind else tasks
    costs, objections = dict[str, Cost](), []
    for task in tasks:
        try:
            attack, tests = _queries(live, task, check=not costs)
            if costs:  # The first queries are sent as the first kind would send them, and may be of no use to another.
                tests += min(TELLING, next(iter(costs.values())).evaluation_queries) if task.raw else 1
            costs[task.name] = Cost(attack, tests, stored, checks, live.may_stop and task.recipe.climbs)
        except InputError as objection:
            objections.append(objection)
    if not costs:
        raise objections[0]
    first = costs.pop(next(iter(costs)))
    return replace(first, otherwise=costs)


def _queries(live: Live, task: Task, check: bool) -> tuple[int, int]:
    dataset = task.dataset(live.images, live.tests, live.target.profile, live.held_out)
    if check:  # Reading every image is too slow for a kind that the model may well not be.
        dataset.check(silent)
    # A recipe that climbs makes more queries when the images run out.
    openings = (None if task.recipe.climbs else live.opening(task, dataset, n + 1) for n in range(live.settings.draws))
    attack = sum(live.top(task, dataset) if queries is None else sum(1 for _ in queries) for queries in openings)
    return attack, len(dataset.tests) + live.target.profile.remote
