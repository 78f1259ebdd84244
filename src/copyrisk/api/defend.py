"""Put a measured defence round a model."""

import os
import warnings
from typing import Unpack

import numpy as np
from torch import nn

from copyrisk.arguments import public
from copyrisk.attacks.answers import AnswerFormat
from copyrisk.defences.base import DefenceFunction
from copyrisk.defences.keys import Secret, kept_key
from copyrisk.defences.mark import Mark
from copyrisk.defences.module import Defended
from copyrisk.errors import InputError
from copyrisk.pipeline.candidates import Candidates
from copyrisk.pipeline.feeding import feed_as_in
from copyrisk.runs.folder import Run, RunLike
from copyrisk.runs.store import Exchange
from copyrisk.settings import Plugin, Settings
from copyrisk.targets.base import Prediction
from copyrisk.targets.feed import FeedOptions, only_feed
from copyrisk.targets.load import Model, open_target
from copyrisk.targets.local import LocalTarget
from copyrisk.targets.vectors import embedding_likeness


@public
def defend(
    model: Model,
    spec: Plugin,
    *,
    kind: str | None = None,
    key: str | bytes | None = None,
    customer: str | None = None,
    logits: bool | None = None,
    run: RunLike | None = None,
    **options: Unpack[FeedOptions],
) -> Defended:
    """`model` with the defence that `--defence SPEC` measures, as a module that can be served or audited.

    For the spec `mark`, `key` is yours to keep, or else is read from COPYRISK_KEY, and each `customer` gets another
    mark. For a random defence, `key` only makes its answers repeat. A classifier's scores count as probabilities if
    all lie in [0, 1] and otherwise as logits, unless `logits` says which. The model is fed as the `options` say,
    or as it was in the audit `run`. Its kind is `kind`, or that audit's, or else what its first answer shows.
    """
    if spec == "all":
        raise InputError("name one defence; for several, wrap one defended model in the next")
    marks = isinstance(spec, str) and spec.partition(":")[0].strip().lower() == "mark"
    if customer is not None and not marks:
        raise InputError("customer= goes with the defence `mark`, since no other tells customers apart")
    secret = Secret.of(kept_key(key), customer or "") if marks else None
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
        if secret and isinstance(defence, Mark):
            if isinstance(answer := first.reply.answer, Prediction):
                if answer.scores is None:
                    defence = defence.for_labels()
                elif not (kind or task.raw or logits) and embedding_likeness(answer.scores[None]):
                    raise InputError("the answers may be embeddings or class scores: say which with kind=")
            defence = defence.keyed(secret)
        return defence, task.served_format(logits)

    rng = np.random.default_rng(list(os.fsencode(key)) if key else None)
    return Defended(target, model if isinstance(model, nn.Module) else None, recognise, rng)
