"""The audit of a model that answers a picture with a vector."""

from typing import ClassVar

from copyrisk.defences.specs import Catalogue
from copyrisk.runs.store import Exchange
from copyrisk.targets.base import Prediction
from copyrisk.targets.vectors import embedding_likeness, has_unit_length
from copyrisk.tasks.embedding.copy import EmbeddingCopy
from copyrisk.tasks.embedding.cosine import CENTRED_COSINE
from copyrisk.tasks.embedding.defences import Noise, Round, Shorten
from copyrisk.tasks.embedding.evaluation import EmbeddingEvaluation
from copyrisk.tasks.embedding.mark import EmbeddingTracer, VectorMark
from copyrisk.tasks.transfer.numbers import NumberFormat
from copyrisk.tasks.transfer.task import VectorTask


class EmbeddingTask(VectorTask):
    noun, metric = "an embedding model", CENTRED_COSINE
    format_type, copy_type, evaluation_type = NumberFormat, EmbeddingCopy, EmbeddingEvaluation
    catalogue: ClassVar[Catalogue] = {"round": Round, "noise": Noise, "shorten": Shorten, "mark": VectorMark}
    tracer = EmbeddingTracer()

    @classmethod
    def recognises(cls, first: Exchange) -> bool:
        """A sure classifier's probabilities have unit length too, but they sum to one."""
        answer = first.reply.answer
        if not isinstance(answer, Prediction) or answer.labels or answer.scores is None:
            return False
        return (
            len(answer.scores) >= 8
            and embedding_likeness(answer.scores[None]) > 0
            and has_unit_length(answer.scores[None])
        )
