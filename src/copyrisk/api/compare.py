"""Has a model been copied, and from whose answers?"""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from copyrisk.api.apply import load_copy
from copyrisk.api.audit import audit
from copyrisk.arguments import public
from copyrisk.atomic import replacing
from copyrisk.defences import keys
from copyrisk.devices import isolated, on_device
from copyrisk.errors import InputError, TargetError
from copyrisk.images.degrade import Degradation
from copyrisk.images.pairs import match_pairs
from copyrisk.images.sources import Entry, Source, list_images
from copyrisk.outputs import check_replaceable, written
from copyrisk.pipeline.candidates import Candidates
from copyrisk.pipeline.feeding import feed_as_in
from copyrisk.pipeline.live import TELLING
from copyrisk.pipeline.source import images_digest
from copyrisk.progress import Progress, silent
from copyrisk.public.offers import offers
from copyrisk.registry import kind_named
from copyrisk.runs import facts
from copyrisk.runs.folder import Run, RunLike
from copyrisk.runs.manifest import Identity
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Exchange
from copyrisk.settings import NO_DEFAULTS, Device, Public, Settings
from copyrisk.targets.base import Reply, Target
from copyrisk.targets.feed import FeedOptions, only_feed
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.token import check_one_origin
from copyrisk.targets.load import Model, open_target
from copyrisk.targets.local import LocalTarget
from copyrisk.tasks.base import Task, task_type
from copyrisk.tracing import page
from copyrisk.tracing.answers import Questions, Side, side
from copyrisk.tracing.customers import Customers, customer_names
from copyrisk.tracing.finding import Answers, finding
from copyrisk.tracing.record import Comparison

FILES = ("compare.json", "report.html")


@public
def commitment(key: keys.Key | None = None) -> str:
    """A digest of the key, or of COPYRISK_KEY. Publish it with a date before you serve a mark."""
    return keys.commitment(keys.kept_key(key))


@public
def compare(
    model: Model,
    suspect: Model,
    images: Source | None = None,
    *,
    customers: Customers | None = None,
    key: keys.Key | None = None,
    public: Public | Sequence[Public] | None = None,
    run: RunLike | None = None,
    kind: str | None = None,
    degrade: str | None = None,
    queries: int | None = None,
    steps: int | None = None,
    suspect_feed: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    fresh: bool = False,
    device: Device | None = None,
    progress: Progress = silent,
    **options: Unpack[FeedOptions],
) -> Comparison:
    """Find out whether `suspect` is your unmarked `model` served again, or carries the mark of one of your `customers`.

    The suspect is any target, or a folder of its answers: to `images`, or else in `input` and `output`. It is sent only
    those images. The `options` or the audit `run` say how the model is fed, and `suspect_feed` how the suspect is. The
    same call on the same `out` sends nothing twice, whatever the key and the customers. For pictures, an unmarked copy
    is fitted for `steps`, since a mark shows better against one; 0 leaves that out.
    """
    if steps is not None and steps < 0:
        raise InputError("--steps must be 0 or more")
    names, secret = customer_names(customers), keys.given_key(key) if customers is None else keys.kept_key(key)
    settings = Settings.of(
        {"kind": kind or (run and Run.open(run).result().kind), "queries": queries, "public": public}
    )
    folder = Path(tempfile.mkdtemp(prefix="copyrisk-") if out is None else out).expanduser()
    if (folder / "run.json").exists():
        raise InputError(f"{folder} holds an audit, whose report would be replaced: choose another --out")
    check_replaceable([] if (folder / "suspect/run.json").exists() else [folder / name for name in FILES], False)
    entries, stored = _images(suspect, images, degrade)
    check_one_origin(one if isinstance(one, Endpoint) else Endpoint(one) for one in (model, suspect) if _is_remote(one))  # type: ignore[arg-type]

    with on_device(device), isolated(), ExitStack() as stack:
        own = stack.enter_context(closing(open_target(model, only_feed(options))))
        other = None if stored else stack.enter_context(closing(open_target(suspect, only_feed(suspect_feed or {}))))
        if run is not None and isinstance(own, LocalTarget):
            feed_as_in(Run.open(run), own)
        free = [offer.target for one in settings.public or () for offer in offers(one) if offer.target]
        questions = Questions(entries, Degradation.parse(degrade), own.describe().channels, stored)
        identity = Identity(images=images_digest(entries), test=images_digest(stored), options={"degrade": degrade})

        def opened(target: Target | None, place: str) -> Side:
            name = target.profile.name if target else f"the answers in {Path(str(suspect)).name}"
            return stack.enter_context(side(name, target, identity, questions, folder / place, fresh, progress))

        ours, theirs = opened(own, "model"), opened(other, "suspect")
        task = _kind_of(
            ours, Candidates(Settings(kind=settings.kind), None, own.profile.kind), settings.kind or own.profile.kind
        )
        count = settings.queries or task.tracer.requests
        ours.ask(count, "Asking your model")
        others = {f"{one.profile.name}": opened(one, f"public-{one.profile.fingerprint[-12:]}") for one in free}
        for one in (*others.values(), theirs):  # The suspect comes last, since only its requests cannot be taken back.
            _asked(one, task, count)

        progress("Comparing the answers", 0)
        answers = Answers.of(ours, theirs, others, count, task)
        effort = task.tracer.reference_steps and (task.tracer.reference_steps if steps is None else steps)
        unmarked = partial(_unmarked_copy, answers.asked, task, effort, folder, fresh, progress)
        found = finding(task, ours, theirs, answers, secret, names, folder, unmarked)
    for name, text in zip(
        FILES, (found.model_dump_json(), page.html(found, answers.asked, answers.suspect)), strict=True
    ):
        with replacing(folder / name) as unfinished:
            unfinished.write_text(text, encoding="utf-8", errors="backslashreplace")
        written(folder / name)
    return found


