"""What the trials of pictures and of labels have in common."""

from collections.abc import Sequence
from dataclasses import dataclass

from copyrisk.images.pixels import Pixels
from copyrisk.targets.feed import Feed


@dataclass(frozen=True)
class Panel:
    image: Pixels
    caption: str = ""


@dataclass(frozen=True)
class Candidate:
    """A way to feed the model. `feed` holds only what was open, and `panels` show what it gave."""

    feed: Feed
    panels: Sequence[Panel] = ()


@dataclass(frozen=True)
class Outcome:
    """One of the `leaders` is a clear winner, and several are a doubt. With none, the trial has nothing to say."""

    leaders: Sequence[Candidate] = ()
    runner_up: Feed | None = None  # gave other answers that look no worse, and lost for being less usual
