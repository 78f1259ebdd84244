"""Where a sweep looks at ground truth: to train on it for comparison, or to score against it."""

from pathlib import Path
from typing import Any

from copyrisk.errors import InputError
from copyrisk.images.sources import Source
from copyrisk.pipeline.candidates import Candidates
from copyrisk.pipeline.live import Live
from copyrisk.progress import silent
from copyrisk.registry import kind_named
from copyrisk.runs import facts
from copyrisk.runs.folder import Run
from copyrisk.runs.parts import TEST, draw_part
from copyrisk.runs.result import Result
from copyrisk.settings import Settings
from copyrisk.targets.base import Reply
from copyrisk.targets.feed import split_options
from copyrisk.targets.load import Model
from copyrisk.tasks.base import task_type


def clean_answers(folder: Path, target: Model, images: Source, test: Source | None = None, **options: Any) -> Path:
    """A run to reuse, with the very queries that the target would get, and the clean images as their answers."""
    feed, others = split_options(options)
    settings = Settings.of(others)
    with (
        Live(target, images, test, settings, feed) as live,
        Run(folder).claimed("the clean images", live.identity.with_options(settings.values())) as store,
    ):
        task = Candidates(settings, live.module, live.kind).possible[0]
        dataset = task.dataset(live.images, live.tests, live.target.describe())
        dataset.check(silent)
        draws = {draw_part(n): live.opening(task, dataset, n, whole=True) or () for n in range(1, settings.draws + 1)}
        for part, queries in ({TEST: dataset.test_queries()} | draws).items():
            for query in queries:
                if query.truth is None:
                    raise InputError("the key 'from_scratch' needs 'degrade'")
                store.add(part, [query], [Reply(query.truth)])
        store.warn([*dataset.warnings, "No model was asked: this network was trained on the clean images themselves."])
        store.set(facts.GENERATED, dataset.generated)
        store.set(facts.RANGES, dataset.ranges)
        store.set(facts.SOURCE, "local")
        store.set(facts.KIND, task.name)
        store.set(facts.GATHERED, True)
    return folder


def against_truth(result: Result, test: Source, truth: Source) -> dict[str, float]:
    """The mean scores of target and copies against `truth`, which is paired with the test images."""
    target, copied = task_type(kind_named(result.kind)).against_truth(Run(result.run), test, truth)
    return {"target_to_truth": target, "copy_to_truth": copied}
