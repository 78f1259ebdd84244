"""Answers that the user already has, as before/after pairs."""

import os
from itertools import chain
from pathlib import Path

from copyrisk.errors import InputError
from copyrisk.images.pairs import match_pairs
from copyrisk.images.sources import Source
from copyrisk.pipeline.candidates import Candidates
from copyrisk.pipeline.source import AnswerSource, images_digest
from copyrisk.progress import Progress
from copyrisk.runs import facts
from copyrisk.runs.manifest import Identity
from copyrisk.runs.parts import draw_part
from copyrisk.runs.store import Store
from copyrisk.settings import Settings
from copyrisk.tasks.base import Pairs, Task


def test_folders(test: Source) -> tuple[Path, Path]:
    """With pairs, --test is a folder that holds `input` and `output`."""
    if isinstance(test, str | os.PathLike) and all((Path(test) / side).is_dir() for side in ("input", "output")):
        return Path(test) / "input", Path(test) / "output"
    raise InputError("with --pair there is no target to answer --test images: give --test-pair INPUT OUTPUT")


class Paired(AnswerSource):
    def __init__(self, pair: tuple[Source, Source], test: tuple[Source, Source] | None, settings: Settings):
        if settings.degrade:
            raise InputError("--degrade needs a target to ask, so it cannot go with --pair")
        self.settings, self.pairs = settings, _matched(pair, "pair")
        self.tests = None if test is None else _matched(test, "test_pair")
        after = pair[1]
        self.name = f"the model behind {Path(after).name if isinstance(after, str | os.PathLike) else 'the pair'}"
        tests = images_digest(chain(*self.tests)) if self.tests else None
        self.identity = Identity(images=images_digest(chain(*self.pairs)), test=tests)

    def gather(self, store: Store, candidates: Candidates, progress: Progress) -> Task:
        task = candidates.named(store.get(facts.KIND) or candidates.possible[0].name)
        if not store.get(facts.GATHERED) or store.answered(draw_part(1)) < (self.settings.queries or 0):
            progress("Reading pairs", 0)
            with store.transaction():
                task.store_pairs(self.pairs, self.tests, store)
                store.set(facts.KIND, task.name)
                store.set(facts.SOURCE, "pairs")
                self.finish(store)
        return task


def _matched(pair: tuple[Source, Source], name: str) -> Pairs:
    if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
        raise InputError(f"{name} must hold two things: the inputs and the outputs")
    return match_pairs(*pair)
