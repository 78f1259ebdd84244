"""What every model under audit looks like from outside."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from copyrisk.images.pixels import Pixels, Ranges
from copyrisk.targets.feed import Feed


@dataclass(frozen=True, eq=False)
class Prediction:
    """A classifier's answer, or any other list of labels or numbers.

    `labels` alone is a winner or a ranking, best first. `scores` alone are logits or probabilities of
    classes 0, 1, 2 and so on. With both, each score belongs to the label at the same place.
    """

    labels: tuple[str, ...] | None = None
    scores: NDArray[np.float32] | None = None

    def by_class(self) -> dict[str, float]:
        """Its scores, if it has any."""
        scores = [] if self.scores is None else self.scores.tolist()
        return dict(zip(self.labels or map(str, range(len(scores))), scores, strict=False))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Prediction):
            return NotImplemented
        return self.labels == other.labels and np.array_equal(np.asarray(self.scores), np.asarray(other.scores))


class Flag(StrEnum):
    """What the code must know about an answer. The values are stored in runs."""

    RESIZED = "resized"  # The service's answers are no whole multiple of its queries' size.
    ALPHA = "alpha"  # The last channel of the picture is its transparency.
    REPLACES_FIRST = "replaces-first"  # The service's first answer had the wrong scale, and this one is right.
    RAW = "raw"  # It holds the model's own values at the model's own size, and spans the whole query.
    CONVERTED = "converted"  # It was read as a picture or a class, and its own values would differ.


@dataclass(frozen=True)
class Reply:
    """One answer. Its `notes` are sentences for the owner, and only its `flags` steer the code."""

    answer: Pixels | Prediction
    notes: tuple[str, ...] = ()
    flags: frozenset[Flag] = frozenset()


@dataclass(frozen=True)
class Profile:
    """What is known about a target before its first answer."""

    name: str  # shown and stored, so it holds no secret
    fingerprint: str  # changes when the model does, as far as that can be told
    channels: int | None = None  # that it takes
    size: tuple[int, int] | None = None  # height and width, if it takes no other
    crops: bool = False  # whether it is known to look only at the central square of an oblong image
    batch: int = 1  # most images in one call
    concurrency: int = 1  # most calls at a time, each from its own thread
    remote: bool = False
    kind: str | None = None  # the likeliest, if that can be told without a query
    feed: Feed | None = None  # absent for a service that takes image files
    exact: bool = False  # whether the model cannot change unless `fingerprint` or `side_files` does
    side_files: str | None = None  # a digest of the other files that hold its weights


class Jobs(Protocol):
    """The jobs that a service has started for queries and not yet finished. They are on disk when `set` returns."""

    def get(self, query: Pixels) -> str | None: ...

    def set(self, query: Pixels, job: str | None) -> None:
        """None forgets the job. So does storing the query's answer."""
        ...


class Target(Protocol):
    """An adapter subclasses this and gives `profile` and `ask`. The rest matters to remote targets."""

    profile: Profile

    def ask(self, queries: Sequence[Pixels], ranges: Ranges) -> list[Reply]:
        """One reply for each query. The queries of one call share a shape and a type.

        Raises `RefusedQuery` if the model will not take an image, and `TargetError` if it fails in another way.
        """
        ...

    def describe(self) -> Profile:
        """The profile, with whatever can be looked up without buying an answer."""
        return self.profile

    def expect(self, query: Pixels, reply: Reply) -> None:
        """Recall an exchange from before the run was resumed."""
        return

    def keep_values(self, raw: bool) -> None:
        """With `raw`, answers keep the model's own values and size, and are not read as pictures or classes."""
        return

    def keep_jobs_in(self, jobs: Jobs) -> None:
        """Called before the first query, so that a resumed run can poll a job instead of buying another."""
        return

    def stop(self) -> None:
        """Make waiting calls give up. Called from any thread."""
        return

    def close(self) -> None:
        return


def are_logits(scores: Pixels) -> bool:
    """Scores are probabilities if all lie in [0, 1], and otherwise logits."""
    return bool(scores.min() < 0 or scores.max() > 1.001)
