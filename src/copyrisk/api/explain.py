"""Why a model can be copied: probe it, get a copy, probe that, and measure the images as queries."""

import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from copyrisk.api.audit import audit
from copyrisk.arguments import public
from copyrisk.devices import isolated, on_device
from copyrisk.errors import InputError
from copyrisk.images.degrade import Degradation
from copyrisk.images.generated import means_generated
from copyrisk.images.sources import Source
from copyrisk.pipeline.candidates import Candidates
from copyrisk.pipeline.command import command_line
from copyrisk.pipeline.feeding import feed_as_in
from copyrisk.pipeline.freshness import ask_twice
from copyrisk.pipeline.live import Live
from copyrisk.progress import Progress, silent
from copyrisk.runs import facts
from copyrisk.runs.folder import Run, RunLike
from copyrisk.runs.ledger import Ledger
from copyrisk.runs.store import Store
from copyrisk.runs.verdict import FEWEST_SAMPLES
from copyrisk.settings import Device, Settings, Size
from copyrisk.targets.feed import FeedOptions, only_feed
from copyrisk.targets.fingerprint import of_files
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.load import Model
from copyrisk.targets.local import LocalTarget
from copyrisk.tasks.image.copy import ImageCopy
from copyrisk.tasks.image.explain.findings import Findings
from copyrisk.tasks.image.explain.page import write_explanation
from copyrisk.tasks.image.explain.probes import Responses, buy_probes, not_for_classifiers, plan_probes
from copyrisk.tasks.image.explain.queries import LEAST_SIDE, Queries
from copyrisk.tasks.image.explain.result import Explanation, Folder

PROBES = 32
KIND = "image"  # the only one whose answers have a receptive field


@public
def explain(
    target: Model,
    images: Source,
    *,
    out: str | os.PathLike[str] | None = None,
    run: RunLike | None = None,
    degrade: str | None = None,
    probes: int = PROBES,
    probe_size: int | None = None,
    query_size: str | Size | list[int] | None = None,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    fresh: bool = False,
    device: Device | None = None,
    progress: Progress = silent,
    **options: Unpack[FeedOptions],
) -> Explanation:
    """Measure how far an image-to-image model and its copy look, and how much each image would show as a query.

    The copy is that of the audit `run`, or else is made here. The same call on the same `out` resumes it.
    Without `out`, the result goes to a new temporary folder.

    Raises `InputError` for bad input and `TargetError` if the model fails. Neither loses an answer.
    """
    feed = only_feed(options)
    fit: Any = {"degrade": degrade, "query_size": query_size, "seconds": seconds, "steps": steps, "seed": seed}
    settings = Settings.of(fit)
    _check(settings, probes, probe_size, run)
    if means_generated(images):
        raise InputError("explain needs real images, and a folder of that name is ./generated")
    images = list(images) if isinstance(images, Iterator) else images  # they are listed again for the copy
    with on_device(device), Live(target, images, None, settings, feed) as live, isolated():
        if live.kind not in (None, KIND):
            raise not_for_classifiers(live.name)
        given = None if run is None else Run.open(run)
        settings = _agreed(given, live) if given else settings
        folder = Folder(Path(tempfile.mkdtemp(prefix="copyrisk-") if out is None else out).expanduser())
        own = {"probes": probes, "probe_size": probe_size, "run": given and of_files([given.copy()])}
        words = {"probes": None if probes == PROBES else str(probes), "probe_size": probe_size and str(probe_size)}
        paths = {"images": images, "run": given and given.path, "out": folder.path}
        command = command_line(target, words | paths, settings, feed).replace("audit", "explain", 1)
        with folder.claimed(live.name, live.identity.with_options(settings.values() | own), fresh=fresh) as store:
            stored = store.answered() + folder.audit.answers()
            # With the split of its own audit, which then works out the same feed.
            fit["test_count"] = min(FEWEST_SAMPLES, len(live.images) // 2) or None  # no more than an interval needs
            _settle_feed(live, folder, store, given, replace(settings, test_count=fit["test_count"]), progress)
            live.check_unchanged(folder, store)
            if not folder.record.exists():
                progress("Reading images", 0)
                queries = Queries(live.images, settings, live.target.describe())
                candidates = queries.candidates(folder.samples)
                ledger = Ledger(store, live.target, queries.dataset.ranges, progress)
                if not store.parts():
                    plan_probes(ledger, *queries.probes(probes, probe_size))
                buy_probes(ledger, partial(ask_twice, ledger, counted=True))
                copied = given or _own_audit(target, images, folder.audit, fit | dict(options), progress)
                progress("Probing the copy", 0)
                responses = Responses(store, ImageCopy.load(copied.copy()))
                found = Findings(folder, queries, responses, copied.result()).explanation(candidates, command)
                folder.write(folder.record.name, found.model_dump_json(indent=2))
            found = folder.explanation()
            if not found.report.exists():
                write_explanation(folder)
            return found.model_copy(update={"sent": store.answered() + folder.audit.answers() - stored})


def _check(settings: Settings, probes: int, probe_size: int | None, run: RunLike | None) -> None:
    Degradation.parse(settings.degrade)
    if probes < 1:
        raise InputError(f"--probes must be a positive number, not {probes}")
    if probe_size is not None and probe_size < LEAST_SIDE:
        raise InputError(f"--probe-size must be {LEAST_SIDE} or more, not {probe_size}")
    if run is not None and (settings.seconds or settings.steps):
        raise InputError("--seconds and --steps are for a new copy, so they cannot go with --run")


def _agreed(run: Run, live: Live) -> Settings:
    """The audit must be of this target. Its degradation carries over if the images are the same too."""
    identity = run.manifest().identity
    if run.result().kind != KIND:
        raise not_for_classifiers(f"the target of {run.path}")
    if identity.target not in (None, live.identity.target):
        raise InputError(f"{run.path} holds the copy of another model than {live.name}")
    inherited = identity.options.get("degrade") if identity.images == live.identity.images else None
    return replace(live.settings, degrade=live.settings.degrade or (str(inherited) if inherited else None))


def _settle_feed(
    live: Live, folder: Folder, store: Store, run: Run | None, split: Settings, progress: Progress
) -> None:
    """The model is fed as it was in the audit `run`, if there is one."""
    if run and isinstance(live.target, LocalTarget):
        feed_as_in(run, live.target)
    live.settle_feed(folder, store, Candidates(split, live.module, KIND), progress)
    store.set(facts.FEED, live.target.profile.feed)


def _own_audit(target: Model, images: Source, run: Run, options: Any, progress: Progress) -> Run:
    """Only the copy is wanted, so odd answers do not stop it."""
    if isinstance(target, Endpoint) and target.rate:
        time.sleep(1 / target.rate)  # the audit keeps its own pace, and knows nothing of the last probe
    audit(target, images, out=run.path, queries=1, trust_answers=True, progress=progress, **options)
    return run
