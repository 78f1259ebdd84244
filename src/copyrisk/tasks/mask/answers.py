"""Chances, logits, class numbers, colours and cut-outs, read as masks."""

from collections.abc import Sequence
from enum import Enum, auto

import numpy as np
import torch
from scipy.ndimage import maximum_filter, minimum_filter
from torch import Tensor

from copyrisk.errors import TargetError
from copyrisk.images.pixels import Pixels, Ranges, opaque_value, without_alpha
from copyrisk.runs.store import Exchange
from copyrisk.settings import Size
from copyrisk.targets.base import Flag, Reply, are_logits
from copyrisk.tasks.likeness import MOST_CLASSES
from copyrisk.tasks.mask.classes import COLOURED, code_of, codes_of, name_of, strongest
from copyrisk.tasks.transfer.answers import SURE, TransferFormat, as_planes, from_planes, planes_in
from copyrisk.tasks.transfer.drawing import nearest
from copyrisk.tasks.transfer.inputs import resized

MOST_COLUMNS = 256
SOLID = 0.7  # Of a mask's classes, this share fills a square of 3×3 somewhere. Few of a soft edge's values do.


class Form(Enum):
    ALPHA = auto()
    CHANCE = auto()  # of "yes"
    LOGIT = auto()
    SCORES = auto()  # a plane for each class, of logits or probabilities
    CODES = auto()  # a class number or a colour for each pixel


class MaskFormat(TransferFormat):
    """Answers as N×classes×H×W probabilities, or as N×1×H×W chances of "yes" where there are two classes.

    A class number under 32 has that column. Higher ones and colours follow in the order in which they appear.
    """

    form, white = Form.CHANCE, 1.0

    @property
    def grows(self) -> bool:
        return self.form is Form.CODES

    def logits(self, reply: Reply, size: Size | None = None) -> Tensor:
        planes, already = self._planes(reply, size and (2 * size[0], 2 * size[1]))
        planes = resized(planes, size or planes.shape[1:])
        return planes if already else planes.clamp(min=SURE if self._is_hard(reply) else 1e-6).log()

    def classes(self, reply: Reply, size: Size) -> Pixels:
        """The code of each pixel's class. Chances and scores are resized first, and codes are never mixed."""
        if self._has_codes(reply):
            return nearest(_codes(planes_in(reply), reply), size)
        return strongest(self._planes(reply)[0], codes_of(self.columns), size)

    def to_tensor(self, exchanges: Sequence[Exchange]) -> Tensor:
        self.meet([one.reply for one in exchanges])
        each = (self._planes(one.reply) for one in exchanges)
        chances = torch.stack([planes.softmax(0) if logits else planes for planes, logits in each])
        return chances[:, 1:] if len(self.columns) == 2 else chances

    def to_replies(self, values: Tensor, exchanges: Sequence[Exchange]) -> list[Reply]:
        """They hold a plane for each class, whatever form the model's own have."""
        chances = values.clamp(0, 1)
        chances = torch.cat([1 - chances, chances], 1) if values.shape[1] == 1 else chances
        return [Reply(from_planes(planes), flags=frozenset([Flag.RAW])) for planes in chances]

    def _planes(self, reply: Reply, largest: Size | None = None) -> tuple[Tensor, bool]:
        """One for each class, and whether they are logits. Codes are thinned to the `largest` size that is of use."""
        answer = planes_in(reply)
        if self._has_codes(reply):
            codes = _codes(answer, reply)
            codes = nearest(codes, tuple(map(min, codes.shape, largest or codes.shape)))
            return torch.from_numpy(codes == codes_of(self.columns)[:, None, None]).float(), False
        if _has_scores(reply):
            if answer.shape[2] > len(self.columns):
                raise TargetError("the target's masks do not all have the same number of classes")
            planes = torch.zeros(len(self.columns), *answer.shape[:2])
            planes[: answer.shape[2]] = as_planes(answer)
            if are_logits(answer) if self.stated_logits is None else self.stated_logits and not _sums_to_one(answer):
                return planes, True
            return planes / planes.sum(0).clamp(min=1e-12), False
        if self.form is Form.ALPHA:  # An alpha channel that is opaque throughout has been dropped.
            answer = (
                answer[..., -1:] if Flag.ALPHA in reply.flags else np.full_like(answer[..., :1], opaque_value(answer))
            )
        yes = as_planes(answer[..., :1])
        if self.form is Form.LOGIT:
            return torch.cat([torch.zeros_like(yes), yes]), True
        yes = (yes / (self.white if answer.dtype.kind == "f" else opaque_value(answer))).clamp(0, 1)
        return torch.cat([1 - yes, yes]), False

    def _has_codes(self, reply: Reply) -> bool:
        return self.form is Form.CODES and not _has_scores(reply)

    def _is_hard(self, reply: Reply) -> bool:
        answer = planes_in(reply)
        return self._has_codes(reply) or answer.dtype.kind != "f" or bool(np.isin(answer[::7, ::7], (0, 1)).all())

    def _learn_form(self, replies: Sequence[Reply]) -> None:
        self.columns = ["0", "1"]
        if _has_scores(replies[0]):
            self.form, self.columns = Form.SCORES, list(map(str, range(planes_in(replies[0]).shape[2])))
        elif any(Flag.ALPHA in reply.flags for reply in replies):
            self.form = Form.ALPHA
        else:
            self.form, self.white = _form_of_planes([planes_in(reply) for reply in replies], self.stated_logits)
            if self.form is Form.CODES and any(_codes(planes_in(one), one).max() >= COLOURED for one in replies):
                self.columns = ["0"]

    def _add_columns(self, reply: Reply) -> None:
        if self._has_codes(reply):
            codes = np.unique(_codes(planes_in(reply), reply)).tolist()
            low = range(max((code for code in codes if code < MOST_CLASSES), default=0) + 1)
            self.columns[:] = dict.fromkeys([*self.columns, *map(name_of, [*low, *codes])])
            if len(self.columns) > MOST_COLUMNS:
                raise TargetError(
                    f"the masks hold more than {MOST_COLUMNS} different values or colours, so they are no classes: "
                    "a mask must not be compressed with loss, smoothed, or laid over its photograph"
                )


