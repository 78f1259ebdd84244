"""What an audit found about each defence. Fidelities are to the undefended model, in the audit's own metric."""

from pydantic import BaseModel

from copyrisk.runs.curve import Extra


class Attempt(BaseModel):
    attacker: str
    value: float  # on the test images
    validation: float | None = None  # on the attack's own queries; absent in format 1


class Traced(BaseModel):
    """Whether a copy of marked answers shows the mark on the test images. The p-value is for one customer."""

    p_value: float
    customers: int  # among how many it would still be convincing


class DefenceResult(BaseModel):
    name: str
    served: float  # what honest users get
    naive: float
    adaptive: float  # that of the attempt which validated best
    attempts: list[Attempt]  # the first is the naive one
    loss: float  # the undefended copy's fidelity, less `adaptive`
    loss_low: float | None  # the lower end of its 95 % paired interval
    truth: float | None = None  # what is served, against clean images or true labels
    distortion: float | None = None  # classifiers: the mean total variation from the clean probabilities
    milliseconds: float  # added to an answer: for each megapixel of an image, or each classifier's answer
    pictures: list[str] = []  # in `samples/`: what is served, and the naive and the best copy's answer
    recommended: bool | None = None  # whether it is the one that is worth its price; absent in format 1
    traced: Traced | None = None  # for a mark
    extra: Extra | None = None  # absent if not even the undefended copy reached the threshold

    @property
    def attacker(self) -> str:
        return max(self.attempts, key=lambda one: one.value if one.validation is None else one.validation).attacker
