"""Put a measured defence round a model."""

from copyrisk.defences.base import Chance, secret_key
from copyrisk.defences.wrapper import Defended
from copyrisk.errors import InputError, explained
from copyrisk.targets.load import Model, open_target
from copyrisk.targets.local import LocalTarget


@explained()
def defend(model: Model, spec: str, *, key: str | bytes | None = None, logits: bool | None = None) -> Defended:
    """`model` with the defence that `--defence SPEC` measures, as a module that can be served or audited.

    Without `key`, it is COPYRISK_KEY, or else a new random one for each call of this function. A
    classifier's scores count as logits unless they sum to at most one and none is negative, or `logits` says.
    """
    if not callable(model):
        target = open_target(model)
        if not isinstance(target, LocalTarget):
            target.close()
            raise InputError("a defence goes round the model inside its service, not round the service's URL")
        model = target.run
    return Defended(model, spec, Chance(secret_key(key)), logits)