def _has_scores(reply: Reply) -> bool:
    """A file has at most a colour for each pixel."""
    answer = planes_in(reply)
    return (
        answer.shape[2] > 1
        and Flag.ALPHA not in reply.flags
        and (Flag.RAW in reply.flags or answer.dtype.kind == "f" or answer.shape[2] != 3)
    )


def _sums_to_one(answer: Pixels) -> bool:
    return not are_logits(answer) and bool(np.allclose(answer.sum(2), 1, atol=0.01))


def _codes(answer: Pixels, reply: Reply) -> Pixels:
    """H×W. A grey pixel's code is its value, so that black is class 0 in a coloured mask too."""
    answer = without_alpha(answer) if Flag.ALPHA in reply.flags else answer
    if answer.shape[2] == 1:
        return answer[..., 0].astype(np.uint16) if answer.dtype.kind == "f" else answer[..., 0]
    return code_of(answer)


def _form_of_planes(answers: Sequence[Pixels], logits: bool | None) -> tuple[Form, float]:
    """With the value that a chance of 1 has as a float."""
    if any(answer.shape[2] == 3 and np.ptp(answer, axis=2).any() for answer in answers):
        return Form.CODES, 1
    planes = [answer[..., 0] for answer in answers]
    values = np.unique(np.concatenate([np.unique(plane) for plane in planes]))
    if logits or values[0] < 0:
        return Form.LOGIT, 1
    if planes[0].dtype.kind == "f" and values[-1] <= 1.001:
        return Form.CHANCE, 1
    if (values % 1).any():
        return (Form.CHANCE, 255) if 200 < values[-1] <= 255.001 else (Form.LOGIT, 1)
    if set(values.tolist()) <= {0, Ranges().of(answers[0]).high, 255} and values[-1] >= 255:
        return Form.CHANCE, 255
    solid = {
        value for plane in planes for value in np.unique(plane[minimum_filter(plane, 3) == maximum_filter(plane, 3)])
    }
    few = len(values) <= MOST_CLASSES or (values[-1] < 200 and len(solid) >= SOLID * len(values))
    return (Form.CODES, 1) if few else (Form.CHANCE, 255)
