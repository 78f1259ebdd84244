"""An embedding model's copy, and the file that it writes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from copyrisk.atomic import replacing
from copyrisk.images.pixels import Pixels
from copyrisk.images.sources import Entry
from copyrisk.progress import Progress
from copyrisk.runs.tables import write_csv
from copyrisk.targets.base import Prediction, Reply
from copyrisk.tasks.embedding.cosine import Cosine
from copyrisk.tasks.transfer.copy import TransferCopy


class EmbeddingCopy(TransferCopy):
    """A function from an H×W×C array to its vector."""

    measure = Cosine()

    def replies(self, images: Sequence[Pixels]) -> list[Reply]:
        return [Reply(Prediction(scores=row.numpy())) for row, _ in self.logits(("the image", one) for one in images)]

    def destinations(self, entries: list[Entry], out: Path) -> list[Path]:
        """The vectors, and the name of each row's image."""
        vectors = out if out.suffix.lower() == ".npy" else out / "embeddings.npy"
        return [vectors, vectors.with_suffix(".csv")]

    def write_answers(self, entries: list[Entry], out: Path, progress: Progress) -> Iterator[Path]:
        (vectors, names), table = self.destinations(entries, out), np.stack(list(self.answers(entries, progress)))
        vectors.parent.mkdir(parents=True, exist_ok=True)
        with replacing(vectors) as partial, partial.open("wb") as file:
            np.save(file, table)
        yield vectors
        yield write_csv(names, ("row", "image"), enumerate(entry.name for entry in entries))
