"""The whole story, for every kind of model: gather answers, fit copies, score them, record the verdict."""

import os
import tempfile
from pathlib import Path
from typing import Unpack

from copyrisk.arguments import public
from copyrisk.devices import isolated, on_device
from copyrisk.errors import InputError
from copyrisk.images.degrade import Degradation
from copyrisk.images.sources import Source
from copyrisk.pipeline.attempts import Attempts
from copyrisk.pipeline.candidates import Candidates
from copyrisk.pipeline.command import command_line
from copyrisk.pipeline.comparison import compared
from copyrisk.pipeline.cost import Cost, cost
from copyrisk.pipeline.curve import priced
from copyrisk.pipeline.fitting import Fitter
from copyrisk.pipeline.judging import judged
from copyrisk.pipeline.live import Live
from copyrisk.pipeline.paired import Paired, test_folders
from copyrisk.pipeline.reused import Reused
from copyrisk.pipeline.source import AnswerSource
from copyrisk.progress import Progress, silent
from copyrisk.reports.page import write_report
from copyrisk.runs import facts
from copyrisk.runs.folder import Run, RunLike
from copyrisk.runs.result import Result
from copyrisk.runs.store import Store
from copyrisk.settings import Device, Options, Settings
from copyrisk.targets.feed import Feed, FeedOptions, split_options
from copyrisk.targets.load import Model

Folder = str | os.PathLike[str]
Pair = tuple[Source, Source]


class AuditOptions(Options, FeedOptions, total=False):
    """How the audit is run, and how its target is fed."""


@public
def audit(
    target: Model | None = None,
    images: Source | None = None,
    *,
    test: Source | None = None,
    pair: Pair | None = None,
    test_pair: Pair | None = None,
    reuse: RunLike | None = None,
    out: Folder | None = None,
    fresh: bool = False,
    device: Device | None = None,
    progress: Progress = silent,
    **options: Unpack[AuditOptions],
) -> Result:
    """Copy a model from its answers, and say how well that went.

    Give a `target` with `images`, or a before/after `pair`, or an earlier run to `reuse`. The same call on the same
    `out` resumes it, a higher `queries` goes on from where it ended, and `fresh` sets aside what `out` holds.
    Without `out`, the run goes to a new temporary folder. With `images="generated"`, the attack asks only about made
    pictures, and `test` is needed.

    Raises `InputError` for bad input and `TargetError` if the model fails. Neither loses an answer.
    """
    feed, others = split_options(options)
    given, earlier = Settings.of(others), None if reuse is None else Run.open(reuse)
    with on_device(device), _source(target, images, test, pair, test_pair, earlier, given, feed) as source, isolated():
        candidates = Candidates(source.settings, source.module, source.kind)
        identity = source.identity.with_options(candidates.options())
        run = Run(Path(tempfile.mkdtemp(prefix="copyrisk-") if out is None else out).expanduser())
        if earlier and run.path.resolve() == earlier.path.resolve():
            raise InputError("--reuse needs another --out than the run that it reuses")
        paths = {"images": images, "test": test, "pair": pair, "test_pair": test_pair}
        command = command_line(target, paths | {"reuse": earlier and earlier.path, "out": run.path}, given, feed)
        with run.claimed(source.name, identity, fresh=fresh) as store:
            source.resume(store)
            source.settle_feed(run, store, candidates, progress)
            source.check_unchanged(run, store)
            run.go_on(identity)
            if not run.finished:
                run.finish(_attack(run, store, source, candidates, command, progress))
            elif given.price not in (None, run.result().price):
                run.finish(priced(run.result(), given.price).model_copy(update={"command": command}))
            result = run.result()
            if not result.report.exists():
                write_report(run)
    return result


def _attack(
    run: Run, store: Store, source: AnswerSource, candidates: Candidates, command: str, progress: Progress
) -> Result:
    # The first answer shows the kind of model. The test answers are stored where no attack can reach them.
    task = source.gather(store, candidates, progress)
    if not store.get(facts.CHECKED):
        source.check_answers(store, task)
        store.set(facts.CHECKED, True)

    # At each rung, the recipe is handed an oracle, a pool and a budget, and returns a copy.
    fitter, oracles = Fitter(run, store, task, progress), [source.oracle(store, task, 1)]
    draws = [fitter.climb(1, oracles[0], may_stop=source.may_stop)]
    top = draws[0].climb[-1].queries
    for draw in range(2, source.settings.draws + 1):  # The other draws climb as far as the first.
        oracles.append(source.oracle(store, task, draw).up_to(top))
        draws.append(fitter.climb(draw, oracles[-1], may_stop=False))
    source.finish(store)

    # The copies and the no-query baselines are scored on the test answers.
    evaluation = task.evaluation(run, store)
    verdict = judged(task, evaluation, draws, oracles[0].up_to(top), top < oracles[0].budget, command, progress)
    if not task.defences:
        return verdict.result

    # Each defence is put round the stored answers, and informed attackers try again.
    return compared(verdict.result, Attempts(fitter, evaluation, oracles, verdict))


@public
def dry_run(
    target: Model,
    images: Source,
    *,
    test: Source | None = None,
    out: Folder | None = None,
    fresh: bool = False,
    **options: Unpack[AuditOptions],
) -> Cost:
    """How many queries `audit` would send, scoring included. Sends nothing and writes nothing."""
    feed, others = split_options(options)
    with Live(target, images, test, Settings.of(others), feed) as live, isolated():
        candidates, run = Candidates(live.settings, live.module, live.kind), Run(Path(out or "").expanduser())
        if begun := bool(out and not fresh and run.ledger.exists()):
            run.check_same(live.identity.with_options(candidates.options()))
        return cost(live, candidates, run if begun else None)


def _source(
    target: Model | None,
    images: Source | None,
    test: Source | None,
    pair: Pair | None,
    test_pair: Pair | None,
    earlier: Run | None,
    settings: Settings,
    feed: Feed,
) -> AnswerSource:
    Degradation.parse(settings.degrade)
    named: AnswerSource | None = None
    if pair is not None:
        if target is not None or images is not None:
            raise InputError("give either a TARGET with --images, or --pair, not both")
        if feed.options():
            raise InputError(f"{feed.options()[0]} says how a TARGET is fed, and --pair has none")
        named = Paired(pair, test_pair if test is None else test_folders(test), settings)
    elif test_pair is not None:
        raise InputError("--test-pair goes with --pair; a target answers --test images itself")
    elif target is not None:
        if images is None:
            raise InputError("give --images: inputs that an attacker could get, or `generated` for one who has none")
        named = Live(target, images, test, settings, feed)
    if earlier:
        return Reused(earlier, named, settings, feed)
    if named is None:
        raise InputError("give a TARGET with --images, or --pair INPUT OUTPUT")
    return named
