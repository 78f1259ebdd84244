"""Put a measured defence round a model."""

import os

import numpy as np
from torch import nn

from copyrisk.arguments import public
from copyrisk.attacks.answers import AnswerFormat
from copyrisk.defences.base import DefenceFunction
from copyrisk.defences.module import Defended
from copyrisk.errors import InputError
from copyrisk.pipeline.candidates import Candidates
from copyrisk.settings import Plugin, Settings
from copyrisk.targets.base import Reply
from copyrisk.targets.load import Model, open_target


@public
def defend(model: Model, spec: Plugin, *, key: str | bytes | None = None, logits: bool | None = None) -> Defended:
    """`model` with the defence that `--defence SPEC` measures, as a module that can be served or audited.

    `key` seeds a random defence, so that its answers repeat. A classifier's scores count as probabilities if all lie
    in [0, 1] and otherwise as logits, unless `logits` says which they are.
    """
    if spec == "all":
        raise InputError("name one defence; for several, wrap one defended model in the next")
    target = open_target(model)
    if target.profile.remote:
        target.close()
        raise InputError("a defence goes round the model inside its service, not round the service's URL")
    candidates = Candidates(Settings(defence=(spec,)), None, target.profile.kind)

    def recognise(first: Reply) -> tuple[DefenceFunction, AnswerFormat]:
        task = candidates.shown_by(first.answer)
        (defence,) = task.defences.values()
        return defence, task.served_format(logits)

    rng = np.random.default_rng(list(os.fsencode(key)) if key else None)
    return Defended(target, model if isinstance(model, nn.Module) else None, recognise, rng)
