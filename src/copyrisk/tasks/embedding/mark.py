"""An embedding's mark, and how a suspect's vectors are compared with the model's."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from copyrisk.defences.evidence import Evidence
from copyrisk.defences.mark import Mark
from copyrisk.images.pixels import Pixels
from copyrisk.runs.store import Exchange
from copyrisk.targets.base import Prediction
from copyrisk.tasks.embedding.cosine import Cosine
from copyrisk.tasks.layout import lean, leaning
from copyrisk.tasks.tracer import FEWEST_DIFFERENT, Replies, Tracer

STRENGTH = 0.05  # of a vector's length
SAME_VECTORS = 0.995  # centred cosine


class VectorMark(Mark, frozen=True):
    """a keyed lean of each vector, by about three degrees"""

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        turned = F.normalize(answer) + STRENGTH * lean(image, self.secret, answer.shape[1]) / answer.shape[1] ** 0.5
        return F.normalize(turned) * answer.norm(dim=1, keepdim=True)


class EmbeddingTracer(Tracer):
    requests = 500
    method = (
        "Marked vectors lean on the image's coarse layout, with a keyed sign for each number and each of 48 waves. The "
        "weights are how the suspect's numbers lean on those waves, beyond what the model's own explain."
    )

    def served_again(self, asked: Sequence[Exchange], suspect: Replies) -> str | None:
        same = len(asked) >= FEWEST_DIFFERENT and (self.likeness(asked, suspect) or 0) >= SAME_VECTORS
        return "up to their length and rounding" if same else None

    def evidence(self, asked: Sequence[Exchange], suspect: Replies, public: Mapping[str, Replies]) -> list[Evidence]:
        tables = _directions(asked, suspect)
        return [leaning("the vectors' lean", [one.query.pixels for one in asked], *tables)] if tables else []

    def likeness(self, asked: Sequence[Exchange], other: Replies) -> float | None:
        tables = _directions(asked, other)
        return Cosine().compare(*tables).mean if tables else None


def _directions(asked: Sequence[Exchange], replies: Replies) -> tuple[Pixels, Pixels] | None:
    """None unless all vectors are equally long."""
    answers = [reply.answer for reply in (*(one.reply for one in asked), *replies)]
    rows = [one.scores for one in answers if isinstance(one, Prediction) and one.scores is not None]
    if len(rows) < len(answers) or len(set(map(len, rows))) > 1:
        return None
    table = np.array(rows, float)
    table /= np.linalg.norm(table, axis=1, keepdims=True) + 1e-30
    return table[: len(asked)], table[len(asked) :]
