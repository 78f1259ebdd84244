"""A defence that stops no copy, but lets the owner trace one."""

from typing import Self

from pydantic import PrivateAttr

from copyrisk.defences.base import Defence
from copyrisk.defences.keys import Secret


class Mark(Defence, frozen=True):
    """Each kind has its own. What it serves depends on nothing but its secret, the image and the model's answer.

    The secret is no setting, so it reaches no spec, result or report. An audit tries it with a secret of no value.
    """

    hinders = False
    _secret: Secret = PrivateAttr(Secret.of(b"an audit's trial"))

    @property
    def secret(self) -> Secret:
        return self._secret

    def keyed(self, secret: Secret) -> Self:
        keyed = self.model_copy()
        keyed._secret = secret  # type: ignore[misc]
        return keyed

    def for_labels(self) -> "Mark":
        """The mark for a model that gives only labels."""
        return self
