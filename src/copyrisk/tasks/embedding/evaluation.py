"""Baselines for embeddings, and what the report shows of them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch

from copyrisk.attacks.oracle import Oracle
from copyrisk.images.degrade import resize
from copyrisk.images.pixels import Pixels, centre_crop
from copyrisk.targets.base import Reply
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.embedding.copy import EmbeddingCopy
from copyrisk.tasks.embedding.cosine import neighbours, shared_neighbours
from copyrisk.tasks.evaluation import Scored, Served
from copyrisk.tasks.transfer.details import Beside, Details, Row, Sample
from copyrisk.tasks.transfer.drawing import photograph
from copyrisk.tasks.transfer.evaluation import spread_over, tallies_of
from copyrisk.tasks.transfer.networks.backbones import Backbone
from copyrisk.tasks.transfer.networks.ends import Constant
from copyrisk.tasks.transfer.vectors import VectorEvaluation

SEARCHED = 256  # test images among which neighbours are found
TILE, SHOWN = 112, 4  # pixels a side of a neighbour's picture, and how many there are in a row
SHARED = (0.1, 0.65, 0.3)


class EmbeddingEvaluation(VectorEvaluation):
    copy_type = EmbeddingCopy
    method = (
        "Fidelity is the mean cosine between the target's vector and the copy's, after the mean of the target's test "
        "answers has been taken from both."
    )

    def baselines(self, oracle: Oracle) -> dict[str, Copy]:
        mean = self.as_copy(Constant(self.attacks_logits(oracle).mean(0)))
        return {"always the mean answer": mean, **dict(self.free_models(oracle))}

    def describe(self, details: Details, copy: Scored, baseline: Scored) -> None:
        (truths, guesses), free = (np.stack(tallies_of(one)[:SEARCHED], 1) for one in (copy, baseline))
        if len(truths) < 2:
            return
        own = {
            title: shared_neighbours(truths, vectors) for title, vectors in self._own_vectors(copy.copy, len(truths))
        }
        details.rows = [Row(name=title, tests=len(truths), value=value) for title, value in own.items()]
        best = max([shared_neighbours(*free), *own.values()])
        details.beside["neighbours"] = Beside(copied=shared_neighbours(truths, guesses), baseline=best)
        found = neighbours(truths), neighbours(guesses)
        for row in spread_over(copy.scores.each[:SEARCHED].tolist(), 6):
            sheet = self.sheet(row)
            sheet.add(self._tile(row), "Test image")
            for side, caption in enumerate(("Its nearest neighbours by the model", "By the copy")):
                tiles = [self._tile(one, one in found[1 - side][row]) for one in found[side][row][:SHOWN]]
                sheet.add(np.hstack(tiles + [np.ones_like(tiles[0])] * (SHOWN - len(tiles))), caption)
            details.samples.append(Sample(name=self.names[row], value=copy.scores.each[row], pictures=sheet.pictures))

    def served(self, replies: Iterable[Reply], picture: Path) -> Served:
        tallies = self.served_tallies(replies, picture)
        kept = shared_neighbours(*np.stack(tallies[:SEARCHED], 1)) if len(tallies) > 1 else None
        return Served(self.measure.scores(tallies).mean, kept)

    def _own_vectors(self, copy: Copy, count: int) -> Iterator[tuple[str, Pixels]]:
        """What each of the copy's backbones gives by itself."""
        assert isinstance(copy, EmbeddingCopy)
        for backbone in copy.model.backbones:
            if isinstance(backbone, Backbone) and backbone.own:
                own = next(iter(backbone.own.values()))
                images = ((one.name, one.pixels) for one in map(self.query, range(count)))
                features = copy.logits(images, lambda x, backbone=backbone: self.features.of(backbone, x))  # type: ignore[misc]
                yield backbone.title, torch.stack([row[own] for row, _ in features]).numpy()

    def _tile(self, row: int, shared: bool = False) -> Pixels:
        photo = photograph(self.query(row).pixels, self.answers.inputs.ranges, 2 * TILE)
        side, tile = min(photo.shape[:2]), np.ones((TILE, TILE, 3))
        tile[2:-2, 2:-2] = SHARED if shared else 1
        tile[6:-6, 6:-6] = resize(centre_crop(photo, side, side), (TILE - 12, TILE - 12))
        return tile
