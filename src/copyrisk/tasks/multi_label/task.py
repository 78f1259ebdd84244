"""The audit of a model that answers a picture with any number of tags."""

from typing import ClassVar

from copyrisk.defences.specs import Catalogue
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Exchange, Store
from copyrisk.tasks.multi_label.answers import TagFormat
from copyrisk.tasks.multi_label.defences import Hard, Noise, Round
from copyrisk.tasks.multi_label.evaluation import TagCopy, TagEvaluation
from copyrisk.tasks.multi_label.f1 import F1
from copyrisk.tasks.transfer.task import VectorTask


class TagTask(VectorTask):
    noun, metric = "a multi-label model", F1
    format_type, copy_type, evaluation_type = TagFormat, TagCopy, TagEvaluation
    catalogue: ClassVar[Catalogue] = {"hard": Hard, "round": Round, "noise": Noise}

    @classmethod
    def recognises(cls, first: Exchange) -> bool:
        """It takes several answers to tell tags from classes."""
        return False

    def degenerate(self, store: Store) -> str | None:
        answers, replies = TagFormat(store), store.replies(TEST)
        answers.meet(replies)
        given = {TagCopy.measure.decide(answers.logits(reply), answers.columns) for reply in replies}
        return "every test image got the same tags, or none" if len(given) == 1 else None
