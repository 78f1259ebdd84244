"""How long work tells its caller where it stands."""

from collections.abc import Callable

# Called with the name of the stage and the fraction of it that is done.
Progress = Callable[[str, float], None]


class FittingStage(str):
    """The name of a stage in which a network is being trained."""


class ScoringStage(str):
    """The name of a stage in which copies are being scored."""


FITTING, SCORING = FittingStage("Fitting"), ScoringStage("Scoring")


def silent(stage: str, done: float) -> None:
    """Shows nothing."""
