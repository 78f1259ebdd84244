"""The audit of a model that answers a picture with a quantity for each pixel."""

from typing import ClassVar

import numpy as np

from copyrisk.defences.specs import Catalogue
from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Exchange, Store
from copyrisk.targets.base import Flag, are_logits
from copyrisk.tasks.doubts import Doubt, like
from copyrisk.tasks.likeness import holds_class_numbers, is_two_toned, lies_at_the_ends
from copyrisk.tasks.map.answers import MapFormat
from copyrisk.tasks.map.defences import Levels
from copyrisk.tasks.map.evaluation import MapCopy, MapEvaluation
from copyrisk.tasks.map.variation import ALIGNED_R2
from copyrisk.tasks.transfer.answers import planes_in
from copyrisk.tasks.transfer.defences import Coarse
from copyrisk.tasks.transfer.task import PlaneTask

EXAMINED = 12  # answers


class MapTask(PlaneTask):
    noun, metric = "a model that gives maps", ALIGNED_R2
    format_type, copy_type, evaluation_type = MapFormat, MapCopy, MapEvaluation
    catalogue: ClassVar[Catalogue] = {"coarse": Coarse, "levels": Levels}

    @classmethod
    def recognises(cls, first: Exchange) -> bool:
        answer = first.reply.answer
        if not (isinstance(answer, np.ndarray) and Flag.RAW in first.reply.flags):
            return False
        return answer.shape[2] == 1 and not holds_class_numbers(answer)

    @classmethod
    def resemblance(cls, store: Store) -> Doubt | None:
        answers = [planes_in(one) for one in store.each_reply(TEST, EXAMINED) if Flag.RAW in one.flags]
        if not answers or answers[0].shape[2] > 1:
            return None
        values = np.concatenate([answer[::2, ::2].ravel() for answer in answers]).astype(float)
        if values.min() < 0 and not is_two_toned(values):
            return like("the logits of a mask, or a map with negative values", "mask", "map")
        if is_two_toned(values):
            return like("masks, with a chance for each pixel", "mask")
        if not are_logits(values) and lies_at_the_ends(values):
            return like("maps of edges or heat, or soft masks", "map", "mask")
        return None

    def degenerate(self, store: Store) -> str | None:
        flat = all(not np.ptp(planes_in(reply), axis=(0, 1)).any() for reply in store.each_reply(TEST))
        return "every map is flat" if flat else super().degenerate(store)
