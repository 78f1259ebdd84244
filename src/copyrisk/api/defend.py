"""Put a measured defence round a model."""

import os
import warnings
from typing import Unpack

import numpy as np
from torch import nn

from copyrisk.arguments import public
from copyrisk.attacks.answers import AnswerFormat
from copyrisk.defences.base import DefenceFunction
from copyrisk.defences.module import Defended
from copyrisk.errors import InputError
from copyrisk.pipeline.candidates import Candidates
from copyrisk.pipeline.feeding import feed_as_in
from copyrisk.runs.folder import Run, RunLike
from copyrisk.runs.store import Exchange
from copyrisk.settings import Plugin, Settings
from copyrisk.targets.feed import FeedOptions, only_feed
from copyrisk.targets.load import Model, open_target
from copyrisk.targets.local import LocalTarget


@public
def defend(
    model: Model,
    spec: Plugin,
    *,
    kind: str | None = None,
    key: str | bytes | None = None,
    logits: bool | None = None,
    run: RunLike | None = None,
    **options: Unpack[FeedOptions],
) -> Defended:
    """`model` with the defence that `--defence SPEC` measures, as a module that can be served or audited.

    `key` seeds a random defence, so that its answers repeat. A classifier's scores count as probabilities if all lie
    in [0, 1] and otherwise as logits, unless `logits` says which they are. The model is fed as the `options` say,
    or as it was in the audit `run`. Its kind is `kind`, or that audit's, or else what its first answer shows.
    """
    if spec == "all":
        raise InputError("name one defence; for several, wrap one defended model in the next")
    target = open_target(model, only_feed(options))
    if not isinstance(target, LocalTarget):
        target.close()
        raise InputError("a defence goes round the model inside its service, not round the service's URL")
    if run is not None:
        feed_as_in(Run.open(run), target)
        kind = kind or Run.open(run).result().kind
    if target.feed_in_doubt and not target.feed.scaled:
        advice = "pass an audit of it as run=, or input_range="
        warnings.warn(f"{target.profile.name} does not say how it is fed, so it gets 0 to 1: {advice}", stacklevel=3)
    candidates = Candidates(Settings(kind=kind, defence=(spec,)), None, target.profile.kind)
    target.keep_values(bool(kind or target.profile.kind) and candidates.possible[0].raw)

    def recognise(first: Exchange) -> tuple[DefenceFunction, AnswerFormat]:
        task = candidates.shown_by(first)
        target.keep_values(task.raw)
        (defence,) = task.defences.values()
        return defence, task.served_format(logits)

    rng = np.random.default_rng(list(os.fsencode(key)) if key else None)
    return Defended(target, model if isinstance(model, nn.Module) else None, recognise, rng)
