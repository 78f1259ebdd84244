"""The audit of a model that answers a picture with a class for each pixel."""

from typing import ClassVar

import numpy as np

from copyrisk.defences.specs import Catalogue
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Exchange, Store
from copyrisk.targets.base import Flag, are_logits
from copyrisk.tasks.doubts import Doubt, like
from copyrisk.tasks.likeness import holds_class_numbers, keeps_colours
from copyrisk.tasks.mask.answers import MaskFormat
from copyrisk.tasks.mask.copy import MaskCopy
from copyrisk.tasks.mask.defences import Hard
from copyrisk.tasks.mask.evaluation import MaskEvaluation
from copyrisk.tasks.mask.overlap import MEAN_IOU
from copyrisk.tasks.transfer.answers import planes_in
from copyrisk.tasks.transfer.defences import Coarse
from copyrisk.tasks.transfer.task import PlaneTask


class MaskTask(PlaneTask):
    noun, metric = "a model that gives masks", MEAN_IOU
    format_type, copy_type, evaluation_type = MaskFormat, MaskCopy, MaskEvaluation
    catalogue: ClassVar[Catalogue] = {"hard": Hard, "coarse": Coarse}

    @classmethod
    def recognises(cls, first: Exchange) -> bool:
        answer, flags = first.reply.answer, first.reply.flags
        if not isinstance(answer, np.ndarray):
            return False
        if Flag.ALPHA in flags:
            return keeps_colours(first)
        return Flag.RAW in flags and (answer.shape[2] > 1 or holds_class_numbers(answer))

    @classmethod
    def resemblance(cls, store: Store) -> Doubt | None:
        """Planes that neither are logits nor sum to one may be true at once, which one class for each pixel hides."""
        for answer in map(planes_in, store.each_reply(TEST, 4)):
            if answer.shape[2] == 1 or answer.dtype.kind != "f" or are_logits(answer):
                return None
            if not np.allclose(answer.sum(2), 1, atol=0.05):
                return like("heat maps or several masks at once, whose planes do not sum to one", "map", "mask")
        return None

    def degenerate(self, store: Store) -> str | None:
        answers, seen = MaskFormat(store), set()
        for reply in store.each_reply(TEST):
            answers.meet([reply])
            seen.update(np.unique(answers.classes(reply, planes_in(reply).shape[:2])).tolist())
            if len(seen) > 1:
                return super().degenerate(store)
        return "every pixel of every test image got the same class"
