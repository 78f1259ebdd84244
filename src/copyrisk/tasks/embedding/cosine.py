"""How alike two sets of embeddings are: in direction, and in who is whose neighbour."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from copyrisk.images.pixels import Pixels
from copyrisk.settings import Size
from copyrisk.tasks.evaluation import Scores
from copyrisk.tasks.transfer.measure import Measure, UpToOne

# A backbone that is framed a little differently from the service is still the same model, hence `invisible`.
CENTRED_COSINE = UpToOne("centred cosine", 0.8, margin=0.02, protection=0.02, fewest=8, invisible=0.9, served=0.95)
NEIGHBOURS = 5


class Cosine(Measure):
    def decide(self, logits: Tensor, columns: Sequence[str], size: Size | None = None) -> Pixels:
        return logits.numpy()

    def tally(self, truth: Pixels, guess: Pixels) -> Pixels:
        return np.stack([truth, guess])

    def scores(self, tallies: Sequence[Pixels]) -> Scores:
        """All embeddings of a model share a large part, which would flatter any copy. So the mean is taken off."""
        from sklearn.preprocessing import normalize

        truths, guesses = np.stack(tallies, 1).astype(float)
        return Scores((normalize(truths - truths.mean(0)) * normalize(guesses - truths.mean(0))).sum(1))


def neighbours(vectors: Pixels) -> Pixels:
    """The rows of each vector's nearest others, by plain cosine, as a search would find them."""
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, max((len(vectors) - 1) // 2, 1)), metric="cosine")
    return np.asarray(search.fit(vectors).kneighbors(return_distance=False))


def shared_neighbours(ours: Pixels, theirs: Pixels) -> float:
    """The share of each image's nearest neighbours that both sets of vectors find."""
    return float((neighbours(ours)[:, :, None] == neighbours(theirs)[:, None]).any(2).mean())
