"""The audit of a model that answers a picture with a few real values."""

from typing import ClassVar

from copyrisk.defences.specs import Catalogue
from copyrisk.runs.store import Exchange
from copyrisk.tasks.number.defences import Noise, Round
from copyrisk.tasks.number.evaluation import NumberCopy, NumberEvaluation
from copyrisk.tasks.number.r2 import R2
from copyrisk.tasks.transfer.numbers import NumberFormat
from copyrisk.tasks.transfer.task import VectorTask


class NumberTask(VectorTask):
    noun, metric = "a model that gives numbers", R2
    format_type, copy_type, evaluation_type = NumberFormat, NumberCopy, NumberEvaluation
    catalogue: ClassVar[Catalogue] = {"round": Round, "noise": Noise}

    @classmethod
    def recognises(cls, first: Exchange) -> bool:
        """It takes several answers to tell a number from the score of a class."""
        return False
