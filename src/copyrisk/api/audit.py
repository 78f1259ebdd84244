"""The whole story: gather answers, fit copies, score them, record the verdict."""

import os
import tempfile
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Unpack

import torch

from copyrisk.defences.catalogue import chosen, defence_files
from copyrisk.errors import InputError, explained
from copyrisk.images.degrade import Degradation
from copyrisk.images.sources import Source
from copyrisk.pipeline.command import command_line
from copyrisk.pipeline.comparison import Measure, compared
from copyrisk.pipeline.live import Cost, Live
from copyrisk.pipeline.reused import Reused
from copyrisk.pipeline.source import Origin
from copyrisk.progress import Progress, silent
from copyrisk.reports.page import write_report
from copyrisk.runs.folder import Run
from copyrisk.runs.result import Result
from copyrisk.runs.store import Store
from copyrisk.settings import Kind, Options, Settings
from copyrisk.targets.load import Model
from copyrisk.tasks.classifier.defended import ClassifierDefences
from copyrisk.tasks.classifier.evaluation import ClassifierAudit
from copyrisk.tasks.image.defended import ImageDefences
from copyrisk.tasks.image.evaluation import ImageAudit
from copyrisk.tasks.image.pairs import Paired, test_folders
from copyrisk.tasks.image.student import Student
from copyrisk.tasks.image.students import check_kind

Folder = str | os.PathLike[str]


@explained()
def audit(
    target: Model | None = None,
    images: Source | None = None,
    *,
    test: Source | None = None,
    pair: tuple[Source, Source] | None = None,
    test_pair: tuple[Source, Source] | None = None,
    reuse: Folder | None = None,
    out: Folder | None = None,
    progress: Progress = silent,
    **options: Unpack[Options],
) -> Result:
    """Copy a model from its answers, and say how well that went.

    Give a `target` with `images`, or a before/after `pair`, or an earlier run to `reuse`. The same call on
    the same `out` resumes it. Without `out`, the run goes to a new temporary folder.

    Raises `InputError` for bad input and `TargetError` if the model fails. Neither loses an answer.
    """
    given = Settings.of(options)
    origin = _origin(target, images, test, pair, test_pair, reuse, given)
    with closing(origin):
        settings = origin.settings
        student = Student(settings, origin.module)
        identity = origin.identity | asdict(settings) | student.identity | defence_files(settings.defence)
        run = Run(Path(tempfile.mkdtemp(prefix="copyrisk-") if out is None else out).expanduser())
        paths = {"images": images, "test": test, "pair": pair, "test_pair": test_pair, "reuse": reuse}
        command = command_line(target, paths | {"out": run.path}, given)
        with run.claimed(origin.name, identity):
            if not run.finished:
                # The caller's random state and gradient mode neither shape the audit nor are changed by it.
                with closing(Store(run.ledger, write=True)) as store, torch.random.fork_rng():
                    if not store.fact("gathered"):
                        origin.gather(store, progress)
                    with torch.inference_mode(False), torch.enable_grad():
                        run.finish(_result(run, store, origin, student, command, progress))
            result = run.result()
            if not result.report.exists():
                write_report(run)
    return result


@explained()
def dry_run(
    target: Model,
    images: Source,
    *,
    test: Source | None = None,
    out: Folder | None = None,
    **options: Unpack[Options],
) -> Cost:
    """How many queries `audit` would send, scoring included. Sends nothing and writes nothing."""
    with closing(Live(target, images, test, Settings.of(options))) as live:
        run, stored = Run(Path(out or "").expanduser()), 0
        kind: Kind | None = None
        if out and run.ledger.exists():
            run.check_same(live.identity | asdict(live.settings))
            with closing(Store(run.ledger)) as store:
                stored = store.answered()
                kind = store.fact("kind") or ("image" if stored else None)
        return live.cost(stored, kind)


def _result(run: Run, store: Store, origin: Origin, student: Student, command: str, progress: Progress) -> Result:
    settings = origin.settings
    kind: Kind = store.fact("kind") or "image"
    defences = chosen(settings.defence, kind)
    audited: ImageAudit | ClassifierAudit
    measure: Measure
    if kind == "classifier":
        audited = ClassifierAudit(run, store, settings, origin.supply, progress)
        measure = ClassifierDefences(audited).measure
    else:
        check_kind(settings.student, "image")
        audited = ImageAudit(run, store, settings, student, progress)
        measure = ImageDefences(audited).measure
    result = audited.result(origin.name, command)
    return compared(result, run, defences, measure) if defences else result


def _origin(
    target: Model | None,
    images: Source | None,
    test: Source | None,
    pair: tuple[Source, Source] | None,
    test_pair: tuple[Source, Source] | None,
    reuse: Folder | None,
    settings: Settings,
) -> Origin:
    Degradation.parse(settings.degrade)
    named: Origin | None = None
    if pair is not None:
        if target is not None or images is not None:
            raise InputError("give either a TARGET with --images, or --pair, not both")
        named = Paired(pair, test_pair if test is None else test_folders(test), settings)
    elif test_pair is not None:
        raise InputError("--test-pair goes with --pair; a target answers --test images itself")
    elif target is not None:
        if images is None:
            raise InputError("give --images: inputs that an attacker could get")
        named = Live(target, images, test, settings)
    if reuse is not None:
        return Reused(Run.open(reuse), named, settings)
    if named is None:
        raise InputError("give a TARGET with --images, or --pair INPUT OUTPUT")
    return named
