"""Evidence of a mark, and its p-value.

Evidence is worked out without the key. So for a suspect that never saw the key, only the key is random, and each bound
holds whatever the suspect is. No model of innocent suspects is needed.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import ndtr, pdtrc

from copyrisk.defences.keys import Secret

CONVINCING = 1e-6
# No sum of fair signs has a tail more than so many times the normal one (Bentkus and Dzindzalieva, 2015).
TAIL = 3.18
CHANGED_SHARE = 0.005  # of labels


class Pattern(BaseModel):
    """A mark is a sum of parts with keyed signs. `weights` say how much of each part the suspect shows."""

    name: str
    purpose: str  # of the signs
    weights: list[float]

    def p_value(self, secret: Secret) -> float:
        """A bound on the chance that fair signs agree with the weights as well as the customer's do."""
        return min(TAIL * float(ndtr(-secret.signs(self.purpose, len(self._unit)) @ self._unit)), 1)

    @cached_property
    def _unit(self) -> NDArray[np.float64]:
        return np.array(self.weights) / (np.linalg.norm(self.weights) or 1)


class Disagreement(BaseModel):
    image: str  # its digest
    label: int  # the model's
    suspect: int


class Changes(BaseModel):
    """The different images on which the suspect's label is not the model's, but one that a mark might have given."""

    name: str
    disagreements: list[Disagreement]

    def p_value(self, secret: Secret) -> float:
        """Well past their mean, a count of rare independent events has a lighter tail than Poisson's."""
        hits = sum(changed_label(secret, one.image, one.label) == one.suspect for one in self.disagreements)
        expected = sum(CHANGED_SHARE / max(one.label, 1) for one in self.disagreements)
        return float(pdtrc(hits - 1, expected)) if hits >= expected + 2 else 1


Evidence = Pattern | Changes


def changed_label(secret: Secret, image: str, label: int) -> int:
    """Usually the label itself. A lower class is sure to exist, and so is class 1, so no count of classes is needed."""
    chance = secret.fraction(f"label {image}")
    if chance >= CHANGED_SHARE:
        return label
    return int(chance / CHANGED_SHARE * label) if label else 1


def could_be_changed(label: int, other: int) -> bool:
    return other < label or (label, other) == (0, 1)


def corrected(evidence: Sequence[Evidence], secret: Secret, times: int = 1) -> float:
    """The least p-value, times the number of tests, and `times` more for any others that were made."""
    return min(min((one.p_value(secret) for one in evidence), default=1) * max(len(evidence), 1) * times, 1)


def pattern(name: str, purpose: str, weights: NDArray[np.floating]) -> Pattern:
    """The weights are rounded, so that the record of them is short and gives the very same p-value."""
    return Pattern(name=name, purpose=purpose, weights=np.nan_to_num(weights).astype(float).round(3).ravel().tolist())


def levelled(weights: NDArray[np.floating]) -> NDArray[np.floating]:
    """In units of their median size, and clipped at twice that. The largest are mostly a copy's own bias."""
    sizes = np.abs(weights[weights != 0])
    return np.clip(weights / np.median(sizes), -2, 2) if sizes.size else weights