def _unmarked_copy(
    asked: Sequence[Exchange], task: Task, steps: int, folder: Path, fresh: bool, progress: Progress
) -> dict[str, Sequence[Reply]]:
    """Its answers share most copies' own errors. The audit that makes it is scored on the first answer alone."""
    if not steps or len(asked) < 2:
        return {}
    images = [one.query.pixels for one in asked]
    answers: list[Any] = [one.reply.answer for one in asked]
    try:
        result = audit(
            pair=(images[1:], answers[1:]), test_pair=(images[:1], answers[:1]), kind=task.name, steps=steps,
            public=NO_DEFAULTS, trust_answers=True, out=folder / f"unmarked-{len(asked)}-{steps}", fresh=fresh,
            progress=lambda stage, done: progress("Fitting an unmarked copy", done),
        )  # fmt: skip
    except (InputError, TargetError):  # Such answers cannot be copied as pictures, but may still be compared.
        return {}
    return {f"an unmarked copy of {steps:,} steps": list(load_copy(result).replies(images))}


def _is_remote(model: Model) -> bool:
    return isinstance(model, Endpoint) or (isinstance(model, str) and "://" in model)


def _images(suspect: Model, images: Source | None, degrade: str | None) -> tuple[list[Entry], list[Entry] | None]:
    """The images, and the suspect's answers to them if it is a folder of those."""
    folder = Path(suspect).expanduser() if isinstance(suspect, str | os.PathLike) and not _is_remote(suspect) else None
    if folder is None or not folder.is_dir():
        if images is None:
            raise InputError("give --images: ordinary inputs, such as the suspect's customers send")
        return list_images(images), None
    if (folder / "run.json").exists():
        raise InputError(f"{folder} is a run: to compare its copy, write that with `copyrisk export` or `apply`")
    if degrade:
        raise InputError("--degrade needs a suspect to ask, so it cannot go with stored answers")
    paired = all((folder / name).is_dir() for name in ("input", "output"))
    if images is None and not paired:
        raise InputError(f"{folder} must hold the folders `input` and `output`, or the answers to --images")
    pairs = (
        match_pairs(folder / "input", folder / "output") if paired or images is None else match_pairs(images, folder)
    )
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _kind_of(model: Side, candidates: Candidates, likely: str | None) -> Task:
    held = model.store.get(facts.KIND)
    raw = task_type(kind_named(name)).raw if (name := held or likely) else False
    model.begin(raw)
    if held:
        return candidates.named(held)
    model.ask(TELLING, "Asking your model")
    task = candidates.settled_by(model.store)
    if task.raw != raw:
        model.store.drop([TEST])
        model.begin(task.raw)
    model.store.set(facts.KIND, task.name)
    return task


def _asked(other: Side, task: Task, count: int) -> None:
    try:
        other.begin(task.raw)
    except InputError as error:
        if other.run.path.name == "suspect" and other.run.feed_sheet.exists():
            raise InputError(f"{error} (for the suspect, give each as in --suspect-feed input-range=0:1)") from error
        raise
    other.ask(count, f"Asking {other.run.manifest().target}")
